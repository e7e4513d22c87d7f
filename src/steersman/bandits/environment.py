"""What a bandit environment is."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from steersman.bandits.problem import MAX_ARMS, Problem, Turn
from steersman.core import checks, user_code
from steersman.core.arrays import Floats, as_floats, first, frozen
from steersman.core.compiled import Compiled, fresh
from steersman.core.errors import InputError
from steersman.core.fingerprints import is_library, own_code, reachable
from steersman.core.streams import Random


class Environment(Compiled):
    """The arms that a policy faces. It holds only parameters: each run has a copy of its own.

    A subclass gives the number of `arms`, keeps `means` at what each arm would pay on average
    now, and defines `pull`. `setup` is ordinary Python, and the other methods run compiled.
    `begin` and `advance` draw from a stream of their own, so every policy meets the same problem.
    """

    benchmark = "the best arm now"  #: what regret is measured against
    usual_horizon = 1000

    if TYPE_CHECKING:
        arms, means = 0, np.zeros(0)

    def __init_subclass__(cls) -> None:
        user_code.refuse_overriding(cls, "steersman.bandits.environments", "Environment")
        super().__init_subclass__()

    def problem(self, horizon: int) -> Problem:
        """What policies may know. It takes `features`, `reward_range` and `binary` from `self`."""
        names = [name for name in ("features", "reward_range", "binary") if hasattr(self, name)]
        arms = checks.whole(f"{type(self).__name__}.arms", getattr(self, "arms", None), 1, MAX_ARMS)
        return Problem(arms, horizon, **{name: getattr(self, name) for name in names})

    def setup(self, problem: Problem) -> None:
        """Add numbers and arrays to `self`."""

    def begin(self, rng: Random) -> None:
        """Draw the problem for one run."""

    def advance(self, turn: Turn, rng: Random) -> None:
        """Before each choice: change `means`, `turn.context` or `turn.available`."""

    def pull(self, arm: int, rng: Random) -> float:
        """The reward."""
        raise NotImplementedError

    def best(self, turn: Turn) -> float:
        """What the benchmark earns at this turn."""
        best = -math.inf
        for arm in range(len(self.means)):
            best = max(best, self.means[arm] if turn.available[arm] else -math.inf)
        return best if best > -math.inf else 0.0

    def is_optimal(self, arm: int, best: float) -> bool:
        """Whether this pull counts as optimal, given what the benchmark earns."""
        return bool(self.means[arm] >= best)

    def prepared(self, problem: Problem) -> Self:
        """A copy that is ready for its first run."""
        ready = fresh(self)
        given = getattr(self, "means", None)
        used = (name for name in reachable(tuple(own_code(type(self)))) if isinstance(name, str))
        if given is None and not is_library(type(self)) and "means" not in used:
            raise InputError(f"{self} must set self.means, by which regret is measured")
        ready.means = np.zeros(problem.arms) if given is None else as_floats(given, "means").copy()
        ready.setup(problem)
        ready.means = as_floats(ready.means, "means").copy()
        if np.shape(ready.means) != (problem.arms,):
            raise InputError(f"{self} has {problem.arms} arms, but not as many means")
        return ready


class Adversary(Environment):
    """Before each choice, `advance` sets `means` to what each arm will pay.

    Regret after t pulls is against the arm that paid the most in those t, and a pull is optimal
    if its arm is then that leader.
    """

    benchmark = "the best fixed arm in hindsight"
    paid, most_paid = np.zeros(0), 0.0

    def prepared(self, problem: Problem) -> Self:
        ready = super().prepared(problem)
        ready.paid, ready.most_paid = np.zeros(problem.arms), 0.0
        return ready

    def pull(self, arm: int, rng: Random) -> float:
        return float(self.means[arm])

    def best(self, turn: Turn) -> float:
        before, self.most_paid = self.most_paid, -np.inf
        for arm in range(len(self.paid)):
            self.paid[arm] += self.means[arm]
            self.most_paid = max(self.most_paid, self.paid[arm])
        return self.most_paid - before

    def is_optimal(self, arm: int, best: float) -> bool:
        return bool(self.paid[arm] >= self.most_paid)


def per_arm(name: str, given: Any, low: float = -1e100, high: float = 1e100) -> Floats:
    """A private, read-only copy of a number for each arm."""
    values = as_floats(given, name).copy()
    if values.ndim != 1 or not len(values):
        raise InputError(f"{name} must be a list with a number for each arm")
    if (arm := first(~((values >= low) & (values <= high)))) is not None:
        raise InputError(
            f"{name} must be from {low:g} to {high:g}, but arm {arm} has {values[arm]}"
        )
    return frozen(values)
