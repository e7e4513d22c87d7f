"""Thompson sampling: pull each arm with the chance that it is the best."""

import math

import numpy as np

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.policy import Bounded, Forgetful, ThompsonPolicy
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

    def unlearn(self, arm: int, reward: float, turn: Turn, since: float) -> None:
        before, weight = self.means[arm], self.kept(since)
        self.untally(arm, reward, weight)
        self.means[arm] = self.sums[arm] / self.pulls[arm] if self.pulls[arm] > 1e-9 else before
        self.squares[arm] = max(
            self.squares[arm] - weight * (reward - before) * (reward - self.means[arm]), 0.0
        )

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.forget()
        before = self.means[arm]
        self.tally(arm, reward)
        if self.noise:
            for changed in self.changed_by(arm):
                weight = 1 / (self.noise**2 + self.pulls[changed])
                self.centres[changed] = self.sums[changed] * weight
                self.widths[changed] = self.noise * math.sqrt(weight)
        else:
            self.centres[arm] = self.means[arm]
            self._estimate_widths(arm, (reward - before) * (reward - self.means[arm]))

    def _estimate_widths(self, pulled: int, square: float) -> None:
        """An arm's variance is its own, or the pooled one if that is larger.

        Its own begins with one deviation of half the spread of the means, so that an arm whose
        first rewards happened to agree is not given up.
        """
        pooled, freedom, low, high = 0.0, 1.0, math.inf, -math.inf
        for arm in range(len(self.means)):
            self.squares[arm] = self.squares[arm] * self.discount + square * (arm == pulled)
            if self.pulls[arm]:
                pooled += self.squares[arm]
                freedom += max(self.pulls[arm] - 1, 0.0)
                low, high = min(low, self.means[arm]), max(high, self.means[arm])
        prior = ((high - low) / 2) ** 2 if high > low else pooled / freedom or 1 + high**2
        for arm in range(len(self.means)):
            n = self.pulls[arm]
            if n:
                variance = max((self.squares[arm] + prior) / max(n, 1.0), pooled / freedom)
                self.widths[arm] = math.sqrt(variance / n)
