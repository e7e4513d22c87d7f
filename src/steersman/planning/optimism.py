"""How much of its estimated value a policy may owe to being chosen on the same log.

This is the optimiser's curse (Smith and Winkler 2006). It is estimated by a parametric bootstrap:
noise of the size of the sampling error is added to every pair, each state takes its best action
again, and the optimism is the mean noise of the action taken.

A policy may come back as a table, so nothing records how it was made. It is judged by how greedy
it is: among tied actions, a policy falls short of the greedy one's optimism by just its regret. So
the two cancel for a policy that was fixed in advance.
"""

import math

import numpy as np

from steersman.core.arrays import Floats, Integers
from steersman.planning.influence import Influence
lazy from steersman.planning.solution import Solution

WORK = 10**6  # outcomes × draws; a large model needs few draws, as its states average out
LEAST_DRAWS, MOST_DRAWS = 4, 64  # each is used with both signs
# The estimates are noisy already, so the bootstrap sees ties as gaps, and finds only 1/√2 of their
# optimism. With this factor its mean is the optimism at gaps √2 times smaller than the true ones.
INFLATION = math.sqrt(2)
CLEAR_REGRET = 8  # times the mean of the largest noise; more is by design, and cancels nothing


def optimism(influence: Influence, solution: Solution) -> tuple[float, float]:
    """By how much the start value may be too high, and too low, because of the choice of actions.

    An action that is taken just as often as in the log, as by a cautious policy, was not chosen.
    """
    states = influence.model.pair_states
    pairs = np.flatnonzero(~influence.as_logged & (influence.visits[states] > 0))
    if not len(pairs):
        return 0.0, 0.0
    firsts = np.flatnonzero(np.diff(states[pairs].astype(np.int64), prepend=-1))
    # What all of a state's actions share, as under ε-greedy, is no choice either.
    preferred = influence.policy[pairs] - _in_state(np.minimum, influence.policy[pairs], firsts)
    if not preferred.any():
        return 0.0, 0.0
    weights, noise = influence.visits[states[pairs]] * preferred, _noise(influence)[pairs]
    noise = np.hstack([noise, -noise])
    clear = CLEAR_REGRET * _in_state(np.maximum, noise, firsts).mean(1)
    # An action whose q is infinite was never in doubt.
    q = solution.q[pairs]
    signed = (np.where(np.isfinite(q), sign * q, -np.inf) for sign in (1, -1))
    too_high, too_low = (_bias(each, noise, clear, weights, firsts) for each in signed)
    return too_high, too_low


def _noise(influence: Influence) -> Floats:
    """Draws [pairs, draws] of the error in q, with that of the values that follow each pair."""
    model, rng = influence.model, np.random.default_rng(0)
    draws = min(max(WORK // len(influence.pairs), LEAST_DRAWS), MOST_DRAWS)
    errors = np.sqrt(influence.variances / influence.counts)
    own = errors * rng.standard_normal((draws, model.n_pairs))
    ahead = np.column_stack([influence.values_of(rewards) for rewards in own])
    noise: Floats = own.T + influence.discount * (model.transition_matrix() @ ahead)
    return noise


def _bias(q: Floats, noise: Floats, clear: Floats, weights: Floats, firsts: Integers) -> float:
    """The optimism of taking the largest q, less the policy's regret, over all its visits."""
    noisy = q[:, None] + noise
    taken = noisy == _in_state(np.maximum, noisy, firsts)
    greedy = INFLATION * _in_state(np.maximum, np.where(taken, noise, -np.inf), firsts).mean(1)
    regret = _in_state(np.maximum, q, firsts) - q
    return max(float(weights @ np.where(regret <= clear, greedy - regret, 0.0)), 0.0)


def _in_state(extreme: np.ufunc, x: Floats, firsts: Integers) -> Floats:
    """For each pair, the least or the largest x of its state."""
    return np.repeat(extreme.reduceat(x, firsts), np.diff(firsts, append=len(x)), axis=0)
