"""What a live agent has observed of each arm, whatever its policy makes of that."""

import math

import numpy as np

from steersman.bandits.policy import ARMS, Awaited, declared
from steersman.bandits.problem import Problem, Turn
from steersman.core.compiled import Compiled

PERIODS = 32
FIRST_WIDTH = 256  # decisions in a period, until all the periods are used
MAX_ARMS_BY_PERIOD = 1000  # with more, the periods would be most of the state


class Tallies(Compiled):
    """It holds the turn too, as each further argument of a kernel slows the call.

    The decisions from the id `since` on are also tallied by period, so that arms can be compared
    over the same stretches of time. When all the periods are used, neighbours are merged.
    """

    _state = declared(
        pulls=ARMS,
        sums=ARMS,
        squares=ARMS,
        cubes=ARMS,
        amounts=ARMS,
        zeros=ARMS,
        observed=ARMS,
        least=ARMS,
        most=ARMS,
        at_least=ARMS,
        at_most=ARMS,
        by_period=("periods", "powers", "arms"),
        since=(),
        width=(),
        awaited=ARMS,
        weights=ARMS,
        stand_ins=ARMS,
        first=(),
        lowest=(),
        highest=(),
        learnt=(),
    )

    def __init__(
        self, problem: Problem, seed: int, default: float, binary: bool, floor: float = 0.0
    ) -> None:
        self.turn, self.seed, self.binary, self.floor = Turn(problem), seed, binary, floor
        self.default = default  # NaN if it depends on the rewards
        # Squares and cubes are about the first reward of all. An amount is a reward but 0 or 1.
        self.pulls, self.sums, self.squares, self.cubes = np.zeros((4, problem.arms))
        self.amounts, self.zeros, self.at_least, self.at_most = np.zeros((4, problem.arms))
        self.observed = np.zeros(problem.arms)  # the rewards that were no defaults
        self.least, self.most = np.outer([math.inf, -math.inf], np.ones(problem.arms))
        periods = PERIODS * (problem.arms <= MAX_ARMS_BY_PERIOD)
        self.by_period, self.since, self.width = np.zeros((periods, 4, problem.arms)), 0, 0
        self.awaited, self.weights, self.assumed = np.zeros((3, problem.arms))
        self.stand_ins = np.zeros(problem.arms)  # what an incremental copy has assumed
        self.first, self.lowest, self.highest, self.learnt = 0.0, 0.0, 0.0, 0.0

    def count(self, id: int, arm: int, reward: float, times: float) -> None:
        """The id is 0 for a decision that was not this agent's."""
        self.first = self.first if self.learnt else reward
        gap = reward - self.first
        powers = times, times * reward, times * gap**2, times * gap**3
        self.pulls[arm] += powers[0]
        self.sums[arm] += powers[1]
        self.squares[arm] += powers[2]
        self.cubes[arm] += powers[3]
        self.amounts[arm] += times * (reward * (1 - reward) != 0)
        self._count_ties(arm, reward, times)
        if 0 < self.since <= id:
            period = (id - self.since) // self.width
            for power in range(len(powers)):
                self.by_period[period, power, arm] += powers[power]

    def _count_ties(self, arm: int, reward: float, times: float) -> None:
        if reward < self.least[arm]:
            self.least[arm], self.at_least[arm] = reward, 0.0
        if reward > self.most[arm]:
            self.most[arm], self.at_most[arm] = reward, 0.0
        self.at_least[arm] += times * (reward == self.least[arm])
        self.at_most[arm] += times * (reward == self.most[arm])
        self.zeros[arm] += times * (reward == 0)

    def begin(self, id: int, arm: int, probability: float) -> None:
        """Of a new decision."""
        self.wait(arm, probability, 1.0)
        if not self.since and len(self.by_period):
            self.since, self.width = id, FIRST_WIDTH
        if self.since and id - self.since >= PERIODS * self.width:
            self._merge_periods()

    def _merge_periods(self) -> None:
        self.width *= 2
        cells = self.by_period.reshape(PERIODS, self.by_period[0].size)
        for period in range(1, PERIODS):
            for cell in range(cells.shape[1]):
                cells[period // 2, cell] += cells[period, cell]
                cells[period, cell] = 0.0

    def observe(self, arm: int, reward: float) -> None:
        """Of a real reward, not a default."""
        self.observed[arm] += 1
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
