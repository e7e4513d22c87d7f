"""Probabilities as tables hold them: rounded to a few digits, or in percent."""

from collections.abc import Callable

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask
from steersman.models.rows import SUM_TOLERANCE

MAX_GAP = 0.002  # the most by which rounding may be blamed for a sum that is not 1
_MAX_DECIMALS = 8


def normalized(
    given: Floats, group: Integers, decimals: Callable[[], Integers], note: Callable[[str], None]
) -> tuple[Floats, int]:
    """Probabilities whose groups sum to 1 wherever only rounding kept them from it.

    `decimals` gives how many each was typed with. Also returns how many groups were rescaled. Any
    other sum is left for the model's own check to refuse.
    """
    sums = np.bincount(group, given).astype(float)
    off = (abs(sums - 1) > SUM_TOLERANCE) & (sums > 0)
    if not off.any():
        return given, 0
    typed = decimals()
    if in_percent(sums[sums > 0]):
        note("took the probabilities to be in percent, as they sum to 100")
        given, sums, typed = given / 100, sums / 100, typed + 2
    gap = abs(sums - 1)
    close = (gap > SUM_TOLERANCE) & (gap <= MAX_GAP + 1e-7)  # with the error of float32
    cells = close[group]
    units = np.bincount(group[cells], _units(given[cells], group[cells], typed[cells]), len(sums))
    rounded: Mask = close & (gap < units - 1e-7)
    if rounded.any():
        furthest = sums[np.argmax(np.where(rounded, gap, 0))]
        note(
            f"took {rounded.sum():,} sum(s) of probabilities to miss 1 by rounding, and rescaled"
            f" them; the furthest was {furthest:.6g}"
        )
    return given / np.where(rounded, sums, 1)[group], int(rounded.sum())


def in_percent(sums: Floats) -> bool:
    return bool(2 * np.count_nonzero(abs(sums - 100) < 5) > len(sums))


def _units(p: Floats, group: Integers, typed: Integers) -> Floats:
    """One unit of the last digit of each probability.

    A spreadsheet drops trailing zeros, so 0.5 beside 0.4985 has as many digits as that has.
    """
    decimals = np.full(len(p), _MAX_DECIMALS)
    for count in reversed(range(_MAX_DECIMALS)):
        decimals[abs(p.round(count) - p) <= 1e-7 * abs(p)] = count
    decimals = np.maximum(decimals, typed)
    exponent = np.floor(np.log10(np.where(p > 0, p, 1e-30))).astype(int)

    def most(digits: Integers) -> Integers:
        largest = np.zeros(group.max(initial=0) + 1, int)
        np.maximum.at(largest, group, digits)
        return largest[group]

    units: Floats = 10.0 ** -np.minimum(most(decimals), most(decimals + exponent) - exponent)
    return units
