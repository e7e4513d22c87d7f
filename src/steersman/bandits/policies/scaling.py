"""The origin and range of each feature of a linear policy, which no stray value may upset.

One value far outside the range would set the feature's penalty, and outweigh all the other rows.
So such a row is left out of the regression, which is unbiased as it depends on the context alone.
"""

import numpy as np

from steersman.bandits.policy import declared
from steersman.core.arrays import Floats
from steersman.core.compiled import Compiled

SETTLED = 8  # changes of a feature's value, before which its range says too little
FENCE = 24.0  # an outlier is over 1 + FENCE/changes ranges beyond the range
FEW, RARE = 2.0, 0.01  # outliers that outnumber FEW + RARE × changes are true values
FEATURES = ("features",)


class Scaling(Compiled):
    """A value is measured as (value − origin) × unit."""

    _state = declared(
        origin=FEATURES,
        unit=FEATURES,
        low=FEATURES,
        high=FEATURES,
        second_low=FEATURES,
        second_high=FEATURES,
        latest=FEATURES,
        changes=FEATURES,
        outliers=FEATURES,
    )

    def __init__(self, features: int) -> None:
        self.origin, self.low, self.high, self.latest = np.zeros((4, features))
        self.second_low, self.second_high = np.full(features, np.inf), np.full(features, -np.inf)
        self.changes, self.outliers = np.zeros((2, features))
        self.unit = np.ones(features)

    def begin(self, context: Floats) -> None:
        for j in range(len(context)):
            self.origin[j] = self.low[j] = self.high[j] = self.latest[j] = context[j]

    def add_features(self, known: int, absent: Floats) -> None:
        """In Python."""
        for values in self.origin, self.low, self.high, self.latest:
            values[known:] = absent[known:]

    def measure(self, context: Floats, x: Floats) -> None:
        """Fill x with an intercept and the features."""
        x[0] = 1.0
        for j in range(len(context)):
            x[j + 1] = (context[j] - self.origin[j]) * self.unit[j]

    def span(self, j: int) -> float:
        """The width of a feature's range, as measured."""
        return float((self.high[j] - self.low[j]) * self.unit[j])

    def is_outlier(self, context: Floats) -> bool:
        found = False
        for j in range(len(context)):
            found |= self._is_beyond(j, context[j])
        return found

    def admit(self, context: Floats) -> bool:
        """Take a context into the ranges, unless it is an outlier."""
        if self.is_outlier(context) and self._count_outliers(context):
            return False
        for j in range(len(context)):
            if self.changes[j] < SETTLED:
                self._note_early(j, context[j])
            else:
                self._note(j, context[j])
        return True

    def _is_beyond(self, j: int, value: float) -> bool:
        beyond = max(value - self.high[j], self.low[j] - value)
        changes, width = self.changes[j], self.high[j] - self.low[j]
        return bool((changes >= SETTLED) & (beyond * changes > width * (changes + FENCE)))

    def _count_outliers(self, context: Floats) -> bool:
        """Returns whether any of them is still rare."""
        rare = False
        for j in range(len(context)):
            if self._is_beyond(j, context[j]):
                self.outliers[j] += 1
                rare |= self.outliers[j] <= FEW + RARE * self.changes[j]
        return rare

    def _note(self, j: int, value: float) -> None:
        self.changes[j] += value != self.latest[j]
        self.latest[j] = value
        self.low[j], self.high[j] = min(self.low[j], value), max(self.high[j], value)

    def _note_early(self, j: int, value: float) -> None:
        if value == self.latest[j]:
            return
        self.second_low[j] = min(self.second_low[j], max(self.low[j], value))
        self.second_high[j] = max(self.second_high[j], min(self.high[j], value))
        self._note(j, value)
        if self.changes[j] == SETTLED and self.second_low[j] < self.second_high[j]:
            self._drop_early_outlier(j)

    def _drop_early_outlier(self, j: int) -> None:
        """Change the unit, so that a stray that was learnt stands for a value just out of range.

        Beside it, the few other values so far were all but one point, which becomes the middle.
        """
        low, high = self.second_low[j], self.second_high[j]
        above, below = self.high[j] - high, low - self.low[j]
        if max(above, below) > (high - low) * (1 + FENCE / SETTLED):
            middle = (low + high) / 2
            self.unit[j] = (self.high[j] - self.low[j]) / (high - low)
            self.origin[j] = middle - (middle - self.origin[j]) / self.unit[j]
            self.low[j], self.high[j] = low, high
