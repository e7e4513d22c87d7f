"""Policies that draw each arm in proportion to the exponential of a preference."""

import math

import numpy as np

from steersman.bandits.policy import (
    ARMS,
    Awaited,
    Bounded,
    Estimating,
    Revision,
    WeightPolicy,
    declared,
)
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import Floats
from steersman.core.errors import InputError, quoted
from steersman.core.exploration import softmax_weight
from steersman.core.schedules import Scheduled, check_schedule, schedule


class _Exponential(WeightPolicy):
    """Keeps the weights from turn to turn, as a pull usually changes only one of them."""

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.weights = np.zeros(problem.arms)
        self.weighed_at, self.top = math.nan, 0.0  # the temperature, and where a weight is 1

    def softmax(self, preferences: Floats, temperature: float, turn: Turn) -> float:
        """`weigh`, in proportion to exp(preference / temperature)."""
        total = self.offer(turn)
        if temperature != self.weighed_at or not 1e-50 < total < 1e50:
            self.weighed_at, self.top = temperature if temperature > 0 else math.nan, -math.inf
            for arm in range(len(preferences)):
                self.top = max(self.top, preferences[arm] if turn.available[arm] else -math.inf)
            for arm in range(len(preferences)):
                self.reweigh(arm, preferences[arm])
            total = self.offer(turn)
        return total

    def _refresh(self) -> None:
        self.weighed_at = math.nan

    def reweigh(self, arm: int, preference: float) -> None:
        """Work out one arm's weight anew."""
        self.weights[arm] = softmax_weight(preference, self.top, self.weighed_at)

    def weight(self, arm: int, turn: Turn) -> float:
        return float(self.weights[arm])


class Softmax(Estimating, _Exponential):
    """p(a) ∝ exp(Q(a)/τ). It tends to greedy only if `temperature` is a schedule that falls.

    `initial` and `step` are as for `Greedy`.
    """

    temperature: Scheduled = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_schedule("temperature", self.temperature, checks.positive)

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.cooling = schedule(self.temperature, problem.horizon)

    def weigh(self, turn: Turn) -> float:
        return self.softmax(self.means, self.cooling.at(turn.t), turn)

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.estimate(arm, reward)
        self.reweigh(arm, self.means[arm])


class Gradient(_Exponential):
    """p(a) ∝ exp H(a), and H(a) += step · (R − R̄)(1[a was pulled] − p(a)).

    R̄ is the mean of all rewards, this one included, or 0 with no `baseline` (Sutton and Barto,
    section 2.8).
    """

    step: float = 0.1
    baseline: bool = True
    _state = declared(preferences=ARMS, earned=())

    def __post_init__(self) -> None:
        self.step = checks.positive("step", self.step)
        if not isinstance(self.baseline, bool):
            raise InputError(f"baseline must be True or False, not {quoted(self.baseline)}")

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.preferences, self.earned = np.zeros(problem.arms), 0.0

    def weigh(self, turn: Turn) -> float:
        return self.softmax(self.preferences, 1.0, turn)

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, reward)
        self.earned += reward
        self._ascend(arm, reward - self.baseline * self.earned / self.total, turn)

    def _ascend(self, arm: int, advantage: float, turn: Turn) -> None:
        push, total = self.step * advantage, self.weigh(turn)
        for other in range(len(self.preferences)):
            self.preferences[other] += push * ((other == arm) - turn.scores[other] / total)
            self.reweigh(other, self.preferences[other])

    def _assume(self, awaited: Awaited, turn: Turn) -> None:
        """One step for them all, from the present probabilities."""
        baseline, pushes = self.baseline * self.earned / max(self.total, 1.0), 0.0
        self._refresh()
        total = self.weigh(turn)
        for arm in range(len(self.preferences)):
            shortfall = min(awaited.rewards[arm] - baseline, 0.0) * turn.available[arm]
            self.preferences[arm] += self.step * awaited.counts[arm] * shortfall
            pushes += self.step * awaited.counts[arm] * shortfall
        for arm in range(len(self.preferences)):
            self.preferences[arm] -= pushes * turn.scores[arm] / total

    def _revise(self, change: Revision, turn: Turn) -> None:
        """Each later step built on that one, so the difference can only be a step of its own."""
        self._retally(change)
        self.earned += change.new - change.old
        self._ascend(change.arm, change.new - change.old, turn)


class Exp3(Bounded, _Exponential):
    """Exponential weights against an adversary (Auer, Cesa-Bianchi, Freund and Schapire 2002).

    p(a) = (1 − γ) w(a)/Σw + γ/K, and a pull multiplies w(a) by exp(γR / (K p(a))). `mix` is γ.
    By default it suits the horizon T, where the expected regret is at most 2.63 √(TK ln K); with
    no horizon it falls as it would for T = t.
    """

    mix: float | None = None
    needs_probability = True
    _state = declared(gains=ARMS)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.mix = None if self.mix is None else checks.rate("mix", self.mix)

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.gains = np.zeros(problem.arms)  # unbiased estimates of each arm's total reward
        self.mix, self.horizon = self.mix or 0.0, problem.horizon or 0
        self.need = problem.arms * math.log(max(problem.arms, 2)) / (math.e - 1)

    def weigh(self, turn: Turn) -> float:
        mix = self.mix or min(1.0, math.sqrt(self.need / (self.horizon or turn.t)))
        total = self.softmax(self.gains, len(self.gains) / mix, turn)
        share, floor = (1 - mix) / total, mix / turn.count()
        for arm in range(len(self.gains)):
            turn.scores[arm] = share * turn.scores[arm] + floor * turn.available[arm]
        return 1.0

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, self.unit(reward))
        self.gains[arm] += self.unit(reward) / turn.probability
        self.reweigh(arm, self.gains[arm])

    def _assume(self, awaited: Awaited, turn: Turn) -> None:
        """Only rewards raise a weight, so no arm gains from waiting."""

    def _revise(self, change: Revision, turn: Turn) -> None:
        self._retally(change)
        self.gains[change.arm] += (self.unit(change.new) - self.unit(change.old)) / turn.probability

    def welcome(self, known: int, problem: Problem) -> None:
        self.gains[known:] = self.gains[:known].mean()
