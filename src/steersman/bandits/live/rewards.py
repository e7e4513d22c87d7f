"""Each arm's rewards, as the sums from which its intervals follow."""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Integers
from steersman.core.intervals import Limits, Real, Sample


class Rewards(NamedTuple):
    """`powers` is [periods, 4, arms]: the count, Σ r, Σ (r − origin)² and Σ (r − origin)³."""

    origin: float
    powers: Floats
    least: Floats
    most: Floats
    at_least: Floats
    at_most: Floats
    zeros: Floats

    @classmethod
    def of(
        cls,
        arm: Integers,
        reward: Floats,
        count: Floats,
        arms: int,
        origin: float,
        period: Real = 0,
    ) -> Rewards:
        """From lines that each stand for `count` rewards."""
        cell, periods = period * arms + arm, int(np.max(period, initial=0)) + 1
        sums = [np.bincount(cell, count * x, periods * arms) for x in _powers(reward, origin)]
        least, most = np.outer([math.inf, -math.inf], np.ones(arms))
        np.minimum.at(least, arm, np.where(count > 0, reward, math.inf))
        np.maximum.at(most, arm, np.where(count > 0, reward, -math.inf))
        ties = (np.bincount(arm, count * (reward == x), arms) for x in (least[arm], most[arm], 0))
        return cls(origin, np.reshape(sums, (4, periods, arms)).swapaxes(0, 1), least, most, *ties)

    @property
    def pulls(self) -> Floats:
        """[periods, arms]"""
        return self.powers[:, 0]

    @property
    def are_binary(self) -> bool:
        ones = np.where(self.most == 1, self.at_most, 0)
        return bool((ones + self.zeros == self.pulls.sum(0)).all())

    def limits(self, declared: Limits) -> Limits:
        return of_clicks(declared) if (self.most == 1).any() and self.are_binary else declared

    def of_arms(self, places: Integers) -> Rewards:
        return Rewards(self.origin, *(part[..., places] for part in self[1:]))

    def adding(self, counts: Floats, reward: Real) -> Rewards:
        """With so many more of this reward, by period and arm."""
        added = counts.sum(0)
        least = np.where(added > 0, np.minimum(self.least, reward), self.least)
        most = np.where(added > 0, np.maximum(self.most, reward), self.most)
        at_least = self.at_least * (least == self.least) + added * (reward == least)
        at_most = self.at_most * (most == self.most) + added * (reward == most)
        powers = self.powers + np.stack([counts * x for x in _powers(reward, self.origin)], 1)
        zeros = self.zeros + added * (reward == 0)
        return Rewards(self.origin, powers, least, most, at_least, at_most, zeros)

    def pooled(self, weights: Floats | None = None) -> Rewards:
        """As one period. With `weights` by period and arm, as so many rewards as they are worth."""
        if weights is None:
            return self._replace(powers=self.powers.sum(0, keepdims=True))
        weighted = weights * self.pulls
        weights = weights * (weighted.sum(0) / np.fmax((weights * weighted).sum(0), 1e-300))
        powers = (weights[:, None] * self.powers).sum(0, keepdims=True)
        share = powers[0, 0] / np.fmax(self.pulls.sum(0), 1e-300)
        ties = (share * part for part in (self.at_least, self.at_most, self.zeros))
        return Rewards(self.origin, powers, self.least, self.most, *ties)

    def sample(self) -> Sample:
        """Sums that have lost their digits must not claim what the extremes rule out."""
        n, sums, squares, cubes = self.powers.sum(0)
        with np.errstate(all="ignore"):
            mean = np.minimum(np.maximum(sums / n, self.least), self.most)
            gap, below, above = mean - self.origin, mean - self.least, self.most - mean
            variance = np.minimum(np.fmax(squares / n - gap**2, 1e-13 * gap**2), below * above)
            third = cubes / n - 3 * gap * variance - gap**3
            third = np.minimum(np.maximum(third, -below * variance), above * variance)
        # A large sale that only one arm has made so far could have been made by any.
        sparse = 2 * self.zeros > n
        extremes = self.least[sparse].min(initial=0), self.most[sparse].max(initial=0)
        lowest, highest = (np.where(sparse, extreme, math.nan) for extreme in extremes)
        return Sample(n, mean, variance, third, *self[2:], elsewhere=(lowest, highest))


def of_clicks(declared: Limits) -> Limits:
    """Rewards that are all 0 or 1, and not all 0, stay so where no limit is declared."""
    low, high = declared
    return low if math.isfinite(low) else 0.0, high if math.isfinite(high) else 1.0


def _powers(reward: Real, origin: float) -> tuple[Real, ...]:
    gap = reward - origin
    return 1.0, reward, gap * gap, gap * gap * gap
