"""How the start value of an estimated model depends on each logged step, to second order.

To first order, an error in the mean of r + γv(s') over the steps of a pair counts once for each
visit to that pair (Mannor, Simester, Sun and Tsitsiklis 2007).
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from steersman.core.arrays import Floats, Integers
from steersman.core.intervals import Margin
from steersman.planning.chains import discounted_visits
from steersman.planning.graph import Graph
from steersman.planning.linear import LinearSolver
lazy from steersman.planning.solution import Solution

PRIOR_STEPS = 4  # the weight of the pooled variance in that of a pair, or of a state
ROUNDING = 1e-9  # a target that is so near its mean, as a share of itself, equals it


class Influence:
    """Of a solution with a finite start value, whose model has these counts.

    Each outcome has a target r + γv(s'). The targets of a group are samples of one mean. A group
    is a pair or, if the policy is the logged one, a state: its actions were then sampled too.
    """

    def __init__(self, solution: Solution, counts: Floats) -> None:
        model, criterion, policy = solution.model, solution.criterion, solution.policy
        self.model, self.discount = model, criterion.discount
        self.counts = counts.clip(min=1)
        self.policy = np.ones(model.n_pairs) if policy is None else policy.probabilities
        logged = counts / self.by_state(counts).clip(min=1e-300)[model.pair_states]
        #: for each pair, whether the policy takes it as often as the log did
        self.as_logged = abs(self.policy - logged) <= 1e-6 * logged

        chain = (model if policy is None else policy.mdp.under(policy)).dynamics
        chain = chain.ending_at(criterion.ends(model))
        if self.discount == 1:  # the value is finite, so a closed class adds nothing to it
            every = np.ones(len(chain.rewards), np.bool_)
            chain = chain.ending_at(Graph(chain).end_components(every).members)
        self._chain = chain
        self.visits = discounted_visits(chain, self.discount, model.start)
        #: for each pair, the weight in the start value of the target of one of its steps
        self.weights = self.visits[model.pair_states] * self.policy / self.counts

        self.values = np.where(np.isfinite(solution.values), solution.values, 0.0)
        pairs, self.successors, p, rewards = model.dynamics.all_outcomes()
        self.pairs = pairs.astype(np.intp)
        self.rewards = rewards if criterion.kind == "reward" else np.zeros(len(p))
        self.seen, self.used = self.counts[self.pairs] * p, (self.weights > 0)[self.pairs]
        self._targets = self.rewards + self.discount * self.values[self.successors]
        self._states = model.pair_states.astype(np.intp)[self.pairs]
        self._groups = self._states if self.as_logged.all() else self.pairs
        self._spread = _Spread.of(self._groups, self._targets, self.seen)
        self._deviations = self._targets - self._spread.means[self._groups]
        self._deviations[abs(self._deviations) < ROUNDING * abs(self._targets)] = 0
        self._start_deviations = self.values - solution.start_value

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
        of_states = _Spread.of(self._states, self._targets, self.seen)
        overall = of_states.pooled(np.zeros(len(of_states.sizes), int), np.var(self._targets))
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

    def largest_shift(self, side: int, reward: float) -> float:
        """The most that one more step could move the start value down (side −1) or up (1).

        Its target is the furthest of the policy's, and further by as much as `reward` is beyond
        the rewards that were seen.
        """
        if not self.used.any():
            return 0.0
        targets, rewards = side * self._targets[self.used], side * self.rewards[self.used]
        furthest = targets.max() + max(side * reward - rewards.max(), 0.0)
        means = targets - side * self._deviations[self.used]
        return float((self.weights[self.pairs[self.used]] * (furthest - means)).max())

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
        return (np.bincount(sets, self.variances) + prior) / weights

    def shrunk(self, pooled: Floats) -> Floats:
        """Never below the sample variance, as a quiet majority says little of a noisy few."""
        squares, freedom = self.variances * self.sizes, self.sizes - 1
        shrunk = (squares + PRIOR_STEPS * pooled) / (freedom + PRIOR_STEPS)
        return np.maximum(shrunk, squares / freedom.clip(min=1))
