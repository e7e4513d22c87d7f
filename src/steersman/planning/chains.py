"""The long run of a Markov chain: its classes, where it settles, and how long it takes."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask, frozen
from steersman.core.errors import NotConverged
from steersman.core.jit import kernel
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.names import Names
from steersman.planning.bellman import Bellman
from steersman.planning.checker import RTOL, SAFETY, Tolerance, error_of
from steersman.planning.evaluation import Evaluation
from steersman.planning.graph import Graph
from steersman.planning.totals import Totals

ROUNDS = 30


class Class(NamedTuple):
    """States that all lead to each other. A chain that enters a closed class never leaves."""

    states: tuple[Any, ...]
    closed: bool


class Proven(NamedTuple):
    """A number for each state, none of which is further than `error_bound` from the truth."""

    values: Floats
    error_bound: float


class Chain:
    """From `st.chain(mrp)`. A terminal state is a closed class. All is computed when asked for."""

    def __init__(
        self, dynamics: Dynamics, rounding: Rounding, states: Names, start: Floats
    ) -> None:
        self.states, self._start = states, start
        self._dynamics, self._rounding = dynamics, rounding
        self._totals = Totals(Graph(dynamics), rounding, Progress(False))

    @cached_property
    def classes(self) -> list[Class]:
        """In the order of their first states."""
        order = np.argsort(self._class_of, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self._class_of[order])) + 1)
        return [
            Class(tuple(self.states[s] for s in group.tolist()), bool(self.recurrent[group[0]]))
            for group in sorted(groups, key=lambda group: group[0])
        ]

    @cached_property
    def recurrent(self) -> Mask:
        """Whether each state is in a closed class."""
        every = np.ones(len(self._dynamics.rewards), np.bool_)
        return frozen(self._totals.graph.end_components(every).members | self._dynamics.is_terminal)

    @cached_property
    def stationary(self) -> Proven:
        """Each state's share of the time in its closed class, or 0 if it is in none."""
        chance = self._settled
        return self._accepted(
            chance, 2 * self._error(chance, 0.0, self.homes), "stationary chances"
        )

    @cached_property
    def visits(self) -> Proven:
        """The expected visits to each state from the start, counting the first step.

        A terminal state counts once, so it has its chance to be the end. Any other recurrent state
        that can be reached has infinitely many.
        """
        dynamics, passing = self._dynamics, ~self.recurrent
        operator = _operator(dynamics.ending_at(self.recurrent), 1.0)
        x = _occupancy(operator, self._start, passing)
        error, arrivals = self._error(x, self._start, self.recurrent), np.empty(len(x))
        operator.spread(x, arrivals)
        proven = self._accepted(
            np.where(passing, x, self._start + arrivals), error, "visits", x.sum()
        )
        reached = reachable(dynamics, self._start > 0) & self.recurrent & ~dynamics.is_terminal
        return proven._replace(values=frozen(np.where(reached, math.inf, proven.values)))

    @cached_property
    def steps(self) -> Proven:
        """The expected steps from each state to a terminal one, or to another closed class."""
        lower, upper = self._steps_to(self.recurrent)
        return self._accepted(lower / 2 + upper / 2, error_of(lower, upper), "steps", upper.max())

    @cached_property
    def homes(self) -> Mask:
        """The likeliest state of each closed class, to which it returns soonest."""
        order = np.lexsort((-self._settled, self._class_of))
        firsts = order[np.diff(self._class_of[order], prepend=-1) > 0]
        return self._totals.graph.mask(firsts) & self.recurrent

    @cached_property
    def _class_of(self) -> np.ndarray:
        every = np.ones(len(self._dynamics.rewards), np.bool_)
        return self._totals.graph.components(every).leaders(len(self.states)).astype(np.int64)

    @cached_property
    def _settled(self) -> Floats:
        """Inverse iteration: each round solves, near γ = 1, for the flow that is out of balance."""
        inner = self._dynamics.ending_at(~self.recurrent)
        exact, evaluation = _operator(inner, 1.0), Evaluation(near := _operator(inner, 1 - 1e-13))
        evaluation.follow(near)
        x = self._shares(self.recurrent.astype(float))
        flow = np.empty(len(self.states))
        least = math.inf
        best, idle = x, 0
        for _ in range(ROUNDS):
            exact.spread(x, flow)
            residual = (flow - x) * ~inner.is_terminal
            size = float(abs(residual).sum())
            idle = 0 if size < least / 2 else idle + 1
            if size < least:
                best, least = x, size
            if size < 4 * UNIT or idle > (1 if size < 1e-14 * x.sum() else 6):
                break
            x = self._shares(x + evaluation.solve_chain(residual, 1e-8, transposed=True))
        return best

    def _shares(self, x: Floats) -> Floats:
        shares: Floats = x.clip(min=1e-300) * self.recurrent
        shares /= np.bincount(self._class_of, shares).clip(min=1e-300)[self._class_of]
        return shares

    def _steps_to(self, goal: Mask) -> tuple[Floats, Floats]:
        settled = self._totals.total(np.ones(len(self._dynamics.rewards)), goal, math.inf)
        return self._totals.solve(settled, Tolerance(each=True))[:2]

    def _error(self, x: Floats, entering: Floats | float, ends: Mask) -> float:
        """Mass that is out of balance is miscounted at each step from there to an end."""
        flow, rounding, rows = np.empty(len(x)), self._rounding, self._dynamics.rows
        _operator(self._dynamics, 1.0).spread(x, flow)
        terms = np.bincount(
            rows.successors[rows.take(self._dynamics.row_of).outcomes()[1]], minlength=len(x)
        )
        unsure = (rounding.row + (terms + 4) * UNIT) * (flow + entering)
        errors = (abs(flow + entering - x) + unsure) * ~ends
        total = float(errors[errors > 0] @ self._steps_to(ends)[1][errors > 0])
        return SAFETY * (total + (len(x) + 4) * UNIT * (1 + float(x.max())))

    def _accepted(self, values: Floats, error: float, what: str, size: float = 1.0) -> Proven:
        proven = Proven(frozen(values), error)
        if not error <= RTOL * max(size, 1.0) < math.inf:
            raise NotConverged(f"the {what} could be proven only to {error:.1e}", proven)
        return proven


def reachable(model: Dynamics, start: Mask) -> Mask:
    """The states that some policy may visit."""
    seen, queue = start.copy(), np.empty(len(start), np.int64)
    queue[: start.sum()] = np.flatnonzero(start)
    _explore(model, seen, queue, int(start.sum()))
    return seen


@kernel
def _explore(model: Dynamics, seen: Mask, stack: Integers, size: int) -> None:
    rows = model.rows
    while size:
        size -= 1
        for pair in range(model.state_ptr[stack[size]], model.state_ptr[stack[size] + 1]):
            for k in range(rows.begin[model.row_of[pair]], rows.end[model.row_of[pair]]):
                if not seen[rows.successors[k]]:
                    seen[rows.successors[k]], stack[size] = True, rows.successors[k]
                    size += 1


def discounted_visits(chain: Dynamics, discount: float, start: Floats) -> Floats:
    """Σ γᵗ P(s at step t), unproven, and 0 in the states where that is of no further account."""
    passing = ~chain.is_terminal
    if discount == 1:
        passing &= ~Graph(chain).end_components(np.ones(len(chain.rewards), np.bool_)).members
    return _occupancy(_operator(chain.ending_at(~passing), discount), start, passing)


def _operator(chain: Dynamics, discount: float) -> Bellman:
    return Bellman(chain, discount, 1.0).following(np.zeros(chain.n_states, np.uint32))


def _occupancy(operator: Bellman, start: Floats, passing: Mask) -> Floats:
    """x = start + xP over the states that are passed through, refined while that helps."""
    evaluation, x, flow = Evaluation(operator), np.zeros(len(start)), np.empty(len(start))
    evaluation.follow(operator)
    least, idle = math.inf, 0
    for _ in range(ROUNDS):
        operator.spread(x, flow)
        residual = (start + flow - x) * passing
        size = float(abs(residual).sum())
        least, idle = min(size, least), 0 if size < least / 2 else idle + 1
        if size <= 4 * UNIT * x.sum() or idle > 4:
            break
        x = (x + evaluation.solve_chain(residual, 1e-8, transposed=True)).clip(min=0) * passing
    return x
