"""The long run of a Markov chain: its classes, where it settles, and how long it takes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from steersman.core.arrays import Floats, Integers, Mask, as_indices, frozen, pointers
from steersman.core.errors import NotConverged
from steersman.core.jit import kernel
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.names import Names
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.graph import Graph
from steersman.planning.stationary import Recurrent
from steersman.planning.tolerance import Bounds, Tolerance
from steersman.planning.totals import Totals


class Class(NamedTuple):
    """States that all lead to each other. A chain that enters a closed class never leaves."""

    states: tuple[Any, ...]
    closed: bool


@dataclass(frozen=True)
class Proven:
    """A number for each state, proven to lie between `lower` and `upper`."""

    values: Floats
    lower: Floats
    upper: Floats
    error_bound: float  #: no entry of `values` is further than this from the truth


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
        chain, leader = self._dynamics.ending_at(~self.recurrent), as_indices(self._class_of)
        bounds = Recurrent(chain, self._rounding, leader).stationary()
        bounds.lower[self._dynamics.is_terminal] = bounds.upper[self._dynamics.is_terminal] = 1.0
        return _accepted(bounds, "stationary probabilities")

    @cached_property
    def visits(self) -> Proven:
        """The expected visits to each state from the start, counting the first step.

        A terminal state counts once, so it has its chance to be the end. Any other recurrent state
        that can be reached has infinitely many.
        """
        dynamics = self._dynamics
        bounds = visits_until(dynamics, self._rounding, self._start, self.recurrent)
        endless = reachable(dynamics, self._start > 0) & self.recurrent & ~dynamics.is_terminal
        bounds.lower[endless] = bounds.upper[endless] = math.inf
        return _accepted(bounds, "visits")

    @cached_property
    def steps(self) -> Proven:
        """The expected steps from each state to a terminal one, or to another closed class."""
        settled = self._totals.total(np.ones(len(self._dynamics.rewards)), self.recurrent, math.inf)
        return _accepted(self._totals.solve(settled, Tolerance()), "steps")

    @cached_property
    def _class_of(self) -> np.ndarray:
        every = np.ones(len(self._dynamics.rewards), np.bool_)
        return self._totals.graph.components(every).leaders(len(self.states)).astype(np.int64)


def _accepted(bounds: Bounds, what: str) -> Proven:
    error = float(bounds.errors().max())
    proven = Proven(frozen(bounds.middle()), frozen(bounds.lower), frozen(bounds.upper), error)
    if not Tolerance().is_met(bounds):
        raise NotConverged(
            f"the {what} could be proven only to {error:.1e}: {bounds.obstacle}", proven
        )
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


def visits_until(
    chain: Dynamics, rounding: Rounding, start: Floats, ends: Mask, discount: float = 1.0
) -> Bounds:
    """Σ γᵗ P(s at step t), until the first step in one of `ends`, which must come surely.

    If the chain starts anew after that, these are the stationary probabilities over that of the
    one added state from which it does so.
    """
    chain, n = chain.ending_at(ends), chain.n_states
    reached = reachable(chain, start > 0)
    steps = sparse.eye_array(n, format="csr")[:, ~ends] @ chain.matrix() * discount
    anew = sparse.csr_array(np.where(ends, 1.0, 1 - discount)[:, None])
    P = sparse.block_array([[steps, anew], [sparse.csr_array(start[None]), None]], format="csr")
    P.eliminate_zeros()
    ptr, members = as_indices(P.indptr), np.append(reached, True)
    rows = Rows(ptr[:-1], ptr[1:], as_indices(P.indices), frozen(P.data), NO_REWARDS)
    each = frozen(np.arange(n + 1, dtype=np.uint32))
    cycle = Dynamics(pointers(np.ones(n + 1, np.bool_)), frozen(np.zeros(n + 1)), each, rows)
    rounding = Rounding(rounding.row + (rounding.terms + 4) * UNIT, terms=rounding.terms + 1)
    x = Recurrent(cycle.only(members), rounding, np.where(members, each[-1], each)).stationary()
    with np.errstate(all="ignore"):
        lower, upper = x.lower[:n] / x.upper[n], np.where(reached, x.upper[:n] / x.lower[n], 0.0)
    return x._replace(lower=lower * (1 - 2 * UNIT), upper=upper * (1 + 2 * UNIT))


def discounted_visits(chain: Dynamics, discount: float, start: Floats) -> Floats:
    """Σ γᵗ P(s at step t), and 0 in the terminal states. At discount 1 the chain must end."""
    ends = chain.is_terminal
    return visits_until(chain, Rounding(), start, ends, discount).lower * ~ends
