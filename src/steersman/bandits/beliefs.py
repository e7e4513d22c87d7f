"""What is believed of each arm's mean, and the chance that each is the best.

    P(a) = ∫ f(a) Π F(other arms)

The integral is taken in panels, each as wide as the nearest arm allows, with Gauss's rule. The same
nodes integrate each density to its F. A Beta is taken in log-odds, where it is smooth.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from steersman.core.arrays import Floats, Mask
from steersman.core.jit import inline, kernel

_POINTS = 10
_NODES, _WEIGHTS = legendre.leggauss(_POINTS)
# [i, j]: what the value at node j adds to the integral from the panel's start to node i.
_PARTIAL = np.ascontiguousarray(
    legendre.legval(
        _NODES, legendre.legint(np.linalg.inv(legendre.legvander(_NODES, _POINTS - 1)), lbnd=-1)
    ).T
)


class Beta(NamedTuple):
    """A Beta distribution for the mean of each arm."""

    alpha: Floats
    beta: Floats

    def chance_of_best(self, among: Mask) -> Floats:
        """Good to 1e-6."""
        a, b = self.alpha[among], self.beta[among]
        width = np.sqrt(1 / a + 1 / b)
        reach = 8 * width + 20 / a, 8 * width + 20 / b
        return _chances(among, np.array([np.log(a / b), width.clip(max=1), *reach, a, b]), True)


class StudentT(NamedTuple):
    """With infinite `freedom`, the normal distribution. An infinite centre always wins."""

    centre: Floats
    scale: Floats
    freedom: Floats | float = math.inf

    def chance_of_best(self, among: Mask) -> Floats:
        """Good to 1e-6."""
        if (sure := among & (self.centre == math.inf)).any():
            return np.where(sure, 1 / int(sure.sum()), 0.0)
        centre, scale, freedom = (x[among] for x in np.broadcast_arrays(*self))
        centre, freedom = centre - centre.max(), freedom.clip(max=1e12)
        scale = np.maximum(
            scale, 1e-13 * abs(centre) + 1e-150
        )  # or a panel could be no step at all
        reach = scale * (7 + np.sqrt(freedom) * np.expm1(20 / freedom))
        return _chances(among, np.array([centre, scale, reach, reach, freedom, freedom]), False)


def _chances(among: Mask, arms: Floats, is_beta: bool) -> Floats:
    chances, found = np.zeros(len(among)), np.zeros(arms.shape[1])
    if not np.isfinite(arms).all():
        return chances + math.nan
    room = np.zeros((2 * len(found) + 2, _POINTS))
    _integrate(arms, is_beta, room, np.zeros(len(found)), found)
    chances[among] = found.clip(min=0)
    return chances / float(chances.sum())


@kernel
def _integrate(arms: Floats, is_beta: bool, room: Floats, below: Floats, chances: Floats) -> None:
    """`arms` has rows of the mode, the width, the reach to each side, and two parameters.

    A density needs only about the right scale: an error there changes all the chances alike.
    """
    n, left, end = len(chances), math.inf, -math.inf
    for a in range(n):
        left, end = min(left, arms[0, a] - arms[2, a]), max(end, arms[0, a] + arms[3, a])
    density, cumulative, product = room[:n], room[n : 2 * n], room[2 * n]
    while left < end:
        half = math.inf
        for a in range(n):
            half = min(half, max(0.75 * arms[1, a], abs(left - arms[0, a]) / 4.5))
        product[:] = 1.0
        for a in range(n):
            total = 0.0
            for i in range(_POINTS):
                density[a, i] = half * _density(
                    arms, a, left + half * (1 + _NODES[i]) - arms[0, a], is_beta
                )
                total += _WEIGHTS[i] * density[a, i]
            for i in range(_POINTS):
                so_far = below[a]
                for j in range(_POINTS):
                    so_far += _PARTIAL[i, j] * density[a, j]
                cumulative[a, i] = max(so_far, 1e-100)
                product[i] *= cumulative[a, i]
            below[a] += total
        for a in range(n):
            for i in range(_POINTS):
                chances[a] += _WEIGHTS[i] * density[a, i] * (product[i] / cumulative[a, i])
        left += 2 * half


@inline
def _density(arms: Floats, arm: int, x: float, is_beta: bool) -> float:
    """At x from the mode."""
    a, b = arms[4, arm], arms[5, arm]
    if is_beta:
        if x > 0:
            a, b, x = b, a, -x
        peak = math.sqrt(a * b / (a + b) / (2 * math.pi)) * math.sqrt(
            a * b / ((a + 1 / 6) * (b + 1 / 6))
        )
        return peak * math.exp(a * x - (a + b) * math.log1p(a / (a + b) * math.expm1(x)))
    z, peak = x / arms[1, arm], a / (a + 0.25) / math.sqrt(2 * math.pi) / arms[1, arm]
    return float(peak * math.exp(-(a + 1) / 2 * math.log1p(z * z / a)))
