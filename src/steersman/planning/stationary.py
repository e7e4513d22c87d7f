"""Stationary distributions, with each probability right to a share of itself.

A probability is a ratio of sums of products that take one entry from each row (the Markov chain
tree theorem). So changing one row by a share θ changes it by a share of at most 2θ. The roundings
of an elimination with no subtraction can be counted and added up (O'Cinneide 1993).
"""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask
from steersman.core.progress import Progress
from steersman.core.rounding import TINY, UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.planning.bellman import Bellman
from steersman.planning.checker import SAFETY
from steersman.planning.dissection import dissect
from steersman.planning.evaluation import Evaluation
from steersman.planning.graph import Graph
from steersman.planning.linear import MOST_WORK, affordable
from steersman.planning.multifrontal import Multifrontal
from steersman.planning.padded import ROOM
from steersman.planning.tolerance import TOO_LARGE, TOO_LONG, Bounds, Tolerance
from steersman.planning.totals import Totals

ROUNDS = 60  # of refinement, each of which gains about eight orders of magnitude


class Recurrent(NamedTuple):
    """The closed classes of a chain. All other states are terminal."""

    chain: Dynamics
    rounding: Rounding
    leader: Indices  # for each state, one state of its class

    def stationary(self) -> Bounds:
        if not self._members.any():
            return self._bounds(*np.zeros((2, len(self.leader))))
        if found := self.by_elimination(affordable(self.chain)):
            return found
        if Tolerance().is_met(iterated := self._by_iteration()):
            return iterated
        return self.by_elimination(MOST_WORK) or iterated._replace(obstacle=TOO_LARGE)

    def by_elimination(self, budget: float) -> Bounds | None:
        """None if that would pass a budget of multiply-adds."""
        fronts = dissect(self.chain, np.ones(len(self.chain.rewards), np.bool_), budget)
        if fronts is None:
            return None
        factors, last = Multifrontal(fronts), np.zeros(len(self.leader), np.uint32)
        factors.factor(self.chain)
        np.maximum.at(last, self.leader[fronts.order], fronts.rank[fronts.order])
        roots = (fronts.rank == last[self.leader]) & self._members
        fractions, exponents = factors.balance(roots)
        largest = np.full(len(last), -(2**62))
        np.maximum.at(largest, self.leader, exponents)
        x = self.shares(np.ldexp(fractions, (exponents - largest[self.leader]).clip(-2000)))
        rows = len(fronts.order) * (self.rounding.row + (self.rounding.terms + 2) * UNIT)
        errors = math.expm1(2 * SAFETY * (rows + UNIT * factors.roundings())) * x + TINY
        if factors.tiny_entries() > np.count_nonzero(roots):
            errors += factors.roundings() * TINY * self._longest_way_to(self.homes(x))
        return self._bounds(x - errors, x + errors)._replace(obstacle=TOO_LONG)

    def shares(self, x: Floats) -> Floats:
        """x, scaled to sum to 1 in each class."""
        totals = np.bincount(self.leader, x, len(x))[self.leader]
        return np.divide(x, totals, where=self._members, out=np.zeros(len(x)))

    def homes(self, x: Floats) -> Mask:
        """The likeliest state of each class, to which it returns soonest."""
        order = np.lexsort((-x, self.leader))
        firsts = order[np.diff(self.leader[order].astype(int), prepend=-1) > 0]
        return np.isin(np.arange(len(x)), firsts) & self._members

    @property
    def _members(self) -> Mask:
        return ~self.chain.is_terminal

    def _bounds(self, lower: Floats, upper: Floats) -> Bounds:
        lower, upper = (np.where(self._members, x, 0.0).clip(0, 1) for x in (lower, upper))
        return Bounds(lower, upper, self.chain.state_ptr[:-1])

    def _longest_way_to(self, homes: Mask) -> float:
        """An error in the probabilities of one row counts at most once for each of these steps."""
        totals = Totals(Graph(self.chain), self.rounding, Progress(False))
        settled = totals.total(np.ones(len(self.chain.rewards)), homes | ~self._members, math.inf)
        return float(totals.solve(settled, Tolerance(rtol=0.1)).upper.max())

    def _by_iteration(self) -> Bounds:
        """Bounds on the visits to each state between two to the home of its class."""
        x = self._inverse_iteration()
        homes = self.homes(x)
        x = x / np.bincount(self.leader, x * homes, len(x))[self.leader].clip(min=TINY)
        lower, upper = (self._visits(x, homes, side).clip(min=0) for side in (-1, 1))
        least, most = (np.bincount(self.leader, y, len(x))[self.leader] for y in (lower, upper))
        share = (len(x) + 4) * UNIT
        with np.errstate(invalid="ignore", divide="ignore"):  # outside the classes, 0/0
            return self._bounds(lower / most * (1 - share), upper / least * (1 + share))

    def _inverse_iteration(self) -> Floats:
        """Each round solves, near γ = 1, for the flow that is out of balance."""
        exact = operator(self.chain, 1.0)
        evaluation = Evaluation(near := operator(self.chain, 1 - 1e-13))
        evaluation.follow(near)
        x, flow = self.shares(np.ones(len(self.leader))), np.empty(len(self.leader))
        for _ in range(ROUNDS // 10):
            exact.spread(x, flow)
            if abs(flow - x).sum() < 1e-12 * x.sum():
                break
            x = self.shares(
                (x + evaluation.solve_chain(flow - x, 1e-8, transposed=True)).clip(min=TINY)
            )
        return x

    def _visits(self, x: Floats, homes: Mask, side: int) -> Floats:
        """x ≥ xP (side 1) or x ≤ xP (−1) in all but the homes, where x is 1, proves a bound."""
        whole, rows = operator(self.chain, 1.0), self.chain.rows
        evaluation = Evaluation(away := operator(self.chain.ending_at(homes), 1.0))
        evaluation.follow(away)
        terms = np.bincount(
            rows.successors[rows.take(self.chain.row_of).outcomes()[1]], None, len(x)
        )
        share, flow = SAFETY * (self.rounding.row + (terms + 4) * UNIT), np.empty(len(x))
        passed = self._members & ~homes
        for _ in range(ROUNDS):
            whole.spread(x, flow)
            padding = ROOM * (share * abs(flow) + TINY)
            residual = (flow + side * padding - x) * passed
            residual[abs(residual) <= padding / 2] = 0.0
            if not residual.any():
                return x
            x = x + passed * evaluation.solve_chain(residual, 1e-8, transposed=True)
        return np.where(passed, side * math.inf, x)


def operator(chain: Dynamics, discount: float) -> Bellman:
    return Bellman(chain, discount, 1.0).following(np.zeros(chain.n_states, np.uint32))
