"""A model as a builder hands it over, and the one validation that all builders share."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steersman.core.arrays import (
    Floats,
    Indices,
    Integers,
    Mask,
    as_indices,
    extremes,
    first,
    frozen,
    owner,
    owners,
    pointers,
)
from steersman.core.errors import InputError, quoted
from steersman.core.rounding import MEAN_ERROR, weighted_means
from steersman.core.threads import in_parallel, shares
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.names import Names
from steersman.models.rows import NO_REWARDS, ROW_ERROR, BadRowError, Rows, store

MAX_TRANSITIONS = 2**31 - 1
type Outcomes = tuple[Integers, Integers, Integers, Floats, Floats]

NO_ACTIONS = Names("action", ())


@dataclass(frozen=True)
class Draft:
    """Unchecked numbers, which may still be the caller's. There is one row for each pair."""

    states: Names
    actions: Names  # none in an MRP
    state_ptr: Indices
    pair_actions: Indices | None  # rising within each state; None counts 0, 1, … in each
    rows: Rows
    rewards: Floats  # for each pair; −inf marks an action that is not available
    rounding: Rounding = field(default_factory=Rounding)
    place: Callable[[int], str] = lambda outcome: ""  # where an outcome is in its file
    ends: Sequence[int] = ()  # states that are terminal though they have rows
    costs: bool = False
    notes: tuple[str, ...] = ()
    rescaled: int = 0  # rows that the builder has already divided by their sum
    counts: Floats | None = None  # of each pair, if the model was estimated from so many steps
    cut_counts: Floats | None = None  # how many of those have a future that the log cut off
    labels: Mapping[str, Mask] = field(default_factory=dict)
    named_rewards: Mapping[str, Floats] = field(default_factory=dict)  # each for every pair

    @classmethod
    def of_rows(
        cls,
        states: Names,
        actions: Names,
        state_ptr: Indices,
        pair_actions: Indices | None,
        row_ptr: Integers,
        successors: Integers,
        probabilities: Floats,
        *,
        pair_rewards: Floats | None = None,
        outcome_rewards: Floats = NO_REWARDS,
    ) -> Draft:
        """From compressed sparse rows, with rewards either for the pairs or for the outcomes."""
        if len(probabilities) > MAX_TRANSITIONS:
            raise InputError(f"a model may have at most {MAX_TRANSITIONS:,} transitions")
        ptr, p = as_indices(row_ptr), frozen(probabilities)
        rows = Rows(ptr[:-1], ptr[1:], as_indices(successors), p, NO_REWARDS)
        if pair_rewards is not None:
            return cls(states, actions, state_ptr, pair_actions, rows, pair_rewards)
        means, paid = np.empty(len(ptr) - 1), frozen(outcome_rewards)
        varies, excess = np.max(in_parallel(weighted_means, shares(ptr), ptr, p, paid, means), 0)
        if not varies:  # r(s, a) says it all
            return cls(states, actions, state_ptr, pair_actions, rows, means)
        rows, rounding = rows._replace(rewards=paid), Rounding(0.0, MEAN_ERROR, float(excess))
        return cls(states, actions, state_ptr, pair_actions, rows, means, rounding)

    @classmethod
    def of_outcomes(
        cls,
        states: Names,
        actions: Names,
        outcomes: Outcomes,
        place: Callable[[int], str] = lambda outcome: "",
    ) -> Draft:
        """From the columns (state, action, next state, probability, reward), in any row order."""
        state, action, successor, probability, reward = outcomes
        key = state.astype(np.int64) * max(len(actions), 1) + action
        order = np.argsort(key, kind="stable")
        row_ptr = np.flatnonzero(np.diff(key[order], prepend=-1, append=-1))
        leaders = order[row_ptr[:-1]]
        draft = cls.of_rows(
            states,
            actions,
            pointers(np.bincount(state[leaders], minlength=len(states))),
            as_indices(action[leaders]),
            row_ptr if len(key) else np.zeros(1, np.int64),
            successor[order],
            probability[order],
            outcome_rewards=reward[order],
        )
        return replace(draft, place=lambda outcome: place(int(order[outcome])))

    @classmethod
    def of_counts(
        cls,
        states: Names,
        actions: Names,
        outcomes: Outcomes,
        place: Callable[[int], str] = lambda outcome: "",
        cut: Floats | None = None,
    ) -> Draft:
        """The same, with how often each outcome was seen in place of its probability.

        `cut` says how many of those steps have a future that the log cut off.
        """
        state, action, successor, seen, reward = outcomes
        _, pair = np.unique(
            state.astype(np.int64) * max(len(actions), 1) + action, return_inverse=True
        )
        counts = np.bincount(pair, seen).astype(float)
        shares = np.divide(seen, counts[pair], where=seen > 0, out=np.zeros(len(seen)))
        return replace(
            cls.of_outcomes(states, actions, (state, action, successor, shares, reward), place),
            counts=_tidied(counts),
            cut_counts=None if cut is None else _tidied(np.bincount(pair, cut).astype(float)),
        )

    def without_idle_pairs(self, terminal: Iterable[Hashable]) -> Draft:
        """Drop the actions that are not available, and those of the states named terminal."""
        ends = [*self.ends, *map(self.states.index, terminal)]
        keep = self.rewards != -np.inf
        if not ends and np.count_nonzero(keep) == len(keep):
            return self
        state_of = owners(self.state_ptr)
        dropped = np.isin(state_of, ends)
        keep &= ~dropped
        counts = np.bincount(state_of[keep], minlength=len(self.states))
        if (pair := first((counts[state_of] == 0) & ~dropped)) is not None:
            raise self._error(pair, "the reward is -inf, and the state has no other action")
        actions = actions_of_pairs(self.state_ptr, self.pair_actions)
        return replace(
            self,
            state_ptr=pointers(counts),
            pair_actions=frozen(actions[keep]),
            rows=self.rows.take(keep),
            rewards=self.rewards[keep],
            counts=None if self.counts is None else self.counts[keep],
            cut_counts=None if self.cut_counts is None else self.cut_counts[keep],
            named_rewards={name: paid[keep] for name, paid in self.named_rewards.items()},
        )

    def checked(self) -> tuple[Dynamics, Rounding, int]:
        """A private, valid copy; how exact it is; and how many rows were rescaled."""
        if not len(self.rewards):
            raise InputError("the model has no transitions")
        try:
            rows, row_of, rescaled = store(self.rows, len(self.states))
        except BadRowError as error:
            raise self._bad_row(error.row) from None
        rewards = frozen(self.rewards.copy())
        if (pair := first(~np.isfinite(rewards))) is not None:
            raise self._bad_reward(pair)
        # Rescaling a row that was already inexact can double its error.
        row_error, terms = 2 * self.rounding.row + ROW_ERROR, extremes(rows.end - rows.begin)[1]
        rounding = self.rounding._replace(row=row_error, terms=terms)
        dynamics = Dynamics(frozen(self.state_ptr.copy()), rewards, row_of, rows)
        return dynamics, rounding, self.rescaled + rescaled

    def _bad_row(self, pair: int) -> InputError:
        outcomes = slice(self.rows.begin[pair], self.rows.end[pair])
        p, successors = self.rows.probabilities[outcomes], self.rows.successors[outcomes]
        if (k := first(successors >= len(self.states))) is not None:
            index, n = successors.view(np.int32)[k], len(self.states)
            return self._error(pair, f"next state {index} is out of range for {n} states", k)
        if (k := first(~_possible(p))) is not None:
            target = quoted(self.states[successors[k]])
            return self._error(pair, f"the probability of going to {target} is {p[k]}", k)
        total = math.fsum(p)
        hint = "; write percentages with a % sign" if abs(total - 100) < 1e-3 else ""
        return self._error(pair, f"the probabilities sum to {total:.10g}, not 1{hint}")

    def _bad_reward(self, pair: int) -> InputError:
        paid = self.rows.rewards[self.rows.begin[pair] : self.rows.end[pair]]
        k = first(~np.isfinite(paid))
        value = self.rewards[pair] if k is None else paid[k]
        hint = "; -inf on all its outcomes marks an unavailable action" if np.isinf(value) else ""
        return self._error(pair, f"the reward is {value}{hint}", k or 0)

    def _error(self, pair: int, cause: str, outcome: int = 0) -> InputError:
        where = f"state {quoted(self.states[owner(self.state_ptr, pair)])}"
        if self.actions:
            action = actions_of_pairs(self.state_ptr, self.pair_actions)[pair]
            where += f", action {quoted(self.actions[action])}"
        place = self.place(int(self.rows.begin[pair]) + outcome)
        return InputError(": ".join(filter(None, [place, where, cause])))


def actions_of_pairs(state_ptr: Indices, known: Indices | None) -> Indices:
    """The position of each pair's action among the names of the actions."""
    if known is not None:
        return known
    starts = np.repeat(state_ptr[:-1], np.diff(state_ptr))
    return frozen(np.arange(state_ptr[-1], dtype=np.uint32) - starts)


def _tidied(counts: Floats) -> Floats:
    """Whole again, where steps were shared among outcomes and the shares were rounded."""
    whole = counts.round()
    return np.where((whole > 0) & (abs(counts - whole) < 1e-4), whole, counts)


def _possible(p: Floats) -> Mask:
    return (p >= 0) & (p < 1e300)
