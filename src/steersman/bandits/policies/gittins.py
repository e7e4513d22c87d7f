"""Bayes-optimal play of Bernoulli arms for ever, with discounting."""

import functools
import math

import numpy as np

from steersman.bandits.policy import IndexPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import Floats
from steersman.core.jit import kernel

TOLERANCE = 1e-5  # of the indices by which the policy plays
REMEMBERED = 512  # the indices of up to so many wins and losses are computed only once


def gittins_index(alpha: float, beta: float, discount: float, tol: float = 1e-6) -> float:
    """The sure reward a pull that is as good as a Bernoulli arm with a Beta(alpha, beta) prior.

    The result is at most `tol` below the true index.
    """
    alpha, beta = checks.positive("alpha", alpha), checks.positive("beta", beta)
    discount = checks.number("discount", discount, lambda x: 0 <= x <= 0.999, "from 0 to 0.999")
    tol = checks.number("tol", tol, lambda x: 1e-10 <= x < 1, "at least 1e-10 and below 1")
    return _index(alpha, beta, discount, tol, _room(discount, tol))


class Gittins(IndexPolicy):
    """Pulls the arm with the highest Gittins index, given Beta(alpha, beta) priors.

    No policy has a higher expected discounted reward (Gittins 1979). An index takes time in
    proportion to 1/(1 − discount)², so `discount` is at most 0.99.
    """

    discount: float = 0.9
    alpha: float = 1.0
    beta: float = 1.0
    binary = True
    reward_range = (0.0, 1.0)

    def __post_init__(self) -> None:
        checks.number("discount", self.discount, lambda x: 0 <= x <= 0.99, "from 0 to 0.99")
        checks.positive("alpha", self.alpha)
        checks.positive("beta", self.beta)

    def setup(self, problem: Problem) -> None:
        self.room = _room(self.discount, TOLERANCE)
        self.indices = np.zeros(problem.arms)  # 0 until they are needed
        self.indexed = np.zeros((2, problem.arms))  # the pulls and sums at the last refresh
        self.shared = (_known_indices(self.alpha, self.beta, self.discount),)
        self.latest = 0

    def score(self, arm: int, turn: Turn) -> float:
        if not self.indices[arm]:
            wins = int(self.sums[arm])
            losses = int(self.pulls[arm] - self.sums[arm])
            known = self.shared[0]
            remembered = max(wins, losses) < REMEMBERED
            self.indices[arm] = known[wins, losses] if remembered else 0.0
            if not self.indices[arm]:
                belief = self.alpha + wins, self.beta + losses
                self.indices[arm] = _index(*belief, self.discount, TOLERANCE, self.room)
                if remembered:
                    known[wins, losses] = self.indices[arm]
        return float(self.indices[arm])

    def rank(self, turn: Turn) -> int:
        """An index is above the arm's mean, so a clear leader needs none."""
        leader, rival = self.latest, 0.0
        for arm in range(len(self.indices)):
            turn.scores[arm] = -math.inf
            if turn.available[arm] and arm != leader:
                turn.scores[arm] = self.score(arm, turn)
                rival = max(rival, turn.scores[arm])
        if turn.available[leader]:
            mean = (self.alpha + self.sums[leader]) / (self.alpha + self.beta + self.pulls[leader])
            turn.scores[leader] = mean if mean > rival else self.score(leader, turn)
        return leader if turn.scores[leader] > rival else -1

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, reward)
        self.indices[arm], self.latest = 0.0, arm

    def _refresh(self) -> None:
        """An index is dear, so it is kept while its counts stand."""
        for arm in range(len(self.indices)):
            if self.indexed[0, arm] != self.pulls[arm] or self.indexed[1, arm] != self.sums[arm]:
                self.indexed[0, arm], self.indexed[1, arm] = self.pulls[arm], self.sums[arm]
                self.indices[arm] = 0.0


@functools.lru_cache(maxsize=8)
def _known_indices(alpha: float, beta: float, discount: float) -> Floats:
    """All runs and threads fill in one table. They could only ever write the same number."""
    return np.zeros((REMEMBERED, REMEMBERED))


def _room(discount: float, tol: float) -> Floats:
    """Space to look N pulls ahead. What is learnt after them adds at most γᴺ / (4√N (1 − γ))."""
    depth = 1
    while discount**depth / (4 * math.sqrt(depth) * (1 - discount)) > tol / 2:
        depth += 1
    return np.zeros((2, depth + 1))


@kernel
def _index(alpha: float, beta: float, discount: float, tol: float, room: Floats) -> float:
    """Newton's method on the price λ of a pull at which the first one just breaks even.

    V(belief) = max(0, p − λ + γ [ p V(after a win) + (1 − p) V(after a loss) ]), and the slope
    of V in λ is the discounted number of pulls before stopping.
    """
    value, time, price = room[0], room[1], alpha / (alpha + beta)
    while True:
        depth = len(value) - 1
        for wins in range(depth + 1):
            gain = (alpha + wins) / (alpha + beta + depth) - price
            value[wins], time[wins] = max(gain, 0.0) / (1 - discount), (gain > 0) / (1 - discount)
        for depth in range(len(value) - 2, -1, -1):
            each = 1 / (alpha + beta + depth)
            for wins in range(depth + 1):
                p = (alpha + wins) * each
                gain = p - price + discount * (p * value[wins + 1] + (1 - p) * value[wins])
                pulls = 1 + discount * (p * time[wins + 1] + (1 - p) * time[wins])
                plays = gain > 0 or depth == 0
                value[wins], time[wins] = gain if plays else 0.0, pulls if plays else 0.0
        price += value[0] / time[0]
        if value[0] <= tol / 2:  # the slope is at least 1
            return float(price)
