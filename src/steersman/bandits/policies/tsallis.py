"""One policy for both random and adversarial arms."""

import math

import numpy as np

from steersman.bandits.policy import ARMS, Awaited, Bounded, Revision, WeightPolicy, declared
from steersman.bandits.problem import Problem, Turn


class TsallisINF(Bounded, WeightPolicy):
    """p(a) = t / (L(a) − x)², with x such that they sum to 1 (Zimmert and Seldin 2021).

    L(a) is an unbiased estimate of the arm's total loss. The expected regret is at most
    4√(KT) + 1 against an adversary, and grows as ln T on arms that do not change.
    """

    needs_probability = True
    _state = declared(losses=ARMS)

    def setup(self, problem: Problem) -> None:
        self.losses = np.zeros(problem.arms)

    def weigh(self, turn: Turn) -> float:
        """Newton's method on (Σp)^(−½), which is all but linear in x."""
        least = math.inf
        for arm in range(len(self.losses)):
            least = min(least, self.losses[arm] if turn.available[arm] else math.inf)
        scale, gap = 1 / math.sqrt(turn.t), 1.0  # the gap is (least − x)/√t
        for _ in range(50):
            total = slope = 0.0
            for arm in range(len(self.losses)):
                root = (
                    1 / ((self.losses[arm] - least) * scale + gap) if turn.available[arm] else 0.0
                )
                turn.scores[arm] = root * root
                total += root * root
                slope += root * root * root
            if total < 1 + 1e-9:
                break
            gap += total * (math.sqrt(total) - 1) / slope
        return total

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, self.unit(reward))
        self.losses[arm] += (1 - self.unit(reward)) / turn.probability

    def _assume(self, awaited: Awaited, turn: Turn) -> None:
        for arm in range(len(self.losses)):
            self.losses[arm] += (1 - self.unit(awaited.rewards[arm])) * awaited.weights[arm]

    def _revise(self, change: Revision, turn: Turn) -> None:
        self._retally(change)
        gain = self.unit(change.new) - self.unit(change.old)
        self.losses[change.arm] -= gain / turn.probability

    def welcome(self, known: int, problem: Problem) -> None:
        """So far behind the leader that it starts with about an equal share."""
        gap = math.sqrt(self.pulls.sum()) * (math.sqrt(problem.arms) - 1)
        self.losses[known:] = self.losses[:known].min() + gap
