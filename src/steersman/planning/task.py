"""A user's request, checked, as each criterion receives it."""

from dataclasses import dataclass

import numpy as np

from steersman.core.arrays import frozen
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.base import Model
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.policy import Policy
from steersman.planning.solution import Criterion
from steersman.planning.tolerance import Tolerance


@dataclass(frozen=True)
class Task:
    model: Model
    criterion: Criterion
    policy: Policy | None  # to evaluate
    tolerance: Tolerance
    progress: Progress

    def solved(self, stopping: bool = True) -> tuple[Dynamics, Rounding]:
        """The model or, under the policy, its chain. If `stopping`, the targets are terminal."""
        model = self.model if self.policy is None else self.policy.mdp.under(self.policy)
        dynamics, rounding = model.dynamics, model.rounding
        if self.policy is not None and self.criterion.rule.temperature:
            dynamics, rounding = self._with_entropy(self.policy, dynamics, rounding)
        if stopping and self.criterion.target is not None:
            going = ~self.criterion.ends(self.model).take(model.pair_states)
            dynamics, rounding = dynamics.only(going), rounding.only(going)
        return dynamics, rounding

    def _with_entropy(
        self, policy: Policy, chain: Dynamics, rounding: Rounding
    ) -> tuple[Dynamics, Rounding]:
        """Each step also pays τ times the entropy of the policy's choice."""
        p, temperature = policy.probabilities, self.criterion.rule.temperature
        surprises = -p * np.log(p, where=p > 0, out=np.zeros(len(p)))
        bonus = temperature * np.add.reduceat(
            surprises, np.unique(policy.mdp.dynamics.state_ptr)[:-1]
        )
        actions = int(np.diff(policy.mdp.dynamics.state_ptr).max())
        unsure = (4 * actions + 16) * UNIT * (bonus + temperature) * (bonus > 0)
        unsure += rounding.relative * abs(chain.rewards)
        rewards = frozen(chain.rewards + self.criterion.sign * bonus)
        return chain._replace(rewards=rewards), rounding._replace(relative=2 * UNIT).adding(unsure)
