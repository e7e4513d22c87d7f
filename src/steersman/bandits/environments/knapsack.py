"""Arms that use up budgets, or may be pulled only so often a day."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import linprog

from steersman.bandits.environment import Environment, per_arm
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import Floats, as_floats, frozen
from steersman.core.errors import InputError
from steersman.core.rounding import two_sum
from steersman.core.streams import Random

# Ten costs of 0.1 fit a budget of 1, though the floats that stand for them sum to a hair more.
_ROUNDING = 1 + 2.0**-51


class Knapsack(Environment):
    """Bernoulli arms with limits. An arm is not available if a pull would pass one.

    A turn with no arm available earns nothing. Regret is against `bound`, spread evenly over the
    run, and a pull is optimal if the programme's solution uses its arm.

    Args:
        means: Each arm's chance to pay 1.
        costs: What a pull of each arm uses: a list, or a list for each resource.
        budgets: How much there is of each resource, for the whole run.
        caps: How often each arm may be pulled in a day.
        day: The number of pulls in a day.
    """

    means: Any
    costs: Any = None
    budgets: Any = None
    caps: Any = None
    day: int | None = None
    benchmark = "the linear programme's bound"
    reward_range, binary = (0.0, 1.0), True

    def __post_init__(self) -> None:
        self.means = per_arm("means", self.means, 0, 1)
        self.arms = len(self.means)
        given = [part is not None for part in (self.costs, self.budgets, self.caps, self.day)]
        if given[0] != given[1] or given[2] != given[3] or not any(given):
            raise InputError("a Knapsack needs costs and budgets, or caps and a day, or all four")
        if given[0]:
            rows = np.atleast_2d(as_floats(self.costs, "costs"))
            self.costs = frozen(np.array([self._for_each_arm("costs", row) for row in rows]))
            self.budgets = frozen(as_floats(self.budgets, "budgets").flatten())
            if len(self.budgets) != len(rows):
                raise InputError(f"there are {len(rows)} lists of costs, but not as many budgets")
            for budget in self.budgets.tolist():
                checks.positive("a budget", budget)
        if given[2]:
            self.caps = frozen(np.floor(self._for_each_arm("caps", self.caps)))
            self.day = checks.whole("day", self.day)

    def bound(self, horizon: int) -> float:
        """No policy's expected reward is higher."""
        return float(self.means @ self.best_pulls(horizon))

    def best_pulls(self, horizon: int) -> Floats:
        """The linear programme's number of pulls for each arm."""
        # One variable for each arm on the whole days, and one for the part of a day that is left.
        day = self.day or checks.whole("horizon", horizon)
        days, rest = divmod(horizon, day)
        caps = np.full(self.arms, day) if self.caps is None else np.minimum(self.caps, day)
        shares = self.problem(horizon).costs
        time = sparse.csr_array(np.eye(2).repeat(self.arms, axis=1))
        uses = sparse.vstack([time, sparse.csr_array(horizon * np.hstack([shares, shares]))])
        limits = np.array([days * day, rest, *[horizon] * len(shares)], float)
        bounds = np.column_stack([np.zeros(2 * self.arms), np.concatenate([days * caps, caps])])
        result = linprog(-np.tile(self.means, 2), uses, limits, bounds=bounds)
        if result.x is None:
            raise InputError(f"the linear programme of {self} failed: {result.message}")
        pulls: Floats = result.x.reshape(2, -1).sum(0)
        return pulls

    def problem(self, horizon: int) -> Problem:
        none = np.empty((0, self.arms))
        shares = none if self.costs is None else self.costs / self.budgets[:, None]
        return replace(super().problem(horizon), costs=shares)

    def setup(self, problem: Problem) -> None:
        pulls = self.best_pulls(horizon := problem.horizon or 1)
        self.each_turn, self.planned = self.means @ pulls / horizon, frozen(pulls > 1e-9 * horizon)
        if self.costs is None:
            self.costs, self.budgets = frozen(np.empty((0, self.arms))), frozen(np.empty(0))
        if self.caps is None:
            self.caps = frozen(np.full(self.arms, np.inf))
        self.today, self.refill = np.zeros(self.arms), self.day or horizon
        self.used, self.lost = np.zeros((2, len(self.budgets)))  # a sum, and its rounding

    def advance(self, turn: Turn, rng: Random) -> None:
        if (turn.t - 1) % self.refill == 0:
            self.today[:] = 0.0
        for arm in range(len(self.means)):
            turn.available[arm] = self.today[arm] < self.caps[arm]
        for i in range(len(self.budgets)):
            turn.spent[i] = self.used[i] / self.budgets[i]
            left = self.budgets[i] * _ROUNDING - self.used[i] - self.lost[i]
            for arm in range(len(self.means)):
                turn.available[arm] &= self.costs[i, arm] <= left

    def pull(self, arm: int, rng: Random) -> float:
        self.today[arm] += 1
        for i in range(len(self.budgets)):
            self.used[i], lost = two_sum(self.used[i], self.costs[i, arm])
            self.lost[i] += lost
        return float(rng.random() < self.means[arm])

    def best(self, turn: Turn) -> float:
        return float(self.each_turn)

    def is_optimal(self, arm: int, best: float) -> bool:
        return bool(self.planned[arm])

    def _for_each_arm(self, name: str, given: Any) -> Floats:
        values = per_arm(name, given, low=0, high=np.inf if name == "caps" else 1e100)
        if len(values) != self.arms:
            raise InputError(f"there are {self.arms} arms, but {len(values)} {name}")
        return values
