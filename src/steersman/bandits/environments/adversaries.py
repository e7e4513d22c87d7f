"""Rewards that are chosen, rather than drawn."""

import os
from dataclasses import field
from typing import Any

import numpy as np

from steersman.bandits.environment import Adversary
from steersman.bandits.policies.ucb import UCB
from steersman.bandits.policy import IndexPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core.arrays import as_floats, frozen
from steersman.core.errors import InputError, quoted
from steersman.core.streams import Random
lazy from steersman.formats.bandit_tables import read_rewards


class Oblivious(Adversary):
    """Rewards fixed beforehand: an array, frame or file with a row a pull and a column an arm."""

    rewards: Any

    def __post_init__(self) -> None:
        if isinstance(self.rewards, str | os.PathLike) or hasattr(self.rewards, "columns"):
            self.source = self.rewards if isinstance(self.rewards, str) else None
            self.rewards, self.notes = read_rewards(self.rewards)
        self.rewards = table = frozen(as_floats(self.rewards, "rewards").copy())
        if table.ndim != 2 or not table.size:
            raise InputError("rewards must have a row for each pull, and a column for each arm")
        for row, arm in np.argwhere(~(abs(table) < 1e100))[:1]:
            raise InputError(f"rewards, row {row}: arm {arm} pays {table[row, arm]}")
        self.usual_horizon, self.arms = table.shape
        self.reward_range = table.min(), table.max()
        self.binary = bool(((table == 0) | (table == 1)).all())

    def setup(self, problem: Problem) -> None:
        if (problem.horizon or 0) > len(self.rewards):
            raise InputError(
                f"the horizon is longer than the {len(self.rewards):,} rows of rewards"
            )

    def advance(self, turn: Turn, rng: Random) -> None:
        for arm in range(len(self.means)):
            self.means[arm] = self.rewards[turn.t - 1, arm]


class Adaptive(Adversary):
    """Works out from the history what the policy `against` would pull, and pays 1 on the others.

    That policy then earns next to nothing. Only one that draws lots cannot be foreseen.
    """

    arms: int = 2
    against: IndexPolicy = field(default_factory=UCB)
    reward_range, binary = (0.0, 1.0), True

    def __post_init__(self) -> None:
        if not isinstance(self.against, IndexPolicy):
            raise InputError(
                f"against must be an IndexPolicy like UCB(), not {quoted(self.against)}"
            )

    def setup(self, problem: Problem) -> None:
        self.against, self.guessing = self.against.prepared(problem), Turn(problem)

    def begin(self, rng: Random) -> None:
        self.guessing.rng.state = rng.bits()

    def advance(self, turn: Turn, rng: Random) -> None:
        self.guessing.t = turn.t
        foreseen = self.against.choose(self.guessing)
        for arm in range(len(self.means)):
            self.means[arm] = arm != foreseen

    def pull(self, arm: int, rng: Random) -> float:
        self.against.learn(arm, self.means[arm], self.guessing)
        return float(self.means[arm])
