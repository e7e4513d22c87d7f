"""Bandits with knapsacks."""

import math

import numpy as np

from steersman.bandits.policy import Bounded, IndexPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core.arrays import frozen
from steersman.core.errors import InputError


class PrimalDual(Bounded, IndexPolicy):
    """Pulls the arm with the most optimistic reward for its price, so that the budgets last.

    After Badanidiyuru, Kleinberg and Slivkins (2013). Time is one more budget. The price of each
    grows exponentially with the share of it that is gone, so one that runs ahead becomes dear.
    """

    def setup(self, problem: Problem) -> None:
        if not len(problem.costs) or problem.horizon is None:
            raise InputError("it needs budgets to pace; under caps alone, any other policy will do")
        self.costs = frozen(np.vstack([problem.costs, np.full(problem.arms, 1 / problem.horizon)]))
        self.prices, self.horizon = np.zeros(len(self.costs)), problem.horizon
        self.rate = math.sqrt(math.log(len(self.costs)) / self.costs.max())

    def score(self, arm: int, turn: Turn) -> float:
        n, price = self.pulls[arm], 0.0
        for i in range(len(self.prices)):
            price += self.prices[i] * self.costs[i, arm]
        if not n:
            return math.inf
        level, mean = math.log(self.total + 1) / n, self.means[arm]
        return float(min(mean + math.sqrt(2 * mean * (1 - mean) * level) + level, 1.0) / price)

    def survey(self, turn: Turn) -> None:
        elapsed = most = (turn.t - 1) / self.horizon
        for i in range(len(turn.spent)):
            most = max(most, turn.spent[i])
        for i in range(len(self.prices)):
            spent = turn.spent[i] if i < len(turn.spent) else elapsed
            self.prices[i] = math.exp(max(self.rate * (spent - most), -100.0))

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, self.unit(reward))
