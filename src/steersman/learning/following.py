"""A given policy in a source of episodes, and what a model can say of its rewards there."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, frozen
from steersman.core.errors import InputError, quoted
from steersman.learning.reward_limits import RewardLimits, settled_states
from steersman.learning.sampling import followed, weights_of
from steersman.learning.sources import GymSource, ModelSource, Source, environment
from steersman.models.model import MDP


class Following(NamedTuple):
    source: Source
    weights: Floats  # the policy's probabilities; in an environment, the uniform policy's
    notes: tuple[str, ...] = ()

    @classmethod
    def in_model(
        cls, model: Any, policy: Any, reward: str | None, discount: float, counting: bool
    ) -> Following:
        """At discount 1, an episode also ends where nothing more can be paid."""
        model, given = followed(model, policy, None, reward)
        weights = weights_of(model, given, None)[0]
        terminal = settled_states(model, weights) if discount == 1 else None
        notes = model.notes if given is None else (*model.notes, *given.notes)
        return cls(ModelSource(model, terminal, counting), weights, notes)

    @classmethod
    def in_environment(cls, env: Any, policy: Any) -> Following:
        source = GymSource(environment(env), _acting(policy), counting=True)
        return cls(source, frozen(np.full(source.state_ptr[-1], 1 / len(source.actions))))

    def reward_limits(self, discount: float) -> RewardLimits | None:
        """Once the episodes have run, if the model is known."""
        if (model := self.source.model) is None:
            return None
        if isinstance(self.source, ModelSource):
            return RewardLimits(model, self.weights, discount, self.source.is_terminal)
        assert isinstance(model, MDP)
        return RewardLimits(model, _weights_in(model, self.source), discount, model.is_terminal)


def _weights_in(table: MDP, source: GymSource) -> Floats:
    """An environment's policy is known only by what it did. Elsewhere it may take any action."""
    if source.act is None:
        return np.ones(table.n_pairs)
    seen = source.transitions[0]
    taken = np.bincount(seen.pairs, seen.counts, source.state_ptr[-1])
    counts = taken[source.state_ptr[table.pair_states] + table.pair_actions - source.actions.start]
    return np.where(np.isin(table.pair_states, seen.states), counts, 1.0)


def _acting(policy: Any) -> Callable[[Any], Any] | None:
    if isinstance(policy, str) and policy == "uniform":
        return None
    if not (callable(policy) or hasattr(policy, "keys")):
        raise InputError(
            f"the policy must be 'uniform', a mapping or a function, not {quoted(policy)}"
        )
    act: Callable[[Any], Any] = policy if callable(policy) else policy.__getitem__
    return act
