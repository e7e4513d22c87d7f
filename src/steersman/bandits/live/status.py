"""What a live agent's rewards say of its arms, whatever its policy believes."""

import math
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes
lazy from scipy.special import betaincinv

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.live.facts import Facts
from steersman.core.arrays import Floats
from steersman.core.estimates import TAIL, t_quantile
from steersman.core.shown import Shown
lazy from steersman.views.live import status_frame, status_page
lazy from steersman.views.plots.intervals import posteriors


class Status(Shown):
    """From flat priors: a Beta if every reward is 0 or 1, and otherwise Student's t."""

    def __init__(self, facts: Facts, tallies: Floats, first: float) -> None:
        # Each arm then had contexts of its own, so a higher mean need not be a better arm.
        self.contextual = bool(facts["features"])
        self.facts, self.arms, self.active = facts, facts["arms"], np.array(facts["active"])
        self.pulls, total, squares, others, self.awaited = tallies
        with np.errstate(all="ignore"):
            self.mean = total / self.pulls
            self.belief, self.low, self.high = (
                _of_amounts(self.pulls, self.mean, squares - self.pulls * (self.mean - first) ** 2)
                if others.any()
                else _of_clicks(self.pulls, total)
            )
            known = not others.any() or (self.pulls[self.active] > 1).all()
            self.chance_best = self.mean * math.nan
            if known and self.active.any() and not self.contextual:
                self.chance_best = self.belief.chance_of_best(self.active)

    def to_frame(self) -> pl.DataFrame:
        return status_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        return posteriors(ax, self)

    def _page(self) -> Any:
        return status_page(self)


def _of_clicks(n: Floats, clicks: Floats) -> tuple[Beta | StudentT, Floats, Floats]:
    """With Clopper and Pearson's interval."""
    low = np.where(clicks > 0, betaincinv(clicks, n - clicks + 1, TAIL), 0.0)
    high = np.where(clicks < n, betaincinv(clicks + 1, n - clicks, 1 - TAIL), 1.0)
    return Beta(1 + clicks, 1 + n - clicks), low, high


def _of_amounts(n: Floats, mean: Floats, squares: Floats) -> tuple[Beta | StudentT, Floats, Floats]:
    se = np.sqrt(squares.clip(min=0) / (n * (n - 1)))
    half = t_quantile(n) * se
    return StudentT(mean, se, n - 1), mean - half, mean + half
