"""Contextual policies that fit a linear model of the reward to each arm."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from steersman.bandits.beliefs import StudentT
from steersman.bandits.policy import IndexPolicy, ThompsonPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import Floats, as_floats
from steersman.core.errors import InputError
from steersman.core.jit import inline
from steersman.core.rounding import dot

if TYPE_CHECKING:
    from steersman.bandits.player import Player

MAX_ENTRIES = 200_000_000  # arms × features²
GROWTH = math.sqrt(1.5)  # of a range, before its penalty follows; no ratio of data equals it
SPAN = 7.0  # a feature's range, in deviations
INTERCEPT = 10.0  # the prior's deviation, in units of the noise


class _Linear(IndexPolicy):
    """Bayesian ridge regression with an intercept, for which no unit or origin matters.

    Features and rewards are measured from the first that were seen. With `ridge` = 1, the prior
    expects the features together, each scaled by its range so far, to matter as much as the
    noise, which is learnt from the surprises. Each arm's covariance is kept as SSᵀ, in Potter's
    square-root form, which rounding cannot make indefinite.
    """

    alpha: float
    ridge: float
    contextual = True

    def __post_init__(self) -> None:
        checks.not_negative("alpha", self.alpha)
        checks.positive("ridge", self.ridge)

    def fit(self, contexts: Any, arms: Any, rewards: Any, *, n_arms: int | None = None) -> Player:
        """A `Player` that has learnt from a log, with a row of `contexts` for each pull."""
        contexts, arms = as_floats(contexts, "contexts"), as_floats(arms, "arms")
        if contexts.ndim != 2 or not arms.size:
            raise InputError(
                "contexts must have a row for each pull, and a column for each feature"
            )
        player = self.start(n_arms or np.floor(arms.max()) + 1, features=contexts.shape[1])
        return player.fit(contexts, arms, rewards)

    def setup(self, problem: Problem) -> None:
        arms, size = problem.arms, problem.features + 1
        if not problem.features:
            raise InputError("it needs a context, as in LinearArms or Labelled")
        if arms * size**2 > MAX_ENTRIES:
            raise InputError(f"arms × features² must be below {MAX_ENTRIES:,}")
        self.roots = np.zeros((size, arms * size))  # row j of every arm's S, side by side
        self.roots[0, ::size] = INTERCEPT
        self.weights = np.zeros((size, arms))
        self.origin, self.low, self.high, self.ranges, self.x, self.gain = np.zeros((6, size))
        self.spreads = np.zeros(arms * size)  # Sᵀx for each arm
        self.centres, self.widths = np.zeros(arms), np.zeros(arms)
        self.begun, self.first_reward, self.surprise = False, 0.0, 0.0

    def survey(self, turn: Turn) -> None:
        """Each arm's expected reward in `centres`, and `alpha` deviations of it in `widths`.

        Once there are more rewards than weights, the widths grow as √(ln t), so that an arm that
        was unlucky at first is not given up for good.
        """
        self._measure(turn.context)
        self.centres[:] = 0.0
        self.spreads[:] = 0.0
        for j in range(len(self.x)):
            if self.x[j]:
                _add(self.centres, self.x[j], self.weights[j])
                _add(self.spreads, self.x[j], self.roots[j])
        noise, size = math.sqrt(self.surprise / self.total) if self.surprise else 1.0, len(self.x)
        level = max(1.0, math.log(max(self.total / len(self.spreads), 1.0)))
        for arm in range(len(self.widths)):
            spread = self.spreads[arm * size : (arm + 1) * size]
            self.widths[arm] = self.alpha * noise * math.sqrt(level * dot(spread, spread))

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        if not self.begun:
            self.begun, self.first_reward = True, reward
            for j in range(len(turn.context)):
                self.origin[j + 1] = turn.context[j]
        self.tally(arm, reward)
        self._measure(turn.context)
        if self._widen():
            self._measure(turn.context)
        self.surprise += self._observe(arm, reward - self.first_reward, 1.0)

    def unlearn(self, arm: int, reward: float, turn: Turn, since: float) -> None:
        self.untally(arm, reward, 1.0)
        self._measure(turn.context)
        self.surprise = max(
            self.surprise + self._observe(arm, reward - self.first_reward, -1.0), 0.0
        )

    def welcome(self, known: int, problem: Problem) -> None:
        size, varied = len(self.x), np.flatnonzero(self.ranges)
        for arm in range(known, problem.arms):
            self.roots[varied, arm * size + varied] = SPAN / (
                np.sqrt(self.ridge * (size - 1)) * self.ranges[varied]
            )

    def _measure(self, context: Floats) -> None:
        self.x[0] = 1.0
        for j in range(len(context)):
            self.x[j + 1] = context[j] - self.origin[j + 1]

    def _widen(self) -> bool:
        """Raise the penalties of features whose range has grown, by observing a weight of 0."""
        size, grown = len(self.x), False
        for j in range(1, size):
            self.low[j], self.high[j] = min(self.low[j], self.x[j]), max(self.high[j], self.x[j])
            grown |= self.high[j] - self.low[j] > GROWTH * self.ranges[j]
        for j in range(1, size if grown else 0):
            before, now = self.ranges[j], self.high[j] - self.low[j]
            if now > GROWTH * before:
                self.ranges[j], self.x[:] = now, 0.0
                self.x[j] = math.sqrt(self.ridge * (size - 1) * (now**2 - before**2)) / SPAN
                for arm in range(len(self.widths)):
                    if before:
                        self._observe(arm, 0.0, 1.0)
                    else:
                        self.roots[j, arm * size + j] = 1 / self.x[j]
        return grown

    def _observe(self, arm: int, y: float, noise: float) -> float:
        """Condition one arm on weights · x = y + noise. Returns the squared, scaled surprise.

        A `noise` of −1 in place of 1 takes an observation back.
        """
        size = len(self.x)
        own = slice(arm * size, (arm + 1) * size)
        spread = self.spreads[own]
        spread[:] = 0.0
        for j in range(size):
            if self.x[j]:
                y -= self.x[j] * self.weights[j, arm]
                _add(spread, self.x[j], self.roots[j][own])
        variance = noise + dot(spread, spread)
        shrink = 1 / (variance + noise * math.sqrt(noise * variance))
        for j in range(size):
            gain = dot(self.roots[j][own], spread)
            self.weights[j, arm] += gain * (y / variance)
            _add(self.roots[j][own], -gain * shrink, spread)
        return y * y / variance


class LinUCB(_Linear):
    """The predicted reward plus `alpha` deviations of it (Li, Chu, Langford and Schapire 2010)."""

    alpha: float = 1.4
    ridge: float = 1.0

    def score(self, arm: int, turn: Turn) -> float:
        return float(self.centres[arm] + self.widths[arm])


class LinThompson(_Linear, ThompsonPolicy):
    """A draw of the predicted reward, with `alpha` times its deviation (Agrawal and Goyal 2013)."""

    alpha: float = 0.5
    ridge: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive("alpha", self.alpha)

    def score(self, arm: int, turn: Turn) -> float:
        return turn.rng.normal(self.centres[arm], self.widths[arm])

    def posterior(self, turn: Turn) -> StudentT:
        return StudentT(self.centres.copy(), self.widths.copy())


@inline
def _add(total: Floats, factor: float, x: Floats) -> None:
    for i in range(len(total)):
        total[i] += factor * x[i]
