"""A model from a log, and a policy that does not trust it too far."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from steersman.core import checks
from steersman.core.arrays import Integers, Mask, as_indices, frozen, pointers
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed
from steersman.formats.log_rows import END
from steersman.formats.log_typos import refuse_typos
from steersman.formats.logs import Log, read_log
from steersman.models.base import Model
from steersman.models.draft import Draft
from steersman.models.dynamics import Dynamics
from steersman.models.model import MDP, MRP
from steersman.models.names import Names
from steersman.models.policy import Policy
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.graph import Graph
from steersman.planning.solve import evaluate

MAX_ROUNDS = 200


def estimate(
    log: Any,
    *,
    terminal: Iterable[Hashable] | None = None,
    distinct: Iterable[Hashable] = (),
    columns: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MDP | MRP:
    """The model whose probabilities are the shares seen in a log.

    Args:
        log: A frame or a file. Either each row is a step, with episode, state, action, reward,
            next_state and terminated, as from `rollout`; or it is one state, with id, date and
            state, and perhaps action and reward.
        terminal: The states that end an episode, besides those that the log marks. Nothing is
            known of any other that was entered and never left, so the steps into it are left out.
            If neither says anything, such states are refused; [] says that none is an end.
        distinct: Names of states or actions that look like typos for others, but are meant.
        columns, sheet, encoding: As for `load`.

    Returns:
        The model, with its `counts` and its start. Each state has only the actions seen in it.

    >>> visits = {"id": [1, 1, 2, 2], "state": ["new", "paid", "new", "lost"]}
    >>> estimate(visits, terminal=["paid", "lost"]).transitions("new")
    {'paid': 0.5, 'lost': 0.5}
    """
    terminal = None if terminal is None else one_or_many(terminal)
    return of_log(read_log(log, columns, sheet, encoding, terminal), terminal, distinct)


def of_log(log: Log, terminal: list[Any] | None, distinct: Iterable[Hashable] = ()) -> MDP | MRP:
    refuse_typos(log, terminal or [], one_or_many(distinct))
    names, successor, ends = _ends(log, terminal or [])
    steps = pl.DataFrame({"s": log.state, "a": log.action, "t": successor, "r": log.reward})
    outcomes = steps.group_by(steps.columns).len().sort(steps.columns)
    s, a, t, r, n = (column.to_numpy() for column in outcomes)
    kept, known = _known(s, t, ends)
    never_left = [names[state] for state in np.setdiff1d(t, s) if not ends[state]]
    if never_left and terminal is None and not log.marks_ends:
        raise log.table.error(
            None,
            f"the log never says what follows {listed(never_left)}; name those that end an episode"
            " in terminal= (--terminal), or say that none does (terminal=[], --no-terminal)",
        )
    if not kept.any():
        raise log.table.error(
            None,
            f"every step leads on to a state that is never left: {listed(never_left)}; name those"
            " that end an episode in terminal= (--terminal)",
        )
    notes = log.table.notes
    if unknown := [names[state] for state in np.flatnonzero(~known)]:
        lost = f"{int(n[~kept & ~ends[s]].sum()):,} step(s) into {len(unknown):,} state(s)"
        notes += (f"left out {lost} of which nothing is known: {listed(unknown)}",)
    if after := int(n[ends[s]].sum()):
        notes += (f"left out {after:,} step(s) that go on from a terminal state",)
    number, states = pointers(known), Names("state", tuple(names[i] for i in np.flatnonzero(known)))
    columns = number[s[kept]], a[kept], number[t[kept]], n[kept].astype(float), r[kept]
    draft = replace(Draft.of_counts(states, log.actions, columns), costs=log.costs, notes=notes)
    starts = np.bincount(log.state[~log.follows], minlength=len(known))[known]
    model = (MDP if log.actions else MRP).from_draft(draft)
    return model.with_sampled_start(starts) if starts.any() else model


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


def _known(state: Integers, successor: Integers, ends: Mask) -> tuple[Mask, Mask]:
    """The outcomes to keep, and the states from which the log goes on for ever or to an end."""
    # Each outcome as a sure action of its own: a state is lost once all of its are.
    ptr, sure = frozen(np.arange(len(state) + 1, dtype=np.uint32)), frozen(np.ones(len(state)))
    rows = Rows(ptr[:-1], ptr[1:], as_indices(successor), sure, NO_REWARDS)
    state_ptr = pointers(np.bincount(state, minlength=len(ends)))
    graph = Graph(Dynamics(state_ptr, rows.probabilities, rows.begin, rows))
    known = ~graph.cannot_avoid(graph.dynamics.is_terminal & ~ends, ~ends[state])
    return known[successor] & ~ends[state], known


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
