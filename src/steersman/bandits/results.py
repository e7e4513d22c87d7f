"""What a study finds, with its sampling error."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.core.arrays import Floats, Integers
from steersman.core.estimates import Estimate
from steersman.core.intervals import UNBOUNDED, Limits, Sample
from steersman.core.shown import Shown
lazy from steersman.views.plots.curves import over_pulls, parameter_study, running_mean
lazy from steersman.views.studies import all_curves_frame, curves_frame, ranking_frame, study_page


@dataclass(frozen=True, eq=False, repr=False)
class Result(Shown):
    """One policy in one environment. The curves have a mean over the runs for each pull.

    With a single run, the standard errors are NaN.
    """

    policy: str
    environment: str
    benchmark: str  #: what regret is measured against
    seed: int
    reward: Floats
    optimal: Floats  #: the share of runs that pulled an optimal arm
    regret: Floats  #: cumulative, in expected rewards
    reward_se: Floats
    optimal_se: Floats
    regret_se: Floats
    total_reward: Floats  #: of each run
    total_optimal: Floats
    total_regret: Floats
    pulls: Floats  #: of each arm, in the mean run
    notes: tuple[str, ...] = ()  #: what the reader of the environment's table assumed
    reward_range: tuple[float, float] = UNBOUNDED  #: of a pull, as far as the environment says

    @property
    def horizon(self) -> int:
        """The pulls in a run."""
        return len(self.reward)

    @property
    def runs(self) -> int:
        """How many runs were averaged."""
        return len(self.total_reward)

    @property
    def mean_reward(self) -> Estimate:
        """The reward a pull, over the whole run."""
        return self._of_a_pull(self.total_reward, self.reward_range)

    @property
    def optimal_share(self) -> Estimate:
        """The share of the pulls of a run that were optimal."""
        return self._of_a_pull(self.total_optimal, (0.0, 1.0))

    @property
    def final_regret(self) -> Estimate:
        """The regret of a whole run."""
        return Estimate.of_mean(self.total_regret)

    def to_frame(self) -> pl.DataFrame:
        """A row for each pull, with the curves and their standard errors."""
        return curves_frame(self)

    def plot(self, kind: str = "regret", ax: Axes | None = None) -> Axes:
        """Draw "reward", "optimal" or "regret" over time, with its 95% band."""
        return Comparison({self.policy: self}).plot(kind, ax)

    def _page(self) -> Any:
        return Comparison({self.policy: self})._page()

    def _of_a_pull(self, totals: Floats, limits: Limits) -> Estimate:
        """Runs may all be alike only because a rare reward has come in none of their pulls."""
        value, low, high, se = found = Estimate.of_mean(totals / self.horizon)
        if self.runs == 1 or math.isinf(limits[1] - limits[0]):
            return found
        alike = Sample(self.runs * self.horizon, value, 0.0, 0.0, value, value, 0, 0, 0)
        least, most = map(float, alike.interval(limits))
        return Estimate(value, max(min(low, least), limits[0]), min(max(high, most), limits[1]), se)

    def _band(self, kind: str, thin: Callable[[Floats], Floats]) -> tuple[Floats, Floats, Floats]:
        """A curve and its 95% interval at each pull.

        Only the variance is kept by pull. Without limits, the shape is that of the totals.
        """
        mean, se = thin(getattr(self, kind)), thin(getattr(self, f"{kind}_se"))
        limits = {"reward": self.reward_range, "optimal": (0.0, 1.0)}.get(kind, UNBOUNDED)
        if self.runs > 1 and math.isfinite(limits[1] - limits[0]):
            sample = Sample(self.runs, mean, se**2 * (self.runs - 1), 0.0, mean, mean, 0, 0, 0)
            return mean, *sample.interval(limits)
        value, low, high, whole = Estimate.of_mean(getattr(self, f"total_{kind}"))
        below, above = ((value - low) / whole, (high - value) / whole) if whole else (2.0, 2.0)
        return mean, mean - below * se, mean + above * se

    def __repr__(self) -> str:
        return (
            f"<{self.policy} in {self.environment}, {self.runs:,} runs of {self.horizon:,}:"
            f" reward {self.mean_reward}, regret {self.final_regret}>"
        )


class Comparison(Shown, Mapping[Any, Result]):
    """Results by name. Run i of each faced the same problem, so their differences are paired."""

    def __init__(self, results: dict[Any, Result]) -> None:
        self._results = results

    def ranking(self) -> list[Any]:
        """The names, from the least regret to the most."""
        return sorted(self, key=lambda name: self[name].regret[-1])

    def extra_regret(self, name: Any, than: Any) -> Estimate:
        """How much more regret one policy has than another, run for run."""
        return Estimate.of_mean(self[name].total_regret - self[than].total_regret)

    def to_frame(self) -> pl.DataFrame:
        """A row for each policy, ranked, with means over the runs and their standard errors."""
        return ranking_frame(self)

    def curves(self) -> pl.DataFrame:
        """A row for each policy and pull."""
        return all_curves_frame(self)

    def plot(self, kind: str = "regret", ax: Axes | None = None) -> Axes:
        """Draw "reward", "optimal" or "regret" over time, with 95% bands."""
        return over_pulls(ax, self, kind)

    def __getitem__(self, name: Any) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def _page(self) -> Any:
        return study_page(self)


class Sweep(Comparison):
    """Results by the value of a parameter or, for several, by the tuple of their values."""

    def __init__(self, results: dict[Any, Result], parameters: tuple[str, ...]) -> None:
        super().__init__(results)
        self.parameters = parameters

    def settings(self, name: Any) -> dict[str, Any]:
        """The value of each parameter, in the result of this name."""
        values = name if len(self.parameters) > 1 else (name,)
        return dict(zip(self.parameters, values, strict=True))

    def plot(self, kind: str = "reward", ax: Axes | None = None) -> Axes:
        """Draw each run's "reward", "optimal" or "regret" against the first parameter."""
        return parameter_study(ax, self, kind)


class Run(NamedTuple):
    """One run, pull by pull. The arm is negative where none was available."""

    arms: Integers
    rewards: Floats
    regret: Floats  #: cumulative
    means: Floats  #: of the arms, at the end

    @property
    def running_mean(self) -> Floats:
        """After each pull, the mean of the rewards so far."""
        return np.cumsum(self.rewards) / np.arange(1, len(self.rewards) + 1)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the running mean reward."""
        return running_mean(ax, self)
