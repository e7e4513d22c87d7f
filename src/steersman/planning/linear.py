"""Solving x = b + Px for one policy after another: by elimination where that is affordable."""

import math

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.models.dynamics import Dynamics
from steersman.planning.bellman import Bellman
from steersman.planning.dissection import dissect
from steersman.planning.evaluation import Evaluation
from steersman.planning.multifrontal import Multifrontal

WORK_PER_ENTRY = 5000  # multiply-adds of elimination that cost as much as the iteration would
MOST_WORK = 1e12  # a few minutes
SHARED = 6  # one order serves all policies, if they have at most so many times the outcomes of one
TRIAL_STEPS, TRIAL_REDUCTION = 20, 1e-3
SETTLED = 6  # evaluations of one policy, which are enough wherever iteration works
GROWTH = 2  # of the work allowed to elimination, each time that iteration falls short
REDUCTION = 1e-7  # of the residual, by iteration, once the policy has settled


def affordable(chain: Dynamics) -> float:
    """The work up to which elimination is quicker than iteration."""
    return WORK_PER_ENTRY * float(chain.lengths().sum())


class LinearSolver:
    """Of one model. `follow` a policy, and then `solve` any number of times.

    Where the values are of one scale and the policy has a drift, iteration is quicker still. So
    `on_trial`, it is used for as long as a few steps are enough.
    """

    def __init__(self, model: Dynamics, discount: float = 1.0, on_trial: bool = False) -> None:
        self._bellman, self._budget = Bellman(model, discount, 1.0), 0.0
        self._method: Multifrontal | Evaluation | None = None
        self._trial = Evaluation(self._bellman, TRIAL_STEPS) if on_trial else None
        self._choices, self._leak = np.empty(0, np.uint32), 0.0
        self._covered = np.zeros(len(model.rewards), np.bool_)  # the pairs that the order allows

    @property
    def is_exact(self) -> bool:
        return isinstance(self._method, Multifrontal)

    def follow(self, choices: Indices, leak: float = 0.0) -> None:
        """`leak` is a further chance of ending at each step, too small for iteration to see."""
        changed = leak != self._leak or not np.array_equal(choices, self._choices)
        self._choices, self._leak = choices, leak
        if changed and not self._trial and not isinstance(self._method, Evaluation):
            self._factor()

    def solve(self, b: Floats, terms: int, idle: int = 0) -> Floats:
        """x, as expansions. Iteration gives only a rough one, and tries harder the more `idle`."""
        if self._trial:
            x = self._trial.solve(self._choices, b, TRIAL_REDUCTION, 0)
            if self._trial.converged and terms == 1:
                return x[None]
            self._factor()
        if isinstance(self._method, Evaluation):
            x = self._method.solve(self._choices, b, REDUCTION, idle)
            if (self._method.converged and idle < SETTLED) or not self.try_harder(GROWTH):
                return x[None]
        assert isinstance(self._method, Multifrontal)
        return self._method.solve(b, terms)

    def try_harder(self, times: float = math.inf) -> bool:
        """Allow elimination so many times the work. Returns whether it now replaces iteration."""
        if self.is_exact or self._budget == MOST_WORK:
            return False
        least = affordable(self._bellman.following(self._choices).dynamics)
        self._budget = min(times * (self._budget or least), MOST_WORK)
        self._factor()
        return self.is_exact

    def _factor(self) -> None:
        self._trial = None
        model, chain = self._bellman.dynamics, self._bellman.following(self._choices)
        taken = (model.state_ptr[:-1] + self._choices)[~model.is_terminal]
        if not (self.is_exact and self._covered[taken].all()):
            self._covered[:] = model.lengths().sum() <= SHARED * chain.work
            self._covered[taken] = True
            fronts = dissect(model, self._covered, self._budget or affordable(chain.dynamics))
            if fronts or not isinstance(self._method, Evaluation):
                self._method = Multifrontal(fronts) if fronts else Evaluation(self._bellman)
        if isinstance(self._method, Multifrontal):
            self._method.factor(chain.dynamics, chain.discount, self._leak)
