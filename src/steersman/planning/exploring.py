"""The policies of the rules that explore: ε-greedy, and the softmax of q."""

import numpy as np

from steersman.core import exploration
from steersman.core.arrays import Floats, Indices, as_indices, frozen, pointers
from steersman.core.jit import kernel
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.bellman import Bellman, Exploring
lazy from steersman.models.mixture import mixed_rows


def exploring_chances(bellman: Bellman, v: Floats) -> Floats:
    """π(a | s) for each pair, by one step of look-ahead."""
    model = bellman.dynamics
    return chances_of(model.state_ptr, bellman.q(v), bellman.rule, np.zeros(model.n_states))


def chances_of(state_ptr: Indices, q: Floats, rule: Exploring, margins: Floats) -> Floats:
    """Actions within their state's margin of the best share the greedy part."""
    chances = np.empty(len(q))
    _explore(state_ptr, q, rule, margins, chances)
    return chances


def mixed_chain(model: Dynamics, chances: Floats) -> Dynamics:
    """The transitions under a policy, with no rewards, in the form of `Bellman.following`."""
    pairs = np.arange(len(model.rewards), dtype=np.uint32)
    P = mixed_rows(model, chances, pairs, np.unique(model.state_ptr))
    ptr, size = as_indices(P.indptr), P.shape[0]
    rows = Rows(ptr[:-1], ptr[1:], as_indices(P.indices), frozen(P.data), NO_REWARDS)
    in_order = frozen(np.arange(size, dtype=np.uint32))
    return Dynamics(pointers(~model.is_terminal), frozen(np.zeros(size)), in_order, rows)


@kernel
def _explore(ptr: Indices, q: Floats, rule: Exploring, margins: Floats, chances: Floats) -> None:
    for s in range(len(margins)):
        own = slice(ptr[s], ptr[s + 1])
        if ptr[s] < ptr[s + 1] and rule.temperature:
            exploration.softmax(q[own], rule.temperature, chances[own])
        elif ptr[s] < ptr[s + 1]:
            exploration.epsilon_greedy(q[own], rule.epsilon, margins[s], chances[own])
