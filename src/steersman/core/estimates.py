"""A number found by sampling, with how sure it is."""

import math
from typing import NamedTuple

from steersman.core.arrays import Floats
from steersman.core.intervals import UNBOUNDED, Limits, Sample


class Estimate(NamedTuple):
    """A value, its 95% interval and its standard error. One sample leaves all but the value NaN."""

    value: float
    low: float
    high: float
    se: float

    @classmethod
    def of_mean(cls, samples: Floats, limits: Limits = UNBOUNDED) -> Estimate:
        """Of simulated runs, however few, each of which is within `limits`."""
        sample = Sample.of(samples)
        if sample.size == 1:
            return cls(float(sample.mean), math.nan, math.nan, math.nan)
        low, high = map(float, sample.interval(limits, enough=0))
        return cls(float(sample.mean), low, high, math.sqrt(sample.variance / (sample.size - 1)))

    def __str__(self) -> str:
        """To the second digit of the interval, whose ends are given if it is lopsided."""
        short, long = sorted([self.value - self.low, self.high - self.value])
        if not long > 1e-12 * abs(self.value):
            return f"{self.value:.6g}"
        half = (
            long
            if long <= 2 * short or short < 1e-6 * min(long, abs(self.value)) or not short
            else short
        )
        style = f"z.{max(1 - math.floor(math.log10(half)), 0)}f" if half < math.inf else ".4g"
        if long <= 1.5 * short < math.inf:
            return f"{self.value:{style}} ± {long:{style}}"
        return f"{self.value:{style}} ({self.low:{style}} to {self.high:{style}})"


class Range(NamedTuple):
    """A value and its 95% interval. `value` is None where the data cannot give one."""

    value: float | None
    low: float
    high: float

    def __str__(self) -> str:
        value = "none" if self.value is None else f"{self.value:.4g}"
        return f"{value} ({self.low:.4g} to {self.high:.4g})"
