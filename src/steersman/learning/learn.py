"""`learn`, and what it gives."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, Integers, frozen, owners
from steersman.core.compiled import live
from steersman.core.errors import InputError
from steersman.core.estimates import Estimate
from steersman.core.progress import Progress
from steersman.core.schedules import LinearDecay, Scheduled, check_schedule, schedule
from steersman.core.shown import Shown
from steersman.core.streams import checked_seed
from steersman.learning.control import RULES
from steersman.learning.sources import (
    Episodes,
    GymSource,
    ModelSource,
    Source,
    environment,
    is_environment,
)
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning import arguments
from steersman.planning.solution import Solution
from steersman.planning.solve import evaluate, solve

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

MAX_NUMBERS = 500_000_000  # runs × (episodes + pairs + horizon)
MAX_HORIZON = 10_000_000


def learn(
    source: Any,
    method: str = "q-learning",
    *,
    discount: float,
    episodes: int | None = None,
    horizon: int | None = None,
    epsilon: Scheduled | None = None,
    temperature: Scheduled | None = None,
    step: Scheduled | None = None,
    runs: int = 1,
    seed: int | None = 0,
    minimize: bool | None = None,
    reward: str | None = None,
    progress: bool | None = None,
) -> Learnt:
    """Learn q, and a policy, from episodes alone.

    Args:
        source: An MDP, or a Gymnasium environment with Discrete or Tuple observations.
        method: "monte-carlo", "sarsa", "expected-sarsa" or "q-learning".
        discount: γ, from 0 to 1.
        episodes: How many to learn from: 100,000, or 30,000 in an environment, which is slower.
        horizon: Where to cut an episode off: 1,000 steps, or 100 if the model has no end.
        epsilon: The chance to explore: a number, or a schedule over the episodes. By default it
            falls from 0.3 to 0.05.
        temperature: Explore by the softmax of q instead.
        step: The step size, or a schedule. By default it falls with the visits to each pair.
        runs: Learn so many times, from different seeds, to see how much luck matters.
        seed: One seed gives one result, on any number of threads.
        minimize: Treat rewards as costs. By default, only if the table called them costs.
        reward: Which of a model's named rewards to use.
        progress: As for `solve`.
    """
    name = checks.one_of("method", method, RULES)
    if is_environment(source):
        origin: Source = GymSource(environment(source))
        sign = -1.0 if minimize else 1.0
    elif isinstance(arguments.a_model(source), MDP):
        origin, sign = (
            ModelSource(source.with_reward(reward)),
            arguments.direction(source, minimize),
        )
    else:
        raise InputError("an MRP has no actions to learn; `predict` learns its values")
    gamma, seed = checks.fraction("discount", discount), checked_seed(seed)
    usual = 30_000 if isinstance(origin, GymSource) else 100_000
    out, horizon = room(origin, usual if episodes is None else episodes, runs, horizon)
    if epsilon is not None and temperature is not None:
        raise InputError("give epsilon= or temperature=, not both")
    exploring = LinearDecay(0.3, 0.05) if epsilon is None else epsilon
    check_schedule("epsilon", exploring, checks.fraction)
    for what, given, check in (
        ("temperature", temperature, checks.positive),
        ("step", step, checks.rate),
    ):
        if given is not None:
            check_schedule(what, given, check)
    softly, episodes = temperature is not None, out.rewards.shape[1]
    schedules = schedule(temperature or exploring, episodes), schedule(step or 0.0, episodes)
    first = RULES[name](origin.state_ptr, gamma, horizon, sign, schedules[0], softly, schedules[1])
    learners = [live(first)[0] for _ in out.rewards]
    with Progress(progress) as shown:
        origin.teach(learners, seed, out, shown)
    if not all(np.isfinite(learner.q).all() for learner in learners):
        raise InputError("q has overflowed; the step must stay from 0 to 1")
    q, visits = (
        np.array([sign * x.q + 0.0 for x in learners]),
        np.array([x.visits for x in learners]),
    )
    return Learnt(origin, name, gamma, sign < 0, frozen(q), frozen(visits.astype(np.int64)), out)


def room(source: Source, episodes: int, runs: int, horizon: int | None) -> tuple[Episodes, int]:
    """For the episodes' results, and the horizon."""
    endless = isinstance(source, ModelSource) and np.diff(source.state_ptr).all()
    horizon = checks.whole(
        "horizon", (100 if endless else 1000) if horizon is None else horizon, most=MAX_HORIZON
    )
    shape = checks.whole("runs", runs), checks.whole("episodes", episodes)
    numbers = shape[0] * (shape[1] + int(source.state_ptr[-1]) + horizon)
    checks.whole("runs × (episodes + pairs + horizon)", numbers, most=MAX_NUMBERS)
    return Episodes(np.zeros(shape), np.zeros(shape, np.bool_)), horizon


@dataclass(frozen=True, eq=False, repr=False)
class Learnt(Shown):
    """`q`, `visits` and `policy` are those of the first run. The curve is the mean of them all."""

    source: Source
    method: str
    discount: float
    minimize: bool
    _q: Floats
    _visits: Integers
    _episodes: Episodes

    @property
    def q(self) -> Floats:
        """For each of the model's pairs or, in an environment, each state's every action."""
        q: Floats = self._q[0]
        return q

    @property
    def visits(self) -> Integers:
        """How often each pair was tried."""
        visits: Integers = self._visits[0]
        return visits

    @property
    def curve(self) -> Floats:
        """The sum of the rewards of each episode, exploring included."""
        curve: Floats = self._episodes.rewards.mean(0)
        return curve

    @property
    def curve_se(self) -> Floats:
        """NaN with a single run."""
        rewards = self._episodes.rewards
        spread: Floats = rewards.std(0) / (math.sqrt(len(rewards) - 1) or math.nan)
        return spread

    @property
    def cut_off(self) -> Floats:
        """For each episode, the share of the runs in which the horizon cut it off."""
        share: Floats = self._episodes.cut_off.mean(0)
        return share

    @cached_property
    def runs(self) -> list[Learnt]:
        """Each run by itself."""
        (rewards, cut), rows = self._episodes, (slice(i, i + 1) for i in range(len(self._q)))
        return [
            replace(
                self, _q=self._q[i], _visits=self._visits[i], _episodes=Episodes(rewards[i], cut[i])
            )
            for i in rows
        ]

    @cached_property
    def greedy_pairs(self) -> Integers:
        """For each state that has any, the pair with the best q among those that were tried."""
        q, ptr = self.q if self.minimize else -self.q, self.source.state_ptr
        return np.lexsort((np.where(self.visits > 0, q, math.inf), owners(ptr)))[
            np.unique(ptr)[:-1]
        ]

    @cached_property
    def policy(self) -> Mapping[Any, Any]:
        """Greedy in q. `evaluate` takes it."""
        source, ptr, best = self.source, self.source.state_ptr, self.greedy_pairs
        if isinstance(source, GymSource):
            actions = (source.actions[a] for a in (best - ptr[:-1]).tolist())
            return dict(zip(source.states, actions, strict=True))
        assert isinstance(source.model, MDP)
        return Policy.taking(source.model, best)

    @cached_property
    def optimum(self) -> Solution | None:
        """The solution of the model, if that is known."""
        model = self.source.model
        return None if model is None else solve(model, self.discount, minimize=self.minimize)

    @cached_property
    def loss(self) -> float | None:
        """How much less than the optimum `policy` earns from the start, if the model is known."""
        return self._loss_against(self.optimum)

    @cached_property
    def mean_loss(self) -> Estimate | None:
        """Over the runs."""
        losses = [run._loss_against(self.optimum) for run in self.runs]
        with np.errstate(invalid="ignore"):
            return None if self.optimum is None else Estimate.of_mean(np.array(losses))

    def _loss_against(self, best: Solution | None) -> float | None:
        if best is None:
            return None
        earned = evaluate(
            best.model, self.policy, self.discount, minimize=self.minimize
        ).start_value
        return (
            0.0
            if earned == best.start_value
            else max(best.criterion.sign * (best.start_value - earned), 0.0)
        )

    def to_frame(self) -> pl.DataFrame:
        """A row for each pair: state, action, q, visits, and the policy's probability."""
        from steersman.views.learning import learnt_frame

        return learnt_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the learning curve, with its 95% band."""
        from steersman.views.plots.curves import learning_curve

        return learning_curve(ax, self._episodes.rewards, self.method, self.minimize)

    def __repr__(self) -> str:
        return f"<Learnt by {self.method} from {len(self.curve):,} episodes>"

    def _page(self) -> Any:
        from steersman.views.learning import learnt_page

        return learnt_page(self)
