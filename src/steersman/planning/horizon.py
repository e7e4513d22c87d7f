"""The solution over a fixed number of steps.

Only two steps' values are kept. The policies and values of later steps are computed again if they
are asked for.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steersman.core.arrays import Floats, frozen
from steersman.core.errors import InputError
from steersman.models.model import MDP
from steersman.models.policy import Policy, StepPolicy
from steersman.planning.bellman import GREEDY
from steersman.planning.bracketed import Bracketed
from steersman.planning.exploring import exploring_chances
from steersman.planning.induction import Following, Induction
from steersman.planning.solution import Solution
from steersman.planning.task import Task
from steersman.planning.tolerance import Bounds

MAX_STORED = 4 << 30  # bytes, of the values or the actions of every step


@dataclass(frozen=True, eq=False, repr=False)
class Staged(Bracketed):
    """The solution for the first step of a finite horizon, which can give the later ones."""

    _induction: Induction
    _ahead: Bounds

    @cached_property
    def step_values(self) -> Floats:
        """[step, state]: the value after so many steps. The last row has the terminal values."""
        table = _room((1 + self._induction.steps, self.model.n_states), np.float64)
        table[-1] = self._signed(self._induction.last)
        for row, (v, _) in zip(table[-2::-1], self._induction.backwards(), strict=False):
            row[:] = self._signed(v)
        return frozen(table)

    def action(self, state: Hashable, step: int = 0) -> Any:
        """What `policy` does in a state, after `step` steps."""
        if not step or not isinstance(self.policy, StepPolicy):
            return super().action(state)
        chances = self.policy.at(step).probabilities[self.model.pairs_in(state)]
        return self.policy.mdp.actions_in(state)[chances.argmax()] if len(chances) else None

    def _policy(self, mdp: MDP) -> Policy:
        return StepPolicy(
            super()._policy(mdp), self._induction.steps, _Optimal(mdp, self._induction)
        )

    @property
    def _next(self) -> Bounds:
        return self._ahead


@dataclass
class _Optimal:
    """The best policy of each step, computed when the first of the later ones is asked for."""

    mdp: MDP
    induction: Induction

    def __call__(self, step: int) -> Policy:
        mdp, induction = self.mdp, self.induction
        if induction.rule == GREEDY:
            pairs = mdp.dynamics.state_ptr[:-1] + self._table[step]
            return Policy.taking(mdp, pairs[~mdp.is_terminal])
        bellman = replace(induction, dynamics=mdp.dynamics).bellman()
        return Policy(mdp, exploring_chances(bellman, self._table[step]))

    @cached_property
    def _table(self) -> np.ndarray:
        """For each step, its choices or, if the rule explores, the values that follow it."""
        greedy, ahead = self.induction.rule == GREEDY, self.induction.last
        kind = np.min_scalar_type(np.diff(self.mdp.dynamics.state_ptr).max()) if greedy else float
        table = _room((self.induction.steps, self.mdp.n_states), kind)
        for row, (v, choices) in zip(table[::-1], self.induction.backwards(), strict=True):
            row[:], ahead = choices if greedy else ahead, v
        return table


def solve_horizon(task: Task, last: Floats) -> Solution:
    criterion = task.criterion
    last = np.where(criterion.ends(task.model), 0.0, criterion.sign * last)
    if criterion.kind == "reach":
        last[criterion.target] = criterion.sign
    if isinstance(task.policy, StepPolicy):
        induction: Induction = Following.of(task, task.policy, last)
    else:
        induction = Induction(
            *task.solved(), criterion, GREEDY if task.policy else criterion.rule, last
        )
    bounds, ahead = induction.bounds(task.tolerance, task.progress)
    bounds = bounds._replace(chosen=task.model.dynamics.state_ptr[:-1] + bounds.chosen)
    if criterion.kind == "reach":
        _snap(task, induction, bounds.within(*sorted((0, criterion.sign))))
    solver = partial(solve_horizon, last=criterion.sign * last)
    return Staged.proven(task, bounds, solver, induction, ahead)


def _snap(task: Task, induction: Induction, bounds: Bounds) -> None:
    """A probability is exactly 1 where that of failing, which keeps its relative accuracy, is 0."""
    (lower, upper, *_), sign = bounds, task.criterion.sign
    if ((upper if sign > 0 else lower) == sign)[lower < upper].any():
        failing = replace(induction, last=induction.last - sign).bounds(
            task.tolerance, task.progress
        )[0]
        sure = (failing.lower == 0) & (failing.upper == 0)
        lower[sure] = upper[sure] = sign


def _room(shape: tuple[int, int], kind: Any) -> np.ndarray:
    if math.prod(shape) * np.dtype(kind).itemsize > MAX_STORED:
        raise InputError(f"{shape[0]:,} steps of {shape[1]:,} states pass the limit of 4 GiB")
    return np.empty(shape, kind)
