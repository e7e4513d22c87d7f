"""What another policy would have earned on a log."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from steersman.bandits.live.evidence import FOLDS, MAX_CELLS, ArmName, Evidence, Target
from steersman.bandits.live.weighted import Estimator, Weighted, cumulants
from steersman.bandits.player import Player
from steersman.core.arrays import Floats, Mask
from steersman.core.errors import InputError, quoted
from steersman.core.estimates import Range
from steersman.core.intervals import TAIL, Mean, margins

#: Folds that learn from each other's rows err together, which may double the variance.
REFITTED = math.sqrt(2)


class Assessment(Weighted):
    """The mean reward a decision of the target. Each estimate is computed when asked for."""

    def __init__(self, data: Evidence, given: Any) -> None:
        target = data.target(given)
        chances, chance = target.chances, data.log.probability
        chosen = chances[0][data.arm] if len(chances) == 1 else chances[target.kind, data.arm]
        super().__init__(data, _in_words(given), chosen / chance, _lacking(data, target, chosen))
        self._given, self._target = given, target

    @cached_property
    def ips(self) -> Range:
        """Inverse propensity scoring: the mean of weight × reward."""
        return self._range(self._allowing(self._inverse_propensity, self._data.awaited))

    @cached_property
    def dr(self) -> Range:
        """Doubly robust: a prediction of the reward from other rows, corrected by the weights."""
        return self._range(self._allowing(self._doubly_robust, self._data.awaited))

    @property
    def estimates(self) -> dict[str, Range]:
        return {"IPS": self.ips, "SNIPS": self.snips, "Doubly robust": self.dr}

    def against(self, other: Any) -> Range:
        """How much more this target earns than another, on the same rows.

        Where both would choose alike the noise cancels, so this is narrower than their intervals.

        Args:
            other: A target as for `assess`, or its assessment on the same log.

        Returns:
            The difference of their SNIPS estimates, with its 95% interval.

        >>> log = {"arm": ["a", "b"] * 500, "reward": [1, 0] * 500, "probability": 0.5}
        >>> assess(log, "a").against("uniform").value
        0.5
        """
        given = other._given if isinstance(other, Assessment) else other
        data = self._data.held_out_from(given)
        mine = self if data is self._data else Assessment(data, self._given)
        return _difference(mine, Assessment(data, given))

    def _inverse_propensity(self, rewards: Floats) -> Mean:
        terms, (low, high) = self._weights * rewards, self._extremes
        mean, lightest = float(terms.mean()), float(self._weights.min())
        least = low * (self._largest if low < 0 else lightest)
        most = high * (self._largest if high > 0 else lightest)
        reach = max(mean - least, 0.0), max(most - mean, 0.0)
        return Mean(mean, *margins(*cumulants((terms - mean) / self.rows), reach, 1 / self.rows))

    def _doubly_robust(self, rewards: Floats) -> Mean:
        logged, targeted = _cross_fit(self._data, self._target, rewards)
        terms = targeted + self._weights * (rewards - logged)
        return self._with_margins(mean := float(terms.mean()), (terms - mean) / self.rows)

    def _allowing(self, estimator: Estimator, unsettled: Mask) -> Mean:
        value, below, above = super()._allowing(estimator, unsettled)
        factor = REFITTED if self._target.refitted else 1.0
        return Mean(value, below.times(factor), above.times(factor))


def _difference(one: Assessment, other: Assessment) -> Range:
    """Of the self-normalised estimates. Defaults that may yet change widen it as they do those."""
    if not (one.identified and other.identified):
        return Range(None, one.snips.low - other.snips.high, one.snips.high - other.snips.low)
    data, few = one._data, one._has_few_young_defaults and other._has_few_young_defaults
    found = [_paired(one, other, data.awaited | (data.young & few))]
    if data.young.any() and not few:
        found.append(_paired(one._part(data.older), other._part(data.older), data.awaited))
    factor = REFITTED if one._target.refitted or other._target.refitted else 1.0
    widened = (Mean(x.value, x.below.times(factor), x.above.times(factor)) for x in found)
    span = data.limits[1] - data.limits[0]
    lows, highs = zip(*(mean.interval(TAIL, (-span, span)) for mean in widened), strict=True)
    return Range(float(found[0].value), float(min(lows)), float(max(highs)))


def _paired(one: Weighted, other: Weighted, unsettled: Mask) -> Mean:
    """The rows that weigh more for the one, less those that weigh more for the other."""
    data, shares = one._data, [x._weights / (x.rows * (x._mass or math.nan)) for x in (one, other)]
    means = [float(share @ data.reward) for share in shares]
    errors = shares[0] * (data.reward - means[0]) - shares[1] * (data.reward - means[1])
    gap, halves, (low, high) = shares[0] - shares[1], [], data.likely
    for sign, own, mean in (1, one, means[0]), (-1, other, means[1]):
        rows, (least, most) = (gap > 0) ^ (sign < 0), own._extremes
        excess = sign * gap * rows
        below, above = margins(
            *cumulants(sign * errors[rows]), (mean - least, most - mean), excess.max()
        )
        above = above.shifted(excess[unsettled].sum() * (high - low))
        if own._missing:
            below = below.shifted(own._missing * (mean - least))
            above = above.shifted(own._missing * (most - mean))
        halves.append(Mean(mean, below, above))
    return halves[0].minus(halves[1])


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
            the arms in the order of `arms`. A player is not scored on rows that it has learnt. For
            a policy that is to learn as it goes, see `replay`.
        arm, reward, probability: The log's names for its columns.
        count: A column that says how many decisions each row stands for, if the log has one.
        context: Columns of features, for the target and for the doubly robust estimate.
        arms: All the arms, or their number. By default an agent's, or those that the log shows.
        reward_range: The least and the most that a reward could be. By default an agent's, or 0
            to 1 if all are 0 or 1. With none, a side is open until enough rewards differ.
        sheet, encoding: As for `steersman.load`.
    """
    columns = {"arm": arm, "reward": reward, "probability": probability, "count": count}
    reading = {"context": context, "sheet": sheet, "encoding": encoding}
    data = Evidence.of(log, arms, reward_range, **columns, **reading)
    return Assessment(data.held_out_from(target), target)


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


def _cross_fit(data: Evidence, target: Target, rewards: Floats) -> tuple[Floats, Floats]:
    """Each row's predicted reward for its own arm and under the target, from the other folds.

    The model is a ridge regression for each arm, drawn towards the mean of all.
    """
    x, arms = _standardised(data), len(data.arms)
    size, group = x.shape[1], np.arange(data.rows) % FOLDS * arms + data.arm
    grams, sums = np.zeros((FOLDS, arms, size, size)), np.zeros((FOLDS, arms, size))
    order = np.argsort(group, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        at = divmod(group[part[0]], arms)
        grams[at], sums[at] = x[part].T @ x[part], rewards[part] @ x[part]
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
