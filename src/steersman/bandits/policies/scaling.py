"""The origin and range of each feature of a linear policy, which no stray value may upset.

One value far outside the range would set the feature's penalty, and outweigh all the other rows.
So such a row is left out of the regression, which is unbiased as it depends on the context alone.
"""

import math

import numpy as np

from steersman.bandits.policy import declared
from steersman.core.arrays import Floats
from steersman.core.compiled import Compiled

SETTLED = 8  # changes of a feature's value, before which its range says too little
FENCE = 32.0  # an outlier is over 1 + FENCE/changes ranges beyond the range
FAR = 50.0  # ranges beyond it, which a heavy tail hardly reaches
# Outliers are true values once they outnumber a few, and a share of the rows.
FEW, FEW_IF_FAR, RARE = 2.0, 20.0, 0.01
FEATURES = ("features",)


class Scaling(Compiled):
    """A value is measured as (value − origin) × unit. The first is the origin, and NaN is there."""

    _state = declared(
        origin=FEATURES,
        unit=FEATURES,
        low=FEATURES,
        high=FEATURES,
        latest=FEATURES,
        changes=FEATURES,
        outliers=FEATURES,
        early=("features", "changes"),
    )

    def __init__(self, features: int) -> None:
        self.origin, self.low, self.high, self.latest = np.full((4, features), np.nan)
        self.changes, self.outliers = np.zeros((2, features))
        self.unit, self.early = np.ones(features), np.zeros((features, SETTLED + 1))

    def add_features(self, known: int, absent: Floats) -> None:
        """In Python."""
        for values in self.origin, self.low, self.high, self.latest, self.early[:, 0]:
            values[known:] = absent[known:]

    def measure(self, context: Floats, x: Floats) -> None:
        """Fill x with an intercept and the features."""
        x[0] = 1.0
        for j in range(len(context)):
            measured = (context[j] - self.origin[j]) * self.unit[j]
            x[j + 1] = 0.0 if math.isnan(measured) else measured

    def span(self, j: int) -> float:
        """The width of a feature's range, as measured."""
        return float((self.high[j] - self.low[j]) * self.unit[j])

    def is_outlier(self, context: Floats) -> bool:
        found = False
        for j in range(len(context)):
            found |= self._is_beyond(j, context[j])
        return found

    def admit(self, context: Floats, rows: float) -> bool:
        """Take a context into the ranges, unless it is an outlier among so many rows."""
        if self.is_outlier(context) and self._count_outliers(context, rows):
            return False
        for j in range(len(context)):
            if context[j] != self.latest[j] and not math.isnan(context[j]):
                self._note(j, context[j])
        return True

    def _is_beyond(self, j: int, value: float) -> bool:
        beyond = max(value - self.high[j], self.low[j] - value)
        changes, width = self.changes[j], self.high[j] - self.low[j]
        return bool((changes >= SETTLED) & (beyond * changes > width * (changes + FENCE)))

    def _count_outliers(self, context: Floats, rows: float) -> bool:
        """Returns whether any of them is still rare."""
        rare = False
        for j in range(len(context)):
            if self._is_beyond(j, context[j]):
                far = abs(context[j] - self.low[j]) > FAR * (self.high[j] - self.low[j])
                self.outliers[j] += 1
                rare |= self.outliers[j] <= (FEW_IF_FAR if far else FEW) + RARE * rows
        return rare

    def _note(self, j: int, value: float) -> None:
        if math.isnan(self.origin[j]):
            self.origin[j] = self.low[j] = self.high[j] = value
        else:
            self.low[j], self.high[j] = min(self.low[j], value), max(self.high[j], value)
            self.changes[j] += 1
        self.latest[j] = value
        if self.changes[j] <= SETTLED:
            self.early[j, int(self.changes[j])] = value
            if self.changes[j] == SETTLED:
                self._drop_early_outliers(j)

    def _drop_early_outliers(self, j: int) -> None:
        """Change the unit, so that strays that were learnt stand for values just out of range.

        Beside them, the few other values so far were all but one point, which becomes the middle.
        """
        low, high = self.low[j], self.high[j]
        for a in self.early[j]:
            for b in self.early[j]:
                if 0 < b - a < high - low and self._holds_all_but_strays(j, a, b):
                    low, high = a, b
        if high - low < self.high[j] - self.low[j]:
            middle = (low + high) / 2
            self.unit[j] = (self.high[j] - self.low[j]) / (high - low)
            self.origin[j] = middle - (middle - self.origin[j]) / self.unit[j]
            self.low[j], self.high[j] = low, high

    def _holds_all_but_strays(self, j: int, low: float, high: float) -> bool:
        """Of the early values: all but one outlier, or all but a minority that is far off."""
        outside, nearest = 0, math.inf
        for value in self.early[j]:
            beyond = max(value - high, low - value)
            if beyond > 0:
                outside, nearest = outside + 1, min(nearest, beyond)
        fence = 1 + FENCE / SETTLED if outside == 1 else FAR
        return 2 * outside <= SETTLED and nearest > fence * (high - low)
