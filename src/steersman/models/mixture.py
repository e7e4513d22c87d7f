"""The Markov reward process that an MDP becomes under a policy."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from steersman.core.arrays import Floats, Indices, as_indices, frozen, pointers
from steersman.core.rounding import MEAN_ERROR, UNIT, weighted_means
from steersman.models.draft import NO_ACTIONS, Draft
from steersman.models.dynamics import Dynamics
lazy from steersman.models.policy import Policy


def mixed_rows(model: Dynamics, chances: Floats, taken: Indices, ptr: Indices) -> csr_array:
    """Row i is the mixture of the pairs taken[ptr[i]:ptr[i + 1]]."""
    _, examples, columns = np.unique(model.row_of[taken], True, True)
    weights = csr_array((chances, columns, ptr), (len(ptr) - 1, len(examples)))
    rows: csr_array = weights @ model.matrix(taken[examples])
    return rows


def mixture(policy: Policy) -> Draft:
    """P(s, s') = Σ_a π(a|s) p(s'|s, a) and r(s) = Σ_a π(a|s) r(s, a).

    The draft carries the rounding of these sums, so that bounds on it hold for the policy.
    """
    mdp, alive = policy.mdp, ~policy.mdp.is_terminal
    taken = as_indices(np.flatnonzero(policy.weights))
    counts = np.bincount(mdp.pair_states[taken], minlength=mdp.n_states)[alive]
    ptr, weights = pointers(counts), frozen(policy.weights[taken])
    given = {name: mdp.with_reward(name).dynamics.rewards for name in mdp.reward_names}
    paid = [frozen(rewards[taken]) for rewards in given.values() or [mdp.dynamics.rewards]]
    means = [np.empty(len(counts)) for _ in paid]
    averaged = [
        weighted_means(ptr, weights, *both, 0, len(counts))
        for both in zip(paid, means, strict=True)
    ]
    (mixed, excess), rewards = np.max(averaged, 0), means[0]
    named = dict(zip(given, means, strict=False))

    P = mixed_rows(mdp.dynamics, policy.probabilities[taken], taken, ptr)

    # Normalising π and mixing take up to one rounding an action each; merging a row's repeated
    # successors takes one an outcome.
    before = mdp.rounding
    steps = 2 * int(counts.max()) + before.terms
    rounding = before._replace(row=before.row + steps * UNIT, absolute=before.absolute + excess)
    if counts.max() > 1:
        rounding = rounding._replace(relative=before.relative + MEAN_ERROR * bool(mixed))
    if before.relative and any(each.min() < 0 < each.max() for each in paid) and mixed:
        # Where terms cancel, their errors are no longer relative to the sum.
        sizes = np.add.reduceat(policy.probabilities[taken] * np.abs(paid).max(0), ptr[:-1])
        rounding = rounding.adding(2 * before.relative * sizes * (counts > 1))
    parts = mdp.states, NO_ACTIONS, pointers(alive), None, P.indptr, P.indices, P.data
    draft = Draft.of_rows(*parts, pair_rewards=rewards)
    notes = (*mdp.notes, *policy.notes)
    return replace(draft, rounding=rounding, costs=mdp.costs, notes=notes, named_rewards=named)
