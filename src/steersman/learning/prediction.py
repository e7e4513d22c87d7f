"""`predict`: the values of a given policy from episodes alone, with their intervals."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.core import checks
from steersman.core.arrays import Floats, Integers
from steersman.core.compiled import live
from steersman.core.errors import InputError
from steersman.core.estimates import Estimate
from steersman.core.progress import Progress
from steersman.core.schedules import Schedule, Scheduled, check_schedule, schedule
from steersman.core.shown import Shown
from steersman.core.streams import checked_seed
from steersman.learning.batch_intervals import batch_intervals
from steersman.learning.following import Following
from steersman.learning.horizons import prediction_horizon
from steersman.learning.learn import room
from steersman.learning.predictors import MonteCarlo, Predictor, TemporalDifference
from steersman.learning.return_intervals import return_intervals
from steersman.learning.reward_limits import RewardLimits, observed_limits
from steersman.learning.sources import Source, is_environment
from steersman.models.names import Names
from steersman.models.start import is_table
from steersman.planning import arguments
lazy from steersman.views.learning import prediction_frame, prediction_page
lazy from steersman.views.plots.states import of_prediction

METHODS = "first-visit", "every-visit", "td"


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Shown):
    """For each of `states`, a value with its 95% interval. NaN where there was no visit.

    An interval may be lopsided, and a side that the episodes cannot bound is infinite.
    """

    states: Names
    method: str
    values: Floats
    low: Floats
    high: Floats
    se: Floats  #: the standard error; for TD, with its bias
    visits: Integers
    cut_off: int  #: how many episodes the horizon cut off
    discount: float
    model_known: bool  #: whether the intervals could use what a model says of its rewards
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
    initial: Any = None,
    seed: int | None = 0,
    reward: str | None = None,
    progress: bool | None = None,
) -> Prediction:
    """Learn the values of a policy from episodes alone.

    Args:
        source: An MRP, an MDP, or a Gymnasium environment with Discrete or Tuple observations.
        policy: As for `evaluate`. In an environment: "uniform", or a mapping or a function of
            observations.
        method: "first-visit" or "every-visit" Monte Carlo, or "td" for TD(0).
        discount: γ, from 0 to 1.
        episodes: How many to learn from.
        horizon: Where to cut an episode off. By default, so late that the cut hides nothing.
        step: TD's step size, or a schedule over the episodes. By default it falls with the visits.
        initial: TD's first values: a number, or values by state as for `solve`. By default 0.
        seed: One seed gives one result.
        reward: Which of a model's named rewards to use.
        progress: As for `solve`.

    Returns:
        Each visited state's value, with a 95% interval. That allows for rewards that have not come
        yet, for what the cuts hid, and for TD's bias.

    Example:
        >>> import steersman as st
        >>> found = st.predict(st.examples.student(), discount=1).value("Class 1")
        >>> found.low < -12.5432 < found.high
        True
    """
    name, gamma = checks.one_of("method", method, METHODS), checks.fraction("discount", discount)
    seed, episodes, td = checked_seed(seed), checks.whole("episodes", episodes), name == "td"
    if not td and (step is not None or initial is not None):
        given = "initial" if step is None else "step"
        raise InputError(f"{given}= is for the method 'td'; Monte Carlo takes the mean")
    if is_environment(source):
        task = Following.in_environment(source, policy)
    else:
        task = Following.in_model(source, policy, reward, gamma, counting=td)
    cuts = prediction_horizon(task.source, horizon, gamma, episodes, bootstraps=td)
    out = room(task.source, episodes, 1, cuts.steps)
    parts = task.source.state_ptr, gamma, cuts, task.weights
    first: Predictor
    if td:
        values, notes = _initial(task.source, initial)
        first = TemporalDifference(*parts, _steps(step, episodes), values)
        task = task._replace(notes=(*task.notes, *notes))
    else:
        first = MonteCarlo(*parts, every=name == "every-visit")
    learner, _ = live(first)
    with Progress(progress) as shown, np.errstate(all="ignore"):
        task.source.teach([learner], seed, out, shown)
        return _prediction(task, learner, name, gamma, int(out.cut_off.sum()))


def _steps(step: Scheduled | None, episodes: int) -> Schedule:
    if step is not None:
        check_schedule("step", step, checks.rate)
    return schedule(step or 0.0, episodes)


def _initial(source: Any, initial: Any) -> tuple[Floats, tuple[str, ...]]:
    """The values by state, and the notes of a table's reader."""
    notes: tuple[str, ...] = ()
    if is_table(initial):
        initial, notes = arguments.values_table(source, initial)
    elif initial is None or isinstance(initial, Real):
        initial = np.full(source.n_states, checks.number("initial", initial or 0))
    return arguments.state_values(source, initial, "initial"), notes


def _prediction(
    task: Following, learner: Predictor, method: str, discount: float, cut_off: int
) -> Prediction:
    source, visited = task.source, learner.visits > 0
    values = np.where(visited, learner.values, math.nan)
    table = np.tile(np.where(source.is_terminal, 0.0, values), (4, 1))
    model = task.reward_limits(discount)
    if visited.any():
        table[1:, visited] = _intervals(source, learner, values, discount, model)
    facts = learner.visits.astype(np.int64), cut_off, discount, model is not None, task.notes
    return Prediction(source.states, method, table[0], table[1], table[2], table[3], *facts)


def _intervals(
    source: Source, learner: Predictor, values: Floats, discount: float, model: RewardLimits | None
) -> tuple[Floats, Floats, Floats]:
    """Of the visited states. Each holds its estimate, however biased that is."""
    limits = model.values if model else observed_limits(source.transitions[0], discount)
    if isinstance(learner, MonteCarlo):
        low, high, se = return_intervals(learner.returns, values, model, limits)
    else:
        low, high, se = batch_intervals(source.transitions[0], values, discount, model, limits)
    if model:
        low, high = np.fmax(low, limits[0]), np.fmin(high, limits[1])
    estimates = values[~np.isnan(values)]
    return np.minimum(low, estimates), np.maximum(high, estimates), se
