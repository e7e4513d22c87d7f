"""A fixed number of steps, by backward induction.

Only two steps' values are kept. The policies and values of later steps are computed again if they
are asked for.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, Indices, frozen
from steersman.core.errors import InputError
from steersman.core.progress import Progress
from steersman.core.rounding import TINY, UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning.bellman import GREEDY, Bellman, Exploring
from steersman.planning.bracketed import Bracketed
from steersman.planning.checker import SAFETY, image_error
from steersman.planning.exploring import exploring_chances
from steersman.planning.search import WORK_BETWEEN_CHECKS
from steersman.planning.solution import Criterion, Solution
from steersman.planning.task import Task
from steersman.planning.transient import Bounds

MAX_STORED = 4 << 30  # bytes, of the values or the actions of every step


@dataclass(frozen=True)
class Induction:
    """The backups of one problem, from its last values, as if maximising."""

    dynamics: Dynamics
    rounding: Rounding
    criterion: Criterion
    rule: Exploring
    last: Floats

    def bellman(self) -> Bellman:
        sign = self.criterion.sign if self.criterion.kind == "reward" else 0.0
        return Bellman(self.dynamics, self.criterion.discount, sign, rule=self.rule)

    def backwards(self) -> Iterator[tuple[Floats, Indices]]:
        """The values and the choices of each step, from the last one."""
        bellman, v = self.bellman(), self.last
        for _ in range(self.criterion.horizon or 0):
            v, choices, *_ = bellman.backup(v)
            yield v, choices

    def run(self, steps: int, progress: Progress) -> tuple[Floats, float]:
        """The values with so many steps to go, and the most that they can be off."""
        bellman, v, error, done = self.bellman(), self.last, 0.0, 0
        while done < steps:
            progress.bar(done, steps, "steps")
            times = min(1 + done // 4, steps - done, 1 + WORK_BETWEEN_CHECKS // (bellman.work + 20))
            ahead = bellman.repeat(v, 1)
            # T is a non-expansion, so no later step moves the values further than this one.
            size = SAFETY * float(abs(v).max() + times * abs(ahead - v).max())
            v, done = bellman.repeat(ahead, times - 1), done + times
            stay = min(times, 1 / (1 - bellman.discount) if bellman.discount < 1 else times)
            error = error * bellman.discount**times + stay * self.slack(bellman, size)
        return v, SAFETY * error

    def slack(self, bellman: Bellman, size: float) -> float:
        if not math.isfinite(size):
            raise InputError("the rewards are so large that the values overflow float64")
        return image_error(bellman, self.rounding, size, size)

    @cached_property
    def one_sign(self) -> bool:
        paid = self.bellman().sign * self.dynamics.rewards
        low = min(paid.min(initial=0), self.last.min())
        high = max(paid.max(initial=0), self.last.max())
        return (low >= 0 or high <= 0) and not self.rule.temperature

    def bracket(self, v: Floats, error: float, steps: int) -> tuple[Floats, Floats]:
        """With rewards of one sign nothing cancels, and each value's error is a share of itself."""
        radius, rounding = np.full(len(v), error + 4 * UNIT * float(abs(v).max())), self.rounding
        if self.one_sign and self.rule == GREEDY:
            share = math.expm1(
                steps * (rounding.row + rounding.relative + (rounding.terms + 4) * UNIT)
            )
            unsure = 0.0 if self.criterion.kind == "reach" else rounding.absolute
            relative = SAFETY * (share * abs(v) + steps * (unsure + self._underflow(steps)))
            radius = np.minimum(radius, relative) if share < 1e-4 else radius
        radius[self.dynamics.is_terminal | (steps == 0)] = 0.0
        return v - radius, v + radius

    def _underflow(self, steps: int) -> float:
        rows, sizes = self.dynamics.rows, abs(np.append(self.dynamics.rewards, self.last))
        p = rows.probabilities.min(where=rows.probabilities > 0, initial=1.0)
        least = (
            sizes.min(where=sizes > 0, initial=1.0) * (p * (self.criterion.discount or 1)) ** steps
        )
        return 0.0 if least > 1e-290 else TINY


class StepPolicy(Policy):
    """A policy that depends on the step. As a mapping, it is that of the first step."""

    def __init__(self, first: Policy, induction: Induction) -> None:
        super().__init__(first.mdp, first.weights)
        self.horizon, self._induction = induction.criterion.horizon or 0, induction

    def at(self, step: int) -> Policy:
        """The policy after `step` steps have been taken."""
        step, induction = checks.whole("step", step, 0, self.horizon - 1), self._induction
        if induction.rule != GREEDY:
            ahead = induction.run(self.horizon - 1 - step, Progress(False))[0]
            return _exploring(self.mdp, induction, ahead)
        pairs = self.mdp.dynamics.state_ptr[:-1] + self._choices[step]
        return Policy.taking(self.mdp, pairs[~self.mdp.is_terminal])

    @cached_property
    def _choices(self) -> np.ndarray:
        kind = np.min_scalar_type(np.diff(self.mdp.dynamics.state_ptr).max())
        table = _room((self.horizon, self.mdp.n_states), kind)
        for row, (_, choices) in zip(table[::-1], self._induction.backwards(), strict=True):
            row[:] = choices
        return table


@dataclass(frozen=True, eq=False, repr=False)
class Staged(Bracketed):
    """The solution for the first step of a finite horizon, which can give the later ones."""

    _induction: Induction
    _ahead: tuple[Floats, Floats]

    @cached_property
    def step_values(self) -> Floats:
        """[step, state]: the value after so many steps. The last row has the terminal values."""
        if isinstance(self.evaluated, StepPolicy):
            raise InputError(
                "step_values is for an optimum, or a policy that is the same each step"
            )
        table = _room((1 + (self.criterion.horizon or 0), self.model.n_states), np.float64)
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
        if self._induction.rule == GREEDY:
            return StepPolicy(super()._policy(mdp), self._induction)
        ahead = self._ahead[0] / 2 + self._ahead[1] / 2
        return StepPolicy(_exploring(mdp, self._induction, ahead), self._induction)

    @property
    def _next(self) -> tuple[Floats, Floats]:
        return self._ahead


def solve_horizon(task: Task, last: Floats) -> Solution:
    criterion, steps = task.criterion, task.criterion.horizon or 0
    last = np.where(criterion.ends(task.model), 0.0, criterion.sign * last)
    if criterion.kind == "reach":
        last[criterion.target] = criterion.sign
    rule = GREEDY if task.policy else criterion.rule
    induction = Induction(*task.solved(), criterion, rule, last)
    if isinstance(task.policy, StepPolicy):
        v, error, induction = _following(task, task.policy, induction)
    else:
        v, error = induction.run(max(steps - 1, 0), task.progress)
    ahead, bellman = induction.bracket(v, error, max(steps - 1, 0)), induction.bellman()
    first, choices, *_ = bellman.backup(v)
    error += induction.slack(bellman, float(max(abs(v).max(), abs(first).max())))
    lower, upper = induction.bracket(first if steps else v, error, steps)
    if criterion.kind == "reach":
        _snap(task, induction, lower, upper)
    bounds = Bounds(lower, upper, task.model.dynamics.state_ptr[:-1] + choices, steps)
    each = induction.one_sign and induction.rule == GREEDY
    tolerance = task.tolerance._replace(
        each=each, floor=2 * (steps * induction.rounding.absolute if each else error)
    )
    solver = partial(solve_horizon, last=criterion.sign * last)
    return Staged.proven(task, bounds, tolerance, solver, induction, ahead)


def _following(task: Task, policy: StepPolicy, first: Induction) -> tuple[Floats, float, Induction]:
    """The values after the first step, of a policy that changes from step to step."""
    steps, v, error, rounding = task.criterion.horizon or 0, first.last, 0.0, first.rounding
    if policy.horizon != steps:
        raise InputError(f"the policy is for a horizon of {policy.horizon}, not {steps}")
    for step in range(steps - 1, 0, -1):
        task.progress.bar(steps - step, steps, "steps")
        chain = Induction(
            *replace(task, policy=policy.at(step)).solved(), task.criterion, GREEDY, v
        )
        v, slack = chain.run(1, Progress(False))
        error, rounding = error + slack, Rounding._make(map(max, rounding, chain.rounding))
    return (
        v,
        error,
        _Varying(first.dynamics, rounding, task.criterion, GREEDY, first.last, task.model.dynamics),
    )


@dataclass(frozen=True)
class _Varying(Induction):
    """The first step's chain, which says nothing of the rewards and chances of the later ones."""

    whole: Dynamics

    @cached_property
    def one_sign(self) -> bool:
        return Induction(
            self.whole, self.rounding, self.criterion, self.criterion.rule, self.last
        ).one_sign

    def _underflow(self, steps: int) -> float:
        return TINY


def _snap(task: Task, induction: Induction, lower: Floats, upper: Floats) -> None:
    """A chance is exactly 1 where the chance to fail, which keeps its relative accuracy, is 0."""
    sign, steps = task.criterion.sign, task.criterion.horizon or 0
    for side in (lower, upper):
        side.clip(min(sign, 0), max(sign, 0), out=side)
    if (
        not isinstance(induction, _Varying)
        and ((upper if sign > 0 else lower) == sign)[lower < upper].any()
    ):
        failing = replace(induction, last=induction.last - sign)
        least, most = failing.bracket(*failing.run(steps, task.progress), steps)
        sure = (least == 0) & (most == 0)
        lower[sure] = upper[sure] = sign


def _exploring(mdp: MDP, induction: Induction, ahead: Floats) -> Policy:
    bellman = Bellman(
        mdp.dynamics, induction.criterion.discount, induction.criterion.sign, rule=induction.rule
    )
    return Policy(mdp, exploring_chances(bellman, ahead))


def _room(shape: tuple[int, int], kind: Any) -> np.ndarray:
    if math.prod(shape) * np.dtype(kind).itemsize > MAX_STORED:
        raise InputError(f"{shape[0]:,} steps of {shape[1]:,} states pass the limit of 4 GiB")
    return np.empty(shape, kind)
