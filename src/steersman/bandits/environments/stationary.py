"""Arms that do not change."""

from typing import Any

import numpy as np

from steersman.bandits.environment import Environment, per_arm
from steersman.bandits.problem import Turn
from steersman.core import checks
from steersman.core.arrays import as_floats
from steersman.core.errors import InputError
from steersman.core.streams import Random


class _Stationary(Environment):
    benchmark = "the best arm"
    top = 0.0

    def best(self, turn: Turn) -> float:
        return self.top

    def find_top(self) -> None:
        """Note the best mean, which then holds for the whole run."""
        self.top = self.means[0]
        for mean in self.means:
            self.top = max(self.top, mean)


class Bernoulli(_Stationary):
    """Each arm pays 1 with its chance in `means`. Given `arms`, each run draws them uniformly."""

    means: Any = None
    arms: int = 0
    reward_range, binary = (0.0, 1.0), True

    def __post_init__(self) -> None:
        self.drawn = self.means is None
        if self.drawn and not self.arms:
            raise InputError("Bernoulli needs the arms' means, or a number of arms=")
        if not self.drawn:
            self.means = per_arm("means", self.means, 0, 1)
            self.arms = len(self.means)

    def begin(self, rng: Random) -> None:
        for arm in range(len(self.means) if self.drawn else 0):
            self.means[arm] = rng.random()
        self.find_top()

    def pull(self, arm: int, rng: Random) -> float:
        return float(rng.random() < self.means[arm])


class Gaussian(_Stationary):
    """Each arm pays its mean plus normal noise, whose deviation may differ by arm."""

    means: Any
    noise: Any = 1.0
    binary = False

    def __post_init__(self) -> None:
        self.means = per_arm("means", self.means)
        self.arms = len(self.means)
        if as_floats(self.noise, "noise").shape not in ((), (self.arms,)):
            raise InputError(f"noise must be one number, or one for each of the {self.arms} arms")
        self.deviations = per_arm("noise", np.broadcast_to(self.noise, self.arms), low=0)
        exact = self.means.min(), self.means.max()
        self.reward_range = (-np.inf, np.inf) if self.deviations.any() else exact

    def begin(self, rng: Random) -> None:
        self.find_top()

    def pull(self, arm: int, rng: Random) -> float:
        return rng.normal(self.means[arm], self.deviations[arm])


class Testbed(_Stationary):
    """Sutton and Barto's section 2.3: each run draws the means from N(shift, 1)."""

    __test__ = False  # whatever its name suggests to pytest

    arms: int = 10
    noise: float = 1.0
    shift: float = 0.0
    reward_range = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        checks.not_negative("noise", self.noise)
        checks.number("shift", self.shift)

    def begin(self, rng: Random) -> None:
        for arm in range(len(self.means)):
            self.means[arm] = rng.normal(self.shift, 1.0)
        self.find_top()

    def pull(self, arm: int, rng: Random) -> float:
        return rng.normal(self.means[arm], self.noise)
