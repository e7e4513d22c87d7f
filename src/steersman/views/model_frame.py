"""A model as a table of outcomes, with all that a reader needs to build the same model."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Integers
from steersman.core.tables.names import normalized
from steersman.formats.model_typos import suspect_actions, suspect_states
from steersman.formats.outcomes import OutcomeList
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.names import Names
from steersman.models.policy import Policy
from steersman.views.frames import names_series


def model_frame(model: Model) -> pl.DataFrame:
    pairs, successor, probability, reward = model.dynamics.all_outcomes()
    action = model.pair_actions[pairs] if isinstance(model, MDP) else np.zeros_like(pairs)
    counts = None if model.counts is None else (model.counts[pairs] * probability).round(6)
    cuts = None if model.cut_counts is None else model.cut_counts[pairs]
    columns = model.pair_states[pairs], action, successor, probability, reward
    outcomes = OutcomeList(model.states, model.actions, *columns, counts=counts, cut_counts=cuts)
    return _frame(model, outcomes)


def induced_frame(chain: Model, policy: Policy) -> pl.DataFrame:
    """The outcomes of an MDP, each weighted by the probability of its action."""
    pairs, successor, probability, reward = policy.mdp.dynamics.all_outcomes()
    weights, state = policy.probabilities[pairs], policy.mdp.pair_states[pairs]
    columns = state, np.zeros_like(state), successor, probability * weights, reward
    taken = [column[weights > 0] for column in columns]
    return _frame(chain, OutcomeList(chain.states, chain.actions, *taken))  # type: ignore[arg-type]


def as_read(names: Names) -> pl.Series:
    """The text that the reader of a table makes of each name."""
    text = names_series(names).cast(pl.String).str.replace_all(r"\r\n?", "\n")
    return normalized(text.str.strip_chars())


def _frame(model: Model, outcomes: OutcomeList) -> pl.DataFrame:
    """After the outcomes come rows with just a name, for the few that need declaring."""
    states, actions = names_series(model.states), names_series(model.actions)
    bare_states, bare_actions = _to_declare(model, outcomes)
    columns = {
        "state": states.gather(outcomes.state),
        "action": actions.gather(outcomes.action) if model.actions else None,
        "next_state": states.gather(outcomes.successor),
        "probability": outcomes.probability,
        "cost" if model.costs else "reward": outcomes.reward,
        "count": outcomes.counts,
        "cut_count": outcomes.cut_counts,
    }
    parts: list[dict[str, Any]] = [
        {name: cells for name, cells in columns.items() if cells is not None}
        | _about_states(model, outcomes.state, outcomes.successor),
        {"state": states.gather(bare_states)} | _about_states(model, bare_states, bare_states),
        *([{"action": actions.gather(bare_actions)}] if len(bare_actions) else []),
    ]
    return pl.concat(map(pl.DataFrame, parts), how="diagonal")


def _about_states(model: Model, state: Integers, reached: Integers) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {"terminated": model.is_terminal[reached]}
    if _has_a_start(model):
        columns["start_probability"] = model.start[state]
    if model.start_count and np.count_nonzero(model.start) > 1:
        columns["start_count"] = np.full(len(state), model.start_count)
    return columns


def _has_a_start(model: Model) -> bool:
    possible = model.start > 0
    return not np.array_equal(possible, ~model.is_terminal) or bool(np.ptp(model.start[possible]))


def _to_declare(model: Model, outcomes: OutcomeList) -> tuple[Integers, Integers]:
    """The states and actions that the outcomes leave out, or that would be taken for typos."""
    entered = np.bincount(outcomes.successor, minlength=model.n_states) > 0
    lone = np.flatnonzero(model.is_terminal & (~entered | (model.start > 0)))
    starts = np.flatnonzero(model.start) if _has_a_start(model) else np.zeros(0, int)
    read = replace(
        outcomes,
        states=_as_names("state", model.states),
        actions=_as_names("action", model.actions),
        terminal=frozenset(np.flatnonzero(model.is_terminal).tolist()),
        declared_states=frozenset(starts.tolist()),
    )
    states = {*lone.tolist(), *(slip.typed for slip in suspect_states(read))}
    actions = {slip.typed for slip in suspect_actions(read)} & {
        *np.unique(outcomes.action).tolist()
    }
    return np.array(sorted(states), int), np.array(sorted(actions), int)


def _as_names(kind: str, names: Names) -> Names:
    return names if names.numbered else Names(kind, tuple(as_read(names).to_list()))
