"""`predict`: the values of a given policy from episodes alone, with their intervals."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.core import checks
from steersman.core.arrays import Floats, Integers, frozen
from steersman.core.compiled import live
from steersman.core.errors import InputError, quoted
from steersman.core.estimates import Estimate, t_quantile
from steersman.core.progress import Progress
from steersman.core.schedules import Scheduled, check_schedule, schedule
from steersman.core.shown import Shown
from steersman.core.streams import checked_seed
from steersman.learning.learn import room
from steersman.learning.predictors import MonteCarlo, TemporalDifference
from steersman.learning.sampling import followed, weights_of
from steersman.learning.sources import (
    GymSource,
    Learner,
    ModelSource,
    Source,
    environment,
    is_environment,
)
from steersman.models.names import Names
lazy from steersman.views.learning import prediction_frame, prediction_page
lazy from steersman.views.plots.states import of_prediction

METHODS = "first-visit", "every-visit", "td"
RUNS = 10  # of TD, whose spread gives its interval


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
    notes: tuple[str, ...] = ()  #: what the readers of the model and the policy assumed

    def value(self, state: Hashable) -> Estimate:
        """A state's value, with its interval."""
        s = self.states.index(state)
        return Estimate(*(float(x[s]) for x in (self.values, self.low, self.high, self.se)))

    def to_frame(self) -> pl.DataFrame:
        """A row for each state: state, value, low, high, se, visits."""
        return prediction_frame(self)

    def plot(self, ax: Axes | None = None, *, position: Any = None) -> Axes:
        """Draw the values with their intervals. `position` is as for `Solution.plot`."""
        return of_prediction(ax, self, position)

    def _page(self) -> Any:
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
    name = checks.one_of("method", method, METHODS)
    gamma = checks.fraction("discount", discount)
    seed = checked_seed(seed)
    notes: tuple[str, ...] = ()
    if is_environment(source):
        origin: Source = GymSource(environment(source), _acting(policy))
        weights = frozen(np.full(origin.state_ptr[-1], 1 / origin.state_ptr[1]))
    else:
        model, given = followed(source, policy, None, reward)
        origin, weights = ModelSource(model), weights_of(model, given, None)[0]
        notes = model.notes if given is None else (*model.notes, *given.notes)
    runs = RUNS if name == "td" else 1
    out, horizon = room(origin, -(-checks.whole("episodes", episodes) // runs), runs, horizon)
    if step is not None:
        if name != "td":
            raise InputError("step= is for the method 'td'; Monte Carlo takes the mean")
        check_schedule("step", step, checks.rate)
    parts = origin.state_ptr, gamma, horizon, weights
    first: Learner
    if name == "td":
        (first := TemporalDifference(*parts)).stepping = schedule(step or 0.0, out.rewards.shape[1])
    else:
        (first := MonteCarlo(*parts)).prepare(every=name == "every-visit")
    learners = [live(first)[0] for _ in range(runs)]
    with Progress(progress) as shown, np.errstate(all="ignore"):
        origin.teach(learners, seed, out, shown)
        found = _prediction(origin, name, gamma, learners, int(out.cut_off.sum()))
    return replace(found, notes=notes)


def _prediction(
    origin: Source, method: str, discount: float, learners: list[Any], cut_off: int
) -> Prediction:
    found = _of_runs(learners) if method == "td" else _of_returns(learners[0], discount)
    (values, se, samples, bias), ends = found, np.diff(origin.state_ptr) == 0
    visits = np.sum([learner.visits for learner in learners], 0).astype(np.int64)
    values = np.where(ends, 0.0, np.where(visits > 0, values, math.nan))
    half = np.where(ends, 0.0, t_quantile(samples) * se + bias)
    arrays = values, values - half, values + half, np.where(ends, 0.0, se), visits
    return Prediction(origin.states, method, *arrays, cut_off)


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
