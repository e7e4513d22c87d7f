"""How far the start value of an estimated model may be from what the policy really earns.

Each side of the interval adds up three things: the sampling error, with one more step at that
extreme as in `core.intervals`; the optimism of a policy that was chosen on the log; and the
futures that the log cut off.
"""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.estimates import Estimate
from steersman.core.intervals import ENOUGH, UNBOUNDED, Limits, Margin, Sample
from steersman.models.base import Model
from steersman.planning.bellman import GREEDY
from steersman.planning.influence import Influence
from steersman.planning.optimism import optimism
lazy from steersman.planning.solution import Solution

# Cuts are taken to be random, and what follows them to be like the rest of the log, unless one pair
# has so many of them, or they hide such a share of the policy's episodes.
MANY_CUTS, LARGE_SHARE = 5, 0.1

FEW_REWARDS = f"{ENOUGH} steps with other rewards than the usual one, or a reward_range"
FEW_ENDS = "more of the steps that end an episode, or a discount below 1"
UNKNOWN_FUTURE = "steps that go on from where episodes were cut off, or a discount below 1"


class SamplingError(NamedTuple):
    """The 95% interval for what a policy earns from the start, and what went into it."""

    interval: Estimate
    optimism: float  #: what it allows for the policy having been chosen on the log
    cut_share: float  #: the discounted probability to meet a future that the log cut off
    remedy: str  #: what would close an infinite side, if there is one


def sampling_error(solution: Solution) -> SamplingError | None:
    model, criterion, value = solution.model, solution.criterion, solution.start_value
    plain = criterion.kind != "average" and criterion.horizon is None and criterion.rule == GREEDY
    if model.counts is None or not plain:
        return None
    if not math.isfinite(value):  # the way out of a cycle may only have gone unseen
        return SamplingError(Estimate(value, *UNBOUNDED, math.inf), 0.0, 0.0, FEW_ENDS)
    influence = Influence(solution, model.counts)
    rewards = (0.0, 0.0) if criterion.kind == "reach" else _reward_limits(influence)
    limits = (0.0, 1.0) if criterion.kind == "reach" else _value_limits(influence, rewards)
    biases = optimism(influence, solution)
    cut_share, are_random = _cuts(influence)
    ends, remedy = [], ""
    for side, reward, limit, bias in zip((-1, 1), rewards, limits, biases, strict=True):
        margin = _margin(influence, side, reward)
        hidden = _hidden(influence, side, limit, cut_share, are_random)
        distance = min(margin + bias + hidden, max(side * (limit - value), 0.0))
        ends.append(float(value + side * (distance + solution.start_error)))
        if distance == math.inf:
            cause = FEW_ENDS if margin == math.inf else UNKNOWN_FUTURE
            remedy = FEW_REWARDS if math.isinf(reward) else remedy or cause
    interval = Estimate(value, ends[0], ends[1], math.sqrt(influence.error.variance))
    return SamplingError(interval, max(biases), cut_share, remedy)


def _margin(influence: Influence, side: int, reward: float) -> float:
    """The sampling error below the estimate (side −1) or above it (1), given its extreme reward."""
    if math.isinf(reward):
        return math.inf
    unseen = Margin.of_unseen(influence.largest_shift(side, reward))
    # A skew toward the other side must not shorten this one.
    seen = influence.error._replace(third=max(side * influence.error.third, 0.0))
    # As in Fieller's interval for a ratio, which is exact for the mean length 1/p of an episode.
    bend = max(side * influence.curvature, 0.0) * Margin(variance=1.0).quantile()
    return float(seen.plus(unseen).quantile() / (1 - bend)) if bend < 1 else math.inf


def _reward_limits(influence: Influence) -> Limits:
    """The least and the most that one more step of the policy may pay, or infinity if unknown."""
    given, used = influence.model.reward_range, influence.used
    if not used.any():
        return 0.0, 0.0
    rewards = influence.rewards[used]
    sample = _sample(rewards, influence.seen[used])
    if sample.least == sample.most and influence.informative >= ENOUGH:
        return sample.least, sample.most  # a cost for each step, say: only the time is uncertain
    if sample.least < sample.most and np.isin(rewards, (0, 1)).all():  # failures and successes
        given = max(given[0], 0.0), min(given[1], 1.0)
    below, above = (sample.size * margin.mean for margin in sample.margins(given))
    return float(sample.mean - below), float(sample.mean + above)


def _value_limits(influence: Influence, rewards: Limits) -> Limits:
    """Of the value of any state. Where only the step that ends an episode pays, it pays once."""
    model = influence.model
    ending = model.is_terminal[influence.successors] & (_cut_counts(model) == 0)[influence.pairs]
    paying = influence.rewards != 0
    steps = math.inf if influence.discount == 1 else 1 / (1 - influence.discount)
    steps = 1.0 if ending[paying].all() and (paying.any() or ending.all()) else steps
    low, high = rewards
    return low * steps if low < 0 else 0.0, high * steps if high > 0 else 0.0


def _cuts(influence: Influence) -> tuple[float, bool]:
    """The discounted probability to meet a cut, and if cuts look random."""
    counts = _cut_counts(influence.model) * (influence.weights > 0)
    share = influence.discount * float(influence.weights @ counts)
    return share, share <= LARGE_SHARE and counts.max() < MANY_CUTS


def _hidden(influence: Influence, side: int, limit: float, share: float, are_random: bool) -> float:
    """How far the futures that were cut off may move the start value to one side."""
    values = side * influence.values
    furthest = values.max() if are_random else side * limit
    return float(share * max(furthest - values.min(), 0.0)) if share else 0.0


def _cut_counts(model: Model) -> Floats:
    return np.zeros(model.n_pairs) if model.cut_counts is None else model.cut_counts


def _sample(values: Floats, counts: Floats) -> Sample:
    """Of values that were each seen so many times."""
    size, least, most = counts.sum(), values.min(), values.max()
    mean = np.clip(counts @ values / size, least, most)
    squares = counts * (values - mean) ** 2 / size
    ties = (counts[values == value].sum().round(6) for value in (least, most, 0))
    return Sample(size.round(6), mean, squares.sum(), squares @ (values - mean), least, most, *ties)
