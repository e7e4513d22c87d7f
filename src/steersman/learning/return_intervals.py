"""The intervals of Monte Carlo: for the mean of the returns, and for what the cuts hid."""

import math

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.intervals import ENOUGH, UNBOUNDED, Limits, Margin, Sample
from steersman.learning.predictors import Returns
from steersman.learning.reward_limits import RewardLimits


def return_intervals(
    returns: Returns, values: Floats, model: RewardLimits | None, value_limits: Limits
) -> tuple[Floats, Floats, Floats]:
    """Low, high and the standard error, of the states whose `values` are not NaN."""
    returns = Returns._make(column[returns.episodes > 0] for column in returns)
    sample = _as_sample(returns)
    low, high = sample.interval(UNBOUNDED if model is None else _unseen(sample, values, model))
    below, above = _hidden(returns, value_limits)
    return low - below, high + above, np.sqrt(sample.variance / (sample.size - 1))


def _as_sample(returns: Returns) -> Sample:
    """The mean is a ratio Σ n·g / Σ n of sums over episodes, whose error is Σ n (g − mean) / Σ n.

    This sample has the cumulants of that error, and Kish's effective size.
    """
    first, second, third = returns.powers.transpose(1, 2, 0)
    visits, mean = first[0], first[1] / first[0]
    squares = second[2] - 2 * mean * second[1] + mean**2 * second[0]
    cubes = third[3] - 3 * mean * third[2] + 3 * mean**2 * third[1] - mean**3 * third[0]
    size = visits**2 / second[0]
    moments = squares.clip(min=0) * size / visits**2, cubes * size**2 / visits**3
    ties = (x * size / returns.episodes for x in (returns.at_least, returns.at_most, returns.zeros))
    return Sample(size, returns.origin + mean, *moments, returns.least, returns.most, *ties)


def _unseen(sample: Sample, values: Floats, model: RewardLimits) -> Limits:
    """Where to put the return that has not come yet.

    The limits of the returns would do, but near discount 1 they are far too wide. So it is as far
    out as the sample suggests, or as the greatest TD error that the model allows. A sample that
    suggests too little has the limits of the values, also as the next state of that error.
    """
    few, visited, reliable = sample.informative < ENOUGH, ~np.isnan(values), values.copy()
    reliable[np.flatnonzero(visited)[few]] = math.nan
    least, most = ((target - values)[visited] for target in model.targets(reliable))
    errors = least.min(initial=0), most.max(initial=0)
    below, above = (margin.mean * sample.size for margin in sample.margins(enough=0))
    low = np.minimum(sample.mean + errors[0], np.where(few, model.values[0], sample.mean - below))
    high = np.maximum(sample.mean + errors[1], np.where(few, model.values[1], sample.mean + above))
    low, high = low.clip(min=model.returns[0]), high.clip(max=model.returns[1])
    return np.minimum(low, sample.least), np.maximum(high, sample.most)


def _hidden(returns: Returns, value_limits: Limits) -> tuple[Floats, Floats]:
    """How far the mean would fall and rise if each cut episode had gone on to a limit.

    The weight of the cuts is a sample too, whose excess is that of a weighted Poisson count.
    """
    (low, high), weight = value_limits, returns.cut_weight
    each = np.nan_to_num(returns.cut_weight_squared / weight)
    spread = Margin(0.0, each * weight, 2 * each**2 * weight)
    excess = spread.plus(Margin.of_unseen(each)).quantile()
    estimate, visits = returns.cut_estimate / weight, returns.powers[:, 0, 0]
    below, above = (
        np.where(weight > 0, (weight + excess) / visits * gap.clip(0, math.inf), 0.0)
        for gap in (estimate - low, high - estimate)
    )
    return below, above
