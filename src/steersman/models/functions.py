"""Models from functions, found by exploring from the start."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from steersman.core.errors import InputError, quoted
from steersman.models.draft import Draft
from steersman.models.names import Names

type Actions = Callable[[Any], Iterable[Hashable]] | Iterable[Hashable]
type Outcomes = Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]]

MAX_STATES = 2_000_000
TRANSITIONS_PER_STATE = 50  # with MAX_STATES, stops a function that never stops yielding


def explore(
    starts: Iterable[Hashable],
    terminal: Iterable[Hashable],
    actions: Actions,
    outcomes: Outcomes,
    max_states: int,
) -> Draft:
    """Breadth first, so the states are numbered in the order in which they are met."""
    actions_in = actions_of(actions)
    ends = set(terminal)
    max_transitions = TRANSITIONS_PER_STATE * max(max_states, MAX_STATES)
    states, action_names = _Numbering("state", starts), _Numbering("action", ())
    indices, numbers = array("I"), array("d")
    for s, state in enumerate(states.names):  # which grows as we go
        for action in () if state in ends else actions_in(state):
            a = action_names.number(action)
            for p, successor, reward in outcomes_of(outcomes, state, action):
                indices.extend((s, a, states.number(successor)))
                numbers.extend((p, reward))
                if len(states.names) > max_states or len(numbers) > 2 * max_transitions:
                    raise InputError(
                        f"the model has more than {max_states:,} states or {max_transitions:,}"
                        " transitions; raise max_states=, or use `search`, which needs only some"
                    )
    s_of, a_of, successors = np.array(indices).reshape(-1, 3).T
    probabilities, rewards = np.array(numbers).reshape(-1, 2).T
    return Draft.of_outcomes(
        Names.given("state", states.names),
        Names.given("action", action_names.names),
        (s_of, a_of, successors, probabilities, rewards),
    )


def actions_of(actions: Actions) -> Callable[[Any], list[Hashable]]:
    if callable(actions):
        return lambda state: _distinct(actions(state), state)
    fixed = tuple(actions)
    return lambda state: _distinct(fixed, state)


def _distinct(actions: Iterable[Hashable] | None, state: Any) -> list[Hashable]:
    listed = [] if actions is None else list(actions)
    try:
        if len(set(listed)) == len(listed):
            return listed
    except TypeError:
        pass
    raise InputError(f"state {quoted(state)}: its actions must be hashable and distinct")


def outcomes_of(outcomes: Outcomes, state: Any, action: Any) -> Iterator[tuple[float, Any, float]]:
    """The outcomes that can happen. A state that only an impossible one leads to is not met."""
    any_possible = False
    for outcome in outcomes(state, action) or ():
        try:
            p, successor, reward = outcome
            p, reward = float(p), float(reward)
        except TypeError, ValueError:
            raise InputError(
                f"state {quoted(state)}, action {quoted(action)}: an outcome must be"
                f" (probability, next state, reward), not {quoted(outcome)}"
            ) from None
        if p != 0:
            any_possible = True
            yield p, successor, reward
    if not any_possible:
        raise InputError(f"state {quoted(state)}, action {quoted(action)}: there is no outcome")


class _Numbering:
    """Gives each new name the next number."""

    def __init__(self, kind: str, names: Iterable[Hashable]) -> None:
        self.names: list[Hashable] = []
        self._kind = kind
        self._numbers: dict[Hashable, int] = {}
        for name in names:
            self.number(name)

    def number(self, name: Hashable) -> int:
        try:
            number = self._numbers.setdefault(name, len(self.names))
        except TypeError:
            raise InputError(
                f"the {self._kind} {quoted(name)} is not hashable; use a tuple"
            ) from None
        if number == len(self.names):
            self.names.append(name)
        return number
