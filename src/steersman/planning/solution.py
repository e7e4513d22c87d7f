"""The answer to a solve, with what is proven about it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Mask, frozen
from steersman.core.errors import InputError
from steersman.core.rounding import UNIT, weighted_means
from steersman.models.model import MDP, Model
from steersman.models.policy import Policy
from steersman.planning.bellman import Bellman
from steersman.planning.checker import SAFETY, Proof, backup_error, check

if TYPE_CHECKING:
    import polars as pl


class Iterate(NamedTuple):
    """One step of a recorded solve: the method's own values, and the answer that they prove."""

    iteration: int
    values: Floats
    solution: Solution


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Values with proven bounds, and the actions that go with them.

    Arrays over states are in the order of `model.states`, and arrays over state-action pairs
    in that of `model.pairs`. They are read-only, and computed when first asked for.
    """

    model: Model
    discount: float
    minimize: bool
    method: str
    iterations: int
    tolerance: float  #: the error that was asked for, as an absolute one
    evaluated: Policy | None  #: the policy that `evaluate` was given
    history: tuple[Iterate, ...]  #: the iterates, if `record=True`
    _proof: Proof

    @property
    def error_bound(self) -> float:
        """No entry of `values`, nor `start_value`, is further than this from the truth."""
        return self._proof.error

    @property
    def converged(self) -> bool:
        """False only for the solution that `NotConverged` carries, and for early iterates."""
        return self.error_bound <= self.tolerance

    @cached_property
    def values(self) -> Floats:
        """v(s): the middle of the bounds."""
        return self._over_states(self._signed(self._proof.image + self._proof.shift))

    @cached_property
    def lower(self) -> Floats:
        return self._over_states(self.values - self._proof.radius)

    @cached_property
    def upper(self) -> Floats:
        return self._over_states(self.values + self._proof.radius)

    @cached_property
    def start_value(self) -> float:
        """The expected value under the model's start distribution."""
        everything, mean = frozen(np.array([0, self.model.n_states], np.uint32)), np.empty(1)
        weighted_means(everything, self.model.start, self.values, mean, 0, 1)
        return float(mean[0])

    @cached_property
    def q(self) -> Floats:
        """q(s, a) for each pair: the value of taking a once, and then going on as `values` do."""
        return frozen(self._signed(self._lookahead + self._proof.shift))

    @cached_property
    def advantage(self) -> Floats:
        """q(s, a) − v(s) for each pair."""
        return frozen(self._signed(self._lookahead - self._proof.image[self.model.pair_states]))

    @cached_property
    def is_best(self) -> Mask:
        """For each pair, whether the bounds allow that its q is the best of its state."""
        # The bounds on q are those on v. Each of two q's may be off, and in opposite directions.
        return frozen(self._within(2 * (self._proof.radius + self._slack_of_q)))

    @cached_property
    def policy(self) -> Policy | None:
        """An optimal deterministic policy, or the one that was evaluated. None for an MRP."""
        if self.evaluated is not None or not isinstance(self.model, MDP):
            return self.evaluated
        # The first of the actions that tie within rounding, so that noise does not choose.
        tied = np.flatnonzero(self._within(self._margin))
        weights = np.zeros(self.model.n_pairs)
        weights[tied[np.diff(self.model.pair_states[tied].astype(int), prepend=-1) > 0]] = 1
        return Policy(self.model, weights)

    @cached_property
    def loss_bound(self) -> float:
        """The most by which `policy` can fall short of an optimal one, from any state."""
        own, best = self._proof, self._optimal
        if not isinstance(self.model, MDP):
            return 0.0
        if self.evaluated is None:
            return SAFETY * (2 * own.radius + self._margin / (1 - self.discount))
        upper, lower = best.image + best.shift, own.image + own.shift
        return SAFETY * (max(float((upper - lower).max()), 0.0) + best.radius + own.radius)

    def value(self, state: Hashable) -> float:
        return float(self.values[self.model.states.index(state)])

    def q_value(self, state: Hashable, action: Hashable) -> float:
        if not isinstance(self.model, MDP):
            raise InputError("an MRP has no actions; use value(state)")
        return float(self.q[self.model.pair(state, action)])

    def action(self, state: Hashable) -> Any:
        """What `policy` does in a state: None if that is terminal, or the policy draws lots."""
        s = self.model.states.index(state)
        choice = -1 if self.policy is None else self.policy.choices[s]
        return None if choice < 0 else self.model.actions[choice]

    def best_actions(self, state: Hashable) -> list[Any]:
        """The actions that the bounds cannot rule out as having the best q."""
        pairs = self.model.pairs_in(state)
        if not isinstance(self.model, MDP):
            return []
        return [self.model.actions[a] for a in self.model.pair_actions[pairs][self.is_best[pairs]]]

    def to_frame(self) -> pl.DataFrame:
        """A row for each state: state, value, lower, upper, action, best_actions."""
        from steersman.views.frames import solution_frame

        return solution_frame(self)

    def q_frame(self) -> pl.DataFrame:
        """A row for each pair: state, action, q, advantage, best."""
        from steersman.views.frames import pair_frame

        return pair_frame(self.model, q=self.q, advantage=self.advantage, best=self.is_best)

    def __repr__(self) -> str:
        return f"<Solution with start value {self.start_value:.7g} ± {self.error_bound:.1e}>"

    def __str__(self) -> str:
        from steersman.views.summary import summary

        return summary(self)

    def _bellman(self) -> Bellman:
        return Bellman(self.model.dynamics, self.discount, -1.0 if self.minimize else 1.0)

    @cached_property
    def _lookahead(self) -> Floats:
        """q, less the shift, and as if maximising."""
        with np.errstate(over="ignore"):
            return self._bellman().q(self._proof.candidate)

    @cached_property
    def _optimal(self) -> Proof:
        """What the same candidate proves about the optimal values."""
        if self.evaluated is None:
            return self._proof
        return check(self._bellman(), self.model.rounding, self._proof.candidate)

    @cached_property
    def _best_lookahead(self) -> Floats:
        """For each pair, the largest `_lookahead` of its state."""
        starts = self.model.dynamics.state_ptr[:-1][~self.model.is_terminal]
        best = np.maximum.reduceat(self._lookahead, starts)
        return np.repeat(best, np.diff(starts, append=self.model.n_pairs))

    @cached_property
    def _slack_of_q(self) -> float:
        ahead = self.discount * float(abs(self._proof.candidate).max())
        size = float(abs(self._best_lookahead).max())
        return backup_error(self.model.rounding, ahead, size) + UNIT * size

    @property
    def _margin(self) -> float:
        return 4 * self._proof.slack

    def _within(self, margin: float) -> Mask:
        return self._best_lookahead - self._lookahead <= margin

    def _signed(self, values: Floats) -> Floats:
        return 0.0 - values if self.minimize else values

    def _over_states(self, values: Floats) -> Floats:
        values[self.model.is_terminal] = 0.0
        return frozen(values)
