"""How much of its estimated value a policy may owe to being chosen on the same log.

This is the optimiser's curse. It is estimated by a parametric bootstrap: noise of the size of the
sampling error is added to every pair, each state takes its best action again, and the optimism is
the mean noise of the action taken.

A policy may come back as a table, so nothing records how it was made. It is judged by its regret
in the estimate: one that was fixed in advance passes over the actions that were lucky in this log.
"""

import math

import numpy as np

from steersman.core.arrays import Floats, Mask, pointers
from steersman.planning.influence import Influence
lazy from steersman.planning.solution import Solution

WORK = 500_000  # outcomes × draws; a large model needs few draws, as its states average out
LEAST_DRAWS, MOST_DRAWS = 2, 48  # each is used with both signs
# The estimates are noisy already, so the bootstrap sees ties as gaps, and finds only 1/√2 of their
# optimism. With this factor its mean is the optimism at gaps √2 times smaller than the true ones.
INFLATION = math.sqrt(2)
# Regret as a share of the optimism. In simulations it was about 0.4 for the true optimum, more for
# other fixed policies, and under 0.15 for softmax policies or those solved at another discount.
FIXED_REGRET = 0.35
CLEAR_REGRET = 8  # times the mean of a state's largest noise; so much is by design, and no evidence


def optimism(influence: Influence, solution: Solution) -> tuple[float, float]:
    """By how much the start value may be too high, and too low, because of the choice of actions.

    An action that is taken just as often as in the log, as by a cautious policy, was not chosen.
    """
    visits = influence.visits[influence.model.pair_states]
    rivals = ~influence.as_logged & (visits > 0)
    if not rivals.any():
        return 0.0, 0.0
    states, policy = _States(influence, rivals), influence.policy[rivals]
    # What all of a state's actions share, as under ε-greedy, is no choice either.
    weights = visits[rivals] * (policy + states.repeated(states.largest(-policy)))
    if not weights.any():
        return 0.0, 0.0
    q, noise = solution.q[rivals], _noise(influence)[:, rivals]
    noise = np.vstack([noise, -noise])
    clear = CLEAR_REGRET * states.repeated(states.largest(noise).mean(0))

    def bias(q: Floats) -> float:
        best = states.repeated(states.largest(q))
        close = q > best - clear
        greedy = float(weights[close] @ states.repeated(_of_greedy(states, q, noise))[close])
        regret = float(weights[close] @ (best[close] - q[close]))
        return greedy * max(1 - (regret / greedy / FIXED_REGRET) ** 2, 0) if greedy > 0 else 0.0

    # An action whose q is infinite was never in doubt.
    return bias(np.where(np.isfinite(q), q, -np.inf)), bias(np.where(np.isfinite(q), -q, -np.inf))


class _States:
    """The states of some pairs, which are along the last axis of an array."""

    def __init__(self, influence: Influence, pairs: Mask) -> None:
        sizes = np.bincount(influence.model.pair_states[pairs])
        self._sizes = sizes[sizes > 0]
        self._firsts = pointers(self._sizes)[:-1]

    def largest(self, of_pairs: Floats) -> Floats:
        return np.maximum.reduceat(of_pairs, self._firsts, axis=-1)

    def repeated(self, of_states: Floats) -> Floats:
        return np.repeat(of_states, self._sizes, axis=-1)


def _noise(influence: Influence) -> Floats:
    """Draws [draws, pairs] of the error in q, with that of the values that follow each pair."""
    draws = min(max(WORK // len(influence.pairs), LEAST_DRAWS), MOST_DRAWS)
    noise = np.random.default_rng(0).standard_normal((draws, influence.model.n_pairs))
    noise *= np.sqrt(influence.variances / influence.counts)
    for draw in noise:
        draw += influence.ahead(influence.values_of(draw))
    return noise


def _of_greedy(states: _States, q: Floats, noise: Floats) -> Floats:
    """For each state, the optimism of taking the largest q."""
    noisy = q + noise
    taken = noisy == states.repeated(states.largest(noisy))
    mean: Floats = states.largest(np.where(taken, noise, -np.inf)).mean(0)
    return INFLATION * mean
