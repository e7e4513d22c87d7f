"""The transition graph of a model."""

from collections.abc import Iterable
from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.optimize import minimize

from steersman.core.arrays import Floats
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.views.digits import brief
from steersman.views.plots.canvas import BLUE, COLOURS, GREY, Style, caption, drawing, literal

WHOLE = 45  # transitions; a model with no more is drawn whole
PART, FAN = 16, 4  # of a larger one: the edges after which to stop, and the most from one node
STARTS = 8

type Node = tuple[str, int]  # a "state" or a "pair"


@drawing
def transition_graph(ax: Axes, model: Model) -> None:
    """Of a large model, the part nearest to its likeliest start."""
    whole = model.n_transitions <= WHOLE and model.n_states <= WHOLE
    edges = _edges(model, whole)
    where, opened = _layout(edges), {tail for tail, _ in edges}
    if len(ax.figure.axes) == 1 and isinstance(ax.figure, Figure):  # which grows to fit
        needed = np.sqrt(len(edges)) * np.array([1.5, 1.1])
        ax.figure.set_size_inches(np.maximum(ax.figure.get_size_inches(), needed).tolist())
    marks = {node: _mark(ax, model, node, at, node in opened) for node, at in where.items()}
    for (tail, head), chance in edges.items():
        bend = 0.14 if (head, tail) in edges else 0.0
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
    paid = "cost" if model.costs else "reward"
    caption(ax, f"a dark box is a step, with its expected {paid}; arrows have chances{part}")


def _edges(model: Model, whole: bool) -> dict[tuple[Node, Node], float]:
    """From states to their pairs, with chance 0, and from pairs to states. Breadth first."""
    edges: dict[tuple[Node, Node], float] = {}
    likeliest = int((model.start + ~model.is_terminal).argmax())
    queue = list(range(model.n_states)) if whole else [likeliest]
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
    """Kamada and Kawai's, from a few starts; then nodes and labels push each other apart."""
    graph: networkx.Graph[Node] = networkx.Graph(list(edges))
    apart = networkx.floyd_warshall_numpy(graph)
    apart = np.minimum(apart, apart[np.isfinite(apart)].max() + 1)  # if it is in several parts
    distances: Any = {
        a: dict(zip(graph, row, strict=True)) for a, row in zip(graph, apart, strict=True)
    }
    springs = networkx.incidence_matrix(graph, oriented=True).T.toarray()
    points = np.vstack([np.eye(len(graph)), abs(springs) / 2])  # the nodes, and the edges' middles
    tries = []
    for seed in range(STARTS):
        start: Any = networkx.random_layout(graph, seed=seed)
        where = np.array(list(networkx.kamada_kawai_layout(graph, distances, start).values()))
        x = where.ravel() * apart.max()
        tries.append(minimize(_crowding, x, (points, springs), "L-BFGS-B", True, tol=1e-5))
    best = min(tries, key=lambda found: found.fun).x.reshape(-1, 2)
    best -= best.mean(0)
    best = best @ np.linalg.svd(best)[2].T @ [[1, -1], [1, 1]]  # a chain has most room aslant
    return dict(zip(graph, best / abs(best).max(), strict=True))


def _crowding(x: Floats, points: Floats, springs: Floats) -> tuple[float, Floats]:
    """Σ 1/distance² over pairs of points, Σ length² over edges, and a slight pull to the middle.

    Also returns the gradient.
    """
    where = x.reshape(-1, 2)
    at, stretch = points @ where, springs @ where
    gaps = at[:, None] - at
    nearness = 1 / (0.05 + (gaps**2).sum(2))
    push = -4 * points.T @ (nearness[..., None] ** 2 * gaps).sum(1)
    energy = nearness.sum() + (stretch**2).sum() + 0.01 * x @ x
    return float(energy), (push + 2 * springs.T @ stretch + 0.02 * where).ravel()


def _mark(ax: Axes, model: Model, node: Node, at: Any, opened: bool) -> Any:
    """Draws a state or a pair, and returns its outline."""
    (kind, index), (x, y) = node, at
    style: Style = {"ha": "center", "va": "center", "zorder": 5}
    if kind == "pair":
        action = model.actions[model.pair_actions[index]] if isinstance(model, MDP) else ""
        text = f"{literal(action)}\n{brief(model.dynamics.rewards[index])}".strip()
        box = {"boxstyle": "round,pad=0.25", "color": "#333333"}
        return ax.text(x, y, text, fontsize=7, color="white", bbox=box, **style).get_bbox_patch()
    fill = COLOURS[4] if model.is_terminal[index] else "#dcecf7" if opened else "white"
    box = {"boxstyle": "round,pad=0.5,rounding_size=1", "facecolor": fill, "edgecolor": BLUE}
    text = literal(model.states[index])
    return ax.text(x, y, text, fontsize=9, bbox=box, **style).get_bbox_patch()
