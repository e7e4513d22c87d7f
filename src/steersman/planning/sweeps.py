"""Gauss-Seidel sweeps: backups in place, so that each state sees the news of those before it."""

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.jit import kernel
from steersman.models.dynamics import Dynamics
from steersman.planning.bellman import Bellman, expectation


class GaussSeidel:
    """Sweeps that solve each self-loop exactly (Puterman, section 6.3.3):

    v(s) ← max_a [ r(s, a) + γ Σ_{s' ≠ s} p(s' | s, a) v(s') ] / [ 1 − γ p(s | s, a) ]
    """

    def __init__(self, bellman: Bellman) -> None:
        self._bellman = bellman
        self._visits = np.empty(len(bellman.dynamics.rewards))
        #: the number of outcomes that a sweep reads: it cannot share rows between states
        self.work = _count_visits(bellman.dynamics, bellman.discount, self._visits)

    def sweep(self, v: Floats, times: int, rate: float = 0.0) -> None:
        """Sweep `v` in place, with `rate` taken off every reward."""
        bellman = self._bellman
        _sweep(bellman.dynamics, bellman.discount, bellman.sign, rate, self._visits, v, times)


@kernel
def _count_visits(model: Dynamics, discount: float, visits: Floats) -> int:
    """1 / (1 − γ p(s | s, a)): the discounted length of a stay in s."""
    rows, work = model.rows, 0
    for s in range(len(model.state_ptr) - 1):
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            row, stay = model.row_of[pair], 0.0
            for k in range(rows.begin[row], rows.end[row]):
                stay += rows.probabilities[k] * (rows.successors[k] == s)
            visits[pair] = 1 / (1 - discount * min(stay, 1.0))
            work += rows.end[row] - rows.begin[row]
    return work


@kernel
def _sweep(
    model: Dynamics,
    discount: float,
    sign: float,
    rate: float,
    visits: Floats,
    v: Floats,
    times: int,
) -> None:
    for _ in range(times):
        for s in range(len(v)):
            first, last = model.state_ptr[s], model.state_ptr[s + 1]
            best = -np.inf if first < last else -rate / (1 - discount)
            v[s] = 0.0  # which leaves s out of the expectation
            for pair in range(first, last):
                ahead = discount * expectation(model.rows, model.row_of[pair], v)
                best = max(best, (sign * model.rewards[pair] - rate + ahead) * visits[pair])
            v[s] = best
