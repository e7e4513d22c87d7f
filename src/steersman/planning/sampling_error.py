"""How far the start value of an estimated model may be from what the policy really earns.

Each side of the interval adds up three things: the sampling error, with one more step at that
extreme as in `core.intervals`; the optimism of a policy that was chosen on the log; and the
futures that the log does not show.
"""

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.estimates import Estimate
from steersman.core.intervals import ENOUGH, UNBOUNDED, Limits, Margin, Sample
from steersman.planning.bellman import GREEDY
from steersman.planning.influence import Influence
from steersman.planning.optimism import optimism
lazy from steersman.planning.solution import Solution

# What follows a cut is taken to be like the rest of the log, unless so many cuts fall in one place,
# or all of them hide such a share of the policy's future.
MANY_CUTS, LARGE_SHARE = 5, 0.1

FEW_REWARDS = f"{ENOUGH} steps that pay other than the usual reward, or a reward_range"
FEW_ENDS = "more of the steps that end an episode, or a discount below 1"
UNKNOWN_FUTURE = "steps that go on from where episodes were cut off, or a discount below 1"


class SamplingError(NamedTuple):
    """The 95% interval for what a policy earns from the start, and what went into it."""

    interval: Estimate
    optimism: float  #: what it allows for the policy having been chosen on the log
    cut_share: float  #: the discounted probability to meet a future that the log does not show
    remedy: str  #: what would close an infinite side, if there is one


class _Side(NamedTuple):
    """The extremes below the estimate or above it. Each is multiplied by `sign`, so is a most."""

    sign: int
    target: float  # r + γv(s') of a step that has not come
    value: float  # of any state


def sampling_error(solution: Solution) -> SamplingError | None:
    model, criterion, value = solution.model, solution.criterion, solution.start_value
    plain = criterion.kind != "average" and criterion.horizon is None and criterion.rule == GREEDY
    if model.counts is None or not plain:
        return None
    if not math.isfinite(value):  # the way out of a cycle may only have gone unseen
        return SamplingError(Estimate(value, *UNBOUNDED, math.inf), 0.0, 0.0, FEW_ENDS)
    influence = Influence(solution, model.counts)
    sides = [_Side(-1, 0, 0), _Side(1, 1, 1)] if criterion.kind == "reach" else _sides(influence)
    biases, ends, remedies = optimism(influence, solution), [], []
    for side, opposite, bias in zip(sides, sides[::-1], biases, strict=True):
        # A choice that pushes the estimate to its limit also shrinks the noise that is seen.
        bias *= 1 + bias / max(opposite.value - opposite.sign * value, bias, 1e-300)
        margin, hidden = _margin(influence, side), _hidden(influence, side)
        room = max(side.value - side.sign * value, 0.0)
        distance = min(margin + bias + hidden + solution.start_error, room)
        ends.append(float(value + side.sign * distance))
        if distance == math.inf:
            few_steps = FEW_REWARDS if side.target == math.inf else FEW_ENDS
            remedies.append(few_steps if margin == math.inf else UNKNOWN_FUTURE)
    interval = Estimate(value, ends[0], ends[1], math.sqrt(influence.error.variance))
    remedy = "; and ".join(dict.fromkeys(remedies))
    return SamplingError(interval, max(biases), influence.unknown_share, remedy)


def _margin(influence: Influence, side: _Side) -> float:
    """The sampling error on one side."""
    # As in Fieller's interval for a ratio, such as the mean length 1/p of an episode.
    bend = max(side.sign * influence.curvature, 0.0) * Margin(variance=1.0).quantile()
    if side.target == math.inf or bend >= 1:
        return math.inf
    # A skew toward the other side must not shorten this one.
    seen = influence.error._replace(third=max(side.sign * influence.error.third, 0.0))
    unseen = Margin.of_unseen(influence.largest_shift(side.sign, side.target))
    return float(seen.plus(unseen).quantile() / (1 - bend))


def _hidden(influence: Influence, side: _Side) -> float:
    """How far the futures that the log does not show may move the start value to one side."""
    share, values = influence.unknown_share, side.sign * influence.values
    unlike_the_rest = share if share > LARGE_SHARE else influence.cut_share(MANY_CUTS)
    beyond = unlike_the_rest * max(side.value - values.max(), 0.0) if unlike_the_rest else 0.0
    return float(share * np.ptp(values) + beyond)


def _sides(influence: Influence) -> list[_Side]:
    """By the model's `reward_range` or, where that is infinite, by the policy's own rewards."""
    sides, steps = [], _paying_steps(influence)
    limits = zip((-1, 1), influence.model.reward_range, _reward_limits(influence), strict=True)
    for sign, given, inferred in limits:
        reward = sign * (given if math.isfinite(given) else inferred)
        value = reward * steps if reward > 0 else 0.0
        # Where the log says too little of the rewards, the next step may also lead anywhere.
        anywhere = math.isinf(inferred) and value < math.inf
        sides.append(_Side(sign, value if anywhere else _target(influence, sign, reward), value))
    return sides


def _target(influence: Influence, sign: int, reward: float) -> float:
    """The policy's furthest, and further by as much as `reward` is beyond its rewards."""
    if not (used := influence.used).any():
        return reward
    beyond = max(reward - (sign * influence.rewards[used]).max(), 0.0)
    return float((sign * influence.targets[used]).max() + beyond)


def _reward_limits(influence: Influence) -> Limits:
    """The least and the most that one more step of the policy may pay, or infinity if unknown."""
    if not (used := influence.used).any():
        return UNBOUNDED
    rewards, seen = influence.rewards[used], influence.seen[used]
    if not np.ptp(rewards):  # such as a cost for each step
        if len(np.unique(influence.pairs[~used & (influence.rewards == rewards[0])])) >= ENOUGH:
            return _limits(influence.rewards, influence.seen)  # so the log is alike throughout
        if influence.informative < ENOUGH:
            return UNBOUNDED
    return _limits(rewards, seen)


def _limits(rewards: Floats, seen: Floats) -> Limits:
    """Of the next reward, after these were each seen so many times."""
    if not np.ptp(rewards) and rewards[0]:
        return rewards[0], rewards[0]
    if rewards.any() and ((rewards == 0) | (rewards == 1)).all():  # failures and successes
        return 0.0, 1.0
    sample = _sample(rewards, seen)
    # The mean of a margin is the shift by the one observation that has not come.
    below, above = (sample.size * margin.mean for margin in sample.margins())
    return float(sample.mean - below), float(sample.mean + above)


def _paying_steps(influence: Influence) -> float:
    """The most that an episode may have, discounted. One, if only its last step ever pays."""
    ending = influence.model.is_terminal[influence.successors]
    ending &= (influence.cut_counts == 0)[influence.pairs]
    paying = influence.rewards != 0
    if ending.all() or (paying.any() and ending[paying].all()):
        return 1.0
    return math.inf if influence.discount == 1 else 1 / (1 - influence.discount)


def _sample(values: Floats, counts: Floats) -> Sample:
    """Of values that were each seen so many times."""
    size, least, most = counts.sum(), values.min(), values.max()
    mean = counts @ values / size
    squares = counts * (values - mean) ** 2 / size
    ties = (counts[values == value].sum().round(6) for value in (least, most, 0))
    return Sample(size.round(6), mean, squares.sum(), squares @ (values - mean), least, most, *ties)
