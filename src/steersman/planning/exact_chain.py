"""Values of a chain that takes too long to end for any residual to prove them.

The elimination makes no subtraction. With rewards of one sign, a value is a ratio of sums of
products that take one entry from each row (the Markov chain tree theorem). So changing one row by a
share θ changes it by a share of at most 2θ, and rounding can be added up, step by step, however
ill-conditioned the chain is.
"""

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.rounding import UNIT
from steersman.planning.bellman import Bellman
from steersman.planning.checker import NEGLIGIBLE
from steersman.planning.elimination import Elimination
from steersman.planning.reduction import Reduction

LEAST = 1e-100  # of any number on the way, so that no product of them underflows


def eliminate(problem: Reduction) -> tuple[Floats, Floats] | None:
    """Lower and upper bounds, if the problem is a chain whose factors fit."""
    model, rounding, n = problem.dynamics, problem.rounding, problem.dynamics.n_states
    paid = abs(model.rewards)
    least = paid.min(where=paid > 0, initial=1.0)
    uncertain = rounding.absolute > NEGLIGIBLE  # a reward that seems 0 might then not be
    if model.has_choices or least < LEAST or (uncertain and not paid.all()):
        return None
    elimination, v = Elimination(n), np.empty(n)
    elimination.factor(Bellman(model, 1.0, 1.0), threshold=0.0)
    elimination.solve(np.append(0.0, model.rewards), v)
    own = n * (rounding.relative + rounding.absolute / least)
    share = 2.1 * (own + UNIT * elimination.roundings(LEAST))
    if not (share < 0.01 and abs(v[1:]).min() > LEAST and np.isfinite(v).all()):
        return None
    return v - share * abs(v), v + share * abs(v)
