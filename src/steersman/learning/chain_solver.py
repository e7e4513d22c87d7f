"""Expected sums along a Markov chain, for the intervals of a prediction."""

import numpy as np

from steersman.core.arrays import Floats, Mask
from steersman.models.dynamics import Dynamics
from steersman.planning.graph import Graph
from steersman.planning.linear import LinearSolver

ATTEMPTS = 40  # each lets the solver work harder; the first is often rough


class ChainSolver:
    """Solves x = b + γPx, sparsely. At discount 1, the chain must be sure to end."""

    def __init__(self, chain: Dynamics, discount: float) -> None:
        self._solver, self._discount = LinearSolver(chain, discount, on_trial=True), discount
        self._solver.follow(np.zeros(chain.n_states, np.uint32))
        self._going, self._matrix = ~chain.is_terminal, chain.matrix()

    def solve(self, b: Floats, rtol: float = 1e-10) -> Floats:
        """x, which is 0 in terminal states, with a residual within `rtol` of b or of rounding."""
        x, b = np.zeros(len(b)), np.where(self._going, b, 0.0)
        residual = b
        for attempt in range(ATTEMPTS):
            if abs(residual).max() <= rtol * abs(b).max() + 1e-13 * abs(x).max():
                break
            x += self._solver.solve(residual, 1, idle=attempt)[0]
            residual = b - x
            residual[self._going] += self._discount * (self._matrix @ x)
        return x


def may_reach(dynamics: Dynamics, goal: Mask) -> Mask:
    """The states from which the goal can be reached, by any of the pairs."""
    return Graph(dynamics).may_reach(goal, np.ones(len(dynamics.rewards), np.bool_))
