"""An incomplete LU factorisation of I − γP, as the elimination of one state after another.

This is Saad's ILUT ("Iterative Methods for Sparse Linear Systems", section 10.4): a path whose
discounted chance is below a threshold is dropped. It is exact on chains, trees and cycles, close
on grids, and unlike a full LU cannot fill in without end. As in the algorithm of Grassmann,
Taksar and Heyman, each pivot is a sum of chances, so nothing cancels even as γ nears 1.
"""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.core.jit import inline, kernel
from steersman.models.dynamics import Dynamics
from steersman.models.rows import fetch_ahead
from steersman.planning.bellman import Bellman

# A dropped path counts as staying put by this share, and as ending by the rest. Staying is right
# for smooth errors, which are the slow ones; all of it would make some pivots vanish.
STAYING = 0.9
FILL = 4  # each factor may hold this many times the entries of P
SPARE = 100_000  # entries; lets a small model be factored exactly


class _Triangle(NamedTuple):
    ptr: Indices
    states: Indices
    weights: Floats


class _Factors(NamedTuple):
    """Row s says x(s) = b(s)·scale(s) + Σ lower·y(earlier state) + Σ upper·x(later state)."""

    lower: _Triangle
    upper: _Triangle
    scale: Floats
    leak: Floats  # the chance to end before reaching a later state: 1 − Σ upper


class _Row(NamedTuple):
    """The row under elimination: its weights by state, and which of them are in use."""

    weights: Floats
    owner: Indices  # the last row to have touched each state
    touched: Indices
    pending: Indices  # earlier states, with weights worth keeping, that are yet to be eliminated


class Elimination:
    """Approximate solutions of (I − γP) x = b, for one policy after another."""

    def __init__(self, n: int) -> None:
        self._row = _Row(np.zeros(n), *(np.empty(n + 1, np.uint32) for _ in range(3)))
        self._make_room(0)

    def factor(self, chain: Bellman, threshold: float) -> None:
        """`chain` is from `Bellman.following`."""
        n = len(self._row.weights)
        if len(self._factors.lower.states) < FILL * (chain.work + n) + SPARE:
            self._make_room(2 * FILL * (chain.work + n) + SPARE)  # untouched pages cost nothing
        self._row.owner.fill(n)
        _factor(chain.dynamics, chain.discount, threshold, self._row, self._factors)

    def solve(self, b: Floats, x: Floats) -> None:
        _substitute(self._factors, b, x)

    def solve_transposed(self, b: Floats, x: Floats) -> None:
        x[:] = b
        _substitute_transposed(self._factors, x)

    def _make_room(self, size: int) -> None:
        n, size = len(self._row.weights), min(size, 2**32 - 1)
        lower, upper = (
            _Triangle(np.zeros(n + 1, np.uint32), np.empty(size, np.uint32), np.empty(size))
            for _ in range(2)
        )
        self._factors = _Factors(lower, upper, np.empty(n), np.empty(n))


@kernel
def _factor(chain: Dynamics, discount: float, threshold: float, row: _Row, out: _Factors) -> None:
    rows, lower, upper = chain.rows, out.lower, out.upper
    n_lower = n_upper = 0
    room = SPARE
    for s in range(len(out.scale)):
        leak, leaving, counts = 1 - discount, 0.0, (0, 0)
        begin = end = np.uint32(0)
        for pair in range(chain.state_ptr[s], chain.state_ptr[s + 1]):  # a terminal has none
            fetch_ahead(rows, pair)
            begin, end = rows.begin[pair], rows.end[pair]
        if begin == end and discount == 1:
            leak = 1.0  # the end
        for k in range(begin, end):
            leaving += discount * rows.probabilities[k] * (rows.successors[k] != s)
        least = max(threshold * leaving, 1e-300)
        room = min(room + FILL * int(end - begin + 1), len(lower.states))
        for k in range(begin, end):
            counts = _add(
                row, counts, s, rows.successors[k], discount * rows.probabilities[k], least
            )

        # Replace each earlier state by where it leads, until only later states are left.
        while counts[1] and n_lower < room:
            via, counts = _pop_earliest(row, counts)
            weight, row.weights[via] = row.weights[via], 0.0
            lower.states[n_lower], lower.weights[n_lower] = via, weight
            n_lower += 1
            leak += weight * out.leak[via]
            for k in range(upper.ptr[via], upper.ptr[via + 1]):
                counts = _add(row, counts, s, upper.states[k], weight * upper.weights[k], least)

        onward = row.weights[s] = 0.0  # coming back to s only changes the pivot
        for k in range(counts[0]):
            state = row.touched[k]
            weight, row.weights[state] = row.weights[state], 0.0
            if state > s and weight >= least and n_upper < room:
                upper.states[n_upper], upper.weights[n_upper] = state, weight
                n_upper += 1
                onward += weight
            else:
                leak += (1 - STAYING) * weight
        scale = 1 / max(leak + onward, 1e-200)
        out.scale[s], out.leak[s] = scale, leak * scale
        _close_row(lower, s, n_lower, scale)
        _close_row(upper, s, n_upper, scale)


@inline
def _add(
    row: _Row, counts: tuple[int, int], s: int, state: int, weight: float, least: float
) -> tuple[int, int]:
    """Add to one weight of row s. `counts` are the lengths of `touched` and `pending`."""
    n_touched, n_pending = counts
    before = row.weights[state]
    row.weights[state] = before + weight
    # Written always and counted sometimes, since these branches could not be predicted.
    row.touched[n_touched] = row.pending[n_pending] = state
    n_touched += row.owner[state] != s
    n_pending += (state < s) & (before < least) & (before + weight >= least)
    row.owner[state] = s
    return n_touched, n_pending


@inline
def _pop_earliest(row: _Row, counts: tuple[int, int]) -> tuple[int, tuple[int, int]]:
    at, last = 0, counts[1] - 1
    for k in range(1, last + 1):
        if row.pending[k] < row.pending[at]:
            at = k
    earliest, row.pending[at] = row.pending[at], row.pending[last]
    return earliest, (counts[0], last)


@inline
def _close_row(triangle: _Triangle, s: int, end: int, scale: float) -> None:
    triangle.ptr[s + 1] = end
    for k in range(triangle.ptr[s], triangle.ptr[s + 1]):
        triangle.weights[k] *= scale


@kernel
def _substitute(factors: _Factors, b: Floats, x: Floats) -> None:
    for s in range(len(b)):
        x[s] = b[s] * factors.scale[s] + _weighted_sum(factors.lower, s, x)
    for s in range(len(b) - 1, -1, -1):
        x[s] += _weighted_sum(factors.upper, s, x)


@kernel
def _substitute_transposed(factors: _Factors, x: Floats) -> None:
    for s in range(len(x)):
        _pass_on(factors.upper, s, x)
    for s in range(len(x) - 1, -1, -1):
        _pass_on(factors.lower, s, x)
        x[s] *= factors.scale[s]


@inline
def _pass_on(triangle: _Triangle, s: int, x: Floats) -> None:
    for k in range(triangle.ptr[s], triangle.ptr[s + 1]):
        x[triangle.states[k]] += triangle.weights[k] * x[s]


@inline
def _weighted_sum(triangle: _Triangle, s: int, x: Floats) -> float:
    total = 0.0
    for k in range(triangle.ptr[s], triangle.ptr[s + 1]):
        total += triangle.weights[k] * x[triangle.states[k]]
    return total
