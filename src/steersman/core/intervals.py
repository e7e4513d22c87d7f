"""Confidence intervals for means, which cover where rewards are rare or skewed.

The normal interval fails there because the observation that matters most has not come yet. So each
end allows for one more observation at that extreme, and is a quantile of the Bayesian bootstrap, to
three cumulants. That is Gaffke's bound (Learned-Miller and Thomas 2019). For clicks it comes to
Clopper and Pearson's interval, and for weighted clicks to Fay and Feuer's.

All of this works on arrays too, element by element.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import gammainccinv, ndtr, ndtri, stdtrit

from steersman.core.arrays import Floats

type Real = Any  # a float, or an array of them
type Limits = tuple[Real, Real]

TAIL = 0.025  # the probability left to each side of an interval
UNBOUNDED = -math.inf, math.inf
ENOUGH = 20  # informative observations; with fewer, a side that has no limit is left open
# The mixture of a confidence sequence, which is narrowest at about ten times each scale.
_SCALES, _WEIGHTS = np.array([[10, 100, 3e3, 1e5, 3e6], [0.2, 0.45, 0.15, 0.1, 0.1]])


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

    def shifted(self, distance: Real) -> Margin:
        """With room for a bias of that size."""
        return Margin(self.mean + distance, self.variance, self.third)

    def times(self, factor: Real) -> Margin:
        """For a factor above 0."""
        return Margin(*(part * factor**power for power, part in enumerate(self, 1)))

    def quantile(self, tail: Real = TAIL) -> Real:
        """The distance that is exceeded with this probability, by a shifted gamma distribution."""
        mean, variance, third = map(np.asarray, self)
        with np.errstate(all="ignore"):
            skewness = third / variance / np.sqrt(variance)
            shape = 4 / np.fmin(np.fmax(abs(skewness), 1e-4), 2) ** 2
            gamma = gammainccinv(shape, np.where(skewness < 0, 1 - tail, tail)) - shape
            distance = mean + np.where(skewness < 0, -gamma, gamma) * np.sqrt(variance / shape)
        return np.where(np.isnan(distance), math.inf, np.fmax(distance, 0))[()]


class Mean(NamedTuple):
    """An estimate with its margins, which can be combined with others before it is an interval."""

    value: Real
    below: Margin
    above: Margin

    @classmethod
    def stacked(cls, means: Sequence[Mean]) -> Mean:
        values, *sides = zip(*means, strict=True)
        return cls(np.array(values), *(Margin(*np.array(side, float).T) for side in sides))

    def part(self, index: int | slice) -> Mean:
        sides = (Margin(*(x[index] for x in side)) for side in (self.below, self.above))
        return Mean(self.value[index], *sides)

    def minus(self, other: Mean) -> Mean:
        """For independent errors."""
        below, above = self.below.plus(other.above), self.above.plus(other.below)
        return Mean(self.value - other.value, below, above)

    def times(self, factor: Real) -> Mean:
        """For a factor above 0."""
        return Mean(self.value * factor, self.below.times(factor), self.above.times(factor))

    def interval(self, tail: Real = TAIL, limits: Limits = UNBOUNDED) -> Limits:
        """The true value is beyond each end with probability `tail`, and never beyond `limits`."""
        low, high = self.value - self.below.quantile(tail), self.value + self.above.quantile(tail)
        return np.fmax(low, limits[0]), np.fmin(high, limits[1])


def margins(variance: Real, third: Real, reach: Limits, share: Real) -> tuple[Margin, Margin]:
    """Below an estimate and above it.

    Args:
        variance, third: The estimate's cumulants.
        reach: How far below it, and how far above, an observation could be.
        share: The greatest weight of one observation in it.
    """

    def side(third: Real, ahead: Real, behind: Real) -> Margin:
        # An outlier behind must not shorten this side by more than a Beta distribution would.
        beta = np.where(variance > 0, 2 * variance**2 * (1 / behind - 1 / ahead), 0)
        return Margin(0.0, variance, np.fmax(third, beta)).plus(Margin.of_unseen(ahead * share))

    below, above = map(np.float64, reach)
    with np.errstate(all="ignore"):
        return side(-third, below, above), side(third, above, below)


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
    #: The least and the most of others of their kind, such as the sales of other arms
    elsewhere: Limits = math.nan, math.nan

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

    def interval(
        self, limits: Limits = UNBOUNDED, tail: Real = TAIL, enough: float = ENOUGH
    ) -> Limits:
        """For the true mean, which lies beyond each end with probability `tail`."""
        mean = Mean(self.mean, *self.margins(limits, tail, enough))
        return mean.interval(tail, self.closed(limits))

    def margins(
        self, limits: Limits = UNBOUNDED, tail: Real = TAIL, enough: float = ENOUGH
    ) -> tuple[Margin, Margin]:
        """Below the mean and above it, for observations that cannot be outside `limits`."""
        n, (low, high) = np.float64(self.size), self.extremes(limits, enough)
        with np.errstate(all="ignore"):
            student = (stdtrit(n - 1, tail) / ndtri(tail)) ** 2 * n / (n - 1)
            variance = self.variance / n * np.where(np.isinf(limits[1] - limits[0]), student, 1)
            return margins(variance, self.third / n**2, (self.mean - low, high - self.mean), 1 / n)

    def closed(self, limits: Limits) -> Limits:
        """With no limit, an extreme that is the usual value is one, as 0 is of revenue."""

        def side(limit: Real, extreme: Real, ties: Real, is_passed: Real) -> Real:
            is_usual = (ties >= ENOUGH) & ((extreme == 0) | (2 * ties >= self.size))
            closes = is_usual & np.isinf(limit) & (self.least < self.most)
            return np.where(closes & np.logical_not(is_passed), extreme, limit)

        low = side(limits[0], self.least, self.at_least, self.elsewhere[0] < self.least)
        return low, side(limits[1], self.most, self.at_most, self.elsewhere[1] > self.most)

    def likely(self, limits: Limits) -> Limits:
        """How low and how high the mean of some observations still to come may well be.

        With no limit, that is two deviations of the informative ones from the mean.
        """
        with np.errstate(all="ignore"):
            reach = 2 * np.sqrt(self.variance * self.size / np.fmax(self.informative, 1))
        ends = np.fmax(self.mean - reach, self.least), np.fmin(self.mean + reach, self.most)
        low, high = (
            np.where(np.isinf(limit), np.where(self.size > 0, end, 0.0), limit)
            for limit, end in zip(limits, ends, strict=True)
        )
        return low, high

    def extremes(self, limits: Limits, enough: float = ENOUGH) -> Limits:
        """Where to put the observation that has not come, on each side.

        With no limit, that is at the farthest so far or, if the sample is skewed that way, up to a
        few times as far. The factor was chosen by simulation, to cover lognormal amounts.
        """
        informative, (low, high) = self.informative, self.closed(limits)
        if np.isfinite(high - low).all():
            return low, high
        with np.errstate(all="ignore"):
            skewness = np.float64(self.third) / self.variance / np.sqrt(self.variance)
            stretch = 0.5 + 60 / np.maximum(informative, ENOUGH)

            def side(sign: int, limit: Real, farthest: Real, elsewhere: Real) -> Real:
                factor = 1 + stretch * np.fmin(np.fmax(sign * skewness, 0), 1)
                unseen = self.mean + factor * (farthest - self.mean)
                unseen = sign * np.fmax(sign * unseen, sign * elsewhere)
                return np.where(np.isinf(limit) & (informative >= enough), unseen, limit)

            lowest, highest = self.elsewhere
            return side(-1, low, self.least, lowest), side(1, high, self.most, highest)


def sequential_tail(events: Real, tail: float = TAIL) -> Real:
    """The tail to use at each look, so that all looks together err with probability 2 × `tail`.

    This is Robbins's normal mixture (Howard, Ramdas, McAuliffe and Sekhon 2021): after t
    informative observations, solve Σ w √(ρ/(ρ + t)) exp(z² t / 2(ρ + t)) = 1/α for z.
    """
    t = np.fmax(events, _SCALES[0])[..., None]
    slopes = t / (_SCALES + t) / 2
    offsets = np.log(2 * tail * _WEIGHTS * np.sqrt(_SCALES / (_SCALES + t)))
    squared = (-offsets / slopes).min(-1)
    for _ in range(3):  # Newton's steps, which stay on the safe side
        terms = np.exp(offsets + slopes * squared[..., None])
        total = terms.sum(-1)
        squared = squared - np.log(total) * total / (slopes * terms).sum(-1)
    return ndtr(-np.sqrt(squared))
