"""Arms whose means change, whatever the policy does."""

import math
from typing import Any

from steersman.bandits.environment import Environment, per_arm
from steersman.bandits.problem import Turn
from steersman.core import checks
from steersman.core.streams import Random


class Drifting(Environment):
    """Gaussian arms that begin level, and each take a random walk with steps of size `drift`.

    The defaults are Sutton and Barto's exercise 2.5.
    """

    arms: int = 10
    drift: float = 0.01
    noise: float = 1.0
    reward_range = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        checks.not_negative("drift", self.drift)
        checks.not_negative("noise", self.noise)

    def advance(self, turn: Turn, rng: Random) -> None:
        for arm in range(len(self.means)):
            self.means[arm] = rng.normal(self.means[arm], self.drift)

    def pull(self, arm: int, rng: Random) -> float:
        return rng.normal(self.means[arm], self.noise)


class Switching(Environment):
    """Bernoulli arms that exchange their `means` at random after `every` so many pulls."""

    means: Any
    every: int = 250
    reward_range, binary = (0.0, 1.0), True

    def __post_init__(self) -> None:
        self.means = per_arm("means", self.means, 0, 1)
        self.every = checks.whole("every", self.every)
        self.arms = len(self.means)

    def advance(self, turn: Turn, rng: Random) -> None:
        if turn.t > 1 and (turn.t - 1) % self.every == 0:
            rng.shuffle(self.means)

    def pull(self, arm: int, rng: Random) -> float:
        return float(rng.random() < self.means[arm])
