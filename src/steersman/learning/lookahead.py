"""Bounded real-time dynamic programming (McMahan, Likhachev and Gordon 2005).

Each trial follows the action with the best upper bound, to a successor drawn by how much of the gap
it accounts for, and then backs both bounds up along its path. Where trials stall, as on a cycle
that pays nothing, the nearest promising states are expanded, and all that is known is solved.
"""

import math
import random
import time
from collections.abc import Hashable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from numba.core.event import install_timer

from steersman.core import checks
from steersman.core.errors import NotConverged
from steersman.core.progress import Progress
from steersman.core.streams import checked_seed
from steersman.learning.explored import Bound, Edge, Explored, Move, Node, nearest_first
from steersman.learning.submodel import solve_explored
from steersman.models.functions import Actions, Outcomes

SETTLED = 10  # a trial ends where the gap ahead is this many times less than at the start
LONGEST = 1000  # steps of a trial
PATIENCE = 4  # steps for each state met, in which trials must halve the gap
FEWEST = 1000  # states; to meet so many costs no more than a solve
TIE, ROUNDING = 1e-3, 1e-13  # shares of `tol` and of a value, which may part equal bounds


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
    states it needs. At discount 1 a policy may stay for ever on a cycle that pays nothing, as in
    `solve`. Where it is better to leave, the action heads for the nearest way out.

    Raises:
        NotConverged: If `seconds` or `max_states` run out before upper − lower ≤ `tol`. Its
            `solution` has the bounds so far, which hold.
    """
    tol, most = checks.positive("tol", tol), checks.whole("max_states", max_states)
    deadline = time.monotonic() + checks.positive("seconds", seconds)
    gamma, rng = checks.fraction("discount", discount), random.Random(checked_seed(seed))
    explored = Explored(actions, outcomes, gamma, (lower, upper), minimize)
    run = _Search(explored, explored.node(start), tol, most, deadline)
    with Progress(progress) as shown:
        run.close_gap(rng, shown)
        action, earned = run.decide()
    bounds = (-run.root.upper, -earned) if minimize else (earned, run.root.upper)
    found = Found(bounds[0] + 0.0, bounds[1] + 0.0, action, len(explored.nodes), run.trials)
    if (gap := run.root.upper - earned) > tol:
        budget = f"{most:,} states" if found.states >= most else f"{seconds:g} seconds"
        raise NotConverged(f"the bounds are {gap:.1e} apart after {budget}", found)
    return found


class _Search:
    def __init__(
        self, explored: Explored, root: Node, tol: float, most: int, deadline: float
    ) -> None:
        self.root, self.trials = root, 0
        self._explored, self._tol, self._most, self._deadline = explored, tol, most, deadline
        self._out = Node(None, 0.0, 0.0, [])  # stands for having left the free cycles

    def close_gap(self, rng: random.Random, shown: Progress) -> None:
        nodes, steps, earlier = self._explored.nodes, 0, self._gap()
        while (gap := self._gap()) > self._tol and self._may_go_on():
            shown.update(f"{len(nodes):,} states: gap {gap:.1e}")
            if steps < PATIENCE * max(len(nodes), FEWEST):
                steps += self._trial(gap / SETTLED, rng)
                continue
            if gap > earlier / 2:
                self._widen()
                self._solve()
            steps, earlier = 0, self._gap()

    def decide(self) -> tuple[Any, float]:
        """An action with the best lower bound, and that bound.

        At discount 1 an action that only goes round a free cycle ties with one that gets on.
        """
        scored = self._explored.back_up(self.root)
        if not scored:
            return None, 0.0
        earned, _, move = max(scored, key=itemgetter(0))
        if self._explored.discount == 1 and move.reward == 0:
            must_leave = earned > 0 and self._gap() <= self._tol
            while (way := self._way_out(must_leave)) is None and must_leave and self._widen():
                self._solve()  # the given bounds have closed the gap, but prove no way out
            move = way or move
        return next((m.action, low) for low, _, m in self._explored.back_up(self.root) if m is move)

    def _gap(self) -> float:
        lows = (low for low, _, _ in self._explored.back_up(self.root))
        earned = max(lows, default=0.0)
        return self.root.upper - earned

    def _may_go_on(self) -> bool:
        return len(self._explored.nodes) < self._most and time.monotonic() < self._deadline

    def _trial(self, enough: float, rng: random.Random) -> int:
        """Returns the number of steps."""
        node, path, weight = self.root, list[Node](), 1.0
        while len(path) < LONGEST and (not path or self._may_go_on()):
            path.append(node)
            move = max(self._explored.back_up(node), key=itemgetter(1))[2]
            gaps = [p * (after.upper - after.lower) for p, after, _ in move.outcomes]
            weight *= self._explored.discount
            if not weight * sum(gaps) > enough:
                break
            node = rng.choices(move.outcomes, gaps)[0][1]
        for node in reversed(path):
            self._explored.back_up(node)
        self.trials += 1
        return len(path)

    def _widen(self) -> bool:
        """Double the states met, along the moves with the best upper bounds, nearest first.

        Returns whether there was anything to expand.
        """

        def promising(node: Node) -> Iterator[Edge]:
            scored = self._explored.back_up(node)
            for _, high, move in scored:
                if high >= node.upper - self._margin(node):
                    yield from ((p, move, after) for p, after, _ in move.outcomes)

        enough, expanded = 2 * max(len(self._explored.nodes), FEWEST), False
        for node, _ in nearest_first(self.root, promising):
            if len(self._explored.nodes) >= enough or not self._may_go_on():
                break
            expanded |= node.moves is None
        return expanded

    def _solve(self) -> None:
        def extend(compiling: float) -> None:
            self._deadline += compiling

        if time.monotonic() < self._deadline:
            with install_timer("numba:compiler_lock", extend):
                solve_explored(self._explored, self.root, self._tol / 100)

    def _way_out(self, expand: bool) -> Move | None:
        """The first move of a shortest path out of the free cycles, by the best lower bounds.

        Under such moves the lower bound is constant on a cycle that pays nothing. So a move leaves
        if it pays, or may end the episode, or may change that bound.
        """
        least = self.root.upper - max(self._tol, self._gap())

        def safest(node: Node) -> Iterator[Edge]:
            if node.moves is None and not (expand and self._may_go_on()):
                return
            scored = sorted(self._explored.back_up(node), key=itemgetter(0), reverse=True)
            margin = self._margin(node)
            for low, _, move in scored:
                if low >= max(scored[0][0] - margin, least if node is self.root else -math.inf):
                    for p, after, _ in move.outcomes:
                        leaves = move.reward or after.moves == [] or abs(after.lower - low) > margin
                        yield 1.0 if move.reward else p, move, self._out if leaves else after

        paths = nearest_first(self.root, safest)
        return next((first for node, first in paths if node is self._out), None)

    def _margin(self, node: Node) -> float:
        """Within which two bounds at a node count as equal."""
        return TIE * self._tol + 2 * node.error + ROUNDING * abs(node.lower)
