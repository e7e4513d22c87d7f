"""What a live agent has observed of each arm, whatever its policy makes of that."""

import math

import numpy as np

from steersman.bandits.policy import ARMS, Awaited, declared
from steersman.bandits.problem import Problem, Turn
from steersman.core.compiled import Compiled


class Tallies(Compiled):
    """It holds the turn too, as each further argument of a kernel slows the call."""

    _state = declared(
        pulls=ARMS,
        sums=ARMS,
        squares=ARMS,
        amounts=ARMS,
        awaited=ARMS,
        weights=ARMS,
        stand_ins=ARMS,
        first=(),
        lowest=(),
        highest=(),
        learnt=(),
    )

    def __init__(self, problem: Problem, seed: int, default: float, binary: bool) -> None:
        self.turn, self.seed, self.binary = Turn(problem), seed, binary
        self.default = default  # NaN if it depends on the rewards
        # The squares are about the first reward of all. An amount is a reward other than 0 or 1.
        self.pulls, self.sums, self.squares, self.amounts = np.zeros((4, problem.arms))
        self.awaited, self.weights, self.assumed = np.zeros((3, problem.arms))
        self.stand_ins = np.zeros(problem.arms)  # what an incremental copy has assumed
        self.first, self.lowest, self.highest, self.learnt = 0.0, 0.0, 0.0, 0.0

    def count(self, arm: int, reward: float, times: float) -> None:
        self.first = self.first if self.learnt else reward
        self.pulls[arm] += times
        self.sums[arm] += times * reward
        self.squares[arm] += times * (reward - self.first) ** 2
        self.amounts[arm] += times * (reward * (1 - reward) != 0)

    def observe(self, reward: float) -> None:
        """Of a real reward, not a default."""
        self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)

    def wait(self, arm: int, probability: float, times: float) -> None:
        self.awaited[arm] += times
        weight = times / probability if probability > 0 else 0.0
        self.weights[arm] = self.weights[arm] + weight if self.awaited[arm] else 0.0

    def silence(self) -> float:
        """The reward of a decision that expires. Among costs alone, 0 would read as success."""
        if not math.isnan(self.default):
            return self.default
        return self.lowest if self.highest <= 0 else 0.0

    def provisional(self, total: float, pulls: float) -> float:
        """What an awaited decision counts as: silence, but never more than the mean so far."""
        reward = min(self.silence(), total / pulls) if pulls else self.silence()
        return float(reward >= 1) if self.binary else reward

    def awaiting(self) -> Awaited:
        overall = self.provisional(self.sums.sum(), self.learnt)
        for arm in range(len(self.pulls)):
            pulls = self.pulls[arm]
            self.assumed[arm] = self.provisional(self.sums[arm], pulls) if pulls else overall
        return Awaited(self.awaited, self.weights, self.assumed)
