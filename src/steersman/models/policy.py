"""Policies π(a | s), from the ways in which users give them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
lazy import polars as pl

from steersman.core import checks
from steersman.core.arrays import Floats, Integers, as_floats, first, frozen, owners
from steersman.core.errors import InputError, listed, quoted
from steersman.models.rows import SUM_TOLERANCE
from steersman.models.start import is_table
lazy from steersman.formats.policy_table import read_policy
lazy from steersman.models.model import MDP
lazy from steersman.views.frames import pair_frame, plan_frame

type Change = Callable[["Policy"], "Policy"]


class Policy(Mapping[Any, Any]):
    """What to do in each state that is not terminal.

    As a mapping, it gives a state's action or, where it draws lots, a dict of their chances.
    """

    notes: tuple[str, ...] = ()  #: what the reader of its table passed over or assumed

    def __init__(self, mdp: MDP, weights: Floats) -> None:
        """For the library's use. `weights` are valid chances for the pairs, up to scale."""
        self.mdp = mdp
        self.weights = frozen(weights)

    @classmethod
    def of(cls, mdp: MDP, policy: Any) -> Policy:
        """A policy for `mdp`, from any of these:

        - "uniform";
        - a mapping or a function from each state to an action, or to a mapping of their chances;
        - a list with an action for each state, or an array [states, actions] of chances;
        - a frame or a file with the columns state, action and, if it draws lots, probability;
          and step, if it is a plan for a horizon.

        A state with only one action may be left out.
        """
        if isinstance(policy, Policy):
            return policy if policy.mdp is mdp else policy._mapped(_translation(policy.mdp, mdp))
        if isinstance(policy, str) and policy.strip().lower() == "uniform":
            return cls(mdp, np.ones(mdp.n_pairs))
        if is_table(policy):
            return cls.from_table(mdp, policy)
        if callable(policy):
            policy = {
                mdp.states[s]: policy(mdp.states[s]) for s in np.flatnonzero(~mdp.is_terminal)
            }
        if hasattr(policy, "items"):
            return cls.from_choices(mdp, *_of_mapping(mdp, policy))
        return cls.from_choices(mdp, *_listed(mdp, policy))

    @classmethod
    def taking(cls, mdp: MDP, pairs: Integers) -> Policy:
        """For the library's use: from one pair of each state that is not terminal."""
        weights = np.zeros(mdp.n_pairs)
        weights[pairs] = 1
        return Policy(mdp, weights)

    @classmethod
    def from_table(
        cls,
        mdp: MDP,
        table: Any,
        *,
        columns: Mapping[str, str] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Policy:
        """From a frame or a file. The other arguments are as for `steersman.load`."""
        return read_policy(mdp, table, columns, sheet, encoding)

    @classmethod
    def from_choices(
        cls,
        mdp: MDP,
        states: Integers,
        actions: Integers,
        chances: Floats,
        place: Callable[[int | None], str] = lambda choice: "the policy",
    ) -> Policy:
        """From positions in `mdp.states` and `mdp.actions`. Every other builder ends here."""

        def error(choice: int | None, state: int, cause: str) -> InputError:
            return InputError(f"{place(choice)}: state {quoted(mdp.states[state])}: {cause}")

        if (i := first(~((chances >= 0) & (chances < 1e300)))) is not None:
            action = quoted(mdp.actions[actions[i]])
            raise error(i, states[i], f"the probability of action {action} is {chances[i]}")
        pairs, counts = mdp.find_pairs(states, actions), np.diff(mdp.dynamics.state_ptr)
        if (i := first((pairs < 0) & (chances > 0) & (counts[states] > 0))) is not None:
            action, others = quoted(mdp.actions[actions[i]]), mdp.actions_in(mdp.states[states[i]])
            raise error(i, states[i], f"action {action} is not available, only {listed(others)}")
        weights = np.zeros(mdp.n_pairs)
        np.add.at(weights, pairs[pairs >= 0], chances[pairs >= 0])
        left_out = (np.bincount(states, minlength=mdp.n_states) == 0) & (counts > 0)
        if (s := first(left_out & (counts > 1))) is not None:
            raise error(None, s, "no action is given")
        weights[mdp.dynamics.state_ptr[:-1][left_out]] = 1
        totals = np.bincount(mdp.pair_states, weights, mdp.n_states)
        if (s := first((abs(totals - 1) > SUM_TOLERANCE + 1e-15) & (counts > 0))) is not None:
            cause = f"the probabilities of its actions sum to {totals[s]:.10g}, not 1"
            raise error(first(states == s), s, cause)
        return cls(mdp, weights)

    @cached_property
    def probabilities(self) -> Floats:
        """π(a | s) for each pair, in the order of `mdp.pairs`."""
        states = self.mdp.pair_states
        return frozen(self.weights / np.bincount(states, self.weights)[states])

    @cached_property
    def choices(self) -> Integers:
        """For each state, the position of its action in `mdp.actions`, or −1 if none is sure."""
        sure = np.flatnonzero(self.probabilities == 1)
        choices = np.full(self.mdp.n_states, -1)
        choices[self.mdp.pair_states[sure]] = self.mdp.pair_actions[sure]
        return frozen(choices)

    def exploring(self, epsilon: float) -> Policy:
        """The policy that follows this one, except that with chance ε it takes any action."""
        return self._mapped(partial(_exploring, epsilon))

    def stationary(self) -> Policy:
        """This policy, for a use that counts no steps. Raises InputError if it depends on them."""
        return self

    def _mapped(self, change: Change) -> Policy:
        changed = change(self)
        changed.notes = self.notes
        return changed

    def to_frame(self) -> pl.DataFrame:
        """A row (state, action, probability) for each action that the policy may take."""
        return pair_frame(self.mdp, probability=self.probabilities).filter(self.weights > 0)

    def __getitem__(self, state: Any) -> Any:
        s = self.mdp.states.find(state)
        if s is None or self.mdp.is_terminal[s]:
            raise KeyError(state)
        if self.choices[s] >= 0:
            return self.mdp.actions[self.choices[s]]
        chances = self.probabilities[self.mdp.pairs_in(state)].tolist()
        return {a: p for a, p in zip(self.mdp.actions_in(state), chances, strict=True) if p}

    def __iter__(self) -> Iterator[Any]:
        return (self.mdp.states[s] for s in np.flatnonzero(~self.mdp.is_terminal))

    def __len__(self) -> int:
        return int(np.count_nonzero(~self.mdp.is_terminal))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """The action of every state, in order, with None where none is sure."""
        if self.mdp.actions.numbered and self.choices.min() >= 0:
            return np.array(self.choices, dtype)
        names = np.fromiter([*self.mdp.actions, None], object)
        return np.array(names[self.choices], dtype)

    def __repr__(self) -> str:
        shown = [f"{state!r}: {self[state]!r}" for _, state in zip(range(8), self, strict=False)]
        return f"Policy({{{', '.join(shown)}{', …' if len(self) > 8 else ''}}})"


class StepPolicy(Policy):
    """A policy for each step of a finite horizon. As a mapping, it is that of the first step."""

    def __init__(self, first: Policy, horizon: int, later: Callable[[int], Policy]) -> None:
        """For the library's use. `later` gives the policy of any step, and must pickle."""
        super().__init__(first.mdp, first.weights)
        self.first, self.horizon, self._later = first, horizon, later

    def at(self, step: int) -> Policy:
        """The policy after `step` steps have been taken."""
        step = checks.whole("step", step, 0, self.horizon - 1)
        return self._later(step) if step else self.first

    def stationary(self) -> Policy:
        raise InputError(
            f"the policy depends on the step, so it needs horizon={self.horizon};"
            " to follow its first step for ever, use policy.at(0)"
        )

    def to_frame(self) -> pl.DataFrame:
        """A row (step, state, action, probability) for each action that the policy may take.

        Past a million rows, the first column is `from_step`: a row holds until its state's next.
        """
        return plan_frame(self)

    def _mapped(self, change: Change) -> Policy:
        changed = StepPolicy(
            change(self.first), self.horizon, partial(_changed, change, self._later)
        )
        changed.notes = self.notes
        return changed

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, StepPolicy) and other.horizon == self.horizon):
            return False
        return all(self.at(step) == other.at(step) for step in range(self.horizon))

    def __repr__(self) -> str:
        return f"<Policy for {self.horizon:,} steps, the first of which is {self.first!r}>"


def _changed(change: Change, later: Callable[[int], Policy], step: int) -> Policy:
    return change(later(step))


def _exploring(epsilon: float, policy: Policy) -> Policy:
    actions = np.diff(policy.mdp.dynamics.state_ptr)[policy.mdp.pair_states]
    return Policy(policy.mdp, (1 - epsilon) * policy.probabilities + epsilon / actions)


def _translation(source: MDP, target: MDP) -> Change:
    """From the policies of one model to those of another, by the names of states and actions."""
    if source.has_the_pairs_of(target):
        return partial(_moved, target)
    states, actions = (
        np.array([-1 if (i := known.find(name)) is None else i for name in names])
        for names, known in ((source.states, target.states), (source.actions, target.actions))
    )
    return partial(_renamed, target, states, actions)


def _moved(mdp: MDP, policy: Policy) -> Policy:
    return Policy(mdp, policy.weights)


def _renamed(mdp: MDP, states: Integers, actions: Integers, policy: Policy) -> Policy:
    taken = np.flatnonzero(policy.weights)
    states, actions = states[policy.mdp.pair_states[taken]], actions[policy.mdp.pair_actions[taken]]
    if min(states.min(), actions.min()) < 0:  # a mapping reports unknown names, or passes them over
        return Policy.of(mdp, dict(policy))
    return Policy.from_choices(mdp, states, actions, policy.probabilities[taken])


def _of_mapping(mdp: MDP, policy: Any) -> tuple[Integers, Integers, Floats]:
    states, actions, chances = [], [], []
    for state, choice in policy.items():
        try:
            s = mdp.states.index(state)
            if not mdp.is_terminal[s]:
                for action, p in choice.items() if hasattr(choice, "items") else [(choice, 1)]:
                    states.append(s)
                    actions.append(mdp.actions.index(action))
                    chances.append(p)
        except InputError as error:
            raise InputError(f"the policy: state {quoted(state)}: {error}") from None
    return np.array(states, int), np.array(actions, int), as_floats(chances, "a policy's chances")


def _listed(mdp: MDP, policy: Any) -> tuple[Integers, Integers, Floats]:
    n, width = mdp.n_states, len(mdp.actions)
    if isinstance(policy, str) or not hasattr(policy, "__len__") or len(policy) != n:
        raise InputError(
            f"a policy is 'uniform', a table's file or FILE#SHEET, a mapping, or a list with an"
            f" entry for each of the {n} states, not {quoted(policy)}"
        )
    if isinstance(policy[0], list | np.ndarray):
        chances = as_floats(policy, "a policy's chances")
        if chances.shape != (n, width):
            raise InputError(f"the policy has shape {chances.shape}, not {(n, width)}")
        return owners(np.arange(n + 1) * width), np.tile(np.arange(width), n), chances.ravel()
    numbers = isinstance(policy, np.ndarray) and policy.dtype.kind in "iu" and mdp.actions.numbered
    if numbers and policy.min() >= 0 and policy.max() < width:
        return np.arange(n), policy, np.ones(n)
    return _of_mapping(mdp, dict(zip(mdp.states, policy, strict=True)))
