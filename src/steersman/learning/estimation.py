"""A model from a log, and a policy that does not trust it too far."""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from steersman.core import checks
from steersman.core.arrays import Integers, Mask, as_indices, frozen, pointers
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed, quoted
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

END = "(end)"
MAX_ROUNDS = 200


def estimate(
    log: Any,
    *,
    terminal: Iterable[Hashable] | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> MDP | MRP:
    """The model whose chances are the shares seen in a log, with its `counts` and its start.

    The log is a frame or a file with the columns episode, state, action, reward, next_state and
    terminated, as from `rollout`. Each state has only the actions that were seen in it.

    A state is terminal if `terminated` or `terminal` says so. Nothing is known of any other that
    was entered and never left, so the steps into it are left out, and `notes` says so. If neither
    is given, such states are refused; `terminal=[]` says that none of them is an end.
    """
    return of_log(read_log(log, columns, sheet), terminal)


def of_log(log: Log, terminal: Iterable[Hashable] | None) -> MDP | MRP:
    names, successor, ends = _ends(log, terminal)
    steps = pl.DataFrame({"s": log.state, "a": log.action, "t": successor, "r": log.reward})
    outcomes = steps.group_by(steps.columns).len().sort(steps.columns)
    s, a, t, r, n = (column.to_numpy() for column in outcomes)
    kept, known = _known(s, t, ends)
    unknown = [names[state] for state in np.flatnonzero(~known)]
    if unknown and terminal is None and "terminated" not in log.table:
        raise log.table.error(
            None,
            f"the log never says what follows {listed(unknown)}; name those that end an episode in"
            " terminal= (--terminal), or say that none does (terminal=[], --no-terminal)",
        )
    if not kept.any():
        raise log.table.error(None, "every step leads on to a state that is never left")
    notes = (*log.table.notes, *_lookalikes(log.states), *_lookalikes(log.actions))
    if unknown:
        lost = f"{int(n[~kept & ~ends[s]].sum()):,} step(s) into {len(unknown):,} state(s)"
        notes += (f"left out {lost} of which nothing is known: {listed(unknown)}",)
    number, states = pointers(known), Names("state", tuple(names[i] for i in np.flatnonzero(known)))
    columns = number[s[kept]], a[kept], number[t[kept]], n[kept].astype(float), r[kept]
    draft = replace(Draft.of_counts(states, log.actions, columns), costs=log.costs, notes=notes)
    starts = np.bincount(log.state[~log.follows], minlength=len(known))[known]
    model = (MDP if log.actions else MRP).from_draft(draft)
    return model.with_sampled_start(starts) if starts.any() else model


def _lookalikes(names: Names) -> Iterator[str]:
    """A slip in one row of a log makes a state or an action of its own."""
    firsts: dict[str, str] = {}
    for name in names if len(names) and isinstance(names[0], str) else ():
        key = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if firsts.setdefault(key, name) != name:
            yield f"{quoted(firsts[key])} and {quoted(name)} look alike, but count as different"
            return


def _ends(log: Log, terminal: Iterable[Hashable] | None) -> tuple[list[Any], Integers, Mask]:
    """Where a state sometimes ends the episode and sometimes not, an added state takes the ends."""
    names, n = list(log.states), len(log.states)
    ends = np.bincount(log.successor[log.terminated], minlength=n) > 0
    ends &= np.bincount(np.append(log.state, log.successor[~log.terminated]), minlength=n) == 0
    for state in one_or_many(() if terminal is None else terminal):
        ends[log.states.index(state)] = True
    moved = log.terminated & ~ends[log.successor]
    if not moved.any():
        return names, log.successor, ends
    if END in log.states:
        raise log.table.error(None, f"the name {END} is needed for the end of an episode")
    return [*names, END], as_indices(np.where(moved, n, log.successor)), np.append(ends, True)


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

    This is SPIBB (Laroche, Trichelair and Tachet des Combes 2019). Only the chance that the log
    gave to the well-known actions of a state moves, to the best of them.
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
            better = best[q[best] > held + 4 * solution.error_bound]
        if not len(better):
            break
        weights = np.where(trusted & np.isin(states, states[better]), 0.0, policy.probabilities)
        weights[better] = free[states[better]]
        policy = Policy(mdp, weights)
    return policy
