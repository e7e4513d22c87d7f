"""What a live agent's rewards say of its arms, whatever its policy believes."""

import math
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.live.counts import Counts
from steersman.bandits.live.ledger import Ledger
from steersman.bandits.live.rewards import Rewards
from steersman.bandits.live.state import State
from steersman.bandits.live.verdict import Verdict
from steersman.bandits.policy import Bounded, Forgetful
from steersman.core.arrays import Floats, Integers
from steersman.core.intervals import Limits, sequential_tail
from steersman.core.shown import Shown
lazy from steersman.views.live import status_frame, status_page
lazy from steersman.views.plots.intervals import posteriors

HINGE = 0.25  # a posterior is not stated if the awaited decisions could move it by more


class Status(Shown):
    """Each arm's mean with a confidence sequence, and its posterior from a flat prior.

    That is a Beta for clicks, and otherwise Student's t. Under a policy with a discount, all is of
    the discounted rewards. Only the copying is done under the agent's lock.
    """

    verdict: Verdict | None = None  # to open a report

    def __init__(self, view: Ledger, now: float) -> None:
        state, (counts, overdue) = view.state, Counts.of(view, now)
        self.policy, self.config, self.decisions = repr(state.policy), state.config, state.last
        # Each arm then had contexts of its own, so a higher mean need not be a better arm.
        self.contextual = bool(state.features.columns)
        self.arms, self.active = state.names, state.active.mask
        self.pulls, self.awaited = counts.rewards.pulls.sum(0), counts.awaited
        self.discount = state.policy.discount if isinstance(state.policy, Forgetful) else 1.0
        self._clicks = counts.limits == (0, 1) and counts.rewards.are_binary
        if self.discount < 1:
            rewards = _discounted(state, counts, overdue, self.discount)
            counts = counts._replace(rewards=rewards, final=0 if counts.recent.any() else 1)
        self._counts, self._sample = counts, counts.rewards.sample()
        self.mean = np.where(self.pulls > 0, self._sample.mean, math.nan)

    @cached_property
    def interval(self) -> Limits:
        """Defaults that may yet change count as anything or, if that is narrower, not at all."""
        counts = self._counts
        low, high = _interval(counts)
        if not counts.recent.any():
            return low, high
        least, most = _interval(counts.only(slice(counts.final)))
        plain = _interval(counts._replace(recent=0 * counts.recent))
        return np.fmin(np.fmax(low, least), plain[0]), np.fmax(np.fmin(high, most), plain[1])

    @cached_property
    def belief(self) -> Beta | StudentT:
        return self._belief(self._counts.rewards)

    @cached_property
    def chance_best(self) -> Floats:
        unknown = self.mean * math.nan
        known = self._clicks or (self._sample.size[self.active] >= 2).all()
        if self.contextual or not (known and self.active.any()):
            return unknown
        chances = moved = self.belief.chance_of_best(self.active)
        if self.awaited.any():
            silent = self._counts.rewards.pooled().adding(self.awaited[None], self._counts.silence)
            moved = self._belief(silent).chance_of_best(self.active)
        return chances if abs(moved - chances).max() <= HINGE else unknown

    def to_frame(self) -> pl.DataFrame:
        return status_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        return posteriors(ax, self)

    def _page(self) -> Any:
        return status_page(self)

    def _belief(self, rewards: Rewards) -> Beta | StudentT:
        if self._clicks:
            n, clicks = rewards.powers.sum(0)[:2]
            return Beta(1 + clicks, 1 + n - clicks)
        n, mean, variance, *_ = rewards.sample()
        with np.errstate(all="ignore"):
            return StudentT(mean, np.sqrt(variance / (n - 1)), n - 1)


def _interval(counts: Counts) -> Limits:
    seen = (pooled := counts.rewards.pooled()).sample()
    tail = sequential_tail(seen.informative)
    return counts.mean(pooled, seen, tail).interval(tail, seen.closed(counts.limits))


def _discounted(state: State, counts: Counts, overdue: Integers, discount: float) -> Rewards:
    """The policy's own discounted counts and sums, with as much spread as they could have had.

    They count as so many plain rewards, as in Garivier and Moulines (2011).
    """
    policy, whole = state.learner.observed.object, counts.rewards.sample()
    low, high = state.policy.reward_range if isinstance(state.policy, Bounded) else (0.0, 1.0)
    late = np.bincount(overdue, discount ** np.arange(len(overdue))[::-1], len(policy.pulls))
    kept = discount ** len(overdue)
    n = kept * policy.pulls + late
    sums = kept * (low * policy.pulls + (high - low) * policy.sums) + late * counts.silence
    with np.errstate(all="ignore"):
        mean, (least, most) = sums / n, counts.limits
        variance = (mean - least) * (most - mean)
        third = variance * (least + most - 2 * mean)
        if math.isinf(most - least):
            growth = np.fmax((mean - whole.least) / (whole.mean - whole.least), 1)
            variance, third = (
                growth * whole.variance + (mean - whole.mean) ** 2,
                growth * whole.third,
            )
        gap, share = mean - counts.rewards.origin, n / whole.size
        squares, cubes = n * (variance + gap**2), n * (third + 3 * gap * variance + gap**3)
    powers = np.nan_to_num([[n, sums, squares, cubes]])
    ties = np.nan_to_num(share) * np.array([whole.at_least, whole.at_most, whole.zeros])
    return Rewards(counts.rewards.origin, powers, whole.least, whole.most, *ties)
