"""How many digits of a number are worth showing."""

import decimal
import math
from collections.abc import Callable

import numpy as np

from steersman.core.arrays import Floats
from steersman.planning.solution import Solution

type Style = Callable[[float, float], str]  # from a number and its error


def number_style(solution: Solution) -> Style:
    """Shows the digits that are proven: up to six decimals, or a few more than were asked for."""
    if solution.model.counts is None and spans_magnitudes(solution):
        return _significant
    style = _common_style(solution)
    return lambda value, error: format(value, style)


def spans_magnitudes(solution: Solution) -> bool:
    """Whether one bound, or one count of decimals, would say too little of the smallest value."""
    sizes = np.where(solution.lower == solution.upper, math.inf, abs(solution.values))
    s = np.where(sizes > 0, sizes, math.inf).argmin()
    if sizes[s] < 1e-4 and relative_error(solution) <= 1e-6:
        return True
    return bool(solution.error_bound > max(100 * solution.errors[s], 1e-6 * sizes[s]))


def accuracy(solution: Solution) -> str:
    """What is proven of all the values, in a few words."""
    if spans_magnitudes(solution) and (share := relative_error(solution)) < 1e-3:
        return f"proven to within {rounded_up(share)} of their size"
    return f"proven to within {rounded_up(solution.error_bound)}"


def _significant(value: float, error: float) -> str:
    if not 0 < error < abs(value) < math.inf:
        return "0" if abs(value) <= error else f"{value:z.6g}"
    digits = math.ceil(math.log10(min(abs(value) / error, 1e6)))
    return f"{float(f'{value:.{digits}g}'):z.6g}"


def _common_style(solution: Solution) -> str:
    values = abs(solution.values[np.isfinite(solution.values)])
    if solution.model.counts is not None:
        interval = solution.sampling_interval
        sampled = interval and 0 < interval.se < math.inf
        return style_for(values, interval.se / 10) if interval and sampled else "z.3g"
    return style_for(values, max(solution.error_bound, min(solution.tolerance / 100, 1e-6)))


def relative_error(solution: Solution) -> float:
    inexact = (solution.lower < solution.upper) & (abs(solution.values) > 1e-270)
    sizes = abs(solution.values[inexact])
    return float(((solution.upper - solution.lower)[inexact] / sizes).max(initial=0.0)) / 2


def style_for(values: Floats, error: float) -> str:
    decimals = math.floor(-math.log10(error)) if 1e-290 < error < math.inf else 0
    size = float(abs(values).max(initial=0))
    if size > 0 and not 1e-4 <= size < 1e15:
        digits = min(max(decimals + math.floor(math.log10(size)), 1), 16)
        return f"z.{digits}e"
    return f"z.{min(max(decimals, 0), 17)}f"


def rounded_up(bound: float) -> str:
    """Two digits that are still a bound."""
    return f"{float(decimal.Context(2, decimal.ROUND_CEILING).create_decimal(bound)):.1e}"


def brief(value: float) -> str:
    """About six digits, as a person would write them."""
    return f"{value:z,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:z,.6g}"
