"""Backup diagrams. As in Sutton and Barto, a state is an open circle and an action a solid dot."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from steersman.core.errors import InputError, quoted
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.planning.bellman import GREEDY
from steersman.planning.solution import Solution
from steersman.views.digits import accuracy
from steersman.views.plots.canvas import BLUE, GREY, Style, caption, drawing, label, literal
from steersman.views.plots.states import error_remark

BRANCHES, LEAVES = 5, 15  # at most, of a node and of a diagram


class _Node(NamedTuple):
    label: str
    edge: str = ""
    mark: str = ""  # "state", "action", or none for those that are left out
    best: bool = False
    children: Sequence[_Node] = ()


@drawing
def backup(ax: Axes, solution: Solution, state: Hashable, action: Hashable) -> None:
    model, criterion = solution.model, solution.criterion
    if criterion.horizon is not None or criterion.kind == "average":
        raise InputError("a backup diagram is for values with no horizon, and not for an average")
    if action is None:
        root = _state(solution, model.states.index(state), 2)
    elif isinstance(model, MDP):
        root = _action(solution, model.pair(state, action), 2)
        root = root._replace(label=f"{literal(state)}, {root.label}")
    else:
        raise InputError(f"an MRP has no action {quoted(action)}")
    rows = count()
    _branch(ax, root, 0, rows)
    leaves = next(rows)
    middle, half = (leaves - 1) / 2, max(leaves + 1, 7) / 2
    ax.set(xlim=(-0.5, 3.3), ylim=(middle + half, middle - half))
    ax.set_axis_off()
    blue = "; the best actions are blue" * isinstance(model, MDP)
    caption(ax, f"γ = {solution.discount:g}; {error_remark(solution, accuracy(solution))}{blue}")


def _state(solution: Solution, s: int, depth: int, room: int = BRANCHES) -> _Node:
    model, value = solution.model, f"v = {solution.values[s]:z.5g}"
    pairs = np.arange(*model.dynamics.state_ptr[s : s + 2])
    children: Sequence[_Node] = ()
    if depth and not solution.criterion.ends(model)[s]:
        best = np.argsort(-solution.criterion.sign * solution.q[pairs], kind="stable")[:room]
        each = LEAVES // len(best) if depth > 1 else room
        children = [_action(solution, pair, depth - 1, each) for pair in pairs[np.sort(best)]]
        children += [_Node(f"{len(pairs) - room:,} more actions")] * (len(pairs) > room)
        children = children if isinstance(model, MDP) else children[0].children
    return _Node(f"{literal(model.states[s])}: {value}", "", "state", children=children)


def _action(solution: Solution, pair: int, depth: int, room: int = BRANCHES) -> _Node:
    model, children = solution.model, []
    if depth and not solution.criterion.ends(model)[model.pair_states[pair]]:
        outcomes, rest = _likeliest(model, pair, room)
        for s, reward, p in outcomes:
            edge = f"p = {p:.3g}" + f", {'c' if model.costs else 'r'} = {reward:z.5g}" * (
                solution.criterion.kind == "reward"
            )
            node = _state(solution, s, depth - 1, LEAVES // len(outcomes))
            children.append(node._replace(edge=edge))
        children += [_Node(f"{len(rest):,} more outcomes", f"p = {sum(rest):.3g}")] * bool(rest)
    if not isinstance(model, MDP):
        return _Node("", children=children)
    edge = ""
    if solution.policy and (solution.evaluated or solution.criterion.rule != GREEDY):
        edge = f"π = {solution.policy.probabilities[pair]:.3g}"
    text = f"{literal(model.actions[model.pair_actions[pair]])}: q = {solution.q[pair]:z.5g}"
    return _Node(text, edge, "action", bool(solution.is_best[pair]), children)


def _likeliest(model: Model, pair: int, most: int) -> tuple[list[tuple[int, float, float]], Any]:
    """Some outcomes (next state, reward, chance), and the chances of the rest."""
    joint = sorted(model.pair_outcomes(pair).items(), key=lambda outcome: -outcome[1])
    shown = [(model.states.index(state), reward, p) for (state, reward), p in joint[:most]]
    return shown, [p for _, p in joint[most:]]


def _branch(ax: Axes, node: _Node, x: float, rows: Iterator[int]) -> float:
    """Draws a tree from left to right, with a row for each leaf. Returns the height of its root."""
    onward = x + (1.4 if node.children and node.children[0].mark == "state" else 1.0)
    heights = [_branch(ax, child, onward, rows) for child in node.children]
    y = (heights[0] + heights[-1]) / 2 if heights else next(rows)
    for child, there in zip(node.children, heights, strict=True):
        line: Style = {"color": BLUE if child.best else GREY, "linewidth": 2 if child.best else 0.8}
        ax.plot([x, x + 0.2, onward], [y, there, there], "-" if child.mark else ":", **line)
        label(ax, child.edge, (x + 0.22, there), (0, 2), color="#444444", va="bottom")
    if node.mark:
        dot = BLUE if node.best else "black"
        face, size = ("white", 110) if node.mark == "state" else (dot, 45)
        ax.scatter(x, y, size, face, edgecolors=dot, zorder=3)
    if not heights:
        label(ax, node.label, (x, y), (9, 0), va="center")
    elif x:
        label(ax, node.label, (x, y), (-7, -3), ha="right", va="top")
    else:
        label(ax, "\n".join(node.label.rsplit(": ", 1)), (x, y), (-9, 0), ha="right", va="center")
    return y
