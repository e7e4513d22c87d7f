"""The arrays of a valid model, in the form that kernels take."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from steersman.core.arrays import Floats, Indices, Integers, Mask, frozen, owners, pointers
from steersman.models.rows import NO_REWARDS, Rows


class Rounding(NamedTuple):
    """How far the stored numbers can be from the exact model that the bounds are about."""

    row: float = 0.0  # the relative error of any probability
    relative: float = 0.0  # each r(s, a) is off by at most relative·|r(s, a)| + absolute
    absolute: float = 0.0
    terms: int = 0  # the most outcomes in one row, each of which adds a rounding to a sum
    by_pair: Floats = NO_REWARDS  # if known, the part of `absolute` that each pair may be off

    def absolutes(self, n_pairs: int) -> Floats:
        return self.by_pair if len(self.by_pair) else np.full(n_pairs, self.absolute)

    def only(self, pairs: Mask | Integers) -> Rounding:
        return self._replace(by_pair=self.by_pair[pairs]) if len(self.by_pair) else self

    def exact_rewards(self) -> Rounding:
        return Rounding(self.row, terms=self.terms)

    def adding(self, errors: Floats) -> Rounding:
        """With each pair's reward off by so much more."""
        by_pair = frozen(self.absolutes(len(errors)) + errors)
        return self._replace(absolute=float(by_pair.max(initial=0)), by_pair=by_pair)


class Dynamics(NamedTuple):
    """State s has the state-action pairs state_ptr[s]:state_ptr[s + 1]; a terminal has none."""

    state_ptr: Indices
    rewards: Floats  # r(s, a), for each pair
    row_of: Indices  # for each pair, which of the rows is its p(· | s, a)
    rows: Rows

    @property
    def n_states(self) -> int:
        return len(self.state_ptr) - 1

    @property
    def is_terminal(self) -> Mask:
        return np.equal(self.state_ptr[1:], self.state_ptr[:-1])

    @property
    def has_choices(self) -> bool:
        return len(self.rewards) > self.n_states - int(np.count_nonzero(self.is_terminal))

    def only(self, pairs: Mask) -> Dynamics:
        """With some of the pairs, and no copy of their outcomes."""
        used = np.zeros(len(self.rows.begin), np.bool_)
        used[self.row_of[pairs]] = True
        state_ptr, row_of = pointers(pairs)[self.state_ptr], pointers(used)[self.row_of[pairs]]
        rewards, rows = frozen(self.rewards[pairs]), self.rows.take(used)
        return Dynamics(frozen(state_ptr), rewards, frozen(row_of), rows)

    def ending_at(self, states: Mask | None) -> Dynamics:
        """With some states made terminal."""
        return self if states is None else self.only(~states.take(owners(self.state_ptr)))

    def within(self, states: Mask) -> Dynamics:
        """With some of the states, which have all the pairs and lead to no others."""
        if states.all():
            return self
        rows = self.rows._replace(successors=frozen(pointers(states)[self.rows.successors]))
        return self._replace(state_ptr=frozen(self.state_ptr[np.append(states, True)]), rows=rows)

    def outcomes(self, pair: int) -> tuple[Floats, Indices, Floats]:
        """The chances, successors and rewards of one pair."""
        rows, row = self.rows, self.row_of[pair]
        own = slice(rows.begin[row], rows.end[row])
        paid = (
            rows.rewards[own]
            if len(rows.rewards)
            else np.full(own.stop - own.start, self.rewards[pair])
        )
        return rows.probabilities[own], rows.successors[own], paid

    def all_outcomes(self) -> tuple[Indices, Indices, Floats, Floats]:
        """The pair, the next state, the probability and the reward of each outcome, in order."""
        rows = self.rows.take(self.row_of)
        ptr, outcomes = rows.outcomes()
        pairs = owners(ptr)
        rewards = rows.rewards[outcomes] if len(rows.rewards) else self.rewards[pairs]
        return pairs, rows.successors[outcomes], rows.probabilities[outcomes], rewards

    def lengths(self) -> Indices:
        """The number of outcomes of each pair."""
        return (self.rows.end - self.rows.begin).take(self.row_of)

    def matrix(self, pairs: Integers | slice = slice(None)) -> csr_array:
        """A new sparse matrix p(s' | s, a), with a row for each of `pairs`."""
        rows = self.rows.take(self.row_of[pairs])
        ptr, outcomes = rows.outcomes()
        successors = rows.successors[outcomes].view(np.int32)
        entries = rows.probabilities[outcomes], successors, ptr.astype(np.int32)
        matrix = csr_array(entries, shape=(len(rows.begin), self.n_states))
        matrix.sum_duplicates()
        return matrix
