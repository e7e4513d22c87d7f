"""Compiled sums, and ones that stay accurate when their terms cancel.

Those are from Ogita, Rump and Oishi, "Accurate sum and dot product" (2005): each rounding error is
computed exactly and added at the end, as if in twice the precision.
"""

from typing import Any

from numba import float64
from numba.extending import intrinsic

from steersman.core.arrays import Floats, Indices
from steersman.core.jit import inline, kernel

UNIT = 2.0**-53  # the largest relative error of one float64 operation
TINY = 2.0**-1000  # more than all that underflow can lose in a sum of 2³¹ terms
MEAN_ERROR = 4 * UNIT  # the relative error of `weighted_means`


@inline
def two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b rounded, and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@intrinsic  # type: ignore[untyped-decorator]
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with a single rounding."""
    return float64(float64, float64, float64), lambda _, builder, __, args: builder.fma(*args)


@kernel
def weighted_means(
    ptr: Indices, weights: Floats, x: Floats, means: Floats, start: int, stop: int
) -> tuple[bool, float]:
    """means[i] = Σ w·x / Σ w over group i, passing over the terms of no weight.

    Returns whether x varies within any group, and the most that any mean can be off beyond
    its relative error of MEAN_ERROR. Where x is constant, the mean is exact.
    """
    any_varies, excess = False, 0.0
    for i in range(start, stop):
        dot = dot_lost = mass = mass_lost = unknown = last = 0.0
        varies = False
        for k in range(ptr[i], ptr[i + 1]):
            if weights[k] == 0:
                continue
            varies |= mass != 0 and x[k] != last
            last, product = x[k], weights[k] * x[k]
            dot, lost = two_sum(dot, product)
            lost, first = two_sum(lost, _fma(weights[k], x[k], -product))
            dot_lost, second = two_sum(dot_lost, lost)
            unknown += abs(first) + abs(second) + TINY * (x[k] != 0 and abs(product) < 1e-290)
            mass, lost = two_sum(mass, weights[k])
            mass_lost += lost
        means[i] = (dot + dot_lost) / (mass + mass_lost) if varies else last
        any_varies |= varies
        if varies and unknown > UNIT / 2 * abs(dot + dot_lost):  # only if the terms cancel
            excess = max(excess, 2 * unknown / min(mass, 1.0))
    return any_varies, excess


@intrinsic  # type: ignore[untyped-decorator]
def add_in_any_order(context: Any, a: Any, b: Any) -> Any:
    """Lets the compiler split a sum over vector lanes."""
    return float64(float64, float64), lambda _, builder, __, xs: builder.fadd(
        *xs, flags=["reassoc"]
    )


@kernel
def dot(a: Floats, b: Floats) -> float:
    """NumPy's would wake the threads of BLAS, which then spin on the cores that ours need."""
    total = 0.0
    for i in range(len(a)):
        total = add_in_any_order(total, a[i] * b[i])
    return total
