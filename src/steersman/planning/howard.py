"""Policy iteration (Howard 1960) on the padded advantages, in part of a transient problem.

The values are expansions, and each evaluation only corrects them, so it may be inexact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steersman.core import expansions
from steersman.core.arrays import Floats, Indices, frozen
from steersman.core.jit import kernel
from steersman.core.threads import in_parallel, shares
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.advantages import advantage
from steersman.planning.graph import Graph
from steersman.planning.improvement import Improvement
from steersman.planning.linear import LinearSolver
from steersman.planning.tolerance import NEGLIGIBLE, OVERFLOW, TOO_LARGE, TOO_LONG

PATIENCE = 50  # evaluations of one policy; each gains seven orders of magnitude or more
LARGE = 2000  # states
MANY = 500  # rounds
INDIFFERENCE = 32  # times the leeway: a lower bound need not chase the actions that tie so nearly
ASTRAY = 0.01  # an upper bound that is this share above the lower is of no use


class StalledError(Exception):
    """The search cannot go on at this precision. The message is the cause, if none is finer."""


class Padding(NamedTuple):
    """What is added to each advantage. All are negative for a lower bound."""

    share: float  # of the magnitudes of its terms
    resolution: float  # of |v(s)|
    absolute: float


class Part:
    """Some whole components, as a model of their own in which every earlier state is the end."""

    def __init__(self, model: Dynamics, states: slice) -> None:
        self.states, self.first_pair = states, model.state_ptr[states.start]
        last = model.state_ptr[states.stop]
        pairs = slice(self.first_pair, last)
        begin, end = model.rows.begin[pairs], model.rows.end[pairs]
        outcomes, before = slice(begin[0], end[-1]), np.uint32(states.start - 1)
        successors = np.maximum(model.rows.successors[outcomes], before) - before
        parts = begin - begin[0], end - begin[0], successors, model.rows.probabilities[outcomes]
        state_ptr = model.state_ptr[states.start - 1 : states.stop + 1].clip(self.first_pair)
        self.model = Dynamics(
            frozen(state_ptr - self.first_pair),
            model.rewards[pairs],
            model.row_of[: len(begin)],
            Rows._make(map(frozen, (*parts, NO_REWARDS))),
        )
        self.improvement = Improvement(Graph(self.model))
        on_trial = len(state_ptr) > LARGE and bool(self.model.rewards.all())
        self.solver = LinearSolver(self.model, on_trial=on_trial)

    def own(self, chosen: Indices) -> Indices:
        """A policy of the whole model, in this one's pairs."""
        return np.append(np.uint32(0), chosen[self.states] - self.first_pair)


@dataclass
class PolicyIteration:
    """One search, which changes `v` and `policy` in place. The policy has the part's own pairs."""

    model: Dynamics
    part: Part
    padding: Padding
    v: Floats
    policy: Indices

    def rounds(self) -> Iterator[float]:
        """Yields the size of the residual, until the padding absorbs every advantage."""
        solver, began, idle = self.part.solver, self._values.copy(), 0
        for rounds in range(1, MANY + len(self.policy)):
            advantages, leeway = self._advantages()
            evaluated = (abs(own := advantages[self.policy[1:]]) <= leeway[self.policy[1:]]).all()
            margins = leeway * (1 if self.padding.share > 0 else INDIFFERENCE)
            if evaluated and (advantages <= margins).all():
                return
            yield (size := max(float(advantages.max()), -float(own.min())))
            if self._is_astray(began):
                raise StalledError(TOO_LONG)
            if not math.isfinite(size):
                raise StalledError(OVERFLOW)
            before = self.policy.copy()
            # Among near ties, an error in the evaluation could choose a policy that hardly ends.
            if evaluated or not solver.is_exact:
                self.policy[:] = self.part.improvement.greedy(before, advantages, margins)
            idle = idle + 1 if np.array_equal(before, self.policy) else 0
            if idle and evaluated:  # a cycle gains, if only its padding
                raise StalledError(TOO_LONG)
            if idle > PATIENCE or (rounds > MANY and not solver.is_exact):
                if not solver.try_harder():
                    break
                idle = 0
            if solver.is_exact and evaluated and self._leap(before, advantages):
                advantages, leeway = self._advantages()
            self._evaluate(before, advantages, leeway, idle)
        raise StalledError(TOO_LONG if solver.is_exact else TOO_LARGE)

    def choose_first_policy(self) -> None:
        """With no costs, the sweeps so far have found real paths to reward, and can be followed."""
        improvement = self.part.improvement
        self.policy = improvement.heading_for_the_end()
        if self.padding.share > 0 or self.part.model.rewards.min() >= 0:
            self.policy = improvement.greedy(self.policy, *self._advantages())

    def restart(self) -> None:
        """Evaluate from 0, and then again for the padding, which depends on the values."""
        self.v[:, self.part.states] = 0.0
        for _ in range(2):
            self._add(self._correction(self.policy, self._advantages()[0]))

    @property
    def _values(self) -> Floats:
        return self.v[0, self.part.states]

    def _is_astray(self, lower: Floats) -> bool:
        """Whether a policy is collecting the upper bound's padding without limit."""
        far = ASTRAY * abs(lower).max() + NEGLIGIBLE
        return self.padding.share > 0 and not abs(self._values - lower).max() <= far

    def _evaluate(self, before: Indices, advantages: Floats, leeway: Floats, idle: int) -> None:
        """It passes over what is settled, so that ever smaller residuals have their turn."""
        kept = before[1:]
        advantages[kept[abs(advantages[kept]) <= leeway[kept] / 2]] = 0.0
        self._add(x := self._correction(self.policy, advantages, idle))
        if self.part.solver.is_exact and (abs(x[0, 1:]) > 1e6 * abs(self._values)).any():
            self.restart()  # some value has lost its digits to cancellation

    def _leap(self, before: Indices, advantages: Floats) -> bool:
        """Try a bolder policy, and keep it wherever it earns more. Returns whether it does."""
        improvement = self.part.improvement
        if (bold := improvement.extrapolated(before, self.policy, advantages)) is None:
            return False
        x = self._correction(bold, advantages)
        self._add(x * (risen := x[0] > 0))
        self.policy[:] = improvement.accepted(self.policy, bold, risen)
        return True

    def _correction(self, policy: Indices, advantages: Floats, idle: int = 0) -> Floats:
        # The leak keeps x finite where a policy takes more steps than the resolution allows.
        self.part.solver.follow(
            policy - self.part.model.state_ptr[:-1], abs(self.padding.resolution)
        )
        return self.part.solver.solve(np.append(0.0, advantages[policy[1:]]), len(self.v), idle)

    def _add(self, x: Floats) -> None:
        expansions.add_all(self.v, self.part.states.start, x)

    def _advantages(self) -> tuple[Floats, Floats]:
        """Padded; and how far each may be from 0, and still pass the checker."""
        own = self.part.model
        advantages, leeway = np.empty((2, len(own.rewards)))
        args = self.model, self.padding, self.v, self.part.states.start, advantages, leeway
        in_parallel(_padded, shares(own.state_ptr[1:], len(own.rows.successors)), *args)
        return advantages, leeway


@kernel
def _padded(
    model: Dynamics,
    padding: Padding,
    v: Floats,
    first: int,
    advantages: Floats,
    leeway: Floats,
    start: int,
    stop: int,
) -> None:
    for s in range(first + start, first + stop):
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            total, size, _ = advantage(model, s, pair, v)
            pad = padding.share * size + padding.resolution * abs(v[0, s]) + padding.absolute
            own = pair - model.state_ptr[first]
            advantages[own], leeway[own] = total + pad, abs(pad) / 2
