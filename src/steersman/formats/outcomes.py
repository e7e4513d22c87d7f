"""A model as a table lists it, whatever the layout of the table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask
from steersman.models.names import Names


@dataclass(frozen=True)
class OutcomeList:
    """Unchecked outcomes, in the order of their table. Each array has an entry for each."""

    states: Names
    actions: Names
    state: Integers
    action: Integers
    successor: Integers
    probability: Floats
    reward: Floats
    place: Callable[[int], str] = lambda outcome: ""
    decimals: Callable[[], Integers] = lambda: np.zeros(1, int)  # of each typed probability
    paid: str | None = None  # "reward" or "cost", if there is either
    terminal: frozenset[int] = field(default_factory=frozenset)  # the states declared so
    declared_states: frozenset[int] = field(default_factory=frozenset)  # as spelt on purpose
    declared_actions: frozenset[int] = field(default_factory=frozenset)
    counts: Floats | None = None
    cut_counts: Floats | None = None  # those of each outcome's pair
    start: Floats | None = None  # for each state
    start_count: int = 0

    @cached_property
    def pair(self) -> Integers:
        """A number for each outcome's state and action, small enough to index an array."""
        key = self.state.astype(np.int64) * max(len(self.actions), 1) + self.action
        dense = len(self.states) * len(self.actions) <= 4 * len(key)
        return key if dense else np.unique(key, return_inverse=True)[1]

    @cached_property
    def has_rows(self) -> Mask:
        """For each state."""
        return np.bincount(self.state, minlength=len(self.states)) > 0
