"""The rules that learn a policy's values (Sutton and Barto, sections 5.1 and 6.1)."""

import math

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.core.exploration import towards
from steersman.core.jit import signed
from steersman.core.schedules import Schedule
from steersman.learning.control import bootstrapping_step
from steersman.learning.sampling import draw
from steersman.learning.sources import Learner

NEGLIGIBLE = 1e-4  # a discount below which the rest of a return hardly counts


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
        if self.masked:  # in an environment, where the weights are uniform
            return signed(first) + self.random_action(len(self.mask))
        return signed(first) + draw(self.weights[first : self.state_ptr[state + 1]], self.rng)


class TemporalDifference(_Predictor):
    stepping = Schedule()

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        s = self.state
        size = self.stepping.at(self.episode) or bootstrapping_step(self.discount, self.visits[s])
        target = reward + (0.0 if ended else self.discount * self.values[state])
        self.values[s], self.visits[s] = towards(self.values[s], target, size), self.visits[s] + 1
        self.step += 1
        return -1 if ended or cut else self.enter(state)


class MonteCarlo(_Predictor):
    """Returns within an episode are not independent, so the spread is that of whole episodes.

    Only visits before step `window` count, so that a cut leaves little of their returns out.
    """

    def prepare(self, every: bool) -> None:
        lag = math.inf if self.discount else 0.0
        if 0 < self.discount < 1:
            lag = math.log(NEGLIGIBLE) / math.log(self.discount)
        self.every, self.window = every, self.horizon - int(min(lag, self.horizon // 2))
        self.path, self.rewards = np.zeros(self.horizon, np.int64), np.zeros(self.horizon)
        # By state: this episode's Σ(G − origin) and its count n; then the sums over episodes.
        self.own, self.sums = np.zeros((2, len(self.values))), np.zeros((6, len(self.values)))
        self.origins = np.full(len(self.values), math.nan)
        self.extremes = np.array([[math.inf, -math.inf]] * 2)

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
        self.extremes[row, 0] = min(self.extremes[row, 0], x)
        self.extremes[row, 1] = max(self.extremes[row, 1], x)
