"""95% intervals for weighted means of rewards from 0 to 1.

With rare rewards or skewed weights, the normal interval fails because the row that matters most has
not come yet. So each end allows for one more row of the largest weight, and takes its quantile from
a skewed law. They are Fay and Feuer's (1997) gamma interval, and Clopper and Pearson's, weighted.
"""

import math

lazy from scipy.special import betaincinv, gammaincinv

from steersman.core.intervals import TAIL


def of_sum(mean: float, variance: float, largest: float, tail: float = TAIL) -> tuple[float, float]:
    """For a mean of terms that are at least 0, to which one more could add `largest`."""
    return _gamma(mean, variance, tail), _gamma(mean + largest, variance + largest**2, 1 - tail)


def of_share(mean: float, variance: float, largest: float) -> tuple[float, float]:
    """For a mean from 0 to 1, in which one more row could have the share `largest`."""
    mean, step = min(max(mean, 0.0), 1.0), largest / (1 + largest)
    low, high = (mean + step * (end - mean) for end in (0, 1))
    spreads = (
        variance * (1 - step) ** 2 + (step * (end - moved)) ** 2
        for end, moved in ((0, low), (1, high))
    )
    return _beta(low, next(spreads), TAIL), _beta(high, next(spreads), 1 - TAIL)


def _gamma(mean: float, variance: float, level: float) -> float:
    if not (mean > 0 and variance > 1e-20 * mean**2):
        return mean
    return float(gammaincinv(mean**2 / variance, level)) * variance / mean


def _beta(mean: float, variance: float, level: float) -> float:
    if not (0 < mean < 1 and variance > 1e-20):
        return mean
    size = max(mean * (1 - mean) / variance - 1, 1e-3)
    quantile = float(betaincinv(mean * size, (1 - mean) * size, level))
    return quantile if math.isfinite(quantile) else float(level > 0.5)
