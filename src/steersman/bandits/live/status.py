"""What a live agent's rewards say of its arms, whatever its policy believes."""

import math
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes
lazy from scipy.special import betaincinv

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.live.config import Config
from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.state import State
from steersman.core.arrays import Floats
from steersman.core.compiled import read
from steersman.core.estimates import t_quantile
from steersman.core.intervals import TAIL
from steersman.core.shown import Shown
lazy from steersman.views.live import status_frame, status_page
lazy from steersman.views.plots.intervals import posteriors

HINGE = 0.25  # a chance to be best is not stated if the awaited decisions could move it by more


class Rewards(NamedTuple):
    """For each arm, as in `Tallies`."""

    pulls: Floats
    sums: Floats
    squares: Floats
    amounts: Floats

    def adding(self, counts: Floats, reward: float, first: float) -> Rewards:
        terms = 1.0, reward, (reward - first) ** 2, reward * (1 - reward) != 0
        return Rewards(*(total + counts * term for total, term in zip(self, terms, strict=True)))


class Counts(NamedTuple):
    """A copy of what a status needs, which is quick to take."""

    policy: str
    config: Config
    decisions: int
    contextual: bool
    rewards: Rewards
    awaited: Floats
    first: float
    silence: float

    @classmethod
    def of(cls, state: State, overdue: list[Decision]) -> Counts:
        """The overdue decisions count as the next write will have them."""
        tallies, silence = state.learner.tallies, state.learner.silence()
        places = np.array([state.numbered[decision.number] for decision in overdue], int)
        expired = np.bincount(places, minlength=len(state.names)).astype(float)
        first = read(tallies.first) if read(tallies.learnt) else silence
        rewards = Rewards(tallies.pulls, tallies.sums, tallies.squares, tallies.amounts)
        about = repr(state.policy), state.config, state.last, bool(state.features.columns)
        settled = rewards.adding(expired, silence, first)
        return cls(*about, settled, tallies.awaited - expired, first, silence)


class Status(Shown):
    """From flat priors: a Beta if every reward is 0 or 1, and otherwise Student's t.

    Rewards that come early may differ from the rest, so the intervals allow for those awaited: as
    anything if rewards are 0 or 1, and otherwise as silence.
    """

    def __init__(self, counts: Counts) -> None:
        self.policy, self.config, self.decisions = counts.policy, counts.config, counts.decisions
        # Each arm then had contexts of its own, so a higher mean need not be a better arm.
        self.contextual = counts.contextual
        self.arms = [arm.name for arm in self.config.arms]
        self.active = np.array([arm.retired_after is None for arm in self.config.arms])
        seen, self.awaited, first = counts.rewards, counts.awaited, counts.first
        clicks = not seen.amounts.any()
        silent = seen.adding(self.awaited, 0.0 if clicks else counts.silence, first)
        with np.errstate(all="ignore"):
            self.pulls, self.mean = seen.pulls, seen.sums / seen.pulls
            self.belief, low, high = _of_clicks(seen) if clicks else _of_amounts(seen, first)
            if_silent, least, most = _of_clicks(silent) if clicks else _of_amounts(silent, first)
            if clicks:
                most = _of_clicks(seen.adding(self.awaited, 1.0, first))[2]
            self.low, self.high = np.minimum(low, least), np.maximum(high, most)
            self.chance_best = self.mean * math.nan
            known = clicks or (self.pulls[self.active] > 1).all()
            if known and self.active.any() and not self.contextual:
                chances = self.belief.chance_of_best(self.active)
                moved = if_silent.chance_of_best(self.active) if self.awaited.any() else chances
                self.chance_best = (
                    chances if abs(moved - chances).max() <= HINGE else self.chance_best
                )

    def to_frame(self) -> pl.DataFrame:
        return status_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        return posteriors(ax, self)

    def _page(self) -> Any:
        return status_page(self)


def _of_clicks(rewards: Rewards) -> tuple[Beta | StudentT, Floats, Floats]:
    """With Clopper and Pearson's interval."""
    n, clicks = rewards.pulls, rewards.sums
    low = np.where(clicks > 0, betaincinv(clicks, n - clicks + 1, TAIL), 0.0)
    high = np.where(clicks < n, betaincinv(clicks + 1, n - clicks, 1 - TAIL), 1.0)
    return Beta(1 + clicks, 1 + n - clicks), low, high


def _of_amounts(rewards: Rewards, first: float) -> tuple[Beta | StudentT, Floats, Floats]:
    n, mean = rewards.pulls, rewards.sums / rewards.pulls
    squares = rewards.squares - n * (mean - first) ** 2
    se = np.sqrt(squares.clip(min=0) / (n * (n - 1)))
    half = t_quantile(n) * se
    return StudentT(mean, se, n - 1), mean - half, mean + half
