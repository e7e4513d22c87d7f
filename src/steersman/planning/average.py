"""The long-run reward a step, and the bias.

The gain of a state is the best expected gain of the end component in which it ends up, which is a
total reward. The policy is a discounted one for γ near 1, and the lower bound is its own gain.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask, frozen
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.rows import NO_REWARDS
from steersman.planning.bellman import Bellman
from steersman.planning.bracketed import Bracketed
from steersman.planning.checker import SAFETY
from steersman.planning.gains import biases, gain_bound
from steersman.planning.graph import EndComponents
from steersman.planning.howard import StalledError
from steersman.planning.linear import affordable
from steersman.planning.reduction import Question
from steersman.planning.stationary import Recurrent
from steersman.planning.task import Task
from steersman.planning.tolerance import NEGLIGIBLE, ROUNDING, RTOL, TOO_LONG, Bounds, Tolerance
from steersman.planning.totals import Settled, Totals

TIGHT = Tolerance(rtol=1e-11)  # to aim for, as the bias multiplies an error in the gain


def solve_gain(task: Task) -> Average:
    dynamics, rounding = task.solved()
    dynamics = dynamics._replace(rewards=frozen(task.criterion.sign * dynamics.rewards))
    model = LongRun(Totals.of(dynamics, rounding, task.progress))
    bounds = model.gains(task.tolerance)
    chain = model.following(bounds.chosen).totals
    if task.policy is not None:
        bounds = bounds._replace(chosen=task.model.dynamics.state_ptr[:-1])
    return Average.proven(task, bounds, solve_gain, chain.graph.dynamics, chain.rounding)


@dataclass
class LongRun:
    """The gains of one model. That of a terminal state is 0."""

    totals: Totals

    def gains(self, tolerance: Tolerance) -> Bounds:
        model = self.totals.graph.dynamics
        firsts, unknown = model.state_ptr[:-1], np.full(model.n_states, np.inf)
        if not self._ends.members.any():
            return Bounds(np.zeros(len(firsts)), np.zeros(len(firsts)), firsts)
        best = Bounds(-unknown, unknown, firsts)
        cancels = model.rewards.min() < 0 < model.rewards.max()
        try:
            for tries, found in enumerate(self._tightening(tolerance), 1):
                best = found._replace(upper=np.fmin(best.upper, found.upper), iterations=tries)
                best = best.with_sign_of(model.rewards)
                if cancels and not tolerance.is_absolute and not tolerance.is_met(best):
                    best = best._replace(sizes=self.following(best.chosen)._sizes())
                if tolerance.is_met(best):
                    return best
        except StalledError as error:
            return best._replace(obstacle=str(error))
        return best._replace(obstacle=_obstacle(best, model.rewards))

    def following(self, chosen: Indices) -> LongRun:
        model, totals = self.totals.graph.dynamics, self.totals
        if not model.has_choices:
            return self
        chain = Bellman(model, 1.0, 1.0).following(chosen - model.state_ptr[:-1]).dynamics
        return LongRun(
            Totals.of(chain, totals.rounding.only(chosen[~model.is_terminal]), totals.progress)
        )

    def paying(self, rewards: Floats, rounding: Rounding) -> LongRun:
        model = self.totals.graph.dynamics._replace(rewards=frozen(rewards))
        return LongRun(Totals.of(model, rounding, self.totals.progress))

    @cached_property
    def recurrent(self) -> Recurrent:
        """Of a chain."""
        ends, totals = self._ends, self.totals
        return Recurrent(
            totals.graph.dynamics.only(ends.pairs), totals.rounding.exact_rewards(), ends.leader
        )

    @cached_property
    def _ends(self) -> EndComponents:
        return self.totals.graph.end_components(np.ones(len(self.totals.graph.state_of), np.bool_))

    def _tightening(self, tolerance: Tolerance) -> Iterator[Bounds]:
        totals, model = self.totals, self.totals.graph.dynamics
        finer = Tolerance(
            tolerance.tol and tolerance.tol / 10, min((tolerance.rtol or 1) / 10, 1e-8)
        )
        is_chain = not model.has_choices
        if x := is_chain and self.recurrent.by_elimination(affordable(model)):
            yield self._weighted(x, finer)
        for guess in biases(totals.graph, totals.rounding, totals.progress, self._pays_evenly()):
            lower = self.following(guess.chosen)._proven(guess.below, -1, finer)
            yield Bounds(lower, self._proven(guess.above, 1, finer), guess.chosen)
            if is_chain and not x:  # it mixes slowly, so each later guess would cost far more
                yield self._weighted(x := self.recurrent.stationary(), finer)

    def _pays_evenly(self) -> bool:
        """Whether all pairs of each end component pay alike, so that its gain needs no bias."""
        graph, ends = self.totals.graph, self._ends
        component, rewards = ends.leader[graph.state_of[ends.pairs]], graph.dynamics.rewards
        sample = np.zeros(graph.n)
        sample[component] = rewards[ends.pairs]
        return bool((sample[component] == rewards[ends.pairs]).all())

    def _weighted(self, stationary: Bounds, tolerance: Tolerance) -> Bounds:
        lower, upper = (
            self._expected(self._mean(stationary, side), tolerance)[side > 0] for side in (-1, 1)
        )
        return Bounds(lower, upper, self.totals.graph.dynamics.state_ptr[:-1])

    def _proven(self, h: Floats, side: int, tolerance: Tolerance) -> Floats:
        """The rewards alone, which are the advantages for h = 0, give a gain of 0 exactly."""
        args = self.totals.graph.dynamics, self.totals.rounding, self._ends
        bounds = [side * gain_bound(*args, guess, side) for guess in (h, np.zeros_like(h[:1]))]
        return self._expected(side * np.fmin(*bounds), tolerance)[side > 0]

    def _mean(self, stationary: Bounds, side: int) -> Floats:
        """A bound on the mean reward of each state's class."""
        graph, rounding, leader = self.totals.graph, self.totals.rounding, self._ends.leader
        rewards, share = graph.dynamics.rewards, rounding.relative + (graph.n + 4) * UNIT
        rewards = rewards + side * SAFETY * (
            share * abs(rewards) + rounding.absolutes(len(rewards))
        )
        x = np.where(
            side * rewards > 0, stationary.upper[graph.state_of], stationary.lower[graph.state_of]
        )
        return np.bincount(
            leader[graph.state_of], x * rewards + side * 5e-324 * (rewards != 0), graph.n
        )[leader]

    def _expected(self, gains: Floats, tolerance: Tolerance) -> tuple[Floats, Floats]:
        """Bounds on the best expected gain of the component in which a policy stays."""
        ends, model = self._ends, self.totals.graph.dynamics
        every, source = np.ones(len(model.rewards), np.bool_), ends.members | model.is_terminal
        prizes = np.where(ends.members, gains, 0.0)[source]
        if prizes.max() <= prizes.min() + NEGLIGIBLE / 4:  # so it does not matter where or when
            lower, upper = (
                np.where(model.is_terminal, 0.0, x) for x in (prizes.min(), prizes.max())
            )
            return lower, upper
        question = Question(every, np.zeros(len(every)), NO_REWARDS, source, ends, gains)
        totals = Totals(
            self.totals.graph, self.totals.rounding.exact_rewards(), self.totals.progress
        )
        settled = Settled(np.zeros(model.n_states), model.state_ptr[:-1].copy(), question)
        return totals.solve(settled, tolerance)[:2]

    def _sizes(self) -> Floats:
        """A lower bound on the mean of |reward|, in a chain."""
        rewards = abs(self.totals.graph.dynamics.rewards)
        return self.paying(rewards, self.totals.rounding).gains(Tolerance(rtol=0.1)).lower


def _obstacle(bounds: Bounds, rewards: Floats) -> str:
    """Rounding excuses a miss, so it is blamed only for a small one. A penalty is no measure."""
    ordinary = np.quantile(abs(rewards[rewards != 0]), 0.1) if rewards.any() else 0.0
    small = bounds.errors() <= RTOL * np.maximum(bounds.magnitudes(), 1e-3 * ordinary)
    return ROUNDING if small.all() else TOO_LONG


@dataclass(frozen=True, eq=False, repr=False)
class Average(Bracketed):
    """`values` are the gains. `q` is r − gain + E[bias], and `advantage` is q − bias."""

    _chain: Dynamics  # under the policy, as if maximising
    _rounding: Rounding

    @property
    def bias(self) -> Floats:
        """What the policy earns from each state beyond its gain, over all time.

        Its mean is 0 under the stationary distribution of each recurrent class.
        """
        return frozen(self._signed(self._bias.middle()))

    @property
    def bias_error(self) -> float:
        """No entry of `bias` is further than this from the true bias of `policy`."""
        return float(self._bias.errors().max())

    @cached_property
    def q(self) -> Floats:
        ahead = Bellman(self.model.dynamics, 1.0, 1.0).q(self.bias)
        return frozen(ahead - self.values[self.model.pair_states])

    @cached_property
    def advantage(self) -> Floats:
        return frozen(self.q - self.bias[self.model.pair_states])

    @cached_property
    def is_best(self) -> Mask:
        """Of the pairs that keep the gain, those that may have the best q, and the policy's."""
        keeps_gain, sign = self._not_ruled_out(), self.criterion.sign
        least = np.where(keeps_gain, self._lookahead(self._bias.lower, -1, sign), -np.inf)
        best: Mask = keeps_gain & (
            self._lookahead(self._bias.upper, 1, sign) >= self._best_of_state(least)
        )
        best[self._chosen] |= self.evaluated is None
        return frozen(best)

    @cached_property
    def _bias(self) -> Bounds:
        """The total of r − gain until a home state of the class, less its long-run mean."""
        chain, rounding = self._chain, self._rounding
        run, alive = LongRun(Totals.of(chain, rounding, Progress(False))), ~chain.is_terminal
        homes = run.recurrent.homes(run.recurrent.stationary().lower) | ~alive
        gains = run.gains(TIGHT)
        unsure = gains.errors()[alive] + rounding.relative * abs(chain.rewards)
        totals = Totals(
            run.totals.graph, rounding._replace(relative=2 * UNIT).adding(unsure), Progress(False)
        )
        question = Question(~homes[alive], chain.rewards - gains.middle()[alive], NO_REWARDS, homes)
        settled = Settled(np.zeros(len(homes)), chain.state_ptr[:-1].copy(), question)
        h = totals.solve(settled, Tolerance(rtol=1e-8))
        if not np.isfinite(h.upper - h.lower).all():
            return h._replace(lower=h.lower - np.inf, upper=h.upper + np.inf)
        inexact = rounding.exact_rewards().adding(h.errors()[alive])
        mean = run.paying(h.middle()[alive], inexact).gains(Tolerance(rtol=1e-8))
        errors = 2 * UNIT * (h.magnitudes() + mean.magnitudes() + h.errors() + mean.errors())
        return h._replace(lower=h.lower - mean.upper - errors, upper=h.upper - mean.lower + errors)
