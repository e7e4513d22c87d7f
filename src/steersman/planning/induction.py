"""Backward induction, and bounds on its rounding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.core.errors import InputError
from steersman.core.progress import Progress
from steersman.core.rounding import TINY, UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.policy import StepPolicy
from steersman.planning.bellman import GREEDY, Bellman, Exploring
from steersman.planning.checker import SAFETY, directed, image_error
from steersman.planning.search import WORK_BETWEEN_CHECKS
from steersman.planning.solution import Criterion
from steersman.planning.task import Task
from steersman.planning.tolerance import Bounds, Tolerance

# Rounding can take one allowance from the raised values and add one to the plain ones. The third
# then shows in their difference, which so bounds the error of the plain values on both sides.
MARGIN = 3


class Run(NamedTuple):
    first: Floats  # the values of the first step
    ahead: Floats  # and of the second
    choices: Indices
    error: float  # the most that either can be off


@dataclass(frozen=True)
class Induction:
    """The backups of one problem, from its last values, as if maximising."""

    dynamics: Dynamics
    rounding: Rounding
    criterion: Criterion
    rule: Exploring
    last: Floats

    @property
    def steps(self) -> int:
        return self.criterion.horizon or 0

    def bellman(self, margin: float = 0) -> Bellman:
        sign = self.criterion.sign if self.criterion.kind == "reward" else 0.0
        plain = Bellman(self.dynamics, self.criterion.discount, sign, rule=self.rule)
        return directed(plain, self.rounding, margin) if margin else plain

    def backwards(self, margin: float = 0) -> Iterator[tuple[Floats, Indices]]:
        """The values and the choices of each step, from the last one."""
        bellman, v = self.bellman(margin), self.last
        for _ in range(self.steps):
            v, choices, *_ = bellman.backup(v)
            yield v, choices

    def bounds(self, tolerance: Tolerance, progress: Progress) -> tuple[Bounds, Bounds]:
        """On the values of the first two steps. If need be, a second run finds each one's error."""
        plain = self.run(progress)
        found = self._around(plain, *(self._radius(v, plain.error) for v in plain[:2]))
        if tolerance.is_met(found[0]):
            return found
        raised = self.run(progress, MARGIN)
        radii = SAFETY * (raised.first - plain.first), SAFETY * (raised.ahead - plain.ahead)
        first, ahead = self._around(plain, *radii)
        # Each step adds a share of the |reward| still to come.
        sizes = radii[0] / (4 * self.steps * self.bellman(MARGIN).padding)
        return first._replace(sizes=sizes), ahead

    def run(self, progress: Progress, margin: float = 0) -> Run:
        bellman, v, error, done = self.bellman(margin), self.last, 0.0, 0
        while done < self.steps - 1:
            progress.bar(done, self.steps, "steps")
            affordable = 1 + WORK_BETWEEN_CHECKS // (bellman.work + 20)
            times = min(1 + done // 4, self.steps - 1 - done, affordable)
            ahead = bellman.repeat(v, 1)
            # T is a non-expansion, so no later step moves the values further than this one.
            size = SAFETY * float(abs(v).max() + times * abs(ahead - v).max())
            v, done = bellman.repeat(ahead, times - 1), done + times
            stay = min(times, 1 / (1 - bellman.discount) if bellman.discount < 1 else times)
            error = error * bellman.discount**times + stay * self._slack(bellman, size)
        first, choices, *_ = bellman.backup(v)
        error += self._slack(bellman, float(max(abs(v).max(), abs(first).max())))
        return Run(first if self.steps else v, v, choices, SAFETY * error)

    def _slack(self, bellman: Bellman, size: float) -> float:
        if not math.isfinite(size):
            raise InputError("the rewards are so large that the values overflow float64")
        return image_error(bellman, self.rounding, size, size)

    def _around(self, run: Run, *radii: Floats) -> tuple[Bounds, Bounds]:
        found = []
        values = run.first, run.ahead
        for steps, v, radius in zip((self.steps, self.steps - 1), values, radii, strict=True):
            exact = self.dynamics.is_terminal | (steps <= 0)
            radius = np.where(exact, 0.0, radius + 2 * UNIT * abs(v))
            found.append(Bounds(v - radius, v + radius, run.choices, self.steps))
        return found[0], found[1]

    def _radius(self, v: Floats, error: float) -> Floats:
        """With rewards of one sign nothing cancels, and each value's error is a share of itself."""
        rounding = self.rounding
        share = self.steps * (rounding.row + rounding.relative + (rounding.terms + 4) * UNIT)
        if not (self._is_of_one_sign and share < 1e-4):
            return np.full(len(v), error)
        unsure = 0.0 if self.criterion.kind == "reach" else rounding.absolute
        return np.minimum(
            error, SAFETY * (share * abs(v) + self.steps * (unsure + self._underflow))
        )

    @cached_property
    def _is_of_one_sign(self) -> bool:
        paid = self.bellman().sign * self.dynamics.rewards
        low = min(paid.min(initial=0), self.last.min())
        high = max(paid.max(initial=0), self.last.max())
        return bool(low >= 0 or high <= 0) and self.rule == GREEDY

    @cached_property
    def _underflow(self) -> float:
        rows, sizes = self.dynamics.rows, abs(np.append(self.dynamics.rewards, self.last))
        p = rows.probabilities.min(where=rows.probabilities > 0, initial=1.0)
        decay = (p * (self.criterion.discount or 1)) ** self.steps
        return 0.0 if sizes.min(where=sizes > 0, initial=1.0) * decay > 1e-290 else TINY


@dataclass(frozen=True)
class Following(Induction):
    """Under a policy that changes from step to step. `dynamics` is the chain of the first step."""

    task: Task
    policy: StepPolicy

    @classmethod
    def of(cls, task: Task, policy: StepPolicy, last: Floats) -> Self:
        if policy.horizon != task.criterion.horizon:
            raise InputError(
                f"the policy is for a horizon of {policy.horizon}, not {task.criterion.horizon}"
            )
        task = replace(task, policy=policy.first, progress=Progress(False))
        return cls(*task.solved(), task.criterion, GREEDY, last, task, policy)

    def backwards(self, margin: float = 0) -> Iterator[tuple[Floats, Indices]]:
        v = self.last
        for step in reversed(range(self.steps)):
            chain, rounding = replace(self.task, policy=self.policy.at(step)).solved()
            bellman = replace(self, dynamics=chain, rounding=rounding).bellman(margin)
            v, choices, *_ = bellman.backup(v)
            yield v, choices

    def run(self, progress: Progress, margin: float = 0) -> Run:
        first = ahead = self.last
        for done, (v, _) in enumerate(self.backwards(margin)):
            progress.bar(done, self.steps, "steps")
            first, ahead = v, first
        return Run(first, ahead, np.zeros(len(first), np.uint32), math.inf)

    @cached_property
    def _is_of_one_sign(self) -> bool:
        return False  # the first step says nothing of the later ones
