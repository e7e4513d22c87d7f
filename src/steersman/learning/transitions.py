"""The steps that a learner has taken, counted by their outcome."""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask, owners
from steersman.models.dynamics import Dynamics

ENDED = -1  # as a next state


class Transitions(NamedTuple):
    """A row for each distinct outcome of each pair, in order of state."""

    states: Integers
    pairs: Integers
    successors: Integers
    rewards: Floats
    counts: Integers

    @classmethod
    def of_steps(cls, steps: Floats) -> Transitions:
        """From a row for each step: state, pair, next state, reward."""
        steps = steps[np.lexsort(steps.T[:0:-1])]
        firsts = np.flatnonzero(np.diff(steps, axis=0, prepend=np.nan).any(1))
        states, pairs, successors = steps[firsts, :3].T.astype(np.int64)
        return cls(states, pairs, successors, steps[firsts, 3], np.diff(firsts, append=len(steps)))

    def only(self, rows: Mask) -> Transitions:
        return Transitions._make(column[rows] for column in self)


class OutcomeCounts(NamedTuple):
    """How often each outcome of a model was drawn: the k-th of a pair at offsets[pair] + k."""

    offsets: Integers
    counts: Integers

    @classmethod
    def empty(cls, model: Dynamics | None) -> OutcomeCounts:
        """With no model, it counts nothing."""
        lengths = np.zeros(0, np.uint32) if model is None else model.lengths()
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        return cls(offsets, np.zeros(offsets[-1], np.int64))

    def transitions(self, model: Dynamics, is_terminal: Mask) -> Transitions:
        drawn, rows = np.flatnonzero(self.counts), model.rows
        pairs = np.searchsorted(self.offsets, drawn, side="right") - 1
        outcomes = rows.begin[model.row_of[pairs]] + drawn - self.offsets[pairs]
        successors = rows.successors[outcomes].astype(np.int64)
        return Transitions(
            owners(model.state_ptr)[pairs].astype(np.int64),
            pairs,
            np.where(is_terminal[successors], ENDED, successors),
            rows.rewards[outcomes] if len(rows.rewards) else model.rewards[pairs],
            self.counts[drawn],
        )
