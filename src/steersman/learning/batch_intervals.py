"""The intervals of TD, from the batch estimate (Sutton and Barto, section 6.3).

TD's estimate is biased by its initial values and its steps, by an amount that it cannot tell. The
batch estimate solves the chain P̂ of the same transitions, and has no such bias. Its error is
(I − γP̂)⁻¹ ε, where ε(s) is the error in the mean of the targets r + γ v(s') seen at s.
"""

import math

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.special import ndtri, stdtrit

from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.intervals import ENOUGH, TAIL, Limits, Margin, Sample
from steersman.learning.chain_solver import ChainSolver, may_reach
from steersman.learning.reward_limits import RewardLimits
from steersman.learning.transitions import ENDED, Transitions
from steersman.models.dynamics import Dynamics
from steersman.models.model import MRP

OFTEN = 10  # times; a value is far from linear in the probability of a rarer transition
PROBES = 16  # random errors that are solved for, to find the variance in all states at once


def batch_intervals(
    seen: Transitions,
    values: Floats,
    discount: float,
    model: RewardLimits | None,
    value_limits: Limits,
) -> tuple[Floats, Floats, Floats]:
    """Low, high and the root mean square error, of the states whose `values` are not NaN."""
    n = len(values)
    if model is None:
        incomplete, extremes = np.zeros(n, np.bool_), [np.full(n, limit) for limit in value_limits]
    else:
        incomplete = _incomplete(seen, model.n_outcomes()[:n])
        extremes = list(model.targets(np.full(n, math.nan)))
    batch = _Batch(seen, incomplete, discount)
    middle, targets = batch.solve(np.nan_to_num(values))
    (low, lowest), (high, highest) = map(batch.solve, extremes)
    unseen = (0.0, 0.0) if model else batch.unseen_errors(targets)
    below, above = batch.margins(lowest, unseen)[0], batch.margins(highest, unseen)[1]
    variance = batch.variance(np.maximum(below.variance, above.variance))
    low, high = low - batch.distance(below, variance), high + batch.distance(above, variance)
    if model is None:
        paid = seen.counts[seen.rewards != 0].sum()
        few = np.minimum(batch.informative_returns(targets), paid) < ENOUGH
        low[few], high[few] = -math.inf, math.inf
    error = np.sqrt(variance + (values[batch.states] - middle) ** 2)
    visited = ~np.isnan(values[batch.states])
    return low[visited], high[visited], error[visited]


def _incomplete(seen: Transitions, n_outcomes: Floats) -> Mask:
    """The states with an outcome whose probability is barely known."""
    known = (seen.counts >= OFTEN) | (n_outcomes[seen.states] == 1)
    return np.bincount(seen.states, known, len(n_outcomes)) < n_outcomes


class _Batch:
    """The chain of the observed transitions among `states`, with a terminal state after those.

    A state has one extra transition, which ends with a reward of our choice, if it is `incomplete`,
    was never left, or at discount 1 was never seen to lead to an end.
    """

    def __init__(self, seen: Transitions, incomplete: Mask, discount: float) -> None:
        self.states = np.union1d(seen.states, seen.successors[seen.successors != ENDED])
        self._n, self._discount = len(self.states), discount
        self._sources = np.searchsorted(self.states, seen.states)
        successors = np.searchsorted(self.states, seen.successors)
        self._successors = np.where(seen.successors == ENDED, self._n, successors)
        self._rewards, self._counts = seen.rewards, seen.counts
        self._extra = incomplete[self.states] | (np.bincount(self._sources, minlength=self._n) == 0)
        if discount == 1:
            ends = np.append(self._extra, True)
            self._extra |= ~may_reach(self._as_chain(), ends)[:-1]
        self._add_extra_transitions()
        self._chain = self._as_chain()
        self._solver = ChainSolver(self._chain, discount)

    def solve(self, extra_rewards: Floats) -> tuple[Floats, Floats]:
        """The values, and the target of each transition, for these rewards of the extra ones."""
        rewards = np.where(self._is_extra, extra_rewards[self.states[self._sources]], self._rewards)
        values = self._summed(self._totals(self._counts * rewards) / self._totals(self._counts))
        return values, rewards + self._discount * np.append(values, 0.0)[self._successors]

    def margins(self, targets: Floats, unseen: Limits) -> tuple[Margin, Margin]:
        """Of each ε(s), if the next target may be as extreme as any there, or `unseen` off."""
        sample = self._by_state(np.where(np.isfinite(targets), targets, 0.0))
        low, high = (sample.mean + error for error in unseen)
        return sample.margins((np.minimum(sample.least, low), np.maximum(sample.most, high)))

    def variance(self, by_state: Floats) -> Floats:
        """Of (I − γP̂)⁻¹ ε, by Hutchinson's estimator: the inverse itself would be dense."""
        if self._n <= PROBES:
            probes = np.eye(self._n)
        else:  # new signs for each sample, or a state that they understate would always be
            random = np.random.default_rng(self._counts[:PROBES])
            probes = random.choice([-1.0, 1.0], (PROBES, self._n)) / math.sqrt(PROBES)
        errors = (self._summed(probe * np.sqrt(by_state), rtol=1e-3) for probe in probes)
        return sum((error**2 for error in errors), np.zeros(self._n))

    def distance(self, by_state: Margin, variance: Floats) -> Floats:
        """To one end of the interval. No one transition moves it more than all the unseen do,
        which bounds the third cumulant."""
        mean = self._summed(by_state.mean)
        variance = variance * (stdtrit(PROBES, TAIL) / ndtri(TAIL)) ** 2
        distance: Floats = Margin(mean, variance, 2 * mean * variance).quantile()
        return distance

    def unseen_errors(self, targets: Floats) -> Limits:
        """With no model: the TD errors that have not come yet, judging by those of all states."""
        errors = targets - self._by_state(targets).mean[self._sources]
        pooled = _samples(errors, self._counts, np.zeros(1, np.intp))
        below, above = (np.nan_to_num(x.mean * pooled.size) for x in pooled.margins(enough=0))
        return -below, above

    def informative_returns(self, targets: Floats) -> Floats:
        """About how many of each state's visits were followed by a target that is not the usual."""
        sample = self._by_state(targets)
        returns: Floats = sample.size * self._summed(sample.informative / sample.size).clip(max=1)
        return returns

    def _add_extra_transitions(self) -> None:
        extra = np.flatnonzero(self._extra)
        at = np.searchsorted(self._sources, extra)
        self._is_extra = np.insert(np.zeros(len(self._sources), np.bool_), at, True)
        self._sources = np.insert(self._sources, at, extra)
        self._successors = np.insert(self._successors, at, self._n)
        self._rewards = np.insert(self._rewards, at, 0.0)
        self._counts = np.insert(self._counts, at, 1)

    def _as_chain(self) -> Dynamics:
        probabilities = self._counts / self._totals(self._counts)[self._sources]
        entries = probabilities, (self._sources, self._successors)
        return MRP(csr_array(entries, shape=(self._n + 1, self._n + 1))).dynamics

    def _summed(self, by_state: Floats, rtol: float = 1e-10) -> Floats:
        """(I − γP̂)⁻¹ times numbers that may be infinite, to one side."""
        b = np.append(by_state, 0.0)
        x = self._solver.solve(np.where(infinite := np.isinf(b), 0.0, b), rtol)
        if infinite.any():
            x[may_reach(self._chain, infinite)] = b[infinite][0]
        return x[:-1]

    def _totals(self, by_transition: Floats | Integers) -> Floats:
        return np.bincount(self._sources, by_transition, self._n)

    def _by_state(self, targets: Floats) -> Sample:
        return _samples(targets, self._counts, np.searchsorted(self._sources, np.arange(self._n)))


def _samples(values: Floats, counts: Integers, starts: Integers) -> Sample:
    """One for each group of consecutive values, each of which was seen so many times."""

    def total(terms: Floats | Mask) -> Floats:
        return np.add.reduceat(counts * terms, starts)

    size, lengths = np.add.reduceat(counts, starts), np.diff(starts, append=len(values))
    least, most = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    mean = (total(values) / size).clip(least, most)
    squares = (deviations := values - mean.repeat(lengths)) ** 2
    at_least, at_most, zeros = (
        total(values == x) for x in (least.repeat(lengths), most.repeat(lengths), 0)
    )
    variance, third = total(squares) / size, total(squares * deviations) / size
    return Sample(size, mean, variance, third, least, most, at_least, at_most, zeros)
