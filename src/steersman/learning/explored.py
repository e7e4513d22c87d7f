"""The part of a model that a search has met, with bounds on its values as if maximising.

The model is only Python functions, so the backup is in Python too, and rounds outward.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from steersman.core import checks
from steersman.core.errors import InputError, quoted
from steersman.core.rounding import TINY, UNIT
from steersman.models.functions import Actions, Outcomes, actions_of, outcomes_of
from steersman.models.rows import SUM_TOLERANCE

type Bound = float | Callable[[Any], float]
type Edge = tuple[float, "Move", "Node"]  # with its probability


@dataclass(slots=True, eq=False)
class Node:
    state: Hashable
    lower: float
    upper: float
    moves: list[Move] | None = None  # until it is expanded
    error: float = 0.0  # the most by which a solve may have left its bounds too wide


class Move(NamedTuple):
    action: Any
    reward: float
    size: float  # the mean of |r|
    total: float  # of the probabilities, which is nearly 1
    outcomes: list[tuple[float, Node, float]]  # probability, successor, reward


class Explored:
    def __init__(
        self,
        actions: Actions,
        outcomes: Outcomes,
        discount: float,
        bounds: tuple[Bound, Bound],
        minimize: bool,
    ) -> None:
        self._actions, self._outcomes, self.discount = actions_of(actions), outcomes, discount
        self._bounds, self._sign = bounds, -1.0 if minimize else 1.0
        self.nodes: dict[Hashable, Node] = {}

    def node(self, state: Hashable) -> Node:
        try:
            known = self.nodes.get(state)
        except TypeError:
            raise InputError(f"the state {quoted(state)} is not hashable; use a tuple") from None
        if known is None:
            where = f"a bound of state {quoted(state)}"
            low, high = (checks.number(where, x(state) if callable(x) else x) for x in self._bounds)
            known = self.nodes[state] = Node(state, -math.inf, math.inf)
            if not self._actions(state):
                low, high, known.moves = 0.0, 0.0, []
            tighten(known, *((low, high) if self._sign > 0 else (-high, -low)))
        return known

    def back_up(self, node: Node) -> list[tuple[float, float, Move]]:
        """Expands the node if need be. Returns each of its moves, after the bounds on its q."""
        if node.moves is None:
            node.moves = [self._move(node.state, action) for action in self._actions(node.state)]
        scored = [self._scored(move) for move in node.moves]
        if scored:
            lows, highs, _ = zip(*scored, strict=True)
            tighten(node, max(lows), max(highs))
        return scored

    def _scored(self, move: Move) -> tuple[float, float, Move]:
        low = high = size = 0.0
        for p, after, _ in move.outcomes:
            low, high = low + p * after.lower, high + p * after.upper
            size += p * (after.upper if after.upper > -after.lower else -after.lower)
        error = (len(move.outcomes) + 8) * UNIT * (move.size + size) + TINY
        weight = self.discount / move.total
        return move.reward + weight * low - error, move.reward + weight * high + error, move

    def _move(self, state: Hashable, action: Any) -> Move:
        listed = list(outcomes_of(self._outcomes, state, action))
        total, size = math.fsum(p for p, _, _ in listed), sum(abs(p * r) for p, _, r in listed)
        if not (
            abs(total - 1) <= SUM_TOLERANCE and min(p for p, _, _ in listed) > 0 and size < math.inf
        ):
            where = f"state {quoted(state)}, action {quoted(action)}"
            raise InputError(
                f"{where}: needs finite rewards, and probabilities that sum to 1, not {total:.10g}"
            )
        outcomes = [(p, self.node(after), self._sign * r) for p, after, r in listed]
        return Move(action, math.fsum(p * r for p, _, r in outcomes) / total, size, total, outcomes)


def tighten(node: Node, lower: float, upper: float) -> None:
    node.lower, node.upper = max(node.lower, lower), min(node.upper, upper)
    if node.lower > node.upper:
        raise InputError(
            f"the given bounds are false: they contradict each other at {quoted(node.state)}"
        )


def nearest_first(
    root: Node, edges: Callable[[Node], Iterable[Edge]]
) -> Iterator[tuple[Node, Move | None]]:
    """Dijkstra's algorithm, where an edge of probability p is 1/p long.

    Yields each node, with the move from the root that begins the shortest path to it.
    """
    order, done = count(1), set[Node]()
    queue: list[tuple[float, int, Node, Move | None]] = [(0.0, 0, root, None)]
    while queue:
        distance, _, node, first = heapq.heappop(queue)
        if node not in done:
            done.add(node)
            yield node, first
            for p, move, after in edges(node):
                if after not in done:
                    heapq.heappush(queue, (distance + 1 / p, next(order), after, first or move))
