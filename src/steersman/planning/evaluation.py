"""Solving (I − γP) x = b for one policy after another, trying harder when that is needed."""

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.planning.bellman import Bellman
from steersman.planning.elimination import Elimination
from steersman.planning.krylov import Krylov, Step

SMALL = 100  # states; so few are solved exactly, in no time
REDUCTION = 0.03  # of the residual, while the policy is still changing
STEPS = 60  # if these are not enough, the elimination is made more exact
THRESHOLD = 0.03  # the elimination leaves out paths less likely than this, at first


class Evaluation:
    def __init__(self, bellman: Bellman, steps: int = STEPS) -> None:
        n = bellman.dynamics.n_states
        self._bellman, self._elimination, self._krylov = bellman, Elimination(n), Krylov(n)
        self._threshold, self._max_steps = THRESHOLD if n > SMALL else 0.0, steps
        self._factored: Indices | None = None

    def solve(self, choices: Indices, b: Floats, final: float, idle: int) -> Floats:
        """Roughly for a new policy, and to `final` times the residual for one that has settled."""
        reduction = min(REDUCTION, final)
        if self._factored is None or not np.array_equal(choices, self._factored):
            self.follow(self._bellman.following(choices))
            self._factored, reduction = choices, REDUCTION
        # Rough evaluations can mislead the policy. Exact ones cannot, so tend to them if stuck.
        return self.solve_chain(b, reduction / 3 ** min(max(idle - 2, 0), 8))

    def follow(self, chain: Bellman) -> None:
        """`chain` is from `Bellman.following`."""
        self._chain, self._stale = chain, True

    def solve_chain(self, b: Floats, reduction: float, transposed: bool = False) -> Floats:
        if self._stale:
            self._elimination.factor(self._chain, self._threshold)
        steps: tuple[Step, Step] = self._chain.propagate, self._elimination.solve
        if transposed:
            steps = self._chain.spread, self._elimination.solve_transposed
        x, converged = self._krylov.solve(*steps, b, reduction, self._max_steps)
        self.converged, self._stale = converged, not converged
        if not converged:
            self._threshold, self._max_steps = self._threshold / 3, min(2 * self._max_steps, 2000)
        return x
