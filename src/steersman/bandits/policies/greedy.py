"""Greedy and ε-greedy choice (Sutton and Barto, sections 2.2 to 2.6)."""

import math

from steersman.bandits.policy import Estimating, IndexPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.exploration import epsilon_greedy
from steersman.core.schedules import Scheduled, check_schedule, schedule


class Greedy(Estimating, IndexPolicy):
    """Pulls the arm with the best estimate.

    Estimates begin at `initial`, where a high value makes it explore at first. They are sample
    means or, given a `step`, move by that share of each surprise, which tracks changing arms.
    """

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.leader, self.rival = 0, math.inf  # no other arm's estimate is above `rival`

    def _refresh(self) -> None:
        self.rival = math.inf

    def score(self, arm: int, turn: Turn) -> float:
        return float(self.means[arm])

    def choose(self, turn: Turn) -> int:
        return self.exploit(turn)

    def exploit(self, turn: Turn) -> int:
        """Looks at the other arms only when the leader may have been caught."""
        if not (self.means[self.leader] > self.rival and turn.available[self.leader]):
            self.leader, self.rival = self.best_arm(turn), -math.inf
            for arm in range(len(self.means)):
                self.rival = max(self.rival, -math.inf if arm == self.leader else self.means[arm])
        return self.leader

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.estimate(arm, reward)
        if arm != self.leader:
            self.rival = max(self.rival, self.means[arm])


class EpsilonGreedy(Greedy):
    """Greedy, except that with chance `epsilon`, a number or a schedule, it pulls any arm."""

    epsilon: Scheduled = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_schedule("epsilon", self.epsilon, checks.fraction)

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.exploring = schedule(self.epsilon, problem.horizon)

    def choose(self, turn: Turn) -> int:
        if turn.rng.random() < self.exploring.at(turn.t):
            return turn.any_arm()
        return self.exploit(turn)

    def weigh(self, turn: Turn) -> float:
        self.rank(turn)
        epsilon = min(max(self.exploring.at(turn.t), 0.0), 1.0)
        epsilon_greedy(turn.scores, epsilon, 0.0, turn.scores)
        return 1.0
