"""The chance that each of several independent draws is the largest."""

from typing import Any

import numpy as np

from steersman.core.arrays import Floats, Mask

TAIL = 1e-10  # the chance that the largest draw lies outside the range of integration
CELL_ERROR = 1e-8
CELL_MASS = 0.05


def chance_of_best(distribution: Any, among: Mask) -> Floats:
    """P(a) = ∫ G d ln F(a), where G = Π F is the distribution of the maximum. Good to 1e-7.

    Each cell's share of G is divided by the growth of each ln F across it. That needs no
    densities, which may be infinite. Cells are halved until that changes nothing.
    """

    def logs(x: Floats) -> Floats:
        result: Floats = np.log(distribution.cdf(x[:, None])[:, among].clip(min=1e-300))
        return result

    low, high = (distribution.ppf(p)[among].max() for p in (TAIL, 1 - TAIL / among.sum()))
    # A step to each side, as an arm may be narrower than the spacing of the floats.
    left, right = np.nextafter([low], -np.inf), np.nextafter([high], np.inf)
    below, above, chances = logs(left), logs(right), np.zeros(len(among))
    while len(left):
        middle = left / 2 + right / 2
        between = logs(middle)
        whole, halves = _shares(below, above), _shares(below, between) + _shares(between, above)
        rough = (abs(halves - whole).max(1) > CELL_ERROR) | (whole.sum(1) > CELL_MASS)
        rough &= (left < middle) & (middle < right)
        chances[among] += (halves + (halves - whole) / 3)[~rough].sum(0)  # Richardson's step
        left, right = _halved(left, middle, right, rough)
        below, above = _halved(below, between, above, rough)
    chances = np.maximum(chances, 0)
    return chances / float(chances.sum())


def _shares(below: Floats, above: Floats) -> Floats:
    growth = np.maximum(above - below, 0)
    mass = np.exp(above.sum(1, keepdims=True)) - np.exp(below.sum(1, keepdims=True))
    shares: Floats = mass * growth / np.maximum(growth.sum(1, keepdims=True), 1e-300)
    return shares


def _halved(left: Floats, middle: Floats, right: Floats, cells: Mask) -> tuple[Floats, Floats]:
    left, middle, right = left[cells], middle[cells], right[cells]
    return np.concatenate([left, middle]), np.concatenate([middle, right])
