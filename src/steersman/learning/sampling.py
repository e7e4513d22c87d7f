"""Drawing steps from a model, and actions from a policy, in compiled code."""

from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, Mask, frozen
from steersman.core.compiled import Compiled
from steersman.core.errors import InputError
from steersman.core.jit import inline, signed
from steersman.core.streams import Random
from steersman.models.base import Model
from steersman.models.policy import Policy, StepPolicy
from steersman.planning import arguments

MAX_WEIGHTS = 200_000_000  # steps × pairs, of a policy that depends on the step


class Simulator(Compiled):
    """Episodes end in `terminal`, which by default has the model's terminal states."""

    def __init__(self, model: Model, terminal: Mask | None = None) -> None:
        self.dynamics = model.dynamics
        self.terminal = frozen(model.is_terminal if terminal is None else terminal)
        self.starts = frozen(np.cumsum(model.start))
        self.rng, self.outcome = Random(), 0  # which of its pair's was drawn last

    def begin(self) -> int:
        return int(np.searchsorted(self.starts, self.rng.random() * self.starts[-1], side="right"))

    def step(self, pair: int) -> tuple[int, float]:
        """A draw from p(s', r | s, a)."""
        rows, row = self.dynamics.rows, self.dynamics.row_of[pair]
        chances = rows.probabilities[rows.begin[row] : rows.end[row]]
        self.outcome = draw(chances, self.rng)
        k = signed(rows.begin[row]) + self.outcome
        reward = rows.rewards[k] if len(rows.rewards) else self.dynamics.rewards[pair]
        return signed(rows.successors[k]), reward

    def ends(self, state: int) -> bool:
        return bool(self.terminal[state])

    def act(self, weights: Floats, state: int, step: int) -> int:
        """A pair, by the chances in `weights`, which has a row for each step or for all."""
        first, last = self.dynamics.state_ptr[state], self.dynamics.state_ptr[state + 1]
        return signed(first) + draw(weights[min(step, len(weights) - 1)][first:last], self.rng)


@inline
def draw(chances: Floats, rng: Random) -> int:
    """It counts rather than stops, since where it would stop cannot be predicted."""
    while True:
        u, passed, drawn = rng.random(), 0.0, 0
        for i in range(len(chances) - 1):
            passed += chances[i]
            drawn += passed <= u
        if chances[drawn] != 0:  # as the last may be, if rounding left the sum short
            return drawn


def followed(
    model: Model, policy: Any, start: Any, reward: str | None
) -> tuple[Model, Policy | None]:
    """The model to draw from. For `mdp.under(policy)` it is the MDP, with the real rewards."""
    model = arguments.a_model(model).with_reward(reward)
    model = model if start is None else model.with_start(start)
    if (own := getattr(model, "policy", None)) is None:
        return model, arguments.a_policy(model, policy)
    arguments.a_policy(model, policy)
    return own.mdp.with_reward(reward).with_start(model.start), own


def weights_of(model: Model, policy: Policy | None, horizon: int | None) -> Floats:
    if not isinstance(policy, StepPolicy):
        return frozen((np.ones(model.n_pairs) if policy is None else policy.probabilities)[None])
    if horizon is None or horizon > policy.horizon:
        raise InputError(
            f"the policy is for {policy.horizon:,} steps, so needs a horizon= within that"
        )
    checks.whole("horizon × pairs", horizon * model.n_pairs, most=MAX_WEIGHTS)
    return frozen(np.array([policy.at(step).probabilities for step in range(horizon)]))
