"""What a policy is told: once about the problem, and then at each turn."""

import math
from dataclasses import dataclass, field

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.compiled import Compiled
from steersman.core.streams import Random

MAX_ARMS = 1_000_000


@dataclass(frozen=True)
class Problem:
    """What is known before the first pull."""

    arms: int
    horizon: int | None = None
    features: int = 0  #: the length of a context
    reward_range: tuple[float, float] | None = None  #: None if it is not known
    binary: bool | None = None  #: whether every reward is 0 or 1
    #: [resources, arms]: the share of each budget that a pull uses
    costs: Floats = field(default_factory=lambda: np.empty((0, 0)))


class Turn(Compiled):
    """One decision. A late reward is learnt with the turn at which its arm was chosen."""

    def __init__(self, problem: Problem) -> None:
        self.t = 0  #: which decision this is, counting from 1
        self.available = np.ones(problem.arms, np.bool_)
        self.context = np.zeros(problem.features)
        self.spent = np.zeros(len(problem.costs))  #: the share of each budget that is gone
        self.probability = math.nan  #: that the chosen arm had, under a `WeightPolicy`
        self.rng = Random()
        self.scores = np.zeros(problem.arms)  #: room for a number for each arm

    def see(self, context: Floats) -> None:
        """Take in the context."""
        for j in range(len(context)):
            self.context[j] = context[j]

    def allows(self, arm: int) -> bool:
        """Whether this is an arm, and is available."""
        return 0 <= arm < len(self.available) and bool(self.available[arm])

    def allows_any(self) -> bool:
        """Whether any arm is available."""
        arm = 0
        while arm < len(self.available) and not self.available[arm]:
            arm += 1
        return arm < len(self.available)

    def any_arm(self) -> int:
        """One of the available arms, at random."""
        while True:
            arm = self.rng.integers(len(self.available))
            if self.available[arm]:
                return arm

    def count(self) -> int:
        """The number of available arms."""
        count = 0
        for arm in range(len(self.available)):
            count += self.available[arm]
        return count
