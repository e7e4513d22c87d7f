"""Evaluating a policy that mixes slowly: (I − γP) x = b by preconditioned BiCGStab.

From van der Vorst (1992). SciPy's version does not serve here: it takes b as its shadow vector,
which breaks down once the chain has carried the residual away from where it began, and it
returns its last iterate even when that is its worst.
"""

import math
from collections.abc import Callable

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.jit import kernel
from steersman.core.rounding import dot

type Step = Callable[[Floats, Floats], None]  # from a vector, into another


class Krylov:
    """Holds the vectors of the method, to be used for one policy after another."""

    def __init__(self, n: int) -> None:
        self._shadow = np.random.default_rng(0).random(n)
        self._scratch = np.empty((6, n))

    def solve(
        self,
        propagate: Step,
        precondition: Step,
        b: Floats,
        reduction: float,
        max_steps: int,
    ) -> tuple[Floats, bool]:
        """The best x found, and whether its residual is below `reduction` times that of 0."""
        x, r, p, y, v, t = self._scratch
        size = float(max(b.max(), -b.min())) or 1.0
        np.divide(b, size, out=r)  # so that squares neither overflow nor vanish
        x[:], p[:], best = 0.0, r, np.zeros(len(b))
        least = dot(r, r)
        goal, rho, alpha = least * reduction**2, dot(self._shadow, r), 0.0

        def times_matrix(direction: Floats, out: Floats) -> None:
            precondition(direction, y)
            propagate(y, out)
            np.subtract(y, out, out=out)

        for step in range(max_steps):
            if step % 2 == 0:
                times_matrix(p, v)
                alpha = _ratio(rho, dot(self._shadow, v))
                norm = _advance(x, r, alpha, y, v)
            else:
                times_matrix(r, t)
                omega = _ratio(dot(t, r), dot(t, t))
                norm = _advance(x, r, omega, y, t)
                rho, before = dot(self._shadow, r), rho
                _turn(p, r, _ratio(rho * alpha, before * omega), omega, v)
            if norm < least:
                least = norm
                np.multiply(x, size, out=best)
            if least <= goal or not math.isfinite(norm):
                break
        return best, least <= goal


def _ratio(a: float, b: float) -> float:
    return a / b if b else math.nan


@kernel
def _advance(x: Floats, r: Floats, length: float, direction: Floats, image: Floats) -> float:
    """Move x, and its residual r with it. Returns ‖r‖²."""
    norm = 0.0
    for i in range(len(x)):
        x[i] += length * direction[i]
        r[i] -= length * image[i]
        norm += r[i] * r[i]
    return norm


@kernel
def _turn(p: Floats, r: Floats, beta: float, omega: float, v: Floats) -> None:
    for i in range(len(p)):
        p[i] = r[i] + beta * (p[i] - omega * v[i])
