"""Floating-point expansions: numbers held as sums of several floats (Shewchuk 1997).

An array [terms, n] holds n of them, with the leading terms in its first row. Where a chain takes
10²⁰ steps to end, the values of neighbours differ only beyond the twentieth digit, and the
Bellman equation is about those differences.
"""

import math

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.core.jit import inline, kernel
from steersman.core.rounding import UNIT, two_sum


def with_resolution(v: Floats, resolution: float) -> Floats:
    """`v`, with enough terms to resolve this share of each number."""
    terms = math.ceil(math.log(resolution / 32) / math.log(UNIT))
    return v if terms <= len(v) else np.vstack([v, np.zeros((terms - len(v), v.shape[1]))])


def rounded(v: Floats, side: int) -> Floats:
    """The nearest floats that are surely below (−1) or above (1)."""
    if len(v) == 1:
        return v[0]  # type: ignore[no-any-return]
    rest: Floats = abs(v[1:]).sum(0)
    moved: Floats = np.nextafter(v[0] + side * 2 * rest, side * math.inf)
    return np.where(rest > 0, moved, v[0])


@inline
def subtract(v: Floats, a: int, b: int) -> tuple[float, float]:
    """v[a] − v[b] as one float, and all that its rounding lost."""
    total, lost = two_sum(v[0, a], -v[0, b])
    lost = abs(lost)
    for term in range(1, len(v)):
        high, low = two_sum(v[term, a], -v[term, b])
        total, first = two_sum(total, high)
        total, second = two_sum(total, low)
        lost += abs(first) + abs(second)
    return total, lost


@inline
def add(v: Floats, s: int, x: float) -> None:
    """v[s] += x. The second pass restores the leading term, which may have cancelled."""
    for term in range(len(v)):
        v[term, s], x = two_sum(v[term, s], x)
    for term in range(len(v) - 1, 0, -1):
        v[term - 1, s], v[term, s] = two_sum(v[term - 1, s], v[term, s])


@kernel
def add_all(v: Floats, start: int, x: Floats) -> None:
    """Adds x[:, 1:] to the numbers of v from `start` on."""
    for i in range(1, x.shape[1]):
        for term in range(len(x)):
            add(v, start + i - 1, x[term, i])


def differences(v: Floats, others: Indices) -> Floats:
    """v[s] − v[others[s]], as floats."""
    return (v - v.take(others, 1)).sum(0)
