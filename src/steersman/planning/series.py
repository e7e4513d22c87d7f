"""Evaluating a policy that mixes quickly: x = b + γPb + (γP)²b + …, up to a constant.

x is only a correction, which the checker measures anew, so single precision is enough. That halves
the memory that each sweep reads at random.
"""

import math
from typing import Any

import numpy as np

from steersman.core.arrays import Floats, Indices, Integers, Mask, extremes, frozen, pointers
from steersman.core.jit import kernel
from steersman.core.threads import Shares, even_shares, in_parallel
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.bellman import Bellman, expectation

WINDOW = 12  # sweeps, over which their speed is judged
SLOW = 0.97  # a sweep that leaves more than this share of the span is too slow
MOST_COPIED = 30_000_000  # outcomes


class Series:
    """Holds a row for each state.

    The rows of one policy lie scattered among the others, and are read three times as fast from a
    copy. Each state has room there for its longest row, so a new policy moves only what changed.
    """

    def __init__(self, bellman: Bellman) -> None:
        self._bellman, model, n = bellman, bellman.dynamics, bellman.dynamics.n_states
        self._choices = np.full(n, 2**32 - 1, np.uint32)
        in_parallel(_longest_rows, bellman.state_shares, model, room := np.empty(n, np.uint32))
        size = int(room.sum())
        self._copies = size <= min(0.6 * bellman.work, MOST_COPIED)
        self._shares = even_shares(n, size + 2 * n)
        if self._copies:
            outcomes = np.empty(size, np.uint32), _singles(size)
            self._rows = Rows(pointers(room)[:-1].copy(), room, *outcomes, NO_REWARDS)
        else:
            self._rows = model.rows._replace(begin=np.empty_like(room), end=room)
        self._all_entered = False  # or most, so that it is not worth looking again
        self._read = Rows._make(map(frozen, self._rows))

    def follow(self, choices: Indices) -> float:
        """Returns the share of the states whose choice has changed."""
        changed = np.flatnonzero(choices != self._choices)
        move = _copy_rows if self._copies else _point_to_rows
        shares = even_shares(len(changed), 20 * len(changed))
        in_parallel(move, shares, self._bellman.dynamics, choices, changed, self._rows)
        self._choices = choices
        return len(changed) / len(choices)

    def solve(self, b: Floats, low: float, high: float, reduction: float) -> Floats | None:
        """An x that cuts the span of the residual, from that of b. None if that would be slow.

        Only the states that the policy leads to need sweeps. Where it restarts, or tops up to a
        level, those are few.
        """
        rows, discount, n = self._read, self._bellman.discount, len(b)
        r, entered = _singles(n), np.zeros(n, np.bool_)
        np.multiply(b - (low / 2 + high / 2), 1 / (high - low), out=r, casting="same_kind")
        if not self._all_entered:
            in_parallel(_mark_successors, self._shares, rows, entered)
            self._all_entered = int(np.count_nonzero(entered)) > 0.6 * n
        if self._all_entered:
            x = _sum(rows, self._shares, discount, r, reduction)
            return None if x is None else _scaled(x, high - low)
        core, part = np.flatnonzero(entered), _singles(n)
        inner = _within(rows, core, n)
        x = _sum(inner, even_shares(len(core), len(inner.successors)), discount, r[core], reduction)
        if x is None:
            return None
        part[core] = x
        in_parallel(_propagate, self._shares, rows, discount, part, image := _singles(n))
        return _scaled(np.add(r, image, out=r), high - low)


def _singles(n: int) -> Any:
    return np.zeros(n, np.float32)


def _scaled(x: Floats, factor: float) -> Floats:
    return np.multiply(x, factor, dtype=np.float64)


def _sum(rows: Rows, shares: Shares, discount: float, r: Floats, goal: float) -> Floats | None:
    """Sweeps, until the residual r, whose span was at most 1, has a span of `goal`."""
    x, image, parts = np.zeros_like(r), np.empty_like(r), even_shares(len(r), len(r))
    earlier, least, sweeps = 1.0, 1.0, 0
    while least > goal:
        sums = in_parallel(_propagate, shares, rows, discount, r, image)
        length, centre = _step(len(r), *map(sum, zip(*sums, strict=True)))
        in_parallel(_advance, parts, x, r, image, length, centre)
        (low, high), sweeps = extremes(r), sweeps + 1
        span = high - low
        least = min(least, span)
        if sweeps % WINDOW == 0 or not math.isfinite(span):
            if not span <= max(goal, earlier * SLOW**WINDOW):
                return None
            earlier = least
    return x + r


def _within(rows: Rows, states: Integers, n: int) -> Rows:
    """The rows of some of n states, which lead to no others, with those states renumbered."""
    rank, (ptr, outcomes) = np.empty(n, np.uint32), rows.take(states).outcomes()
    rank[states] = np.arange(len(states), dtype=np.uint32)
    successors, chances = rank[rows.successors[outcomes]], rows.probabilities[outcomes]
    return Rows(ptr[:-1], ptr[1:], frozen(successors), frozen(chances), NO_REWARDS)


def _step(n: int, r: float, a: float, rr: float, ra: float, aa: float) -> tuple[float, float]:
    """How far to go along the residual r, and the mean of the next; from sums of r and a = r − γPr.

    A plain sweep goes 1. If one eigenvalue λ dominates, as in a chain with a period or with loosely
    joined parts, then 1/(1 − λ) is far better: it is the step of least residual (Aitken).
    """
    rr, ra, aa = rr - r * r / n, ra - r * a / n, aa - a * a / n
    best = ra / aa if aa > 0 else 1.0
    length = best if rr - best * ra < min(rr, rr - 2 * ra + aa) / 4 else 1.0
    return length, (r - length * a) / n


@kernel
def _propagate(
    rows: Rows, discount: float, x: Floats, image: Floats, start: int, stop: int
) -> tuple[float, float, float, float, float]:
    """image = γPx. Returns the sums that `_step` takes."""
    r = a = rr = ra = aa = 0.0
    for s in range(np.uint64(start), np.uint64(stop)):
        terminal = rows.begin[s] == rows.end[s]
        image[s] = ahead = discount * (x[s] if terminal else expectation(rows, s, x))
        here, change = float(x[s]), x[s] - ahead
        r, a = r + here, a + change
        rr, ra, aa = rr + here * here, ra + here * change, aa + change * change
    return r, a, rr, ra, aa


@kernel
def _advance(
    x: Floats, r: Floats, image: Floats, length: float, centre: float, start: int, stop: int
) -> None:
    for s in range(np.uint64(start), np.uint64(stop)):
        x[s] += length * r[s]
        r[s] = (1 - length) * r[s] + length * image[s] - centre


@kernel
def _mark_successors(rows: Rows, entered: Mask, start: int, stop: int) -> None:
    for s in range(np.uint64(start), np.uint64(stop)):
        if rows.begin[s] == rows.end[s]:
            entered[s] = True
        for k in range(rows.begin[s], rows.end[s]):
            if not entered[rows.successors[k]]:  # threads that only read do not slow each other
                entered[rows.successors[k]] = True


@kernel
def _longest_rows(model: Dynamics, longest: Indices, start: int, stop: int) -> None:
    rows = model.rows
    for s in range(np.uint64(start), np.uint64(stop)):
        most = np.uint64(0)
        for row in model.row_of[model.state_ptr[s] : model.state_ptr[s + 1]]:
            most = max(most, np.uint64(rows.end[row] - rows.begin[row]))
        longest[s] = most


@kernel
def _point_to_rows(
    model: Dynamics, choices: Indices, states: Indices, rows: Rows, start: int, stop: int
) -> None:
    for s in states[start:stop]:
        rows.begin[s] = rows.end[s] = 0
        pair = model.state_ptr[s] + choices[s]
        if pair < model.state_ptr[s + 1]:
            row = model.row_of[pair]
            rows.begin[s], rows.end[s] = model.rows.begin[row], model.rows.end[row]


@kernel
def _copy_rows(
    model: Dynamics, choices: Indices, states: Indices, copy: Rows, start: int, stop: int
) -> None:
    rows = model.rows
    for s in states[start:stop]:
        end = np.uint64(copy.begin[s])
        pair = model.state_ptr[s] + choices[s]
        if pair < model.state_ptr[s + 1]:
            row = model.row_of[pair]
            for k in range(rows.begin[row], rows.end[row]):
                copy.successors[end] = rows.successors[k]
                copy.probabilities[end] = rows.probabilities[k]
                end += np.uint64(1)
        copy.end[s] = end
