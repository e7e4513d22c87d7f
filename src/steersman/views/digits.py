"""How many digits of a number are worth showing."""

from __future__ import annotations

import decimal
import math

import numpy as np

from steersman.core.arrays import Floats
from steersman.planning.solution import Solution


def number_style(solution: Solution) -> str:
    """A format with the decimals that are proven: up to six, or a few more than were asked for."""
    values = abs(solution.values[np.isfinite(solution.values)])
    if solution.model.counts is not None:
        interval = solution.sampling_interval
        return style_for(values, interval.se / 10) if interval and interval.se else "z.3g"
    least = values.min(where=values > 0, initial=math.inf)
    if least < 1e-4 and relative_error(solution) <= 1e-6:
        return "z.6g"  # each is as exact as its size, however small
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
