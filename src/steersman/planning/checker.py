"""Turns any candidate values into proven bounds. It trusts nothing but the backup.

For any h, with d = Th − h (MacQueen 1966; Puterman, theorem 6.6.3), in every state

    Th + γ/(1 − γ) · min d  ≤  v*  ≤  Th + γ/(1 − γ) · max d.

At γ = 1, in a problem where only policies that end are of any use, TU ≤ U makes U an upper bound,
and T_π L ≥ L makes L a lower bound on what π earns.

So a search may use any heuristic: a poor guess costs time, never truth. docs/bounds.md derives
the allowances for rounding.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

import numpy as np

from steersman.core.arrays import Floats, Indices, extremes, frozen
from steersman.core.jit import inline, kernel
from steersman.core.rounding import TINY, UNIT
from steersman.core.threads import in_parallel, shares
from steersman.models.dynamics import Dynamics, Rounding
from steersman.planning.bellman import Bellman, Padding, padded_backup

Size = TypeVar("Size", float, Floats)

SAFETY = 1.001  # covers products of rounding errors, and the rounding of the allowances themselves
RTOL = 1e-6
NEGLIGIBLE = 1e-280  # an error that is accepted however small the value, as floats end near here


class Tolerance(NamedTuple):
    """What `tol=` and `rtol=` ask of bounds that are given state by state."""

    tol: float | None = None
    rtol: float | None = None
    each: bool = False  # whether a relative error is of each value, or of the largest
    floor: float = 0.0  # what rounding may leave of values that cancel to 0

    def judged(self, lower: Floats, upper: Floats) -> tuple[float, float]:
        """The worst error as a multiple of what is allowed, and the most that is allowed."""
        least, most = (self.tol or math.inf,) * 2
        if self.tol is None or self.rtol is not None:
            least = min(NEGLIGIBLE, most)
        rule = self.rtol or RTOL, bool(self.each), float(self.floor)
        return _judge(frozen(lower), frozen(upper), *rule, least, most)

    def excess(self, lower: Floats, upper: Floats) -> float:
        return self.judged(lower, upper)[0]


@kernel
def _judge(
    lower: Floats, upper: Floats, rtol: float, each: bool, floor: float, least: float, most: float
) -> tuple[float, float]:
    largest = worst = allowed_anywhere = 0.0
    for s in range(0 if each else len(lower)):
        size = max(lower[s], -upper[s])
        largest = max(largest, size if size < math.inf else 0.0)
    for s in range(len(lower)):
        size = max(lower[s], -upper[s]) if each else largest
        allowed = min(max(floor if RTOL * size < floor else rtol * size, least), most)
        excess = _half_width(lower[s], upper[s]) / allowed
        worst = max(worst, excess if excess == excess else math.inf)
        allowed_anywhere = max(allowed_anywhere, allowed)
    return worst, allowed_anywhere


def cancelled(model: Dynamics, rounding: Rounding) -> float:
    """Values that cancel to 0 can be no more exact than the rewards that cancelled."""
    paid = abs(model.rewards[model.rewards != 0])
    # The median, so that a prohibitive reward, which no good policy collects, loosens nothing.
    typical = np.quantile(paid, 0.5, method="lower") if len(paid) else 0.0
    return 1e-11 * float(typical) + 1e4 * rounding.absolute


def error_of(lower: Floats, upper: Floats) -> float:
    """The most that the middle of some bounds can be off."""
    return Tolerance(tol=1.0).excess(lower, upper)


@inline
def _half_width(lower: float, upper: float) -> float:
    """With the rounding of their middle, and of a mean of those. Equal infinities have none."""
    return 0.0 if lower == upper else (upper - lower) * 0.5 + 8 * UNIT * max(upper, -lower)


class Proof(NamedTuple):
    """v* is within `radius` of image + shift in every state."""

    candidate: Floats  # h: the guess, less `offset`
    offset: float
    image: Floats  # Th, as computed
    choices: Indices  # a greedy policy for h
    low: float  # min d
    high: float  # max d
    slack: float  # the most that `image` can differ from the exact Th
    shift: float
    radius: float
    error: float  # the radius, and the rounding of what is computed from the values
    floor: float  # the part of the error that is due to rounding alone
    scale: float  # a lower bound on max |v*|

    @property
    def span(self) -> float:
        return self.high - self.low


def check(bellman: Bellman, rounding: Rounding, guess: Floats) -> Proof:
    """The bounds that a guess proves. They are infinite if it is not finite."""
    # The bounds ignore a constant in h, and rounding grows with |h|, so centre it on 0.
    least, most = extremes(guess)
    offset = least / 2 + most / 2
    h, reach = guess - offset, max(most - offset, offset - least)
    image, choices, low, high, bottom, top = bellman.backup(h)

    horizon = bellman.discount / (1 - bellman.discount)
    slack = image_error(bellman, rounding, reach, max(top, -bottom))
    shift = horizon * (low / 2 + high / 2)
    size = max(top + shift, -(bottom + shift))
    noise = SAFETY * ((1 + horizon) * slack + UNIT * (5 * abs(shift) + 2 * size))
    radius = noise + SAFETY * horizon * (high / 2 - low / 2)
    if not math.isfinite(radius + offset):
        radius, shift, size = math.inf, 0.0, 0.0
    averaging = SAFETY * 6 * UNIT * size  # for the value under the start distribution
    error, floor = radius * (1 + 4 * UNIT) + averaging, noise + averaging
    scale = max(size - error, 0.0)
    return Proof(h, offset, image, choices, low, high, slack, shift, radius, error, floor, scale)


def image_error(bellman: Bellman, rounding: Rounding, h: float, image: float) -> float:
    """The most that a computed Th can be off, where |h| and |Th| are at most as given."""
    ahead, (epsilon, temperature) = bellman.discount * h, bellman.rule
    if not (epsilon or temperature):
        return backup_error(rounding, ahead, image)
    # A mean counts every action. In a sum of exponentials, one that is m behind counts e^(−m/τ).
    actions = int(np.diff(bellman.dynamics.state_ptr).max())
    everything = float(abs(bellman.dynamics.rewards).max()) + ahead
    q = everything if epsilon else image + 2 * actions * temperature
    own = (2 * actions + 8) * (epsilon * q + 2 * temperature) + image
    return backup_error(rounding, ahead, q) + SAFETY * UNIT * own


def backup_error(rounding: Rounding, ahead: Size, q: Size) -> Size:
    """The most that a computed q(s, a) can be off, where |γh| ≤ `ahead` and |q(s, a)| ≤ `q`.

    q ± this error rises with q, so it also bounds the error of a maximum over actions, whatever
    the size of the actions that lose.
    """
    of_expectation = ((rounding.terms + 1) * UNIT + rounding.row) * ahead
    of_reward = rounding.relative * (q + ahead) + rounding.absolute
    underflow = TINY * (ahead + q > 0)
    return SAFETY * (of_expectation + of_reward + UNIT * q + underflow)


def holds(model: Dynamics, rounding: Padding, bound: Floats, chosen: Indices) -> bool:
    """Whether this bounds a transient problem: from above or, if `rounding` is negative, below.

    It fills in `chosen`, a policy that earns at least a lower bound.
    """
    args = model, rounding, bound, chosen
    return bool(np.isfinite(bound).all()) and all(
        in_parallel(_holds, shares(model.state_ptr), *args)
    )


@kernel
def _holds(
    model: Dynamics, rounding: Padding, bound: Floats, chosen: Indices, start: int, stop: int
) -> bool:
    for s in range(max(start, 1), stop):
        image, chosen[s] = padded_backup(model, s, bound, rounding)
        if not (image <= bound[s] if rounding.relative > 0 else image >= bound[s]):
            return False
    return True
