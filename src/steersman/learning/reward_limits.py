"""What a model's rewards allow a policy to earn, in outcomes that the episodes have not shown.

An estimate never uses these limits. Its interval does.
"""

import math
from functools import cached_property

import numpy as np

from steersman.core.arrays import Floats, Mask, owners
from steersman.core.intervals import UNBOUNDED, Limits
from steersman.core.jit import kernel
from steersman.learning.chain_solver import ChainSolver, may_reach
from steersman.learning.transitions import ENDED, Transitions
from steersman.models.base import Model
from steersman.models.dynamics import Dynamics
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning.chains import reachable

SHORT = 100  # steps; a discount that keeps episodes so short needs no closer bound on their length


class RewardLimits:
    """Of the policy with these `weights`, in the states that it may reach before `ends`."""

    def __init__(self, model: Model, weights: Floats, discount: float, ends: Mask) -> None:
        self._model, self._weights, self._discount = model, weights, discount
        taken = model.dynamics.only((weights > 0) & ~ends[model.pair_states])
        self._dynamics = taken.ending_at(~reachable(taken, model.start > 0))
        self._ends = self._dynamics.is_terminal
        self._running, self._final = (
            _overall(*_target_range(self._dynamics, np.where(counted, 0.0, math.nan)))
            for counted in (~self._ends, self._ends)
        )

    @cached_property
    def returns(self) -> Limits:
        """The least and the greatest return."""
        return return_limits(self._running, self._final, self._discount)

    @cached_property
    def values(self) -> Limits:
        """The least and the greatest value: no more than the extreme reward at every step."""
        (least, most), (worst, best) = self._running, self._final
        low = min(worst, 0) + (least * self._duration if least < 0 else 0)
        high = max(best, 0) + (most * self._duration if most > 0 else 0)
        return max(low, self.returns[0]), min(high, self.returns[1])

    def targets(self, values: Floats) -> tuple[Floats, Floats]:
        """By state, the least and the greatest r + γ v(s'). A value of NaN may be any."""
        padded = np.append(values, np.zeros(len(self._ends) - len(values)))
        low, high = (np.where(np.isnan(padded), limit, padded) for limit in self.values)
        least = _target_range(self._dynamics, np.where(self._ends, 0, self._discount * low))[0]
        most = _target_range(self._dynamics, np.where(self._ends, 0, self._discount * high))[1]
        return least[: len(values)], most[: len(values)]

    def n_outcomes(self) -> Floats:
        """By state, over all the actions that the policy may take."""
        dynamics = self._dynamics
        return np.bincount(owners(dynamics.state_ptr), dynamics.lengths(), dynamics.n_states)

    @cached_property
    def _duration(self) -> float:
        """At least the expected discounted length of an episode, from any state."""
        longest, model = 1 / (1 - self._discount) if self._discount < 1 else math.inf, self._model
        if longest <= SHORT or self._final[0] == math.inf:
            return longest
        if isinstance(model, MDP):
            model = model.under(Policy(model, self._weights))
        chain = model.dynamics.ending_at(self._ends)
        if longest == math.inf and not may_reach(chain, self._ends).all():
            return longest
        return float(ChainSolver(chain, self._discount).solve(np.ones(chain.n_states)).max())


def return_limits(running: Limits, final: Limits, discount: float) -> Limits:
    """From the range of the rewards of the steps that end an episode, and that of the others.

    A return is a weighted mean of a final reward and of a running one that is paid for ever.
    """
    least, most = running
    if discount < 1:
        least, most = least / (1 - discount), most / (1 - discount)
    else:
        least, most = -math.inf if least < 0 else least, math.inf if most > 0 else most
    return min(least, final[0]), max(most, final[1])


def observed_limits(seen: Transitions, discount: float) -> Limits:
    """With no model: of the values, if the rewards to come are in the range of those so far."""
    ended = seen.successors == ENDED
    if discount == 1 and not ended.any():
        return UNBOUNDED
    running, final = (np.append(seen.rewards[steps], 0.0) for steps in (~ended, ended))
    return return_limits(_overall(running, running), _overall(final, final), discount)


def settled_states(model: Model, weights: Floats) -> Mask:
    """The terminal states, and those from which the policy will neither end nor be paid again."""
    least, most = _target_range(taken := model.dynamics.only(weights > 0), np.zeros(model.n_states))
    return model.is_terminal | ~may_reach(taken, model.is_terminal | (least < 0) | (most > 0))


def _overall(least: Floats, most: Floats) -> Limits:
    return float(least.min()), float(most.max())


def _target_range(dynamics: Dynamics, ahead: Floats) -> tuple[Floats, Floats]:
    """By state, the least and the greatest r + ahead[s'] that is not NaN."""
    least, most = np.full(dynamics.n_states, math.inf), np.full(dynamics.n_states, -math.inf)
    _widen_to_targets(dynamics, ahead, least, most)
    return least, most


@kernel
def _widen_to_targets(model: Dynamics, ahead: Floats, least: Floats, most: Floats) -> None:
    rows = model.rows
    for s in range(len(least)):
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            for k in range(rows.begin[model.row_of[pair]], rows.end[model.row_of[pair]]):
                reward = rows.rewards[k] if len(rows.rewards) else model.rewards[pair]
                target = reward + ahead[rows.successors[k]]
                least[s], most[s] = np.fmin(least[s], target), np.fmax(most[s], target)
