"""How the start value of an estimated model depends on each logged step, to second order.

To first order, an error in the mean of r + γv(s') over the steps of a pair counts once for each
visit to that pair (Mannor, Simester, Sun and Tsitsiklis 2007).
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.intervals import ENOUGH, Margin
from steersman.models.dynamics import Dynamics
from steersman.planning.chains import discounted_visits
from steersman.planning.graph import Graph
from steersman.planning.linear import LinearSolver
lazy from steersman.planning.solution import Solution

PRIOR_STEPS = 4  # the weight of the pooled variance in that of a group
ROUNDING = 1e-9  # a target that is so near its mean, as a share of itself, equals it


class Influence:
    """Of a solution with a finite start value, whose model has these counts.

    Each outcome has a target r + γv(s'). The targets of a group are samples of one mean. A group
    is a pair or, if the policy is the logged one, a state: its actions were then sampled too.
    """

    def __init__(self, solution: Solution, counts: Floats) -> None:
        self.model = model = solution.model
        self.discount = solution.discount
        self.values = np.where(np.isfinite(solution.values), solution.values, 0.0)
        self._chain, self._closed = _chain(solution)
        self.visits = discounted_visits(self._chain, self.discount, model.start)
        self._start_deviations = self.values - solution.start_value

        # For each pair:
        self.counts = counts.clip(min=1)
        self.cut_counts = np.zeros(len(counts)) if model.cut_counts is None else model.cut_counts
        policy = solution.policy
        self.policy = np.ones(len(counts)) if policy is None else policy.probabilities
        logged = self.policy * self.by_state(counts)[model.pair_states]
        self.as_logged = abs(logged - counts) <= 1e-6 * counts  #: taken as often as in the log
        self.weights = self.visits[model.pair_states] * self.policy / self.counts  #: of one step

        # For each outcome:
        pairs, self.successors, p, rewards = model.dynamics.all_outcomes()
        self.pairs = pairs.astype(np.intp)
        self.seen, self.used = self.counts[self.pairs] * p, (self.weights > 0)[self.pairs]
        self.rewards = rewards if solution.criterion.kind == "reward" else np.zeros(len(p))
        self.targets = self.rewards + self.discount * self.values[self.successors]
        self._states = model.pair_states.astype(np.intp)[self.pairs]
        self._groups = self._states if self.as_logged.all() else self.pairs
        self._spread = _Spread.of(self._groups, self.targets, self.seen)
        self._deviations = self.targets - self._spread.means[self._groups]
        self._deviations[abs(self._deviations) < ROUNDING * abs(self.targets)] = 0

    def by_state(self, of_pairs: Floats) -> Floats:
        """Sums over the pairs of each state."""
        return np.bincount(self.model.pair_states, of_pairs, self.model.n_states).astype(float)

    def values_of(self, rewards: Floats) -> Floats:
        """The policy's values if the pairs paid these rewards, to a few digits."""
        paid = self.by_state(self.policy * rewards) * ~self._chain.is_terminal
        values: Floats = self._solver.solve(paid, terms=1)[0] if paid.any() else paid
        return values

    def ahead(self, values: Floats) -> Floats:
        """γ Σ p(s' | s, a) v(s'), for each pair."""
        expected: Floats = self._matrix @ values
        return self.discount * expected

    @cached_property
    def variances(self) -> Floats:
        """Of the target of one step, for each pair.

        A few steps may all agree by chance, so a group's variance is shrunk up toward that of the
        groups beside it. One step has none, and takes that of all the targets of its state.
        """
        states = self.model.pair_states
        of_states = _Spread.of(self._states, self.targets, self.seen)
        overall = of_states.pooled(np.zeros(len(of_states.sizes), int), np.var(self.targets))
        total = of_states.shrunk(overall)[states]
        if self._groups is self._states:
            return total
        own = self._spread
        beside = own.pooled(states, own.pooled(np.zeros(len(states), int), overall))
        return np.where(own.sizes < 2, total, own.shrunk(beside[states]))

    @cached_property
    def error(self) -> Margin:
        """The cumulants of the true start value less the estimate, by the steps that were seen."""
        variance = float((self.weights**2 * self.counts) @ self.variances)
        third = float((self.seen * self._effects**2) @ self._effects)
        episodes, effects = self._start_effects
        return Margin(0.0, variance + episodes @ effects**2, third + episodes @ effects**3)

    @cached_property
    def curvature(self) -> float:
        """The second-order change in the value over the first, for one standard error.

        The log is reweighted in the direction that moves the value most, as for the ABC interval
        (DiCiccio and Efron 1992). It matters where a few steps decide how long episodes last.
        """
        episodes, start_effects = self._start_effects
        tilt, start_tilt = self.seen * self._effects, episodes * start_effects
        first = float(tilt @ self._effects + start_tilt @ start_effects)
        if not first > 0:
            return 0.0
        gains = self.values_of(np.bincount(self.pairs, tilt * self._deviations) / self.counts)
        second = self.discount * (tilt * self.weights[self.pairs]) @ gains[self.successors]
        second += start_tilt @ gains / max(self.model.start_count, 1)
        return float(second / first / np.sqrt(first))

    @cached_property
    def informative(self) -> float:
        """How many of the steps that matter had another outcome than the commonest of its group."""
        seen = self.seen * (self._effects != 0)
        firsts = np.flatnonzero(np.diff(self._groups, prepend=-1))
        starts = self.model.start_count * (1 - self.model.start.max())
        return float(seen.sum() - np.maximum.reduceat(seen, firsts).sum() + starts)

    def largest_shift(self, sign: int, target: float) -> float:
        """How far one more step, whose target is `sign * target`, may move the start value."""
        gaps = target - sign * self._spread.means[self._groups]
        return float((self.weights[self.pairs] * gaps).max(initial=0))

    def cut_share(self, least: float = 0) -> float:
        """The discounted probability to meet a cut, in the pairs that have at least so many."""
        return self.discount * float(self.weights @ (self.cut_counts * (self.cut_counts >= least)))

    @cached_property
    def unknown_share(self) -> float:
        """That of any cut, or to end up in a closed class whose way out may only be unseen."""
        seldom = self.by_state(self.policy * (self.counts < ENOUGH)) > 0
        if not (doubtful := self._closed & seldom).any():
            return self.cut_share()
        entries = (self.weights * self.counts) @ self.ahead(doubtful.astype(float))
        return self.cut_share() + float(entries + self.model.start @ doubtful)

    @cached_property
    def _effects(self) -> Floats:
        """For each outcome, what one more step with it would add to the start value."""
        effects: Floats = self.weights[self.pairs] * self._deviations
        return effects

    @property
    def _start_effects(self) -> tuple[Floats, Floats]:
        """For each state, the episodes that began there and what one more would add."""
        episodes = self.model.start_count
        return episodes * self.model.start, self._start_deviations / max(episodes, 1)

    @cached_property
    def _matrix(self) -> csr_array:
        return self.model.transition_matrix()

    @cached_property
    def _solver(self) -> LinearSolver:
        solver = LinearSolver(self._chain, self.discount, on_trial=True)
        solver.follow(np.zeros(self.model.n_states, np.uint32))
        return solver


def _chain(solution: Solution) -> tuple[Dynamics, Mask]:
    """The policy's chain. At discount 1 it ends at its closed classes, which are also returned."""
    model, policy = solution.model, solution.policy
    chain = (model if policy is None else policy.mdp.under(policy)).dynamics
    chain = chain.ending_at(solution.criterion.ends(model))
    if solution.discount < 1:
        return chain, np.zeros(model.n_states, np.bool_)
    closed = Graph(chain).end_components(np.ones(len(chain.rewards), np.bool_)).members
    return chain.ending_at(closed), closed


class _Spread(NamedTuple):
    """Of the targets in each group."""

    sizes: Floats
    means: Floats
    variances: Floats  # the mean squared deviations

    @classmethod
    def of(cls, groups: Integers, targets: Floats, seen: Floats) -> _Spread:
        sizes = np.bincount(groups, seen).clip(min=1)
        means = np.bincount(groups, seen * targets) / sizes
        squares = np.bincount(groups, seen * (targets - means[groups]) ** 2)
        return cls(sizes.round(6), means, squares / sizes)

    def pooled(self, sets: Integers, prior: Any) -> Floats:
        """For each set of groups. All count much the same, since the small ones need it most."""
        weights = np.bincount(sets, 1 - 1 / self.sizes) + 1
        pooled: Floats = (np.bincount(sets, self.variances) + prior) / weights
        return pooled

    def shrunk(self, pooled: Floats) -> Floats:
        """Never below the sample variance, as a quiet majority says little of a noisy few."""
        squares, freedom = self.variances * self.sizes, self.sizes - 1
        shrunk: Floats = (squares + PRIOR_STEPS * pooled) / (freedom + PRIOR_STEPS)
        return shrunk.clip(min=squares / freedom.clip(min=1))
