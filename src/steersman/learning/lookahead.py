"""Bounded real-time dynamic programming (McMahan, Likhachev and Gordon 2005).

Each trial follows the action with the best upper bound, to a successor drawn by how much of the gap
it accounts for, and then backs both bounds up along its path. The model is only Python functions,
so this backup is in Python too, and rounds outward.
"""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from steersman.core import checks
from steersman.core.errors import InputError, NotConverged, quoted
from steersman.core.progress import Progress
from steersman.core.rounding import TINY, UNIT
from steersman.core.streams import checked_seed
from steersman.models.functions import Actions, Outcomes, actions_of, outcomes_of
from steersman.models.rows import SUM_TOLERANCE

Bound: TypeAlias = float | Callable[[Any], float]

SETTLED = 10  # a trial ends where the gap ahead is this many times less than at the start
LONGEST = 1000  # steps of a trial


class Found(NamedTuple):
    """What is proven of the start state, given that the user's bounds are true."""

    lower: float
    upper: float
    action: Any  #: to take it, and then go on optimally, is worth at least the worse of the bounds
    states: int  #: how many were met
    trials: int

    @property
    def value(self) -> float:
        return self.lower / 2 + self.upper / 2


@dataclass(slots=True, eq=False)
class _Node:
    state: Hashable
    lower: float
    upper: float
    moves: list[_Move] | None = None  # until it is expanded


class _Move(NamedTuple):
    action: Any
    reward: float
    size: float  # the mean of |r|
    outcomes: list[tuple[float, _Node]]


def search(
    start: Hashable,
    actions: Actions,
    outcomes: Outcomes,
    discount: float,
    lower: Bound,
    upper: Bound,
    *,
    tol: float = 1e-3,
    seconds: float = 60,
    max_states: int = 1_000_000,
    minimize: bool = False,
    seed: int | None = 0,
    progress: bool | None = None,
) -> Found:
    """Bounds on the value of one state, and an action, in a model too large to list.

    `actions` and `outcomes` are as for `MDP.from_function`. `lower` and `upper` are numbers, or
    functions of a state, between which every optimal value lies. The tighter they are, the fewer
    states it needs.

    Raises:
        NotConverged: If `seconds` or `max_states` run out before upper − lower ≤ `tol`. Its
            `solution` has the bounds so far, which hold.
    """
    tol, most = checks.positive("tol", tol), checks.whole("max_states", max_states)
    deadline = time.monotonic() + checks.positive("seconds", seconds)
    tree = _Tree(actions, outcomes, checks.fraction("discount", discount), (lower, upper), minimize)
    root, rng, trials = tree.node(start), random.Random(checked_seed(seed)), 0
    with Progress(progress) as shown:
        while True:
            action, earned = tree.safest(root)
            bounds = (-root.upper, -earned) if minimize else (earned, root.upper)
            found = Found(bounds[0] + 0.0, bounds[1] + 0.0, action, len(tree.nodes), trials)
            if root.upper - earned <= tol:
                return found
            if len(tree.nodes) >= most or time.monotonic() > deadline:
                budget = f"{most:,} states" if len(tree.nodes) >= most else f"{seconds:g} seconds"
                raise NotConverged(
                    f"the bounds are {root.upper - earned:.1e} apart after {budget}", found
                )
            shown.update(f"{len(tree.nodes):,} states: gap {root.upper - earned:.1e}")
            tree.trial(
                root,
                (root.upper - earned) / SETTLED,
                rng,
                lambda: len(tree.nodes) < most and time.monotonic() < deadline,
            )
            trials += 1


class _Tree:
    """The states met so far, with bounds as if maximising."""

    def __init__(
        self,
        actions: Actions,
        outcomes: Outcomes,
        discount: float,
        bounds: tuple[Bound, Bound],
        minimize: bool,
    ) -> None:
        self._actions, self._outcomes, self._discount = actions_of(actions), outcomes, discount
        self._bounds, self._sign = bounds, -1.0 if minimize else 1.0
        self.nodes: dict[Hashable, _Node] = {}

    def node(self, state: Hashable) -> _Node:
        try:
            known = self.nodes.get(state)
        except TypeError:
            raise InputError(f"the state {quoted(state)} is not hashable; use a tuple") from None
        if known is None:
            where = f"a bound of state {quoted(state)}"
            low, high = (checks.number(where, x(state) if callable(x) else x) for x in self._bounds)
            known = _Node(state, *((low, high) if self._sign > 0 else (-high, -low)))
            if not self._actions(state):
                known.lower, known.upper, known.moves = 0.0, 0.0, []
            self.nodes[state] = _consistent(known)
        return known

    def trial(
        self, node: _Node, enough: float, rng: random.Random, may_go_on: Callable[[], bool]
    ) -> None:
        path, weight = list[_Node](), 1.0
        while len(path) < LONGEST and (not path or may_go_on()) and (move := self._back_up(node)):
            path.append(node)
            gaps = [p * (after.upper - after.lower) for p, after in move.outcomes]
            weight *= self._discount
            if not weight * sum(gaps) > enough:
                break
            node = rng.choices(move.outcomes, gaps)[0][1]
        for node in reversed(path):
            self._back_up(node)

    def safest(self, node: _Node) -> tuple[Any, float]:
        """The action with the best lower bound, and that bound."""
        self._back_up(node)
        scored = [(move.action, self._q(move)[0]) for move in node.moves or ()]
        return max(scored, key=lambda pair: pair[1], default=(None, 0.0))

    def _back_up(self, node: _Node) -> _Move | None:
        """Returns the most promising move."""
        if node.moves is None:
            node.moves = [self._move(node.state, action) for action in self._actions(node.state)]
        if not node.moves:
            return None
        lows, highs = zip(*map(self._q, node.moves), strict=True)
        node.lower, node.upper = max(node.lower, *lows), min(node.upper, max(highs))
        return _consistent(node).moves[highs.index(max(highs))]  # type: ignore[index]

    def _q(self, move: _Move) -> tuple[float, float]:
        low = high = size = 0.0
        for p, after in move.outcomes:
            low, high = low + p * after.lower, high + p * after.upper
            size += p * max(after.upper, -after.lower)
        error = (len(move.outcomes) + 8) * UNIT * (move.size + size) + TINY
        return (
            move.reward + self._discount * low - error,
            move.reward + self._discount * high + error,
        )

    def _move(self, state: Hashable, action: Any) -> _Move:
        listed = list(outcomes_of(self._outcomes, state, action))
        total, size = math.fsum(p for p, _, _ in listed), sum(abs(p * r) for p, _, r in listed)
        if not (
            abs(total - 1) <= SUM_TOLERANCE and min(p for p, _, _ in listed) > 0 and size < math.inf
        ):
            where = f"state {quoted(state)}, action {quoted(action)}"
            raise InputError(
                f"{where}: needs finite rewards, and chances that sum to 1, not {total:.10g}"
            )
        reward = self._sign * math.fsum(p * r for p, _, r in listed) / total
        return _Move(
            action, reward, size, [(p / total, self.node(after)) for p, after, _ in listed]
        )


def _consistent(node: _Node) -> _Node:
    if node.lower > node.upper:
        raise InputError(
            f"the given bounds are false: they contradict each other at {quoted(node.state)}"
        )
    return node
