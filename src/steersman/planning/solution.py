"""The answer to a solve, with what is proven about it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.core.arrays import Floats, Indices, Integers, Mask, frozen
from steersman.core.errors import InputError
from steersman.core.estimates import Estimate
from steersman.core.rounding import UNIT, weighted_means
from steersman.core.shown import Shown
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning.bellman import GREEDY, Exploring
from steersman.planning.checker import SAFETY
from steersman.planning.contrast import Contrast
lazy from steersman.planning.sampling_error import SamplingError, sampling_error
lazy from steersman.views.frames import q_frame, solution_frame
lazy from steersman.views.plots.backups import backup
lazy from steersman.views.plots.states import of_solution
lazy from steersman.views.summary import solution_page


class Iterate(NamedTuple):
    """One step of a recorded solve: the method's own values, and the answer that they prove."""

    iteration: int
    values: Floats
    solution: Solution


@dataclass(frozen=True, eq=False)
class Criterion:
    """What was asked."""

    kind: str  #: "reward", "reach" or "average"
    discount: float = 1.0
    minimize: bool = False
    horizon: int | None = None
    rule: Exploring = GREEDY
    target: Mask | None = None  #: the states of `until=`, or those to reach
    avoid: Mask | None = None

    @property
    def sign(self) -> float:
        return -1.0 if self.minimize else 1.0

    def ends(self, model: Model) -> Mask:
        """The states in which the episode is over."""
        ends = model.is_terminal
        for mask in self.target, self.avoid:
            ends = ends if mask is None else ends | mask
        return ends


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Shown):
    """Values with proven bounds, and the actions that go with them.

    Arrays over states are in the order of `model.states`, and arrays over state-action pairs
    in that of `model.pairs`. They are read-only, and computed when first asked for.
    """

    model: Model
    criterion: Criterion
    evaluated: Policy | None  #: the policy that `evaluate` was given
    method: str
    iterations: int
    converged: bool  #: False only where `NotConverged` carries it, and for early iterates
    tolerance: float  #: the largest error that was allowed in any state
    history: tuple[Iterate, ...]  #: the iterates, if `record=True`

    @property
    def discount(self) -> float:
        """γ, which is 1 where nothing is discounted."""
        return self.criterion.discount

    @property
    def minimize(self) -> bool:
        """Whether the rewards were treated as costs."""
        return self.criterion.minimize

    @cached_property
    def values(self) -> Floats:
        """v(s): the middle of the bounds."""
        raise NotImplementedError

    @cached_property
    def lower(self) -> Floats:
        """For each state, a number that the true value is proven not to be below."""
        raise NotImplementedError

    @cached_property
    def upper(self) -> Floats:
        """For each state, a number that the true value is proven not to be above."""
        raise NotImplementedError

    @cached_property
    def errors(self) -> Floats:
        """For each state, the most by which its entry of `values` can be off."""
        raise NotImplementedError

    @cached_property
    def error_bound(self) -> float:
        """No entry of `values`, nor `start_value`, is further than this from the truth."""
        raise NotImplementedError

    @cached_property
    def loss_bound(self) -> float:
        """The most by which `policy` can fall short of an optimal one, from any state."""
        raise NotImplementedError

    @cached_property
    def q(self) -> Floats:
        """q(s, a) for each pair: the value of taking a once, and then going on as `values` do."""
        raise NotImplementedError

    @cached_property
    def advantage(self) -> Floats:
        """q(s, a) − v(s) for each pair."""
        raise NotImplementedError

    @cached_property
    def is_best(self) -> Mask:
        """For each pair, whether the bounds allow that its q is the best of its state."""
        raise NotImplementedError

    @cached_property
    def _chosen(self) -> Integers:
        """The best pair of each state that has any."""
        raise NotImplementedError

    @cached_property
    def start_value(self) -> float:
        """The expected value under the model's start distribution."""
        start, values = self.model.start, self.values
        if len(infinite := values[np.isinf(values) & (start > 0)]):
            return float(infinite[0]) if (infinite == infinite[0]).all() else float("nan")
        everything, mean = frozen(np.array([0, len(start)], np.uint32)), np.empty(1)
        weighted_means(everything, start, values, mean, 0, 1)
        return float(mean[0])

    @cached_property
    def start_error(self) -> float:
        """The most by which `start_value` can be off."""
        start, sizes = self.model.start, np.nan_to_num(abs(self.values), posinf=0.0)
        errors = (self.errors + 8 * UNIT * sizes)[start > 0]  # with the rounding of the mean
        return min(self.error_bound, SAFETY * float(errors @ start[start > 0]))

    @cached_property
    def policy(self) -> Policy | None:
        """A policy that earns the values, or the one that was evaluated. None for an MRP."""
        if self.evaluated is not None or not isinstance(self.model, MDP):
            return self.evaluated
        return self._policy(self.model)

    def _policy(self, mdp: MDP) -> Policy:
        return Policy.taking(mdp, self._chosen)

    @cached_property
    def choices(self) -> Integers:
        """For each state, the position of its `action` in `model.actions`, or −1 if it has none."""
        choices = np.full(self.model.n_states, -1)
        if self.evaluated is not None:
            choices[:] = self.evaluated.choices
        elif isinstance(self.model, MDP):
            choices[~self.model.is_terminal] = self.model.pair_actions[self._chosen]
        return frozen(choices)

    @property
    def sampling_interval(self) -> Estimate | None:
        """For an estimated model: a 95% interval for what `policy` really earns from the start.

        It allows for a policy that was chosen on the same log, so it may be lopsided. A side that
        the log cannot bound is infinite. It is None for a horizon, an average or exploring.

        >>> import steersman as st
        >>> bets = {"state": "bet", "next_state": "end", "reward": [0, 1], "count": [60, 40]}
        >>> print(st.solve(st.MRP.from_table(bets), 1).sampling_interval)
        0.40 ± 0.10
        """
        return None if self.sampling_error is None else self.sampling_error.interval

    @cached_property
    def sampling_error(self) -> SamplingError | None:
        """`sampling_interval`, with what went into it and what would close an infinite side."""
        return sampling_error(self)

    def value(self, state: Hashable) -> float:
        """v(state), by its name."""
        return float(self.values[self.model.states.index(state)])

    def q_value(self, state: Hashable, action: Hashable) -> float:
        """q(state, action), by their names."""
        if not isinstance(self.model, MDP):
            raise InputError("an MRP has no actions; use value(state)")
        return float(self.q[self.model.pair(state, action)])

    def action(self, state: Hashable) -> Any:
        """What `policy` does or, if it explores, prefers. None if the state is terminal, or an
        evaluated policy draws lots there."""
        choice = self.choices[self.model.states.index(state)]
        return None if choice < 0 else self.model.actions[choice]

    def best_actions(self, state: Hashable) -> list[Any]:
        """The actions that the bounds cannot rule out as having the best q."""
        pairs = self.model.pairs_in(state)
        if not isinstance(self.model, MDP):
            return []
        return [self.model.actions[a] for a in self.model.pair_actions[pairs][self.is_best[pairs]]]

    def to_frame(self) -> pl.DataFrame:
        """A row for each state: state, value, lower, upper, action, best_actions."""
        return solution_frame(self)

    def q_frame(self) -> pl.DataFrame:
        """A row for each pair: state, action, q, advantage, best, and the policy's probability."""
        return q_frame(self)

    def against(self, other: Solution) -> Contrast:
        """How much better `policy` is than another, evaluated by the same criterion."""
        return Contrast(self, other)

    def plot(
        self,
        kind: str = "values",
        ax: Axes | None = None,
        *,
        position: Callable[[Any], Any] | None = None,
    ) -> Axes:
        """Draw the "values", the "policy", or the "bounds" of a solve with `record=True`.

        States that are numbers, or pairs of them, are drawn over those; with actions such as "N"
        or "up", as a grid world. For others, `position(state)` may give one number or two, or None
        to leave the state out.
        """
        return of_solution(ax, self, kind, position)

    def plot_backup(self, state: Hashable, action: Hashable = None, ax: Axes | None = None) -> Axes:
        """Draw the backup diagram of v(state) or q(state, action), with its numbers."""
        return backup(ax, self, state, action)

    def __repr__(self) -> str:
        if self.model.counts is not None:
            about = self.sampling_interval or f"{self.start_value:.3g}"
            return f"<Solution of an estimated model, with start value about {about}>"
        return f"<Solution with start value {self.start_value:.7g} ± {self.start_error:.1e}>"

    def _page(self) -> Any:
        return solution_page(self)

    def _signed(self, values: Floats) -> Floats:
        return 0.0 - values if self.minimize else values + 0.0

    def _best_of_state(self, q: Floats) -> Floats:
        """For each pair, the largest q of its state."""
        starts: Indices = self.model.dynamics.state_ptr[:-1][~self.model.is_terminal]
        return np.repeat(np.maximum.reduceat(q, starts), np.diff(starts, append=len(q)))
