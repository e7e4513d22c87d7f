"""Turns any candidate values into proven bounds. It trusts nothing but the backup.

For any h, with d = Th − h (MacQueen 1966; Puterman, theorem 6.6.3), in every state

    Th + γ/(1 − γ) · min d  ≤  v*  ≤  Th + γ/(1 − γ) · max d.

So a search may use any heuristic: a poor guess costs time, never truth. docs/bounds.md derives
the allowances for rounding.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from steersman.core.arrays import Floats, Indices
from steersman.core.rounding import TINY, UNIT
from steersman.models.dynamics import Rounding
from steersman.planning.bellman import Bellman

SAFETY = 1.001  # covers products of rounding errors, and the rounding of the allowances themselves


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
    least, most = float(guess.min()), float(guess.max())
    offset = least / 2 + most / 2
    h, reach = guess - offset, max(most - offset, offset - least)
    image, choices = bellman.backup(h)
    d = image - h
    low, high, bottom, top = map(float, (d.min(), d.max(), image.min(), image.max()))

    horizon = bellman.discount / (1 - bellman.discount)
    slack = backup_error(rounding, bellman.discount * reach, max(top, -bottom))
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


def backup_error(rounding: Rounding, ahead: float, q: float) -> float:
    """The most that a computed q(s, a) can be off, where |γh| ≤ `ahead` and |q(s, a)| ≤ `q`.

    q ± this error rises with q, so it also bounds the error of a maximum over actions, whatever
    the size of the actions that lose.
    """
    of_expectation = ((rounding.terms + 1) * UNIT + rounding.row) * ahead
    of_reward = rounding.relative * (q + ahead) + rounding.absolute
    underflow = TINY if ahead or q else 0.0
    return SAFETY * (of_expectation + of_reward + UNIT * q + underflow)
