"""The measure of an interval: how often it covers, and how wide it is.

Each module `rows_*.py` lists its `ROWS`. `benchmarks/intervals.py` runs them in full, and
`test_coverage.py` runs the first few repeats of each.
"""

import importlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

NORMAL = 2 * 1.959964  # standard errors in the normal interval


class Trial(NamedTuple):
    covered: bool | tuple[bool, ...]  # of several intervals, the worst is reported
    width: float = math.nan  # as a multiple of the normal interval's
    trusted: bool = True  # False if the product disowned the interval, which is then no miss


class Row(NamedTuple):
    interval: str
    data: str
    trial: Callable[[int], Trial]  # of a seed
    widest: float = math.inf  # the limit on the median width
    quick: int = 40  # repeats in the test suite
    least: float = 0.935  # the limit on the coverage

    @property
    def name(self):
        return f"{self.interval}: {self.data}"


class Measured(NamedTuple):
    coverage: float
    width: float  # the median
    trusted: float


def judged(low, high, truth, se=math.nan, trusted=True):
    """`se` is the true standard error of the plain estimate. Rounding is no miss."""
    slack = 1e-12 * abs(truth)
    return Trial(bool(low - slack <= truth <= high + slack), (high - low) / (NORMAL * se), trusted)


def summarised(trials):
    covered, widths, trusted = (np.array(column, float) for column in zip(*trials, strict=True))
    widths = np.sort(widths[~np.isnan(widths)])
    median = widths[len(widths) // 2] if len(widths) else math.nan
    return Measured(np.maximum(covered.T, 1 - trusted).mean(-1).min(), median, trusted.mean())


def all_rows():
    modules = sorted(path.stem for path in Path(__file__).parent.glob("rows_*.py"))
    return [row for module in modules for row in importlib.import_module(module).ROWS]
