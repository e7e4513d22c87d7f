"""Proves bounds state by state, from the advantage of each pair at γ = 1:

    A(s, a) = r(s, a) + Σ p(s' | s, a) [ v(s') − v(s) ]

Its rounding error is a share of the differences, not of the values, so it does not add up over the
many steps in which a value hardly changes. v is an array of expansions. No fast-math here.
"""

import numpy as np

from steersman.core import expansions
from steersman.core.arrays import Floats, Indices
from steersman.core.jit import inline, kernel, signed
from steersman.core.rounding import TINY, UNIT
from steersman.core.threads import in_parallel, shares
from steersman.models.dynamics import Dynamics, Rounding
from steersman.planning.checker import SAFETY


@inline
def advantage(model: Dynamics, s: int, pair: int, v: Floats) -> tuple[float, float, float]:
    """A(s, a); the sum of the magnitudes of its terms; and what was lost from the differences."""
    rows, row = model.rows, model.row_of[pair]
    total, size, lost = model.rewards[pair], abs(model.rewards[pair]), 0.0
    for k in range(rows.begin[row], rows.end[row]):
        p = rows.probabilities[k]
        difference, error = expansions.subtract(v, signed(rows.successors[k]), s)
        total, size, lost = total + p * difference, size + p * abs(difference), lost + p * error
    return total, size, lost


def advantage_error(rounding: Rounding) -> float:
    """The most that a computed A or q can be off, as a share of the magnitudes of its terms."""
    return SAFETY * (max(rounding.row, rounding.relative) + (rounding.terms + 4) * UNIT)


def advantage_bounds(model: Dynamics, rounding: Rounding, v: Floats, side: int) -> Floats:
    """For each pair, a number that the exact A(s, a) is not below (−1) or not above (1)."""
    bounds = np.empty(len(model.rewards))
    in_parallel(_bounds, shares(model.state_ptr), model, v, advantage_error(rounding), side, bounds)
    if rounding.absolute:
        bounds += side * SAFETY * rounding.absolutes(len(bounds))
        bounds += side * 2 * UNIT * abs(bounds)
    return bounds


def is_upper_bound(model: Dynamics, rounding: Rounding, v: Floats) -> bool:
    """In a transient problem, whether Tv ≤ v."""
    return bool(advantage_bounds(model, rounding, v, 1).max() <= 0)


def policy_earning(
    model: Dynamics, rounding: Rounding, v: Floats, preferred: Indices
) -> Indices | None:
    """In a transient problem, the pairs of a policy with T_π v ≥ v, if there is one.

    Of those that serve, it takes the preferred or else the first, so that noise does not choose.
    """
    chosen = preferred.copy()
    found = _choose(model.state_ptr, advantage_bounds(model, rounding, v, -1), chosen)
    return chosen if found else None


@kernel
def _bounds(
    model: Dynamics, v: Floats, share: float, side: int, bounds: Floats, start: int, stop: int
) -> None:
    for s in range(start, stop):
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            total, size, lost = advantage(model, s, pair, v)
            bound = total + side * (share * size + SAFETY * lost + TINY)
            bounds[pair] = bound if size < np.inf else side * np.inf


@kernel
def _choose(state_ptr: Indices, bounds: Floats, chosen: Indices) -> bool:
    for s in range(1, len(chosen)):
        for pair in range(state_ptr[s], state_ptr[s + 1]):
            if not bounds[chosen[s]] >= 0:
                chosen[s] = pair
        if not bounds[chosen[s]] >= 0:
            return False
    return True
