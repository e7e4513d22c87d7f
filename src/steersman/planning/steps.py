"""Single steps of the Bellman equations, for building and teaching methods by hand.

`v` has a value for each state, or maps some states to values; a terminal's counts as 0.
`q` has a value for each pair, in the order of `mdp.pairs`. Results are exact up to rounding.
"""

from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats
from steersman.core.errors import InputError
from steersman.core.rounding import UNIT
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning import arguments
from steersman.planning.bellman import Bellman
from steersman.planning.exploring import chances_of

TIE = 64 * UNIT  # values of q that agree to this share differ only by rounding


def q_from_v(model: Model, v: Any, discount: float) -> Floats:
    """q(s, a) = r(s, a) + γ Σ p(s' | s, a) v(s')."""
    bellman = Bellman(arguments.a_model(model).dynamics, checks.fraction("discount", discount), 1.0)
    return bellman.q(arguments.state_values(model, v, "v"))


def v_from_q(model: Model, q: Any, policy: Any = None, *, minimize: bool | None = None) -> Floats:
    """v(s) = Σ π(a | s) q(s, a) or, with no policy, max_a q(s, a)."""
    q = arguments.finite(q, arguments.a_model(model).n_pairs, "q", "state-action pair")
    v, alive = np.zeros(model.n_states), ~model.is_terminal
    starts = model.dynamics.state_ptr[:-1][alive]
    if policy is not None and (followed := arguments.a_policy(model, policy)) is not None:
        v[alive] = np.add.reduceat(followed.stationary().probabilities * q, starts)
    else:
        best = np.maximum if arguments.direction(model, minimize) > 0 else np.minimum
        v[alive] = best.reduceat(q, starts)
    return v


def expectation_backup(model: Model, v: Any, discount: float, policy: Any = None) -> Floats:
    """(T_π v)(s) = Σ π(a | s) [ r(s, a) + γ Σ p(s' | s, a) v(s') ]. An MRP needs no policy."""
    return v_from_q(model, q_from_v(model, v, discount), arguments.a_policy(model, policy))


def optimality_backup(
    model: Model, v: Any, discount: float, *, minimize: bool | None = None
) -> Floats:
    """(Tv)(s) = max_a [ r(s, a) + γ Σ p(s' | s, a) v(s') ]."""
    return v_from_q(model, q_from_v(model, v, discount), minimize=minimize)


def greedy_policy(
    mdp: MDP,
    v: Any = None,
    discount: float | None = None,
    *,
    q: Any = None,
    epsilon: float | None = None,
    temperature: float | None = None,
    minimize: bool | None = None,
) -> Policy:
    """The greedy or ε-greedy policy for `q`, or for `v` by one step of look-ahead.

    Every action gets ε/|A(s)|, and the best ones share the other 1 − ε equally. With a
    `temperature`, the policy is the softmax of q instead.
    """
    if not isinstance(mdp, MDP):
        raise InputError("a policy needs an MDP")
    if (v is None) == (q is None):
        raise InputError("give either v and a discount, or q")
    if q is None:
        q = q_from_v(mdp, v, checks.fraction("discount", discount))
    q = arguments.direction(mdp, minimize) * arguments.finite(q, mdp.n_pairs, "q", "pair")
    rule = arguments.rule(epsilon, temperature)
    margins = TIE * abs(v_from_q(mdp, q, minimize=False))
    return Policy(mdp, chances_of(mdp.dynamics.state_ptr, q, rule, margins))
