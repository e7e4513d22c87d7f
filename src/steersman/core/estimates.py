"""A number found by sampling, with how sure it is."""

import math
from typing import Any, NamedTuple

lazy from scipy.special import stdtrit

from steersman.core.arrays import Floats

TAIL = 0.025  # the chance left to each side of an interval


class Estimate(NamedTuple):
    """A value, its 95% interval and its standard error. One sample leaves all but the value NaN."""

    value: float
    low: float
    high: float
    se: float

    @classmethod
    def of_mean(cls, samples: Floats) -> Estimate:
        """With Student's interval."""
        mean, n = float(samples.mean()), len(samples)
        se = float(samples.std(ddof=1)) / math.sqrt(n) if n > 1 else math.nan
        half = float(t_quantile(n)) * se
        return cls(mean, mean - half, mean + half, se)

    def __str__(self) -> str:
        """To the second digit of the interval."""
        half = self.high - self.value
        if not half > 1e-12 * abs(self.value):
            return f"{self.value:.6g}"
        decimals = max(1 - math.floor(math.log10(half)), 0)
        return f"{self.value:z.{decimals}f} ± {half:.{decimals}f}"


def t_quantile(samples: int | Floats) -> Any:
    """How many standard errors make half of Student's interval for a mean."""
    return stdtrit(samples - 1, 1 - TAIL)
