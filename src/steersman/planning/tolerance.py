"""Bounds that are given state by state, and whether they are as close as was asked."""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, frozen
from steersman.core.jit import kernel
from steersman.core.rounding import UNIT
from steersman.models.rows import NO_REWARDS

RTOL = 1e-6
NEGLIGIBLE = 1e-280  # an error that is accepted however small the value, as floats end near here

# Why bounds cannot be closer.
TOO_LONG = "some policy takes over 1e270 steps to end or to mix, which is beyond float64"
OVERFLOW = "the values pass 1e308, the range of float64"
TOO_LARGE = "the model mixes too slowly for iteration, and is too large to eliminate"
ROUNDING = "rounding in float64 allows no closer bounds; ask for a larger tolerance"


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    chosen: Indices  # a pair for each state; that policy earns at least `lower`
    iterations: int = 0
    sizes: Floats = NO_REWARDS  # if known, at most the |reward| that each state can expect under it
    obstacle: str | None = None  # why the bounds cannot be closer, if that is known

    def within(self, low: float, high: float) -> Bounds:
        """Clipped, in place. A value that is known to be infinite stays so."""
        if self.lower.min() < low or self.upper.max() > high:
            for side in self.lower, self.upper:
                np.clip(side, low, high, out=side, where=self.lower != self.upper)
        return self

    def with_sign_of(self, rewards: Floats) -> Bounds:
        least, most = rewards.min(initial=0), rewards.max(initial=0)
        return self.within(-math.inf if least else 0, math.inf if most else 0)

    def middle(self) -> Floats:
        """0 between opposite infinities, and where only underflow keeps the bounds off 0."""
        lower, upper = self.lower, self.upper
        zero = (lower == -upper) | (lower <= 0) & (upper >= 0) & (upper <= lower + NEGLIGIBLE)
        return np.add(lower / 2, upper / 2, where=~zero, out=np.zeros(len(lower)))

    def errors(self) -> Floats:
        """The most that each entry of `middle` can be off."""
        _errors(frozen(self.lower), frozen(self.upper), errors := np.empty(len(self.lower)))
        return errors

    def magnitudes(self) -> Floats:
        """What the tolerance of each state is a share of."""
        own = np.maximum(self.lower, -self.upper)
        return np.maximum(own, self.sizes if len(self.sizes) else 0.0, out=own)


class Tolerance(NamedTuple):
    """What `tol=` and `rtol=` ask of each state."""

    tol: float | None = None
    rtol: float | None = None

    @property
    def is_absolute(self) -> bool:
        return self.tol is not None and self.rtol is None

    def at(self, size: float) -> float:
        """The error that is allowed in a state of this magnitude."""
        relative = math.inf if self.is_absolute else max((self.rtol or RTOL) * size, NEGLIGIBLE)
        return min(relative, self.tol or math.inf)

    def is_met(self, bounds: Bounds) -> bool:
        """A state is excused if its rewards cancel so far that float64 cannot give the default."""
        errors = bounds.errors()
        if not errors.max() <= self.at(math.inf) or errors.max() == math.inf:
            return False
        if self.is_absolute:
            return True
        sizes = bounds.magnitudes()
        missed = (errors > (self.rtol or RTOL) * sizes) & (errors > NEGLIGIBLE)
        if bounds.obstacle == ROUNDING:
            missed &= errors <= RTOL * sizes
        return not missed.any()


@kernel
def _errors(lower: Floats, upper: Floats, errors: Floats) -> None:
    """With the rounding of the middle, and of a mean of those. Equal infinities have none."""
    for s in range(len(errors)):
        width = upper[s] - lower[s]
        error = width * (0.5 if width > NEGLIGIBLE else 1.0) + 8 * UNIT * max(upper[s], -lower[s])
        errors[s] = 0.0 if lower[s] == upper[s] else error if error == error else math.inf
