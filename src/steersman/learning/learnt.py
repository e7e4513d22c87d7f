"""What `learn` gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.core.arrays import Floats, Integers, owners
from steersman.core.errors import InputError
from steersman.core.estimates import Estimate
from steersman.core.intervals import Sample
from steersman.core.shown import Shown
from steersman.learning.arrival import arriving
from steersman.learning.sources import Episodes, GymSource, Source
from steersman.learning.transitions import Transitions
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning.solution import Solution
from steersman.planning.solve import evaluate, solve
lazy from steersman.views.learning import learnt_frame, learnt_page
lazy from steersman.views.plots.curves import learning_curve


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
    _transitions: list[Transitions]  # kept only at discount 1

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
    def notes(self) -> tuple[str, ...]:
        """What the reader of the model passed over or assumed."""
        return () if self.source.model is None else self.source.model.notes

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
        return [self._only(slice(run, run + 1)) for run in range(len(self._q))]

    def _only(self, runs: slice) -> Learnt:
        return replace(
            self,
            _q=self._q[runs],
            _visits=self._visits[runs],
            _episodes=Episodes._make(part[runs] for part in self._episodes),
            _transitions=self._transitions[runs],
        )

    @cached_property
    def greedy_pairs(self) -> Integers:
        """For each state that has any available, the pair that `policy` takes."""
        sign, ptr = -1 if self.minimize else 1, self.source.state_ptr
        q, barred = sign * self.q, np.zeros(len(self.q), np.bool_)
        if isinstance(self.source, GymSource):
            barred = ~self.source.available.ravel()
        best_first = np.lexsort((np.where(self.visits > 0, -q, math.inf), barred, owners(ptr)))
        best, acts = np.full(len(ptr) - 1, -1), np.diff(ptr) > 0
        best[acts] = best_first[ptr[:-1][acts]]
        if self._transitions:
            seen = self._transitions[0]
            gains = seen._replace(rewards=sign * seen.rewards)
            best = arriving(best, q, gains.only(~barred[seen.pairs]))
        pairs: Integers = best[acts]
        return pairs[~barred[pairs]]

    @cached_property
    def policy(self) -> Mapping[Any, Any]:
        """Greedy in q, and at discount 1 out of any cycle that is not worth staying in."""
        source, best = self.source, self.greedy_pairs
        if isinstance(source, GymSource):
            pairs = (divmod(pair, len(source.actions)) for pair in best.tolist())
            return {source.states[s]: source.actions[a] for s, a in pairs}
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
        """Over the runs, with a 95% interval that allows for a run as bad as the worst policy."""
        if (best := self.optimum) is None:
            return None
        losses = np.array([run._loss_against(best) for run in self.runs])
        limits = 0.0, max(losses.max(), self._greatest_loss(best))
        with np.errstate(invalid="ignore"):
            found = Estimate.of_mean(losses, limits)
            if len(losses) > 1:  # where the worst is infinite, a few runs cannot bound the mean
                found = found._replace(high=float(Sample.of(losses).interval(limits)[1]))
        return found

    def _greatest_loss(self, best: Solution) -> float:
        try:
            worst = solve(best.model, self.discount, minimize=not self.minimize)
        except InputError:  # the worst total has no limit
            return math.inf
        return abs(best.start_value - worst.start_value)

    def _loss_against(self, best: Solution | None) -> float | None:
        if best is None:
            return None
        policy = self._policy_for(best.model)
        earned = evaluate(best.model, policy, self.discount, minimize=self.minimize)
        if earned.start_value == best.start_value:  # which may be infinite
            return 0.0
        return max(best.criterion.sign * (best.start_value - earned.start_value), 0.0)

    def _policy_for(self, model: Any) -> Mapping[Any, Any]:
        """`policy`, with the first action of each state that it lacks."""
        if not isinstance(self.source, GymSource):
            return self.policy
        states = np.flatnonzero(~model.is_terminal).tolist()
        return {s: self.policy[s] if s in self.policy else model.actions_in(s)[0] for s in states}

    def to_frame(self) -> pl.DataFrame:
        """A row for each pair: state, action, q, visits, and the policy's probability."""
        return learnt_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the learning curve, with its 95% band."""
        return learning_curve(ax, self._episodes.rewards, self.method, self.minimize)

    def __repr__(self) -> str:
        return f"<Learnt by {self.method} from {len(self.curve):,} episodes>"

    def _page(self) -> Any:
        return learnt_page(self)
