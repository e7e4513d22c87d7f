"""The values of a given policy from episodes alone (Sutton and Barto, sections 5.1 and 6.1)."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, Indices, Integers, frozen
from steersman.core.compiled import live
from steersman.core.errors import InputError, quoted
from steersman.core.estimates import Estimate, t_quantile
from steersman.core.exploration import towards
from steersman.core.jit import signed
from steersman.core.progress import Progress
from steersman.core.schedules import Schedule, Scheduled, check_schedule, schedule
from steersman.core.shown import Shown
from steersman.core.streams import checked_seed
from steersman.learning.control import bootstrapping_step
from steersman.learning.learn import room
from steersman.learning.sampling import draw, followed, weights_of
from steersman.learning.sources import (
    GymSource,
    Learner,
    ModelSource,
    Source,
    environment,
    is_environment,
)
from steersman.models.names import Names

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

METHODS = "first-visit", "every-visit", "td"
NEGLIGIBLE = 1e-4  # a discount below which the rest of a return hardly counts
RUNS = 10  # of TD, whose spread gives its interval


class _Predictor(Learner):
    def __init__(self, state_ptr: Indices, discount: float, horizon: int, weights: Floats) -> None:
        super().__init__(state_ptr, discount, horizon)
        self.weights, self.state = weights, 0
        self.values, self.visits = np.zeros((2, len(state_ptr) - 1))

    def begin(self, state: int) -> int:
        self.episode, self.step = self.episode + 1, 0
        return self.enter(state)

    def enter(self, state: int) -> int:
        self.state, first = state, self.state_ptr[state]
        return signed(first) + draw(self.weights[first : self.state_ptr[state + 1]], self.rng)


class _TemporalDifference(_Predictor):
    stepping = Schedule()

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        s = self.state
        size = self.stepping.at(self.episode) or bootstrapping_step(self.discount, self.visits[s])
        target = reward + (0.0 if ended else self.discount * self.values[state])
        self.values[s], self.visits[s] = towards(self.values[s], target, size), self.visits[s] + 1
        self.step += 1
        return -1 if ended or cut else self.enter(state)


class _MonteCarlo(_Predictor):
    """Returns within an episode are not independent, so the spread is that of whole episodes.

    Only visits before step `window` count, so that a cut leaves little of their returns out.
    """

    def prepare(self, every: bool) -> None:
        lag = (
            math.log(NEGLIGIBLE) / math.log(self.discount)
            if 0 < self.discount < 1
            else self.discount * 1e18
        )
        self.every, self.window = every, self.horizon - int(min(lag, self.horizon // 2))
        self.path, self.rewards = np.zeros(self.horizon, np.int64), np.zeros(self.horizon)
        # By state: this episode's Σ(G − origin) and its count n; then the sums over episodes.
        self.own, self.sums = np.zeros((2, len(self.values))), np.zeros((6, len(self.values)))
        self.origins, self.extremes = (
            np.full(len(self.values), math.nan),
            np.array([[math.inf, -math.inf]] * 2),
        )

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        self.path[self.step], self.rewards[self.step] = self.state, reward
        self.step += 1
        if not (ended or cut):
            return self.enter(state)
        gain, unseen = (0.0, 0.0) if ended else (self.values[state], 1.0)
        for t in range(self.step - 1, -1, -1):
            self._widen(0, self.rewards[t])
            self.rewards[t] = gain = self.rewards[t] + self.discount * gain
        counted = min(self.step, self.window)
        for t in range(counted):
            s = self.path[t]
            if self.every or not self.own[1, s]:
                self._count(s, self.rewards[t])
                self.sums[5, s] += unseen and self.discount ** float(self.step - t)
        for t in range(counted):
            self._close(self.path[t])
        return -1

    def _count(self, s: int, gain: float) -> None:
        self._widen(1, gain)
        self.origins[s] = gain if math.isnan(self.origins[s]) else self.origins[s]
        self.own[0, s] += gain - self.origins[s]
        self.own[1, s] += 1

    def _close(self, s: int) -> None:
        total, n = self.own[0, s], self.own[1, s]
        if n:
            for row, term in enumerate((total, total * total, total * n, n * n, 1.0)):
                self.sums[row, s] += term
            self.visits[s], self.own[0, s], self.own[1, s] = self.visits[s] + n, 0.0, 0.0
            self.values[s] = self.origins[s] + self.sums[0, s] / self.visits[s]

    def _widen(self, row: int, x: float) -> None:
        """Row 0 has the least and the greatest reward, and row 1 those of the returns."""
        self.extremes[row, 0], self.extremes[row, 1] = (
            min(self.extremes[row, 0], x),
            max(self.extremes[row, 1], x),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Shown):
    """For each of `states`, a value with its 95% interval. NaN where there was no visit."""

    states: Names
    method: str
    values: Floats
    low: Floats
    high: Floats
    se: Floats
    visits: Integers
    cut_off: int  #: how many episodes the horizon cut off

    def value(self, state: Hashable) -> Estimate:
        """A state's value, with its interval."""
        s = self.states.index(state)
        return Estimate(*(float(x[s]) for x in (self.values, self.low, self.high, self.se)))

    def to_frame(self) -> pl.DataFrame:
        """A row for each state: state, value, low, high, se, visits."""
        from steersman.views.learning import prediction_frame

        return prediction_frame(self)

    def plot(self, ax: Axes | None = None, *, position: Any = None) -> Axes:
        """Draw the values with their intervals. `position` is as for `Solution.plot`."""
        from steersman.views.plots.states import of_prediction

        return of_prediction(ax, self, position)

    def _page(self) -> Any:
        from steersman.views.learning import prediction_page

        return prediction_page(self)


def predict(
    source: Any,
    policy: Any = None,
    method: str = "first-visit",
    *,
    discount: float,
    episodes: int = 10_000,
    horizon: int | None = None,
    step: Scheduled | None = None,
    seed: int | None = 0,
    reward: str | None = None,
    progress: bool | None = None,
) -> Prediction:
    """Learn the values of a policy by "first-visit" or "every-visit" Monte Carlo, or by "td".

    Monte Carlo's intervals include the most that cutting episodes off can have changed. TD(0)
    divides the episodes among ten learners. Its intervals show their spread, but not their common
    bias. For an environment, the policy is "uniform", or a mapping or a function of observations.
    The other arguments are those of `learn`.
    """
    name, gamma, seed = (
        checks.one_of("method", method, METHODS),
        checks.fraction("discount", discount),
        checked_seed(seed),
    )
    if is_environment(source):
        origin: Source = GymSource(environment(source), _acting(policy))
        weights = frozen(np.full(origin.state_ptr[-1], 1 / origin.state_ptr[1]))
    else:
        model, given = followed(source, policy, None, reward)
        origin, weights = ModelSource(model), weights_of(model, given, None)[0]
    runs = RUNS if name == "td" else 1
    out, horizon = room(origin, -(-checks.whole("episodes", episodes) // runs), runs, horizon)
    if step is not None:
        if name != "td":
            raise InputError("step= is for the method 'td'; Monte Carlo takes the mean")
        check_schedule("step", step, checks.rate)
    first = (_TemporalDifference if name == "td" else _MonteCarlo)(
        origin.state_ptr, gamma, horizon, weights
    )
    if isinstance(first, _MonteCarlo):
        first.prepare(every=name == "every-visit")
    else:
        first.stepping = schedule(step or 0.0, out.rewards.shape[1])
    learners = [live(first)[0] for _ in range(runs)]
    with Progress(progress) as shown, np.errstate(all="ignore"):
        origin.teach(learners, seed, out, shown)
        values, se, samples, bias = (
            _of_runs(learners) if name == "td" else _of_returns(learners[0], gamma)
        )
        half = t_quantile(samples) * se + bias
    visits, ends = (
        np.sum([learner.visits for learner in learners], 0),
        np.diff(origin.state_ptr) == 0,
    )
    values, half = (
        np.where(ends, 0.0, np.where(visits > 0, values, math.nan)),
        np.where(ends, 0.0, half),
    )
    arrays = values, values - half, values + half, np.where(ends, 0.0, se), visits.astype(np.int64)
    return Prediction(origin.states, name, *arrays, int(out.cut_off.sum()))


def _acting(policy: Any) -> Callable[[Any], Any] | None:
    if isinstance(policy, str) and policy == "uniform":
        return None
    if not (callable(policy) or hasattr(policy, "keys")):
        raise InputError(
            f"the policy must be 'uniform', a mapping or a function, not {quoted(policy)}"
        )
    act: Callable[[Any], Any] = policy if callable(policy) else policy.__getitem__
    return act


def _of_runs(learners: list[Any]) -> tuple[Floats, Floats, Any, Any]:
    values = np.array([np.where(x.visits > 0, x.values, math.nan) for x in learners])
    runs = np.isfinite(values).sum(0)
    mean = np.nansum(values, 0) / runs
    return mean, np.sqrt(np.nansum((values - mean) ** 2, 0) / (runs * (runs - 1))), runs, 0.0


def _of_returns(learner: Any, discount: float) -> tuple[Floats, Floats, Any, Any]:
    """The error of a ratio of sums over episodes.

    A rare return may not have come yet, so the variance also counts two at the far extreme.
    """
    total, squares, cross, counts, episodes, unseen = learner.sums
    ((least, most), (worst, best)), n = learner.extremes, learner.visits
    mean, far = total / n, np.maximum(best - learner.values, learner.values - worst)
    spread = (squares - 2 * mean * cross + mean**2 * counts).clip(min=0) * episodes / (episodes - 1)
    se = np.sqrt(spread + 2 * far**2 * counts / episodes) / n
    rest = (max(most, 0) - min(least, 0)) / (1 - discount) if discount < 1 else math.inf
    return learner.values, se, episodes, np.where(unseen > 0, rest * unseen / n, 0.0)
