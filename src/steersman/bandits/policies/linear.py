"""Contextual policies that fit a linear model of the reward to each arm."""

import math
from typing import Any

import numpy as np

from steersman.bandits.beliefs import StudentT
from steersman.bandits.policies.scaling import Scaling
from steersman.bandits.policy import IndexPolicy, Pulls, Revision, ThompsonPolicy, declared
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import Floats, Integers, as_floats
from steersman.core.errors import InputError
from steersman.core.jit import inline, kernel
from steersman.core.rounding import dot
lazy from steersman.bandits.player import Player

MAX_ENTRIES = 200_000_000  # arms × features²
BLOCK = 160  # rows of a log that are multiplied at once
GROWTH = math.sqrt(1.5)  # of a range, before its penalty follows; no ratio of data equals it
SPAN = 7.0  # a feature's range, in deviations
INTERCEPT = 10.0  # the prior's deviation, in units of the noise


class _Linear(IndexPolicy):
    """Bayesian ridge regression with an intercept, for which no unit or origin matters.

    Rewards are measured from the first that was seen, and features by a `Scaling`. With `ridge` =
    1, the prior expects the features together, each scaled by its range so far, to matter as much
    as the noise, which is learnt from the surprises. Each arm's covariance is kept as SSᵀ, in
    Potter's square-root form, which rounding cannot make indefinite.
    """

    alpha: float
    ridge: float
    contextual = True
    _state = declared(
        roots=("terms", "arms", "terms"),
        weights=("terms", "arms"),
        ranges=("terms",),
        penalty=(),
        first_reward=(),
        surprise=(),
    )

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
        # Padded with features that are always 0, so that the loops fill whole vector registers.
        arms, size = problem.arms, -(-(problem.features + 1) // 8) * 8
        self.penalty = math.sqrt(self.ridge * problem.features) / SPAN
        if not problem.features:
            raise InputError("it needs a context, as in LinearArms or Labelled")
        if arms * size**2 > MAX_ENTRIES:
            raise InputError(f"arms × features² must be below {MAX_ENTRIES:,}")
        self.roots = np.zeros((size, arms, size))  # row j of every arm's S, side by side
        self.roots[0, :, 0] = INTERCEPT
        self.weights = np.zeros((size, arms))
        self.scaling = Scaling(problem.features)
        self.ranges, self.x = np.zeros((2, size))  # the ranges that the penalties are set for
        self.spreads = np.zeros(arms * size)  # Sᵀx for each arm
        self.centres, self.widths = np.zeros(arms), np.zeros(arms)
        self.first_reward, self.surprise = 0.0, 0.0

    def survey(self, turn: Turn) -> None:
        """Each arm's expected reward in `centres`, and `alpha` deviations of it in `widths`.

        Once there are more rewards than weights, the widths grow as √(ln t), so that an arm that
        was unlucky at first is not given up for good.
        """
        self.scaling.measure(turn.context, self.x)
        _combine(self.centres, self.x, self.weights, 0)
        _combine(self.spreads, self.x, self.roots, 0)
        noise, size = math.sqrt(self.surprise / self.total) if self.surprise else 1.0, len(self.x)
        weights = len(self.widths) * (len(turn.context) + 1)
        level = math.log(max(self.total / weights, math.e))
        for arm in range(len(self.widths)):
            spread = self.spreads[arm * size : (arm + 1) * size]
            self.widths[arm] = self.alpha * noise * math.sqrt(level * dot(spread, spread))

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        if self._note(arm, reward, turn.context):
            self.surprise += self._observe(arm, reward - self.first_reward)

    def learn_log(self, turn: Turn, log: Pulls) -> None:
        """An arm's rows (x, y) matter only through their Gram matrix, so learn its square root."""
        arms, size = len(self.widths), len(self.x) + 1
        if len(log.arms) < arms * max(size, BLOCK):
            return super().learn_log(turn, log)
        blocks, grams = np.zeros((arms, size, BLOCK)), np.zeros((arms, size, size))
        _sum_grams(self, log, blocks, np.zeros(arms, np.int64), grams)
        scales = np.sqrt(grams.diagonal(axis1=1, axis2=2))[:, None] + 1e-150
        lengths, axes = np.linalg.eigh(grams / scales / scales.mT)
        roots = np.sqrt(lengths.clip(0))[..., None] * axes.mT * scales
        return _observe_all(self, np.ascontiguousarray(roots))

    def _revise(self, change: Revision, turn: Turn) -> None:
        """The covariance does not depend on the rewards, so only the weights move."""
        self._retally(change)
        if self.scaling.is_outlier(turn.context):
            return
        arm, gain = change.arm, change.new - change.old
        self.scaling.measure(turn.context, self.x)
        spread = self.spreads[: len(self.x)]
        _combine(spread, self.x, self.roots, arm * len(self.x))
        residual = change.old - self.first_reward - dot(self.x, self.weights[:, arm])
        for j in range(len(self.x)):
            self.weights[j, arm] += dot(self.roots[j, arm], spread) * gain
        added = gain * (2 * residual + gain * (1 - dot(spread, spread)))
        self.surprise = max(self.surprise + added, 0.0)

    def _add_features(self, known: int, absent: Floats) -> None:
        self.scaling.add_features(known, absent)

    def welcome(self, known: int, problem: Problem) -> None:
        varied = np.flatnonzero(self.ranges)
        for arm in range(known, problem.arms):
            self.roots[varied, arm, varied] = 1 / (self.penalty * self.ranges[varied])

    def _note(self, arm: int, reward: float, context: Floats) -> bool:
        """All of learning but the regression. Unless it is an outlier, leaves the context in x."""
        if not self.total:
            self.first_reward = reward
        self.tally(arm, reward)
        if not self.scaling.admit(context, self.total):
            return False
        for j in range(len(context)):
            span = self.scaling.span(j)
            if span > GROWTH * self.ranges[j + 1]:
                self._penalise(j + 1, span)
        self.scaling.measure(context, self.x)
        return True

    def _penalise(self, j: int, span: float) -> None:
        """Raise the penalty of a feature whose range has grown, by observing a weight of 0."""
        before, self.ranges[j], self.x[:] = self.ranges[j], span, 0.0
        self.x[j] = self.penalty * math.sqrt(span**2 - before**2)
        for arm in range(len(self.widths)):
            if before:
                self.surprise += self._observe(arm, 0.0)
            else:
                self.roots[j, arm, j] = 1 / self.x[j]

    def _observe(self, arm: int, y: float) -> float:
        """Condition one arm on weights · x = y + noise. Returns the squared, scaled surprise."""
        spread = self.spreads[: len(self.x)]  # Sᵀx
        _combine(spread, self.x, self.roots, arm * len(self.x))
        y -= dot(self.x, self.weights[:, arm])
        variance = 1 + dot(spread, spread)
        shrink = 1 / (variance + math.sqrt(variance))
        for j in range(len(self.x)):
            gain = dot(self.roots[j, arm], spread)
            self.weights[j, arm] += gain * (y / variance)
            _add(self.roots[j, arm], -gain * shrink, spread)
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


@kernel
def _sum_grams(
    policy: _Linear, log: Pulls, blocks: Floats, filled: Integers, grams: Floats
) -> None:
    """Σ zzᵀ for each arm, with z = (x, y). Rows wait as the columns of a block, till it is full."""
    for row in range(len(log.arms)):
        arm, reward = int(log.arms[row]), log.rewards[row]
        if not policy._note(arm, reward, log.contexts[row]):
            continue
        block, at = blocks[arm], filled[arm]
        for j in range(len(policy.x)):
            block[j, at] = policy.x[j]
        block[-1, at] = reward - policy.first_reward
        filled[arm] = (at + 1) % BLOCK
        if not filled[arm]:
            _add_products(grams[arm], block, BLOCK)
    for arm in range(len(blocks)):
        _add_products(grams[arm], blocks[arm], filled[arm])


@inline
def _add_products(gram: Floats, block: Floats, filled: int) -> None:
    """To the lower triangle, which is all that `eigh` reads."""
    for i in range(len(block)):
        for j in range(i + 1):
            gram[i, j] += dot(block[i][:filled], block[j][:filled])


@kernel
def _observe_all(policy: _Linear, rows: Floats) -> None:
    for arm in range(len(rows)):
        for row in rows[arm]:
            for j in range(len(policy.x)):
                policy.x[j] = row[j]
            policy.surprise += policy._observe(arm, row[-1])


@inline
def _combine(total: Floats, x: Floats, matrix: Floats, start: int) -> None:
    """total ← xᵀ matrix[:, start:], four rows at a time to spare the stores."""
    total[:], rows = 0.0, matrix.reshape((len(x), matrix.size // len(x)))
    for j in range(0, len(x), 4):
        a, b, c, d = x[j], x[j + 1], x[j + 2], x[j + 3]
        if a or b or c or d:
            p = rows[j][start:]
            q = rows[j + 1][start:]
            r = rows[j + 2][start:]
            s = rows[j + 3][start:]
            for i in range(len(total)):
                total[i] += (a * p[i] + b * q[i]) + (c * r[i] + d * s[i])


@inline
def _add(total: Floats, factor: float, x: Floats) -> None:
    for i in range(len(total)):
        total[i] += factor * x[i]
