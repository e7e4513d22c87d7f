"""Markov reward and decision processes."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import polars as pl

from steersman.core.arrays import Floats, Indices, Integers
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed, quoted
from steersman.models.base import Joint, Labels, Model
from steersman.models.draft import actions_of_pairs
from steersman.models.functions import MAX_STATES, Actions, Outcomes, explore
from steersman.models.policy import Policy
lazy from steersman.formats.gym import read_environment
lazy from steersman.models.matrices import Layout, of_arrays, of_chain, of_listed_pairs, of_pairs
lazy from steersman.models.mixture import mixture
lazy from steersman.views.model_frame import induced_frame


class MRP(Model):
    """A Markov reward process, whose values solve V = R + γPV.

    `P` is a square matrix, dense or sparse. `r` has the reward for leaving each state, or is
    a matrix with the reward of each transition. With no `r`, every reward is 0. A row of zeros
    that pays 0 is a terminal state.
    """

    def __init__(
        self,
        P: Any,
        r: Any = None,
        *,
        states: Labels | None = None,
        terminal: Labels = (),
        start: Any = None,
    ) -> None:
        self._adopt(of_chain(P, r, states), terminal, start)

    def outcomes(self, state: Hashable) -> Joint:
        """p(s', r | s), as {(next state, reward): probability}."""
        pairs = self.pairs_in(state)
        return self.pair_outcomes(pairs.start) if pairs.start < pairs.stop else {}

    def transitions(self, state: Hashable) -> dict[Any, float]:
        """p(s' | s), as {next state: probability}."""
        return _marginal(self.outcomes(state))

    def reward(self, state: Hashable, next_state: Hashable = None) -> float:
        """The expected reward r(s), or r(s, s')."""
        if next_state is None:
            return float(self.dynamics.rewards[self.pairs_in(state)].sum())
        return self._expected_reward(self.outcomes(state), next_state)


class MDP(Model):
    """A Markov decision process, with the dynamics p(s', r | s, a). Use a `from_…` builder."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("build an MDP with from_table, from_arrays, from_pairs or from_function")

    @classmethod
    def from_pairs(
        cls,
        P: Any,
        r: Any,
        state_ptr: Any,
        *,
        states: Labels | None = None,
        actions: Labels | None = None,
        terminal: Labels = (),
        start: Any = None,
    ) -> MDP:
        """From a matrix [pairs, states], where state s has the rows state_ptr[s]:state_ptr[s + 1].

        `r` has a reward for each row, or for each entry of `P`. Each state's actions are
        numbered from 0, or take their names from `actions` in order.
        """
        return cls.from_draft(of_pairs(P, r, state_ptr, states, actions), terminal, start)

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        layout: Layout | None = None,
        *,
        s_indices: Any = None,
        a_indices: Any = None,
        states: Labels | None = None,
        actions: Labels | None = None,
        terminal: Labels = (),
        start: Any = None,
    ) -> MDP:
        """From P[a, s, s'] ("action-first", as pymdptoolbox) or P[s, a, s'] ("state-first").

        `P` may be a list of sparse matrices, and needs `layout` only where both would fit.
        `R` is R[s], R[s, a] or shaped as `P`; −inf marks an action that is not available.
        With `s_indices` and `a_indices`, as in QuantEcon, `P` and `R` have a row for each pair.
        """
        if s_indices is None and a_indices is None:
            draft = of_arrays(P, R, layout, states, actions)
        else:
            draft = of_listed_pairs(P, R, s_indices, a_indices, states, actions)
        return cls.from_draft(draft, terminal, start)

    @classmethod
    def from_function(
        cls,
        start: Any,
        actions: Actions,
        outcomes: Outcomes,
        *,
        terminal: Labels = (),
        max_states: int = MAX_STATES,
    ) -> MDP:
        """From every state that can be reached from `start`, a state or a mapping of chances.

        `actions(s)` lists a state's actions, and none if it is terminal; a plain list serves
        for all states. `outcomes(s, a)` yields (probability, next state, reward).
        """
        starts, ends = start if isinstance(start, Mapping) else [start], one_or_many(terminal)
        return cls.from_draft(explore(starts, ends, actions, outcomes, max_states), ends, start)

    @staticmethod
    def from_gymnasium(env: Any, *, trust_table: bool = False) -> MDP:
        """From an environment with a table `P`, such as FrozenLake or Taxi, or from its id.

        A step that ends the episode leads to one added terminal state, after the others.

        Args:
            env: The environment, its id, or the table itself.
            trust_table: Take the table even where a wrapper or a subclass has its own `step` or
                `reset`, whose effects the model then lacks. By default that is refused.

        >>> MDP.from_gymnasium("FrozenLake-v1").n_states
        17
        """
        return read_environment(env, trust_table)

    def under(self, policy: Any) -> MRP:
        """The MRP that results from following a policy, given in any form of `Policy.of`."""
        return _Induced.of(Policy.of(self, policy).stationary(), self.start)

    @cached_property
    def pair_actions(self) -> Indices:
        """For each pair, the position of its action in `actions`."""
        return actions_of_pairs(self.dynamics.state_ptr, self._pair_actions)

    @property
    def pairs(self) -> list[tuple[Any, Any]]:
        """Every (state, action), in the order of `q` and of all other arrays over pairs."""
        both = zip(self.pair_states.tolist(), self.pair_actions.tolist(), strict=True)
        return [(self.states[s], self.actions[a]) for s, a in both]

    def has_the_pairs_of(self, other: MDP) -> bool:
        """Whether `states` and `pairs` are the same in both, in the same order."""
        names = (self.states, self.actions) == (other.states, other.actions)
        positions = [(x.dynamics.state_ptr, x.pair_actions) for x in (self, other)]
        return names and all(map(np.array_equal, *positions, strict=True))

    def actions_in(self, state: Hashable) -> tuple[Any, ...]:
        """A(s), the actions that are available in a state."""
        return tuple(self.actions[a] for a in self.pair_actions[self.pairs_in(state)])

    def pair(self, state: Hashable, action: Hashable) -> int:
        """The position of (state, action) in `pairs`."""
        pairs = self.pairs_in(state)
        for offset in np.flatnonzero(self.pair_actions[pairs] == self.actions.index(action)):
            return int(pairs.start + offset)
        available = listed(self.actions_in(state)) or "none, as it is terminal"
        raise InputError(
            f"state {quoted(state)} has no action {quoted(action)}; it has {available}"
        )

    def find_pairs(self, states: Integers, actions: Integers) -> Integers:
        """`pair` for many positions in `states` and `actions`, with −1 where there is none."""
        known = self.pair_states.astype(np.int64) * len(self.actions) + self.pair_actions
        wanted = states.astype(np.int64) * len(self.actions) + actions.astype(np.int64)
        found = np.searchsorted(known, wanted).clip(max=self.n_pairs - 1)
        return np.where(known[found] == wanted, found, -1)

    def outcomes(self, state: Hashable, action: Hashable) -> Joint:
        """p(s', r | s, a), as {(next state, reward): probability}."""
        return self.pair_outcomes(self.pair(state, action))

    def transitions(self, state: Hashable, action: Hashable) -> dict[Any, float]:
        """p(s' | s, a), as {next state: probability}."""
        return _marginal(self.outcomes(state, action))

    def reward(self, state: Hashable, action: Hashable, next_state: Hashable = None) -> float:
        """The expected reward r(s, a), or r(s, a, s')."""
        if next_state is None:
            return float(self.dynamics.rewards[self.pair(state, action)])
        return self._expected_reward(self.outcomes(state, action), next_state)


class _Induced(MRP):
    """Its arrays hold only expected rewards, so it asks the MDP for the rewards really paid."""

    policy: Policy

    @classmethod
    def of(cls, policy: Policy, start: Floats) -> Self:
        model = cls.from_draft(mixture(policy))
        vars(model).update(_labels=policy.mdp._labels)
        vars(model).update(policy=policy, start=start, _start_notes=policy.mdp._start_notes)
        return model

    def to_frame(self) -> pl.DataFrame:
        return induced_frame(self, self.policy)

    def outcomes(self, state: Hashable) -> Joint:
        mdp, joint = self.policy.mdp, defaultdict[tuple[Any, float], float](float)
        for pair in range(mdp.n_pairs)[mdp.pairs_in(state)]:
            if chance := float(self.policy.probabilities[pair]):
                for outcome, p in mdp.pair_outcomes(pair).items():
                    joint[outcome] += chance * p
        return dict(joint)


def _marginal(joint: Joint) -> dict[Any, float]:
    chances: dict[Any, float] = defaultdict(float)
    for (state, _), p in joint.items():
        chances[state] += p
    return dict(chances)
