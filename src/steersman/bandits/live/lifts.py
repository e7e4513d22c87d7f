"""Each arm against a control, with confidence sequences that hold for all the arms together."""

import math
from typing import NamedTuple

import numpy as np

from steersman.bandits.live.counts import Counts
from steersman.core.arrays import Floats, Integers
from steersman.core.intervals import TAIL, Limits, Mean, Real, sequential_tail

HALVINGS = 30
WIDEST_RATIO = 1e6


class Lifts(NamedTuple):
    """For each challenger, its mean and the control's over the same traffic."""

    arm: Mean
    control: Mean
    tail: Real
    limits: Limits  # of a reward

    def absolute(self) -> tuple[Floats, Floats, Floats]:
        """The value of arm − control, and the ends of its interval."""
        lift, span = self.arm.minus(self.control), self.limits[1] - self.limits[0]
        return lift.value, *lift.interval(self.tail, (-span, span))

    def relative(self) -> tuple[Floats, Floats, Floats]:
        """The same for arm/control − 1, by Fieller's method: arm − ρ control may be 0.

        NaN unless the control's mean is above 0, and the arm's at least 0.
        """
        defined = np.where((self.control.value > 0) & (self.arm.value >= 0), 1.0, math.nan)
        with np.errstate(all="ignore"):
            ratios = self.arm.value / self.control.value, self._ratio(0), self._ratio(1)
            value, low, high = (defined * ratio - 1 for ratio in ratios)
        return value, low, high

    def _ratio(self, end: int) -> Floats:
        """Where that end of the interval of arm − ρ control crosses 0, by bisection of log ρ."""
        log, step = np.zeros(len(self.arm.value)), math.log(WIDEST_RATIO)
        for _ in range(HALVINGS):
            ends = self.arm.minus(self.control.times(np.exp(log))).interval(self.tail)
            log += np.where(ends[end] > 0, step := step / 2, -step)
        beyond = abs(log) > math.log(WIDEST_RATIO) - 0.01
        least = 0.0 if self.limits[0] >= 0 else -math.inf
        return np.where(beyond, np.where(log > 0, math.inf, least), np.exp(log))


def tail_of(events: Floats, challengers: int, once: bool) -> Real:
    """For each side of each lift, by Bonferroni's bound. The rarer events limit what is known.

    `events` has the informative rewards of the arms, and then those of the control.
    """
    tail, harmonic_mean = TAIL / challengers, 2 * events.prod(0) / np.fmax(events.sum(0), 1)
    return tail if once else sequential_tail(harmonic_mean, tail)


def by_period(counts: Counts, challengers: Integers, control: int, once: bool) -> Lifts:
    """Rewards that may yet change count as anything or, if that is narrower, end the periods."""
    found = _stratified(counts, challengers, control, once)
    if not (counts.awaited.any() or counts.recent.any()):
        return found
    settled = counts.only(slice(min(counts.complete, counts.final)))
    return min(found, _stratified(settled, challengers, control, once), key=_width)


def _width(lifts: Lifts) -> tuple[int, float]:
    _, low, high = lifts.absolute()
    finite = np.isfinite(widths := high - low)
    return -int(finite.sum()), float(widths[finite].sum())


def _stratified(counts: Counts, challengers: Integers, control: int, once: bool) -> Lifts:
    """The mean of the periods' differences, with Mantel and Haenszel's weights nm/(n + m).

    Plain means would favour the arm that had more of the traffic in the better times.
    """
    size = len(challengers)
    both = counts.of_arms(np.concatenate([challengers, np.full(size, control)]))
    pulls = both.rewards.pulls
    others = np.roll(pulls, size, 1)
    seen = (pooled := both.rewards.pooled(others / np.fmax(pulls + others, 1))).sample()
    tail = tail_of(seen.informative.reshape(2, size), size, once) * np.ones(size)
    means = both.mean(pooled, seen, np.tile(tail, 2))
    return Lifts(means.part(slice(size)), means.part(slice(size, None)), tail, counts.limits)
