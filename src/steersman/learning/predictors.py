"""The rules that learn a policy's values (Sutton and Barto, sections 5.1 and 6.1)."""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.core.exploration import towards
from steersman.core.jit import signed
from steersman.core.schedules import Schedule
from steersman.learning.control import bootstrapping_step, memory_at
from steersman.learning.horizons import Horizon
from steersman.learning.sampling import draw
from steersman.learning.sources import Learner


class Predictor(Learner):
    """Follows the policy whose probabilities are `weights`."""

    def __init__(
        self, state_ptr: Indices, discount: float, horizon: Horizon, weights: Floats
    ) -> None:
        super().__init__(state_ptr, discount, horizon.steps)
        self.weights, self.state, self.shortest = weights, 0, horizon.shortest
        self.values, self.visits = np.zeros((2, len(state_ptr) - 1))

    def begin(self, state: int) -> int:
        self.episode, self.step = self.episode + 1, 0
        return self.enter(state)

    def enter(self, state: int) -> int:
        self.state, first = state, self.state_ptr[state]
        if self.masked:  # in an environment, where the weights are uniform
            return signed(first) + self.random_action(len(self.mask))
        return signed(first) + draw(self.weights[first : self.state_ptr[state + 1]], self.rng)

    def leave(self, cut: bool) -> int:
        """Ends the episode. Each cut halves a horizon that is too long to afford every time."""
        if cut and self.step == self.horizon:
            self.horizon = max(self.horizon // 2, self.shortest)
        return -1


class TemporalDifference(Predictor):
    """TD(0): V(s) ← V(s) + α (r + γ V(s') − V(s)). A `stepping` of 0 means the default."""

    def __init__(
        self,
        state_ptr: Indices,
        discount: float,
        horizon: Horizon,
        weights: Floats,
        stepping: Schedule,
        initial: Floats,
    ) -> None:
        super().__init__(state_ptr, discount, horizon, weights)
        self.stepping, self.values, self.memory = stepping, initial, memory_at(discount)

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        s = self.state
        size = self.stepping.at(self.episode) or bootstrapping_step(self.memory, self.visits[s])
        target = reward + (0.0 if ended else self.discount * self.values[state])
        self.values[s], self.visits[s] = towards(self.values[s], target, size), self.visits[s] + 1
        self.step += 1
        return self.leave(cut) if ended or cut else self.enter(state)


class Returns(NamedTuple):
    """By state, over the episodes that visit it. In each, n visits have the mean return g.

    The return of a cut episode ends with w·b: the estimate b of the last state, at the discount w.
    """

    episodes: Floats
    origin: Floats  # the first g, which is taken off the others so that their powers do not cancel
    least: Floats
    most: Floats
    at_least: Floats  # how many g equal the least
    at_most: Floats
    zeros: Floats
    cut_weight: Floats  # Σ w, over the visits
    cut_weight_squared: Floats  # Σ (Σ w)², over the episodes
    cut_estimate: Floats  # Σ w·b
    powers: Floats  # [state, j − 1, k]: Σ nʲ (g − origin)ᵏ, for k ≤ j ≤ 3

    @classmethod
    def empty(cls, states: int) -> Returns:
        columns = np.zeros((states, len(cls._fields) - 1)).T  # a state's numbers lie together
        return cls._make([*columns, np.zeros((states, 3, 4))])


class _Episode(NamedTuple):
    states: Indices  # by step
    rewards: Floats
    sums: Floats  # [state, 3]: n, Σ G and Σ w


class MonteCarlo(Predictor):
    """The mean of the returns G from each state, at its first visit in an episode or at `every`.

    Only visits in the first `window` of the horizon count, so that a cut hides little.
    """

    def __init__(
        self, state_ptr: Indices, discount: float, horizon: Horizon, weights: Floats, every: bool
    ) -> None:
        super().__init__(state_ptr, discount, horizon, weights)
        self.every, self.window = every, horizon.window / horizon.steps
        # `live` does not copy tuples, so only the part of a long horizon that is used takes memory.
        path = np.empty(horizon.steps, np.uint32), np.empty(horizon.steps)
        self.current = _Episode(*path, np.zeros((len(self.values), 3)))
        self.returns = Returns.empty(len(self.values))

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        self.current.states[self.step], self.current.rewards[self.step] = self.state, reward
        self.step += 1
        if not (ended or cut):
            return self.enter(state)
        last = 0.0 if ended else self.values[state]
        counted = min(self.step, math.ceil(self.window * self.horizon))
        self._sum_returns(counted, last, float(cut))
        for t in range(counted):
            if self.current.sums[self.current.states[t], 0]:
                self._record(self.current.states[t], last)
        return self.leave(cut)

    def _sum_returns(self, counted: int, gain: float, weight: float) -> None:
        """G ← r + γG, backwards, so that the first visit is the last to be written."""
        states, rewards, sums = self.current
        for t in range(self.step - 1, -1, -1):
            gain, weight = rewards[t] + self.discount * gain, self.discount * weight
            if t < counted:
                for column, term in enumerate((1.0, gain, weight)):
                    sums[states[t], column] = term + (sums[states[t], column] if self.every else 0)

    def _record(self, s: int, last: float) -> None:
        returns, sums = self.returns, self.current.sums
        n, gain, weight = sums[s, 0], sums[s, 1] / sums[s, 0], sums[s, 2]
        sums[s, 0] = sums[s, 1] = sums[s, 2] = 0.0
        self._count_extremes(s, gain)
        x, powers = gain - returns.origin[s], returns.powers[s]
        for j in range(3):
            for k in range(j + 2):
                powers[j, k] += n ** (j + 1) * x**k
        returns.cut_weight[s] += weight
        returns.cut_weight_squared[s] += weight * weight
        returns.cut_estimate[s] += weight * last
        self.visits[s], self.values[s] = (
            powers[0, 0],
            returns.origin[s] + powers[0, 1] / powers[0, 0],
        )

    def _count_extremes(self, s: int, gain: float) -> None:
        returns = self.returns
        if not returns.episodes[s]:
            returns.origin[s] = returns.least[s] = returns.most[s] = gain
        if gain < returns.least[s]:
            returns.least[s], returns.at_least[s] = gain, 0.0
        if gain > returns.most[s]:
            returns.most[s], returns.at_most[s] = gain, 0.0
        returns.episodes[s] += 1
        returns.at_least[s] += gain == returns.least[s]
        returns.at_most[s] += gain == returns.most[s]
        returns.zeros[s] += gain == 0
