"""What another policy would have earned on a log."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from steersman.bandits.live import intervals
from steersman.bandits.live.evidence import MAX_CELLS, ArmName, Evidence, Target
from steersman.bandits.player import Player
from steersman.core.arrays import Floats
from steersman.core.errors import InputError, quoted
from steersman.core.intervals import TAIL
from steersman.core.rounding import dot
from steersman.core.shown import Shown
lazy from steersman.views.live import assessment_page
lazy from steersman.views.plots.intervals import estimates

WEAK = 100  # effective rows; with fewer, the log is too weak to trust
UNSEEN = 0.05  # a share of the target that the log surely lacks, beyond which there is no estimate
SURELY = 1e-5  # the chance of a false alarm
FOLDS = 5


class Range(NamedTuple):
    """A 95% interval. `value` is None where the log cannot give one."""

    value: float | None
    low: float
    high: float

    def __str__(self) -> str:
        value = "none" if self.value is None else f"{self.value:.4g}"
        return f"{value} ({self.low:.4g} to {self.high:.4g})"


class Weighted(Shown):
    """A log whose rows are weighted to stand for the decisions of a target.

    The weights average 1 if the log could have done all that the target does. `lacking` is the
    share of the target that the log is known to lack.
    """

    def __init__(self, data: Evidence, target: str, weights: Floats, lacking: float = 0.0) -> None:
        self.target = target  #: what was judged, in words
        self.rows, self.reward_range = data.rows, data.span
        self._data, self._weights, self._lacking = data, weights, lacking
        self._mass = float(weights.mean())
        self._largest = max(float(weights.max()), 1.0) / self.rows
        self._awaited = float(weights[data.awaited].sum()) / self.rows

    @cached_property
    def effective_size(self) -> float:
        """How many of the target's own decisions the log is worth."""
        return (self.rows * self._mass) ** 2 / (dot(self._weights, self._weights) or 1)

    @property
    def identified(self) -> bool:
        """False if the target often does what the log never could have."""
        return self._mass > 0 and self._unseen(SURELY) <= UNSEEN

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
        return "too many rewards are still awaited" if self._awaited > UNSEEN else None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed."""
        lacks = f"{self._lacking:.1%} of the target's choices had no chance in the log"
        return (*self._data.notes, *[lacks] * (self._lacking > 5e-4))

    @cached_property
    def snips(self) -> Range:
        """Self-normalised: the sum of weight × reward, over the sum of the weights."""
        mass, rewards = self._mass or 1, self._data.unit
        mean = dot(self._weights, rewards) / (self.rows * mass)
        return self._share(mean, self._variance(self._weights * (rewards - mean) / mass, 0.0))

    @cached_property
    def logged(self) -> Range:
        """What the log itself earned a decision."""
        return Weighted(self._data, "the log", np.ones(self.rows)).snips

    @property
    def estimates(self) -> dict[str, Range]:
        """Each estimate of the target's reward, by name."""
        return {"Replay": self.snips}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimates with their intervals, beside what the log earned."""
        return estimates(ax, self)

    def _page(self) -> Any:
        return assessment_page(self)

    def _variance(self, terms: Floats, mean: float) -> float:
        """Of the mean of the terms."""
        squares = max(dot(terms, terms) - self.rows * mean**2, 0.0)
        return squares / (self.rows * max(self.rows - 1, 1))

    def _true_mass(self, tail: float) -> tuple[float, float]:
        return intervals.of_sum(self._mass, self._weight_variance, self._largest, tail)

    @cached_property
    def _weight_variance(self) -> float:
        return self._variance(self._weights, self._mass)

    def _unseen(self, tail: float = TAIL) -> float:
        return max(1 - self._true_mass(tail)[1], self._lacking)

    def _share(self, mean: float, variance: float) -> Range:
        least, most = intervals.of_share(mean, variance, self._largest / (self._mass or 1e-9))
        unseen, (low, high) = self._unseen(), self.reward_range
        seen = self._true_mass(TAIL)[0] if unseen > self._lacking else 1 - unseen
        return self._range(low + (high - low) * mean, seen * least, seen * most + 1 - seen)

    def _range(self, value: float, least: float, most: float) -> Range:
        """From ends on the scale from 0 to 1."""
        low, high = self.reward_range
        if not self.identified:
            most = max(most, dot(self._weights, self._data.unit) / self.rows + 1 - self._mass)
        ends = np.clip([least, most + self._awaited], 0, 1) * (high - low) + low
        if not self.identified:
            return Range(None, *ends.tolist())
        return Range(value, min(float(ends[0]), value), max(float(ends[1]), value))


class Assessment(Weighted):
    """The mean reward a decision of the target. Each estimate is computed when asked for."""

    def __init__(self, data: Evidence, given: Any) -> None:
        target = data.target(given)
        chances, chance = target.chances, data.log.probability
        chosen = chances[0][data.arm] if len(chances) == 1 else chances[target.kind, data.arm]
        super().__init__(data, _in_words(given), chosen / chance, _lacking(data, target, chosen))
        self._target = target

    @cached_property
    def ips(self) -> Range:
        """Inverse propensity scoring: the mean of weight × reward."""
        low, high = self.reward_range
        terms = self._weights * (low + (high - low) * self._data.unit)
        mean, size = float(terms.mean()), float(abs(terms).mean())
        variance = self._variance(terms, mean) + (size / self.rows) ** 2  # one more could pay 0
        least, most = intervals.of_sum(size, variance, self._largest * max(-low, high))
        # The interval is long on each side on which a row yet to come could pull the mean.
        short, long, unseen = size - least, most - size, self._unseen()
        least = mean - (long if low < 0 else short) + unseen * min(low, 0)
        most = mean + (long if high > 0 else short) + unseen * max(high, 0)
        return self._range(mean, (least - low) / (high - low), (most - low) / (high - low))

    @cached_property
    def dr(self) -> Range:
        """Doubly robust: a prediction of the reward from other rows, corrected by the weights."""
        logged, targeted = _cross_fit(self._data, self._target)
        terms = targeted + self._weights * (self._data.unit - logged)
        return self._share(mean := float(terms.mean()), self._variance(terms, mean))

    @property
    def estimates(self) -> dict[str, Range]:
        return {"IPS": self.ips, "SNIPS": self.snips, "Doubly robust": self.dr}


def assess(
    log: Any,
    target: Any,
    *,
    arm: str = "arm",
    reward: str = "reward",
    probability: str = "probability",
    count: str | None = "count",
    context: Sequence[str] = (),
    arms: Any = None,
    reward_range: tuple[float, float] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Assessment:
    """What would `target` have earned on this log?

    Args:
        log: An agent or its log, or a frame or file with a row for each decision.
        target: An arm; "uniform"; a mapping of arms to chances; a function from a context to one
            of those; an array [rows, arms] of chances; or a trained `Player`. The last two take
            the arms in the order of `arms`. For a policy that is to learn as it goes, see `replay`.
        arm, reward, probability: The log's names for its columns.
        count: A column that says how many decisions each row stands for, if the log has one.
        context: Columns of features, for the target and for the doubly robust estimate.
        arms: All the arms, or their number. By default an agent's, or those that the log shows.
        reward_range: The least and the most that a reward could be. By default likewise.
        sheet, encoding: As for `steersman.load`.
    """
    columns = {"arm": arm, "reward": reward, "probability": probability, "count": count}
    reading = {"context": context, "sheet": sheet, "encoding": encoding}
    data = Evidence(log, arms, reward_range, **columns, **reading)
    return Assessment(data, target)


def _in_words(target: Any) -> str:
    if isinstance(target, Player):
        return f"{target.policy}, as trained"
    if callable(target):
        name = getattr(target, "__name__", "")
        return f"the function {name}" if name.isidentifier() else "a function of the context"
    if isinstance(target, Mapping):
        return quoted(dict(target), 200)
    return str(target) if isinstance(target, ArmName) else "the given chances"


def _lacking(data: Evidence, target: Target, chosen: Floats) -> float:
    """An arm had no chance where it was not available, or where another was certain."""
    certain = data.log.probability == 1
    lacking = float((1 - chosen[certain]).sum())
    for offer in np.flatnonzero(~data.offers.all(1)):
        kinds = target.kind[(data.offer == offer) & ~certain]
        kinds, counts = np.unique(kinds, return_counts=True)
        lacking += float(counts @ (target.chances[kinds] @ ~data.offers[offer]))
    return max(lacking / data.rows, 0.0)


def _cross_fit(data: Evidence, target: Target) -> tuple[Floats, Floats]:
    """Each row's predicted reward for its own arm and under the target, from the other folds.

    The model is a ridge regression for each arm, drawn towards the mean of all.
    """
    x, arms = _standardised(data), len(data.arms)
    size, group = x.shape[1], np.arange(data.rows) % FOLDS * arms + data.arm
    grams, sums = np.zeros((FOLDS, arms, size, size)), np.zeros((FOLDS, arms, size))
    order = np.argsort(group, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        at = divmod(group[part[0]], arms)
        grams[at], sums[at] = x[part].T @ x[part], data.unit[part] @ x[part]
    logged, targeted = np.empty((2, data.rows))
    for fold in range(FOLDS):
        gram, total = grams.sum(0) - grams[fold], sums.sum(0) - sums[fold]
        usual = total[:, 0].sum() / max(gram[:, 0, 0].sum(), 1)
        excess = (total - usual * gram[:, 0])[..., None]
        weights = np.linalg.solve(gram + 10 * np.eye(size), excess)[..., 0]
        weights[:, 0] += usual
        held = slice(fold, None, FOLDS)
        logged[held] = (x[held] * weights[data.arm[held]]).sum(1)
        targeted[held] = (x[held] * (target.chances @ weights)[target.kind[held]]).sum(1)
    return logged, targeted


def _standardised(data: Evidence) -> Floats:
    """The features, after a column of ones. The estimate is valid without those it cannot use."""
    ones = np.ones((data.rows, 1))
    try:
        x = data.log.features
    except InputError:
        if data.log.keys:
            raise
        return ones  # a policy that ignores contexts may have logged anything
    if FOLDS * len(data.arms) * x.shape[1] ** 2 > MAX_CELLS:
        return ones
    return np.hstack([ones, (x - x.mean(0)) / np.where(x.std(0) > 0, x.std(0), 1)])
