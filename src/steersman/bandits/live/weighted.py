"""A log whose rows are weighted to stand for the decisions of a target, and how far to trust it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from steersman.bandits.live.evidence import Evidence
from steersman.core.arrays import Floats, Mask
from steersman.core.estimates import Range
from steersman.core.intervals import TAIL, Limits, Mean, Sample, margins
from steersman.core.rounding import dot
from steersman.core.shown import Shown
lazy from steersman.views.assessments import assessment_page
lazy from steersman.views.plots.intervals import estimates

WEAK = 100  # effective rows; with fewer, the log is too weak to trust
UNSEEN = 0.05  # a share of the target that the log surely lacks, beyond which there is no estimate
SURELY = 1e-5  # the probability of a false alarm
COMMON = 30  # rows
HEAVY = 0.63  # the index of a tail; above 0.5 the variance is infinite, and above 1 the mean

type Estimator = Callable[[Floats], Mean]  # of a reward for each row


class Weighted(Shown):
    """The weights average 1 if the log could have done all that the target does.

    `lacking` is the share of the target that the log is known to lack.
    """

    _compared: tuple[str, Range] | None = None  # another target and `against` it, to be shown too

    def __init__(self, data: Evidence, target: str, weights: Floats, lacking: float = 0.0) -> None:
        self.target = target  #: what was judged, in words
        self.rows, self.reward_range = data.rows, data.limits
        self._data, self._weights, self._lacking = data, weights, lacking
        self._mass, self._largest = float(weights.mean()), max(float(weights.max()), 1.0)

    @cached_property
    def effective_size(self) -> float:
        """How many of the target's own decisions the log is worth."""
        return (self.rows * self._mass) ** 2 / (dot(self._weights, self._weights) or 1)

    @cached_property
    def identified(self) -> bool:
        """False if the target often does what the log never could have."""
        lacking = max(1 - self._true_mass(SURELY)[1], self._lacking)
        return self._mass > 0 and lacking <= UNSEEN

    @property
    def trustworthy(self) -> bool:
        """Whether there is no `doubt`."""
        return self.doubt is None

    @cached_property
    def doubt(self) -> str | None:
        """Why the estimates are not to be trusted, if they are not."""
        if not self.identified:
            return "the target often does what the log never could; only a range is possible"
        if self._true_mass(SURELY)[0] > 1 + UNSEEN:
            return f"the probabilities must be wrong: the weights average {self._mass:.3g}, not 1"
        if self.effective_size < WEAK:
            return "too weak: the log overlaps too little with the target"
        if self._share_of(self._data.awaited) > UNSEEN:
            return "too many rewards are still awaited"
        return self._doubt_of_defaults() or self._doubt_of_tails()

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed."""
        lacks = f"{self._lacking:.1%} of the target's choices had no chance in the log"
        return (*self._data.notes, *[lacks] * (self._lacking > 5e-4))

    @cached_property
    def snips(self) -> Range:
        """Self-normalised: the sum of weight × reward, over the sum of the weights."""
        return self._range(self._snips)

    @cached_property
    def logged(self) -> Range:
        """What the log itself earned a decision."""
        return Weighted(self._data, "the log", np.ones(self.rows)).snips

    @property
    def estimates(self) -> dict[str, Range]:
        """Each estimate of the target's reward, by name."""
        return {"SNIPS": self.snips}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimates with their intervals, beside what the log earned."""
        return estimates(ax, self)

    def _page(self) -> Any:
        return assessment_page(self)

    @cached_property
    def _sample(self) -> Sample:
        """The rewards that have weight, as so many as they are worth."""
        rewards = self._data.reward[self._weights > 0] if self._mass else self._data.reward[:1]
        sample, every = Sample.of(rewards), self._data.reward
        if 2 * sample.zeros > sample.size and 2 * np.count_nonzero(every) < self.rows:
            sample = sample._replace(elsewhere=(every.min(), every.max()))
        counts = "size", "at_least", "at_most", "zeros"
        share = self.effective_size / sample.size
        return sample._replace(**{name: share * getattr(sample, name) for name in counts})

    @cached_property
    def _limits(self) -> Limits:
        """What was seen of some arms does not limit those that the log lacks."""
        limits = self._data.limits
        return limits if _are_finite(limits) or not self.identified else self._sample.closed(limits)

    @cached_property
    def _extremes(self) -> Limits:
        limits = self._data.limits
        return limits if _are_finite(limits) else self._sample.extremes(limits)

    def _self_normalised(self, rewards: Floats) -> Mean:
        total = self.rows * (self._mass or math.nan)
        mean = dot(self._weights, rewards) / total
        return self._with_margins(mean, self._weights * (rewards - mean) / total)

    def _with_margins(self, mean: float, errors: Floats) -> Mean:
        """From what each row adds to the error."""
        low, high = self._extremes
        reach = max(mean - low, 0.0), max(high - mean, 0.0)
        share = self._largest / (self.rows * (self._mass or math.nan))
        return Mean(mean, *margins(*cumulants(errors), reach, share))

    @cached_property
    def _snips(self) -> Mean:
        return self._allowing(self._self_normalised, self._data.awaited)

    def _allowing(self, estimator: Estimator, unsettled: Mask) -> Mean:
        """With room for the rewards of some rows to be anything, and for what the log lacks."""
        data, found = self._data, estimator(self._data.reward)
        if unsettled.any():
            worst, best = (estimator(np.where(unsettled, x, data.reward)) for x in data.likely)
            below = worst.below.shifted(found.value - worst.value)
            found = Mean(found.value, below, best.above.shifted(best.value - found.value))
        if not (missing := self._missing):
            return found
        low, high = self._extremes if self.identified else self._limits
        below = found.below.times(1 - missing).shifted(missing * (found.value - low))
        above = found.above.times(1 - missing).shifted(missing * (high - found.value))
        return Mean(found.value, below, above)

    @cached_property
    def _missing(self) -> float:
        """At most how much of the target the log lacks.

        Weights fall short of 1 by chance too. That is the likelier cause, unless the greatest are
        so rare that greater ones may not have come yet, or the probabilities point to a barred arm.
        """
        tail = SURELY if np.count_nonzero(self._weights > self._largest / 2) >= COMMON else TAIL
        is_short = self._true_mass(tail)[1] < 1 - self._lacking - 1e-9
        is_short |= bool(self._weights[self._data.may_have_been_barred].any())
        return max(1 - self._true_mass(TAIL)[0] if is_short else 0.0, self._lacking)

    def _range(self, mean: Mean) -> Range:
        """Without overlap, every estimate has only the range of the self-normalised one."""
        low, high = self._ends(mean if self.identified else self._snips)
        if self._data.young.any():
            least, most = self._ends_if_defaults_change()
            low, high = min(low, least), max(high, most)
        value = float(mean.value)
        if not self.identified:
            return Range(None, low, high)
        return Range(value, min(low, value), max(high, value))

    def _ends(self, mean: Mean) -> tuple[float, float]:
        low, high = mean.interval(TAIL, self._limits)
        return float(low), float(high)

    def _ends_if_defaults_change(self) -> tuple[float, float]:
        """Young defaults count as anything or, if that is narrower, only the older rows count."""
        data = self._data
        low, high = self._ends(self._allowing(self._self_normalised, data.awaited | data.young))
        if self._has_few_young_defaults:
            return low, high
        least, most = self._ends(self._part(data.older)._snips)
        return max(low, least), min(high, most)

    @property
    def _has_few_young_defaults(self) -> bool:
        """In a log so new that its older rows are no surer."""
        return self._data.is_new and self._share_of(self._data.young) <= UNSEEN

    def _part(self, rows: Mask) -> Weighted:
        weights = self._weights * rows * (self.rows / max(int(rows.sum()), 1))
        return Weighted(self._data, self.target, weights, self._lacking)

    def _share_of(self, rows: Mask) -> float:
        return float(self._weights[rows].sum()) / self.rows

    def _true_mass(self, tail: float) -> tuple[float, float]:
        low, high = self._mass_found.interval(tail, (0.0, math.inf))
        return float(low), float(high)

    @cached_property
    def _mass_found(self) -> Mean:
        variance, third = cumulants((self._weights - self._mass) / self.rows)
        reach = self._mass, self._largest
        return Mean(self._mass, *margins(variance, third, reach, 1 / self.rows))

    def _doubt_of_defaults(self) -> str | None:
        data = self._data
        if data.is_new and self._share_of(data.young) > UNSEEN:
            return "the log is under a day old, and late rewards may yet replace its defaults"
        if not (data.is_recent and data.young.any()):
            return None
        older, newer = (self._part(rows)._snips for rows in (data.older, ~data.older))
        low, high = older.minus(newer).interval(TAIL / 2)
        if low > 0 or (high < 0 and data.reward.min() < data.reward[data.young].min()):
            return "the newer rows have more defaults, so late rewards may still be coming"
        return None

    def _doubt_of_tails(self) -> str | None:
        if not _are_finite(self._extremes):
            return "too few rewards differ to bound their mean; log more, or give reward_range="
        if _are_finite(self._limits):
            return None
        rewards = self._data.reward[self._weights > 0]
        gaps, (low, high) = rewards - np.median(rewards), self._limits
        tails = [sign * gaps for sign, end in ((-1, low), (1, high)) if np.isinf(end)]
        if any(_tail_index(tail[tail > 0]) > HEAVY for tail in tails):
            return "the rewards have so heavy a tail that a rare one may outweigh all that are seen"
        return None


def cumulants(errors: Floats) -> tuple[float, float]:
    """The second and the third of a sum of independent terms, each with mean 0."""
    squares = errors * errors
    return float(squares.sum()), dot(squares, errors)


def _are_finite(limits: Limits) -> bool:
    return math.isfinite(limits[1] - limits[0])


def _tail_index(sizes: Floats) -> float:
    """About the most that 1/α could be, if the tail falls as a power α. A tail of ties has none.

    Hill's (1975) estimate is the steadier, and that of Dekkers, Einmahl and de Haan (1989) takes
    fewer light tails for heavy, so this is their mean.
    """
    top = int(min(len(sizes) / 3, 3 * math.sqrt(len(sizes))))
    logs = np.log(np.sort(np.partition(sizes, -top - 1)[-top - 1 :])) if top > 1 else np.zeros(3)
    if logs[-3] == logs[-1]:
        return 0.0
    hill, second = (np.mean((logs[1:] - logs[0]) ** power) for power in (1, 2))
    moment = hill + 1 - 0.5 / max(1 - hill**2 / second, 1e-9)
    return float((hill + moment) / 2 * (1 + 8 / top))
