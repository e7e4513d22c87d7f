"""The transition graph of a model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import networkx
import numpy as np
from matplotlib.axes import Axes
from scipy.spatial.distance import pdist

from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.views.plots.canvas import BLUE, COLOURS, GREY, Style, caption, drawing, literal

WHOLE = 45  # transitions; a model with no more is drawn whole
PART, FAN = 16, 4  # of a larger one: the edges after which to stop, and the most from one node

Node: TypeAlias = tuple[str, int]  # a "state" or a "pair"


@drawing
def transition_graph(ax: Axes, model: Model) -> None:
    """Of a large model, the part nearest to its likeliest start."""
    whole = model.n_transitions <= WHOLE and model.n_states <= WHOLE
    edges = _edges(model, whole)
    where, opened = _layout(edges), {tail for tail, _ in edges}
    marks = {node: _mark(ax, model, node, at, node in opened) for node, at in where.items()}
    for (tail, head), chance in edges.items():
        bend = 0.18 if (head, tail) in edges else 0.0
        style = {"arrowstyle": "-|>" if chance else "-", "connectionstyle": f"arc3,rad={bend}"}
        ends = {"patchA": marks[tail], "patchB": marks[head], "shrinkA": 0, "shrinkB": 1}
        line = {"color": GREY if chance else "black", "linewidth": 0.5 + chance}
        ax.annotate("", where[head], where[tail], arrowprops=style | ends | line)
        if 0 < chance < 1:
            step = where[head] - where[tail]
            x, y = where[tail] + step / 2 + bend / 2 * np.array([step[1], -step[0]])
            back = {"boxstyle": "round,pad=0.1", "color": "white"}
            ax.text(
                x, y, f"{chance:.3g}", fontsize=7, ha="center", va="center", bbox=back, zorder=4
            )
    corners = np.array(list(where.values()))
    ax.update_datalim([corners.min(0) - 0.08, corners.max(0) + 0.08])
    ax.autoscale_view()
    ax.set_axis_off()
    part = f"\nonly some moves near the start, of {model.n_transitions:,}" * (not whole)
    caption(ax, f"a dark box is a step, with its expected reward; arrows have chances{part}")


def _edges(model: Model, whole: bool) -> dict[tuple[Node, Node], float]:
    """From states to their pairs, with chance 0, and from pairs to states. Breadth first."""
    edges: dict[tuple[Node, Node], float] = {}
    queue = (
        list(range(model.n_states)) if whole else [int((model.start + ~model.is_terminal).argmax())]
    )
    most = None if whole else FAN
    for s in queue:
        for pair in range(*model.dynamics.state_ptr[s : s + 2])[:most]:
            edges[("state", s), ("pair", pair)] = 0.0
            row = model.dynamics.matrix(slice(pair, pair + 1))
            for k in np.argsort(-row.data, kind="stable")[:most]:
                edges[("pair", pair), ("state", successor := int(row.indices[k]))] = row.data[k]
                queue += [successor] * (successor not in queue)
        if not whole and len(edges) > PART:
            break
    return edges


def _layout(edges: Iterable[tuple[Node, Node]]) -> dict[Node, Any]:
    """Distances on the page follow those in the graph, from the best of a few starts."""
    graph: networkx.Graph[Node] = networkx.Graph(list(edges))
    apart = networkx.floyd_warshall_numpy(graph)
    apart = np.minimum(apart, apart[np.isfinite(apart)].max() + 1)
    distances: Any = {
        a: dict(zip(graph, row, strict=True)) for a, row in zip(graph, apart, strict=True)
    }
    starts: Any = (networkx.random_layout(graph, seed=seed) for seed in range(10))
    layouts: list[Any] = [networkx.kamada_kawai_layout(graph, distances, start) for start in starts]
    if networkx.is_connected(graph):  # springs part the nodes that have the same neighbours
        layouts += [networkx.spring_layout(graph, iterations=100, seed=seed) for seed in range(40)]

    def clearance(where: dict[Node, Any]) -> float:
        labels = [(where[a] + where[b]) / 2 for a, b in graph.edges]
        return float(pdist([*where.values(), *labels]).min())

    best: dict[Node, Any] = max(layouts, key=clearance)
    return best


def _mark(ax: Axes, model: Model, node: Node, at: Any, opened: bool) -> Any:
    """Draws a state or a pair, and returns its outline."""
    (kind, index), (x, y) = node, at
    style: Style = {"ha": "center", "va": "center", "zorder": 5}
    if kind == "pair":
        action = model.actions[model.pair_actions[index]] if isinstance(model, MDP) else ""
        text = f"{literal(action)}\n{model.dynamics.rewards[index]:+z.4g}".strip()
        box = {"boxstyle": "round,pad=0.25", "color": "#333333"}
        return ax.text(x, y, text, fontsize=7, color="white", bbox=box, **style).get_bbox_patch()
    fill = COLOURS[4] if model.is_terminal[index] else "#dcecf7" if opened else "white"
    box = {"boxstyle": "round,pad=0.5,rounding_size=1", "facecolor": fill, "edgecolor": BLUE}
    text = literal(model.states[index])
    return ax.text(x, y, text, fontsize=9, bbox=box, **style).get_bbox_patch()
