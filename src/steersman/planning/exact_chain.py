"""Values of a chain that takes too long to end for any residual to prove them.

States are eliminated without a subtraction, as by Grassmann, Taksar and Heyman (1985). With
rewards of one sign, a value is a ratio of sums of products that take one entry from each row (the
Markov chain tree theorem). So changing m rows by a share θ changes it by a share of at most 2mθ,
and rounding can be added up, step by step, however ill-conditioned the chain is.
"""

import math

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.jit import kernel
from steersman.core.rounding import TINY, UNIT
from steersman.planning.reduction import Reduction

MAX_STATES = 3000  # the matrix is dense
LEAST = 1e-150  # of an entry, so that no product underflows


def eliminate(problem: Reduction) -> tuple[Floats, Floats] | None:
    """Lower and upper bounds, if the problem is a small chain and no number leaves float64."""
    model, rounding, n = problem.dynamics, problem.rounding, problem.dynamics.n_states
    if n > MAX_STATES or len(model.rewards) >= n:
        return None
    P, v = np.vstack([np.zeros(n), model.matrix().toarray()]), np.append(0.0, model.rewards)
    paid = abs(v[v != 0])
    if not len(paid) or paid.min() < LEAST:
        return None
    unsure = rounding.absolute / paid.min()
    if rounding.absolute > 2 * TINY and len(paid) < n - 1 and unsure > UNIT:
        return None  # a reward that seems 0 might not be
    share = 2.1 * (n * (rounding.relative + unsure) + UNIT * _eliminate(P, v))
    if not (share < 0.01 and np.isfinite(v).all()):
        return None
    return v - share * abs(v), v + share * abs(v)


@kernel
def _eliminate(P: Floats, v: Floats) -> float:
    """Turns rewards into values. Returns Σ roundings × rows changed, or inf near underflow."""
    roundings = 0.0
    for k in range(len(v) - 1, 0, -1):
        leaving, terms = 0.0, 3
        for j in range(k):
            leaving, terms = leaving + P[k, j], terms + (P[k, j] != 0)
        for j in range(k):
            P[k, j] /= leaving
            roundings += math.inf if 0 < P[k, j] < LEAST else 0.0
        v[k] /= leaving
        roundings += 2 * terms if leaving > 0 and not 0 < abs(v[k]) < LEAST else math.inf
        for i in range(1, k):
            if P[i, k]:
                roundings += terms if P[i, k] >= LEAST else math.inf
                v[i] += P[i, k] * v[k]
                for j in range(k):
                    P[i, j] += P[i, k] * P[k, j]
    for k in range(1, len(v)):
        for j in range(1, k):
            v[k] += P[k, j] * v[j]
        roundings += 0.0 if abs(v[k]) >= LEAST else math.inf
    return roundings
