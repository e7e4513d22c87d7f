"""Turns any candidate values into proven bounds. It trusts nothing but the backup.

For any h, with d = Th − h (MacQueen 1966; Puterman, theorem 6.6.3), in every state

    Th + γ/(1 − γ) · min d  ≤  v*  ≤  Th + γ/(1 − γ) · max d.

So a search may use any heuristic: a poor guess costs time, never truth. These bounds are equally
far apart in every state; `advantages` proves them state by state. docs/bounds.md derives the
allowances for rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, extremes, frozen
from steersman.core.rounding import TINY, UNIT
from steersman.models.dynamics import Rounding
from steersman.planning.bellman import GREEDY, Bellman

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
    least: float  # and on min |v*|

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
    sizes = max(size - error, 0.0), max(max(bottom + shift, -(top + shift)) - error, 0.0)
    return Proof(h, offset, image, choices, low, high, slack, shift, radius, error, floor, *sizes)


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


def directed(bellman: Bellman, rounding: Rounding, margin: float) -> Bellman:
    """An operator whose computed Tv is above the exact one or, for a negative margin, below.

    Each q is moved by `margin` times the most that rounding can take from it. That is a share of
    its own terms, so a large value in one state does not loosen another.
    """
    model, (epsilon, temperature) = bellman.dynamics, bellman.rule
    actions = np.diff(model.state_ptr)
    share, most = rounding.row + rounding.relative + (rounding.terms + 6) * UNIT, int(actions.max())
    if bellman.rule != GREEDY:
        share += (2 * most + 8) * UNIT * (1 + epsilon / max(1 - epsilon, 1 / most))
    rewards = bellman.sign * model.rewards
    sizes = abs(rewards) + 4 * temperature * np.repeat(actions > 1, actions)
    errors = share * sizes + abs(bellman.sign) * rounding.absolutes(len(sizes)) + TINY
    padded = model._replace(rewards=frozen(rewards + margin * SAFETY * errors))
    return Bellman(
        padded, bellman.discount, 1.0, rule=bellman.rule, padding=margin * SAFETY * share
    )


def backup_error[Size: (float, Floats)](rounding: Rounding, ahead: Size, q: Size) -> Size:
    """The most that a computed q(s, a) can be off, where |γh| ≤ `ahead` and |q(s, a)| ≤ `q`.

    q ± this error rises with q, so it also bounds the error of a maximum over actions, whatever
    the size of the actions that lose.
    """
    of_expectation = ((rounding.terms + 1) * UNIT + rounding.row) * ahead
    of_reward = rounding.relative * (q + ahead) + rounding.absolute
    underflow = TINY * (ahead + q > 0)
    return SAFETY * (of_expectation + of_reward + UNIT * q + underflow)
