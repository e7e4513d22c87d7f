"""The Markov reward process that an MDP becomes under a policy."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from steersman.core.arrays import as_indices, frozen, pointers
from steersman.core.rounding import MEAN_ERROR, UNIT, weighted_means
from steersman.models.draft import NO_ACTIONS, Draft
from steersman.models.dynamics import Rounding

if TYPE_CHECKING:
    from steersman.models.policy import Policy


def mixture(policy: Policy) -> Draft:
    """P(s, s') = Σ_a π(a|s) p(s'|s, a) and r(s) = Σ_a π(a|s) r(s, a).

    The draft carries the rounding of these sums, so that bounds on it hold for the policy.
    """
    mdp, alive = policy.mdp, ~policy.mdp.is_terminal
    taken = as_indices(np.flatnonzero(policy.weights))
    counts = np.bincount(mdp.pair_states[taken], minlength=mdp.n_states)[alive]
    ptr, paid = pointers(counts), frozen(mdp.dynamics.rewards[taken])
    rewards = np.empty(len(counts))
    weights = frozen(policy.weights[taken])
    mixed, excess = weighted_means(ptr, weights, paid, rewards, 0, len(counts))

    _, examples, columns = np.unique(mdp.dynamics.row_of[taken], True, True)
    chances = csr_array((policy.probabilities[taken], columns, ptr), (len(counts), len(examples)))
    P = chances @ mdp.dynamics.matrix(taken[examples])

    # Normalising π and mixing take up to one rounding an action each; merging a row's repeated
    # successors takes one an outcome.
    before = mdp.rounding
    steps = 2 * int(counts.max()) + before.terms
    rounding = before._replace(row=before.row + steps * UNIT)
    if counts.max() > 1:  # where the terms cancel, their errors are no longer relative to the sum
        absolute = before.absolute + before.relative * float(abs(paid).max()) + excess
        rounding = Rounding(rounding.row, MEAN_ERROR if mixed else 0.0, absolute)
    parts = mdp.states, NO_ACTIONS, pointers(alive), None, P.indptr, P.indices, P.data
    return replace(Draft.of_rows(*parts, pair_rewards=rewards), rounding=rounding, costs=mdp.costs)
