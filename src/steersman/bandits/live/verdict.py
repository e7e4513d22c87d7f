"""Whether an experiment has a winner."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.bandits.live.lifts import Lifts
from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.errors import InputError, listed, quoted
from steersman.core.estimates import Range
from steersman.core.shown import Shown
lazy from steersman.views.plots.intervals import lifts_over_control
lazy from steersman.views.verdicts import verdict_frame, verdict_page


class Experiment(NamedTuple):
    """What a verdict is given on."""

    arms: list[Any]
    active: Mask
    visitors: Floats
    awaited: float
    clicks: bool  # whether every reward is 0 or 1
    means: Floats | None  # None if each arm had visitors of its own kind
    #: Of some arms over another, perhaps looked at once; and why they are not to be trusted
    compare: Callable[[Integers, int, bool], tuple[Lifts, str | None]]
    name: str = ""
    dates: tuple[str, str] | None = None  # the first and the last
    doubt: str | None = None
    notes: tuple[str, ...] = ()


class Verdict(Shown):
    """Each arm against the control. The intervals hold for all arms and all looks together."""

    def __init__(self, experiment: Experiment, control: Any, once: bool = False) -> None:
        arms = experiment.arms
        if len(arms) < 2:
            raise InputError(f"a verdict needs two arms or more, and there is only {listed(arms)}")
        if control is not None and str(control) not in map(str, arms):
            raise InputError(f"there is no arm {quoted(control)}; there are {listed(arms)}")
        self._experiment, self._once = experiment, once
        self._place = 0 if control is None else list(map(str, arms)).index(str(control))
        self._challengers = np.delete(np.arange(len(arms)), self._place)
        self._lifts, self._doubt = experiment.compare(self._challengers, self._place, once)

    @property
    def control(self) -> Any:
        """The arm that the others are compared with."""
        return self._experiment.arms[self._place]

    @property
    def doubt(self) -> str | None:
        """Why the data can name no winner whatever the lifts are, if that is so."""
        return self._experiment.doubt or self._doubt

    @property
    def notes(self) -> tuple[str, ...]:
        """What was passed over or assumed."""
        return self._experiment.notes

    @cached_property
    def lifts(self) -> dict[Any, Range]:
        """For each other arm, its mean reward less the control's: 0.01 for 5% against 4%."""
        return self._by_arm(*self._lifts.absolute())

    @cached_property
    def relative_lifts(self) -> dict[Any, Range]:
        """The same as a share of the control's mean, if that is above 0: 0.25 for 5% against 4%."""
        return self._by_arm(*self._lifts.relative())

    @cached_property
    def winner(self) -> Any:
        """The arm that surely beats the control by most, or the control if it surely beats all.

        None says to go on. A retired arm cannot beat the control.
        """
        active = self._experiment.active[self._challengers]
        lifts = dict(item for item, on in zip(self.lifts.items(), active, strict=True) if on)
        if self.doubt or not lifts:
            return None
        if better := [arm for arm, lift in lifts.items() if lift.low > 0]:
            return max(better, key=lambda arm: lifts[arm].value or 0)
        return self.control if all(lift.high < 0 for lift in lifts.values()) else None

    @cached_property
    def rivals(self) -> list[Any]:
        """The arms that may yet prove better than the winner."""
        if self.winner in (None, self.control):
            return []
        against, active = (
            Verdict(self._experiment, self.winner, self._once),
            self._experiment.active,
        )
        pairs = zip(against.lifts.items(), active[against._challengers], strict=True)
        return [arm for (arm, lift), on in pairs if on and lift.high >= 0 and arm != self.control]

    def to_frame(self) -> pl.DataFrame:
        """A row for each arm: its visitors, its mean, and both lifts with their intervals."""
        return verdict_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each lift with its interval."""
        return lifts_over_control(ax, self)

    @property
    def _means(self) -> Floats:
        if self._experiment.means is not None:
            return self._experiment.means
        return np.insert(self._lifts.arm.value, self._place, self._lifts.control.value[0])

    def _page(self) -> Any:
        return verdict_page(self)

    def _by_arm(self, values: Floats, lows: Floats, highs: Floats) -> dict[Any, Range]:
        lows, highs = np.fmax(lows, -math.inf), np.fmin(highs, math.inf)
        rows = zip(*(x.tolist() for x in (self._challengers, values, lows, highs)), strict=True)
        return {
            self._experiment.arms[place]: Range(None if math.isnan(value) else value, low, high)
            for place, value, low, high in rows
        }
