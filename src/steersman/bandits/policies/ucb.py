"""Optimism: pull the arm whose mean could plausibly be the highest."""

import math

import numpy as np

from steersman.bandits.policy import Bounded, Forgetful, IndexPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.jit import inline


class UCB(Forgetful, IndexPolicy):
    """Q(a) + c √(ln t / n(a)), with untried arms first. c = √2 is UCB1, for rewards in [0, 1].

    A `discount` below 1 makes it the discounted UCB of Garivier and Moulines (2011).
    """

    c: float = math.sqrt(2)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.c = checks.not_negative("c", self.c)

    def setup(self, problem: Problem) -> None:
        self.widths, self.bonus = np.full(problem.arms, math.inf), 1.0
        # While the bonus is at most `ceiling`, no score but the leader's is above `rival`.
        self.leader, self.rival, self.ceiling = 0, math.inf, 0.0

    def choose(self, turn: Turn) -> int:
        leads = self.score(self.leader, turn) > self.rival and self.bonus <= self.ceiling
        if not (leads and turn.available[self.leader]):
            self.leader = self.best_arm(turn)
            self.rival = -math.inf
            self.ceiling = 1.01 * self.bonus
            for arm in range(len(self.means)):
                bound = self.means[arm] + self.ceiling * self.widths[arm]
                self.rival = max(self.rival, -math.inf if arm == self.leader else bound)
        return self.leader

    def score(self, arm: int, turn: Turn) -> float:
        return float(self.means[arm] + self.bonus * self.widths[arm])

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.forget()
        self.tally(arm, reward)
        for changed in self.changed_by(arm):
            self.widths[changed] = 1 / math.sqrt(self.pulls[changed])
        if arm != self.leader or self.discount < 1:
            self.rival = math.inf
        self._grow_bonus()

    def _grow_bonus(self) -> None:
        self.bonus = max(self.c * math.sqrt(math.log(self.total + 1)), 1e-300)  # as 0 · ∞ is NaN

    def _refresh(self) -> None:
        for arm in range(len(self.widths)):
            self.widths[arm] = 1 / math.sqrt(self.pulls[arm])
        self.rival = math.inf
        self._grow_bonus()


class KLUCB(Bounded, IndexPolicy):
    """The largest q with n(a) · KL(Q(a), q) ≤ ln t (Garivier and Cappé 2011), new arms first."""

    def setup(self, problem: Problem) -> None:
        self.entropies = np.zeros(problem.arms)  # n(a) times the entropy of Q(a)
        self.guesses, self.level = np.full(problem.arms, 2.0), 0.0  # the scores, roughly

    def score(self, arm: int, turn: Turn) -> float:
        n = self.pulls[arm]
        return _upper_bound(self.means[arm], self.entropies[arm] / n, self.level / n) if n else 2.0

    def rank(self, turn: Turn) -> int:
        """Solves only for arms that could beat the best so far, as one KL shows. The rest get 0."""
        self.level = math.log(self.total + 1)
        leader = 0
        for arm in range(len(self.guesses)):
            leader = arm if self.guesses[arm] > self.guesses[leader] else leader
        self.guesses[leader] = self.score(leader, turn)
        top = self.guesses[leader] if turn.available[leader] else 1e-300
        surprise = _surprises(top)
        for arm in range(len(self.means)):
            wins, losses = self.sums[arm], self.pulls[arm] - self.sums[arm]
            divergence = wins * surprise[0] + losses * surprise[1] - self.entropies[arm]
            score = 0.0 if turn.available[arm] else -math.inf
            if score == 0 and (divergence <= self.level + 1e-6 or self.means[arm] >= top):
                twin = wins == self.sums[leader] and self.pulls[arm] == self.pulls[leader]
                score = top if twin and turn.available[leader] else self.score(arm, turn)
                self.guesses[arm] = score
                if score > top:
                    leader, top, surprise = arm, score, _surprises(score)
            turn.scores[arm] = score
        return -1

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, self.unit(reward))
        self._update_entropy(arm)
        self.guesses[arm] += (self.unit(reward) - min(self.guesses[arm], 1.0)) / (
            self.pulls[arm] + 1
        )

    def _update_entropy(self, arm: int) -> None:
        wins, surprise = self.sums[arm], _surprises(self.means[arm])
        self.entropies[arm] = wins * surprise[0] + (self.pulls[arm] - wins) * surprise[1]

    def _refresh(self) -> None:
        for arm in range(len(self.entropies)):
            self._update_entropy(arm)


@inline
def _surprises(q: float) -> tuple[float, float]:
    """−ln q and −ln(1 − q), kept finite so that 0 · ln 0 = 0."""
    return -math.log(max(q, 1e-300)), -math.log(max(1 - q, 1e-300))


@inline
def _upper_bound(p: float, entropy: float, limit: float) -> float:
    """The q ≥ p with KL(p, q) = limit, by Newton's method in y = −ln(1 − q), where KL is convex."""
    if p >= 1 or p <= 0:
        return 1.0 if p >= 1 else -math.expm1(-limit)
    q = min(p + limit + math.sqrt(limit * (limit + 2 * p * (1 - p))), p + math.sqrt(limit / 2))
    y = min((limit + entropy) / (1 - p), -math.log(max(1 - q, 1e-300)))
    for _ in range(50):
        q = -math.expm1(-y)
        step = ((1 - p) * y - p * math.log(q) - entropy - limit) * q / (q - p)
        y -= step
        if step * step < 1e-12 * y * (q - p):  # the next step would be 1e-12 of y
            break
    return -math.expm1(-y)
