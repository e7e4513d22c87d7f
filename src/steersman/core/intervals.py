"""Confidence intervals for means, which cover where rewards are rare or skewed.

The normal interval fails there because the observation that matters most has not come yet. So each
end allows for one more observation at that extreme, and is a quantile of the Bayesian bootstrap, to
three cumulants. That is Gaffke's bound (Learned-Miller and Thomas 2019). For clicks it comes to
Clopper and Pearson's interval, and for weighted clicks to Fay and Feuer's.

All of this works on arrays too, element by element.
"""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import gammainccinv, ndtri, stdtrit

from steersman.core.arrays import Floats

type Real = Any  # a float, or an array of them
type Limits = tuple[Real, Real]

TAIL = 0.025  # the probability left to each side of an interval
UNBOUNDED = -math.inf, math.inf
ENOUGH = 20  # informative observations; with fewer, a side that has no limit is left open


class Margin(NamedTuple):
    """How far the true value may lie to one side of an estimate, by its first three cumulants."""

    mean: Real = 0.0
    variance: Real = 0.0
    third: Real = 0.0

    @classmethod
    def of_unseen(cls, shift: Real) -> Margin:
        """Of an observation that has not come, and would move the estimate by `shift`."""
        return cls(shift, shift**2, 2 * shift**3)

    def plus(self, other: Margin) -> Margin:
        """For the sum of two independent errors."""
        return Margin(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def times(self, factor: Real) -> Margin:
        """For a factor above 0."""
        return Margin(*(part * factor**power for power, part in enumerate(self, 1)))

    def quantile(self, tail: Real = TAIL) -> Real:
        """The distance that is exceeded with this probability, by a shifted gamma distribution."""
        mean, variance, third = map(np.asarray, self)
        with np.errstate(all="ignore"):
            skewness = np.nan_to_num(third / variance / np.sqrt(variance)).clip(-2, 2)
            shape = 4 / abs(skewness).clip(min=1e-4) ** 2
            gamma = gammainccinv(shape, np.where(skewness < 0, 1 - tail, tail)) - shape
            distance = mean + np.where(skewness < 0, -gamma, gamma) * np.sqrt(variance / shape)
        return np.where(np.isnan(distance), math.inf, distance.clip(min=0))[()]


class Sample(NamedTuple):
    """What an interval needs to know of independent observations with one mean."""

    size: Real
    mean: Real
    variance: Real  # with `third`, the central moments of the observations
    third: Real
    least: Real
    most: Real
    at_least: Real  # how many observations equal the least
    at_most: Real
    zeros: Real

    @classmethod
    def of(cls, values: Floats) -> Sample:
        """Of the values along the first axis."""
        size, mean, least, most = len(values), values.mean(0), values.min(0), values.max(0)
        squares = (deviations := values - mean) ** 2
        ties = (np.count_nonzero(values == value, 0) for value in (least, most, 0))
        return cls(size, mean, squares.mean(0), (squares * deviations).mean(0), least, most, *ties)

    @property
    def informative(self) -> Real:
        """How many observations are not the usual one, such as the purchases among visits."""
        return self.size - np.maximum(np.maximum(self.at_least, self.at_most), self.zeros)

    def margins(
        self, limits: Limits = UNBOUNDED, tail: Real = TAIL, enough: float = ENOUGH
    ) -> tuple[Margin, Margin]:
        """Below the mean and above it, for observations that cannot be outside `limits`."""
        sample, (low, high) = Sample(*map(np.float64, self)), self._closed(limits)
        with np.errstate(all="ignore"):
            below = sample._negated()._above(-high, -low, tail, enough)
            return below, sample._above(low, high, tail, enough)

    def interval(
        self, limits: Limits = UNBOUNDED, tail: Real = TAIL, enough: float = ENOUGH
    ) -> Limits:
        """For the true mean, which lies beyond each end with probability `tail`."""
        below, above = (margin.quantile(tail) for margin in self.margins(limits, tail, enough))
        low, high = self._closed(limits)
        return np.fmax(self.mean - below, low), np.fmin(self.mean + above, high)

    def _closed(self, limits: Limits) -> Limits:
        """Where there is no limit, an extreme that has come often is one, as 0 is of revenue."""
        ends = zip(limits, (self.least, self.most), (self.at_least, self.at_most), strict=True)
        low, high = (
            np.where(np.isinf(limit) & (ties >= ENOUGH) & (self.least < self.most), extreme, limit)
            for limit, extreme, ties in ends
        )
        return low, high

    def _negated(self) -> Sample:
        extremes = -self.most, -self.least, self.at_most, self.at_least
        return Sample(self.size, -self.mean, self.variance, -self.third, *extremes, self.zeros)

    def _above(self, low: Real, high: Real, tail: Real, enough: float) -> Margin:
        n, bounded = self.size, np.isfinite(high)
        student = (stdtrit(n - 1, tail) / ndtri(tail)) ** 2 * n / (n - 1)
        variance = self.variance / n * np.where(bounded, 1, student)
        # An outlier on the other side must not shorten this one by more than the limits can.
        limited = 2 * variance**2 * (1 / (self.mean - low) - 1 / (high - self.mean))
        third = np.fmax(self.third / n**2, np.where(variance > 0, limited, 0))
        unseen = np.where(bounded, high - self.mean, self._unseen_above(enough))
        return Margin(0.0, variance, third).plus(Margin.of_unseen(unseen / n))

    def _unseen_above(self, enough: float) -> Real:
        """How far above the mean to put the next observation, where nothing limits it.

        At the greatest so far or, if the sample is skewed that way, up to a few times as far. The
        factor was chosen by simulation, to cover lognormal amounts with σ up to 2.
        """
        informative = self.informative
        skewness = np.nan_to_num(self.third / self.variance / np.sqrt(self.variance)).clip(0, 1)
        factor = 1 + skewness * (0.5 + 60 / np.maximum(informative, ENOUGH))
        return np.where(informative >= enough, factor * (self.most - self.mean), math.inf)
