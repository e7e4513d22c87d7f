"""A solution whose bounds are given state by state, and may be infinite."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask, difference, frozen
from steersman.core.errors import NotConverged
from steersman.core.progress import Progress
from steersman.core.rounding import TINY, UNIT
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning.advantages import advantage_error
from steersman.planning.bellman import GREEDY, Bellman
from steersman.planning.checker import SAFETY
from steersman.planning.exploring import exploring_chances
from steersman.planning.solution import Iterate, Solution
from steersman.planning.task import Task
from steersman.planning.tolerance import ROUNDING, Bounds


@dataclass(frozen=True, eq=False, repr=False)
class Bracketed(Solution):
    _bounds: Bounds  # as if maximising
    _optimum: Callable[[], Solution]  # of the same criterion, for an evaluated policy's loss

    @classmethod
    def proven(
        cls,
        task: Task,
        bounds: Bounds,
        solver: Callable[[Task], Solution],
        *more: Any,
        method: str = "auto",
        history: tuple[Iterate, ...] = (),
    ) -> Self:
        """Raises NotConverged if the bounds are too wide."""
        sizes = bounds.magnitudes()
        allowed = task.tolerance.at(float(sizes.max(where=sizes < math.inf, initial=0.0)))
        found = bounds.iterations, task.tolerance.is_met(bounds), allowed, history
        optimum = partial(solver, replace(task, policy=None, progress=Progress(False)))
        asked = task.model, task.criterion, task.policy, method
        solution = cls(*asked, *found, bounds, optimum, *more)
        if not solution.converged:
            raise NotConverged(
                f"the error bound is {solution.error_bound:.1e}, above the tolerance:"
                f" {bounds.obstacle or ROUNDING}",
                solution,
            )
        return solution

    @cached_property
    def values(self) -> Floats:
        return frozen(self._signed(self._bounds.middle()))

    @cached_property
    def lower(self) -> Floats:
        return frozen(self._signed(self._bounds.upper if self.minimize else self._bounds.lower))

    @cached_property
    def upper(self) -> Floats:
        return frozen(self._signed(self._bounds.lower if self.minimize else self._bounds.upper))

    @cached_property
    def errors(self) -> Floats:
        return frozen(self._bounds.errors())

    @cached_property
    def error_bound(self) -> float:
        lower = self._bounds.lower
        exact_sizes = float(abs(lower).max(where=np.isfinite(lower), initial=0.0))
        return max(float(self.errors.max()), 8 * UNIT * exact_sizes)

    @cached_property
    def loss_bound(self) -> float:
        if not isinstance(self.model, MDP):
            return 0.0
        if self.evaluated is None:
            return SAFETY * 2 * self.error_bound
        try:
            best = self._optimum()
        except NotConverged as error:
            best = error.solution
        except ValueError:  # the optimum has no limit
            return math.inf
        ceiling = -best.lower if self.minimize else best.upper
        return SAFETY * max(float(difference(ceiling, self._bounds.lower).max()), 0.0)

    @cached_property
    def q(self) -> Floats:
        return frozen(self._signed(self._lookahead(self._next.middle(), 0)))

    @cached_property
    def advantage(self) -> Floats:
        return frozen(difference(self.q, self.values[self.model.pair_states]))

    @cached_property
    def is_best(self) -> Mask:
        return frozen(self._not_ruled_out())

    def _not_ruled_out(self) -> Mask:
        lower, upper, *_ = self._next
        return self._lookahead(upper, 1) >= self._best_of_state(self._lookahead(lower, -1))

    @cached_property
    def _chosen(self) -> Integers:
        return self._bounds.chosen[~self.model.is_terminal]

    @property
    def _next(self) -> Bounds:
        """On the values one step later."""
        return self._bounds

    def _policy(self, mdp: MDP) -> Policy:
        criterion = self.criterion
        if criterion.rule == GREEDY:
            return super()._policy(mdp)
        bellman = Bellman(mdp.dynamics, self.discount, criterion.sign, rule=criterion.rule)
        return Policy(mdp, exploring_chances(bellman, self._next.middle()))

    def _lookahead(self, v: Floats, side: int, paid: float | None = None) -> Floats:
        """q, moved to one side by the most that rounding can be. `paid` multiplies the rewards."""
        model, rounding, criterion = self.model.dynamics, self.model.rounding, self.criterion
        paid = paid or (criterion.sign if criterion.kind == "reward" else 0.0)
        with np.errstate(invalid="ignore", over="ignore"):
            q = Bellman(model, self.discount, paid).q(v)
            q[np.isnan(q)] = -math.inf  # a risk of the worst rules an action out
            if side:
                sizes = Bellman(model, self.discount, 0.0).q(abs(v)) + abs(paid * model.rewards)
                error = advantage_error(rounding) * sizes + TINY
                error += SAFETY * abs(paid) * rounding.absolutes(len(q))
                q += side * np.where(np.isfinite(error), error, 0.0)
        over = criterion.ends(self.model)[self.model.pair_states]
        return np.where(over, v[self.model.pair_states], q)
