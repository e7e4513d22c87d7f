"""Thompson sampling: pull each arm with the chance that it is the best."""

import math

import numpy as np

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.policy import (
    ARMS,
    Awaited,
    Bounded,
    Forgetful,
    Revision,
    ThompsonPolicy,
    declared,
)
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks

FREEDOM = 2.0  # of Student's t before any reward; its heavy tails rescue an unlucky arm


class BetaThompson(Bounded, Forgetful, ThompsonPolicy):
    """For rewards from 0 to 1, with a Beta(alpha, beta) prior on each arm's mean.

    A reward R counts as R of a win and 1 − R of a loss. A `discount` below 1 forgets old ones.
    """

    alpha: float = 1.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("alpha", "beta"):  # with less, draws round to 0 or 1, and tie
            checks.number(name, getattr(self, name), lambda x: 0.1 <= x < 1e15, "at least 0.1")

    def setup(self, problem: Problem) -> None:
        # The posterior's α and β for each arm, and a gamma draw of each.
        self.shapes, self.draws = np.ones((2, 2, problem.arms))

    def survey(self, turn: Turn) -> None:
        for arm in range(len(self.sums)):
            self.shapes[0, arm] = self.alpha + self.sums[arm]
            self.shapes[1, arm] = self.beta + (self.pulls[arm] - self.sums[arm])
        turn.rng.gammas(self.shapes.reshape(self.shapes.size), self.draws.reshape(self.draws.size))

    def score(self, arm: int, turn: Turn) -> float:
        return float(self.draws[0, arm] / (self.draws[0, arm] + self.draws[1, arm]))

    def posterior(self, turn: Turn) -> Beta:
        return Beta(*self.shapes.copy())

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.forget()
        self.tally(arm, self.unit(reward))


class GaussianThompson(Forgetful, ThompsonPolicy):
    """For rewards of any size. A `discount` below 1 forgets old ones.

    Given the deviation of the `noise`, each arm's mean has a N(0, 1) prior. Otherwise it tries
    every arm, and then draws from Student's t around the arm's mean reward, so that neither the
    scale nor the origin of the rewards matters.
    """

    noise: float | None = None
    _state = declared(squares=ARMS)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.noise = None if self.noise is None else checks.positive("noise", self.noise)

    def setup(self, problem: Problem) -> None:
        self.noise = self.noise or 0.0
        self.centres = np.full(problem.arms, 0.0 if self.noise else math.inf)
        self.widths = np.ones(problem.arms)
        self.squares = np.zeros(problem.arms)  # of the deviations from the arm's mean

    def survey(self, turn: Turn) -> None:
        turn.rng.normals(turn.scores)
        for arm in range(0 if self.noise else len(turn.scores)):
            freedom = self.pulls[arm] + FREEDOM
            turn.scores[arm] *= math.sqrt(freedom / turn.rng.chisquare(freedom))

    def score(self, arm: int, turn: Turn) -> float:
        return float(self.centres[arm] + self.widths[arm] * turn.scores[arm])

    def posterior(self, turn: Turn) -> StudentT:
        freedom = math.inf if self.noise else self.pulls + FREEDOM
        return StudentT(self.centres.copy(), self.widths.copy(), freedom)

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.forget()
        before = self.means[arm]
        self.tally(arm, reward)
        if self.noise:
            for changed in self.changed_by(arm):
                self._update_posterior(changed)
            return
        for changed in self.changed_by(arm):
            self.squares[changed] *= self.discount
        self.squares[arm] += (reward - before) * (reward - self.means[arm])
        self._estimate_posteriors()

    def _assume(self, awaited: Awaited, turn: Turn) -> None:
        for arm in range(len(self.means)):
            n, count = self.pulls[arm], awaited.counts[arm]
            if count:
                gap = awaited.rewards[arm] - self.means[arm]
                self.squares[arm] += gap * gap * n * count / (n + count)
        self._tally_awaited(awaited)

    def _revise(self, change: Revision, turn: Turn) -> None:
        arm, before = change.arm, self.means[change.arm]
        self._retally(change)
        deviations = (change.old - before) + (change.new - self.means[arm])
        added = self.kept(change.since) * (change.new - change.old) * deviations
        if not self.noise:
            self.squares[arm] = max(self.squares[arm] + added, 0.0)

    def _refresh(self) -> None:
        if not self.noise:
            self._estimate_posteriors()
        for arm in range(len(self.means) if self.noise else 0):
            self._update_posterior(arm)

    def _update_posterior(self, arm: int) -> None:
        noise = self.noise or 0.0
        weight = 1 / (noise**2 + self.pulls[arm])
        self.centres[arm], self.widths[arm] = self.sums[arm] * weight, noise * math.sqrt(weight)

    def _estimate_posteriors(self) -> None:
        """An arm's variance is its own, or the pooled one if that is larger.

        Its own begins with one deviation of half the spread of the means, so that an arm whose
        first rewards happened to agree is not given up.
        """
        pooled, freedom, low, high = 0.0, 1.0, math.inf, -math.inf
        for arm in range(len(self.means)):
            if self.pulls[arm]:
                pooled += self.squares[arm]
                freedom += max(self.pulls[arm] - 1, 0.0)
                low, high = min(low, self.means[arm]), max(high, self.means[arm])
        prior = ((high - low) / 2) ** 2 if high > low else pooled / freedom or 1 + high**2
        for arm in range(len(self.means)):
            n = self.pulls[arm]
            self.centres[arm] = self.means[arm] if n else math.inf
            if n:
                variance = max((self.squares[arm] + prior) / max(n, 1.0), pooled / freedom)
                self.widths[arm] = math.sqrt(variance / n)
