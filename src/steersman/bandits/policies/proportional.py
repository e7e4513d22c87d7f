"""Choice in proportion to the estimates."""

import math

from steersman.bandits.policy import Estimating, WeightPolicy
from steersman.bandits.problem import Turn
from steersman.core import checks


class Proportional(Estimating, WeightPolicy):
    """p(a) ∝ Q(a), and uniform while every estimate is 0.

    It is here as a lesson: from estimates of 0, it stays for ever on the first arm that pays.
    """

    reward_range = (0.0, math.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.not_negative("initial", self.initial)

    def weight(self, arm: int, turn: Turn) -> float:
        return float(self.means[arm])

    def weigh(self, turn: Turn) -> float:
        total = self.offer(turn)
        if total > 1e-300:
            return total
        for arm in range(len(self.means)):
            turn.scores[arm] = turn.available[arm]
        return float(turn.count())
