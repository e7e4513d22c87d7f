"""How many visitors an experiment needs."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import ndtri

from steersman.bandits.live.lifts import tail_of
from steersman.core import checks
from steersman.core.errors import InputError
from steersman.core.intervals import ENOUGH, Mean, Sample

MOST_VISITORS = 10**15


@dataclass(frozen=True)
class Plan:
    """The visitors of all arms together, by which a winner is named with probability `power`."""

    visitors: int  #: for a verdict that may be looked at any time, and often comes sooner
    visitors_once: int  #: for one with `once=True`
    baseline: float
    lift: float
    arms: int
    power: float

    def __str__(self) -> str:
        return (
            f"To tell {self.baseline + self.lift:.4g} from {self.baseline:.4g} with probability"
            f" {self.power:.0%}, {self.arms} arms need {self.visitors:,} visitors in all.\n"
            f"If you look only once, at the end, they need {self.visitors_once:,}."
        )


def plan(
    baseline: float,
    lift: float | None = None,
    *,
    relative_lift: float | None = None,
    deviation: float | None = None,
    arms: int = 2,
    floor: float | None = None,
    power: float = 0.8,
) -> Plan:
    """How many visitors does it take for `verdict` to name an arm with this lift?

    Args:
        baseline: The control's mean reward, such as a click rate of 0.04.
        lift: How much more the better arm earns: 0.01 for 5% against 4%.
        relative_lift: Or that as a share of the baseline: 0.25.
        deviation: The standard deviation of a visitor's reward, zeros included. With none, rewards
            are clicks.
        arms: How many, with the control.
        floor: For an adaptive policy, which is taken to give the worse arm no more than this share.
            By default, the split is even.
        power: The probability of a verdict by then.

    Returns:
        The `visitors` of all arms together, and `visitors_once` for a single look.

    >>> round(plan(0.04, 0.01).visitors_once, -3)
    14000
    """
    baseline, arms = checks.number("baseline", baseline), checks.whole("arms", arms, 2, 10_000)
    power = checks.number("power", power, lambda x: 0.5 <= x < 1, "from 0.5 to below 1")
    if (lift is None) == (relative_lift is None):
        raise InputError("give either lift= or relative_lift=")
    if lift is None:
        lift = abs(baseline) * checks.number("relative_lift", relative_lift)
    lift = checks.number("the lift", lift, lambda x: 0 < abs(x) < 1e100, "a number other than 0")
    means = np.sort([baseline, baseline + lift])
    if deviation is None and not 0 < means[0] < means[1] < 1:
        raise InputError(
            f"rates of clicks must be between 0 and 1, not {baseline:g} and {baseline + lift:g};"
            " for other rewards give deviation= (--deviation)"
        )
    spread = None if deviation is None else checks.positive("deviation", deviation)
    shares = _shares(arms, floor)
    anytime, fixed = (_needed(means, spread, shares, arms, power, once) for once in (False, True))
    return Plan(anytime, fixed, baseline, lift, arms, power)


def _shares(arms: int, floor: float | None) -> Any:
    """Of the worse arm and the better."""
    if floor is None:
        return np.full(2, 1 / arms)
    least = checks.number("floor", floor, lambda x: 0 < x <= 1 / arms, f"above 0, to 1/{arms}")
    return np.array([least, 1 - least * (arms - 1)])


def _needed(
    means: Any, deviation: float | None, shares: Any, arms: int, power: float, once: bool
) -> int:
    def is_enough(visitors: int) -> bool:
        """Whether the lift exceeds the verdict's own margin, with `power`."""
        sample, limits = _expected(means, deviation, visitors * shares)
        tail = tail_of(sample.informative, arms - 1, once)
        both = Mean(sample.mean, *sample.margins(limits, tail))
        low, _ = both.part(1).minus(both.part(0)).interval(tail)
        return bool(low > ndtri(power) * math.sqrt((sample.variance / sample.size).sum()))

    visitors = bisect_left(range(MOST_VISITORS), True, lo=arms, key=is_enough)
    if visitors == MOST_VISITORS:
        raise InputError(f"a lift that small needs over {MOST_VISITORS:.0e} visitors")
    return visitors


def _expected(
    means: Any, deviation: float | None, sizes: Any
) -> tuple[Sample, tuple[float, float]]:
    """A typical sample of each arm, and the limits of a reward.

    Amounts with a deviation over twice their mean are taken for revenue: mostly 0, and otherwise
    lognormal with σ = 1. Others are taken to be normal.
    """
    if deviation is None:
        variance, ties = means * (1 - means), sizes * np.array([1 - means, means, 1 - means])
        return Sample(sizes, means, variance, variance * (1 - 2 * means), 0, 1, *ties), (0.0, 1.0)
    variance, ones = deviation**2 * np.ones(2), np.ones(2)
    if not 0 < 2 * means[0] < deviation:
        far = deviation * ndtri(1 - 1 / (sizes + ENOUGH))
        sample = Sample(sizes, means, variance, 0 * ones, means - far, means + far, 1, 1, 0)
        return sample, (-math.inf, math.inf)
    variance = (deviation * means / means[0]) ** 2  # as where the lift is in the size of a basket
    buyers = math.e * means[0] ** 2 / (deviation**2 + means[0] ** 2)
    basket, zeros = means / buyers, sizes * (1 - buyers)
    # The margin rests on the largest basket of either arm.
    most = basket.max() * np.exp(ndtri(1 - 1 / (sizes.sum() * buyers + ENOUGH)) - 0.5)
    third = buyers * basket**3 * math.e**3
    return Sample(sizes, means, variance, third, 0, most, zeros, 1, zeros), (-math.inf, math.inf)
