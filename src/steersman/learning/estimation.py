"""A model from a log, and a policy that does not trust it too far."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from steersman.core import checks
from steersman.core.arrays import Integers, Mask, as_indices, first, pointers
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed, quoted
from steersman.core.intervals import UNBOUNDED, Limits
from steersman.formats.log_rows import END
from steersman.formats.log_typos import refuse_typos
from steersman.formats.logs import Log, read_log
from steersman.learning.censoring import OUTCOME, Censoring, with_unfinished
from steersman.models.base import Model
from steersman.models.draft import Draft
from steersman.models.model import MDP, MRP
from steersman.models.names import Names
from steersman.models.policy import Policy
from steersman.planning.solve import evaluate

MAX_ROUNDS = 200


def estimate(
    log: Any,
    *,
    terminal: Iterable[Hashable] | None = None,
    distinct: Iterable[Hashable] = (),
    reward_range: tuple[float, float] | None = None,
    columns: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MDP | MRP:
    """The model whose probabilities are the shares seen in a log.

    Args:
        log: A frame or a file. Either each row is a step, with episode, state, action, reward,
            next_state and terminated, as from `rollout`; or it is one state, with id, date and
            state, and perhaps action and reward.
        terminal: The states that end an episode, besides those that the log marks. A step into any
            other state that is never left keeps its reward, and counts in `cut_counts`. If neither
            says anything, such states are refused; [] says that none is an end.
        distinct: Names of states or actions that look like typos for others, but are meant.
        reward_range: The least and the most that a step can pay, seen or not. Either may be
            infinite. With it, `sampling_interval` is finite where rewards are rare.
        columns, sheet, encoding: As for `load`.

    Returns:
        The model, with its `counts` and its start. Each state has only the actions seen in it.

    >>> visits = {"id": [1, 1, 2, 2], "state": ["new", "paid", "new", "lost"]}
    >>> estimate(visits, terminal=["paid", "lost"]).transitions("new")
    {'paid': 0.5, 'lost': 0.5}
    """
    terminal = None if terminal is None else one_or_many(terminal)
    steps = read_log(log, columns, sheet, encoding, terminal)
    return of_log(steps, terminal, distinct, reward_range)


def of_log(
    log: Log, terminal: list[Any] | None, distinct: Iterable[Hashable], reward_range: Any
) -> MDP | MRP:
    refuse_typos(log, terminal or [], one_or_many(distinct))
    limits = _reward_range(log, reward_range)
    names, successor, ends = _ends(log, terminal or [])
    censoring = _censoring(log, successor, ends)
    _refuse_unmarked_ends(log, censoring, names, is_told=terminal is not None or log.marks_ends)
    kept = ends.copy()
    kept[censoring.outcomes["s"].to_numpy()] = kept[censoring.outcomes["t"].to_numpy()] = True
    notes = (*log.table.notes, *_notes(log, censoring, names, ends, kept))
    unfinished = pl.DataFrame(dict(zip("sar", log.unfinished, strict=True)))
    outcomes, lost = with_unfinished(
        censoring.outcomes, unfinished, ends if "terminated" in log.table else None
    )
    if lost:
        notes += (f"left out {lost:,} row(s) whose state and action never have a next state",)
    draft = replace(_draft(log, outcomes, names, kept), notes=notes)
    model = (MDP if log.actions else MRP).from_draft(draft).with_reward_range(limits)
    starts = np.bincount(log.state[~log.follows], minlength=len(kept))[kept]
    return model.with_start(starts / starts.sum()).with_start_count(int(starts.sum()))


def _ends(log: Log, terminal: list[Any]) -> tuple[list[Any], Integers, Mask]:
    """Where a state sometimes ends the episode and sometimes not, an added state takes the ends."""
    names, n = list(log.states), len(log.states)
    ends = np.bincount(log.successor[log.terminated], minlength=n) > 0
    ends &= np.bincount(np.append(log.state, log.successor[~log.terminated]), minlength=n) == 0
    ends[[log.states.index(state) for state in terminal if state != END]] = True
    moved = log.terminated & ~ends[log.successor]
    if not moved.any():
        return names, log.successor, ends
    if END not in log.states:
        names, ends = [*names, END], np.append(ends, True)
    if not ends[end := names.index(END)]:
        raise log.table.error(None, f"the name {END} is needed for the end of an episode")
    return names, as_indices(np.where(moved, end, log.successor)), ends


def _censoring(log: Log, successor: Integers, ends: Mask) -> Censoring:
    """Of the steps that do not go on from a terminal state."""
    steps = pl.DataFrame({"s": log.state, "a": log.action, "t": successor, "r": log.reward})
    live = ~ends[log.state]
    return Censoring(steps.filter(live), (log.follows & np.roll(live, 1))[live], ends)


def _refuse_unmarked_ends(log: Log, censoring: Censoring, names: list[Any], is_told: bool) -> None:
    never_left = _named(names, censoring.never_left)
    name_them = "name those that end an episode in terminal= (--terminal)"
    if censoring.never_left.any() and not is_told:
        raise log.table.error(
            None,
            f"the log never says what follows {never_left}; {name_them}, or say that none does"
            " (terminal=[], --no-terminal)",
        )
    if censoring.is_total:
        cause = f"every step leads on to a state that is never left: {never_left}"
        raise log.table.error(None, f"{cause}; {name_them}")


def _notes(
    log: Log, censoring: Censoring, names: list[Any], ends: Mask, kept: Mask
) -> Iterator[str]:
    if cuts := round(censoring.outcomes["cut"].sum()):
        unknown = _named(names, censoring.never_left | ~censoring.known)
        yield (
            f"{cuts:,} episode(s) were cut off where nothing is known of what follows: {unknown};"
            " their rewards count, and the sampling interval allows for the rest"
        )
    if (added := kept & censoring.never_left).any():
        yield f"the model ends in {_named(names, added)}, from which the log never goes on"
    if after := np.count_nonzero(ends[log.state]):
        yield f"left out {after:,} step(s) that go on from a terminal state"


def _named(names: list[Any], states: Mask) -> str:
    return listed([names[state] for state in np.flatnonzero(states)])


def _draft(log: Log, outcomes: pl.DataFrame, names: list[Any], kept: Mask) -> Draft:
    s, a, t, r, n, cut = (outcomes[name].to_numpy() for name in (*OUTCOME, "n", "cut"))
    number, states = pointers(kept), Names("state", tuple(compress(names, kept)))
    columns = number[s], a, number[t], n, r
    draft = Draft.of_counts(states, log.actions, columns, cut=cut if cut.any() else None)
    return replace(draft, costs=log.costs)


def _reward_range(log: Log, given: Any) -> Limits:
    if given is None:
        return UNBOUNDED
    if len(ends := one_or_many(given)) != 2:
        raise InputError(f"reward_range must be the least and the most reward, not {quoted(given)}")
    low, high = (checks.number("reward_range", end, lambda x: x == x, "numbers") for end in ends)
    if (at := first((log.reward < low) | (log.reward > high))) is not None:
        cause = f"the reward {log.reward[at]:g} is outside the reward_range, {low:g} to {high:g}"
        raise log.table.error(log.rows[at], cause)
    return low, high


def logged_policy(model: Model) -> Policy:
    """How often each action was taken in each state of an estimated model."""
    if not isinstance(model, MDP) or model.counts is None:
        raise InputError(
            "this needs an MDP that was estimated from a log, or has a column of counts"
        )
    return Policy(model, model.counts)


def cautious_policy(
    model: Model, discount: float, min_count: float = 20, *, minimize: bool | None = None
) -> Policy:
    """The best policy that takes each action seen fewer than `min_count` times as the log did.

    This is SPIBB (Laroche, Trichelair and Tachet des Combes 2019). Only the probability that the
    log gave to the well-known actions of a state moves, to the best of them.
    """
    policy = logged = logged_policy(model)
    mdp, states = logged.mdp, logged.mdp.pair_states
    trusted = logged.weights >= checks.not_negative("min_count", min_count)
    free = np.bincount(states, logged.probabilities * trusted, mdp.n_states)
    for _ in range(MAX_ROUNDS):
        solution = evaluate(mdp, policy, discount, minimize=minimize)
        q = np.where(trusted, -solution.q if solution.minimize else solution.q, -np.inf)
        best = np.lexsort((-q, states))[mdp.dynamics.state_ptr[:-1][free > 0]]
        with np.errstate(invalid="ignore"):
            shares = np.where(trusted & (policy.weights > 0), policy.probabilities * q, 0)
            held = np.bincount(states, shares, mdp.n_states)[states[best]] / free[states[best]]
            better = best[q[best] > held + 4 * solution.errors[states[best]]]
        if not len(better):
            break
        weights = np.where(trusted & np.isin(states, states[better]), 0.0, policy.probabilities)
        weights[better] = free[states[better]]
        policy = Policy(mdp, weights)
    return policy
