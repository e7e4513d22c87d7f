"""Models from tables, in either layout."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.core.arrays import first
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed, quoted
from steersman.core.files import encoded
from steersman.core.tables import Schema, Table, Titles, read_tables
from steersman.formats.matrix_header import as_matrix
from steersman.formats.matrix_table import read_matrices
from steersman.formats.model_typos import refuse_typos
from steersman.formats.outcome_table import COLUMNS, read_outcomes
from steersman.formats.outcomes import OutcomeList
from steersman.formats.probabilities import normalized
from steersman.formats.unused_columns import chose_reward, like_rewards
from steersman.models.draft import Draft
from steersman.models.model import MDP, MRP


def read_model(
    source: Any,
    columns: Titles | None,
    sheet: str | None,
    encoding: str | None,
    terminal: Iterable[Hashable],
    start: Any,
) -> MDP | MRP:
    tables = read_tables(encoded(source, encoding), Schema(COLUMNS, columns, as_matrix), sheet)
    table, terminal = tables[0], one_or_many(terminal)
    outcomes = (
        read_matrices(tables, terminal) if table.header.matrix else read_outcomes(table, terminal)
    )
    outcomes = _with_meant(outcomes, terminal, start)
    refuse_typos(table, outcomes)
    if "terminated" in table:
        _refuse_undeclared_ends(outcomes)
    if outcomes.paid is None:
        _refuse_rewards_elsewhere(table)
        table.note("has no rewards, so every reward is 0")
    draft = _draft(table, outcomes)
    notes = tuple(dict.fromkeys(note for each in tables for note in each.notes))
    try:
        model = (MDP if outcomes.actions else MRP).from_draft(replace(draft, notes=notes))
    except InputError as error:
        raise InputError(f"{error}{_hint(table, outcomes)}") from None
    if start is not None:
        return model.with_start(encoded(start, encoding))
    try:
        model = model if outcomes.start is None else model.with_start(outcomes.start)
    except InputError as error:
        raise table.error(None, str(error)) from None
    return model.with_start_count(outcomes.start_count)


def _with_meant(outcomes: OutcomeList, terminal: list[Hashable], start: Any) -> OutcomeList:
    """With the states that the caller names, or that the table starts in, as declared."""
    states = outcomes.states
    named = [] if start is None else list(start) if isinstance(start, dict) else [start]
    starts = {s for s in map(states.find, named) if s is not None}
    if outcomes.start is not None:
        starts.update(np.flatnonzero(outcomes.start).tolist())
    ends = outcomes.terminal.union(map(states.index, terminal))
    return replace(outcomes, terminal=ends, declared_states=outcomes.declared_states | starts)


def _draft(table: Table, outcomes: OutcomeList) -> Draft:
    """Counts mark a model as estimated. With no column of probabilities, they give those too."""
    names, place = (outcomes.states, outcomes.actions), outcomes.place
    steps = outcomes.state, outcomes.action, outcomes.successor
    counted = None
    if outcomes.counts is not None:
        seen = *steps, outcomes.counts, outcomes.reward
        if (cuts := outcomes.cut_counts) is not None:  # which every row of a pair repeats
            cuts = cuts / np.bincount(outcomes.pair)[outcomes.pair]
        counted = Draft.of_counts(*names, seen, place, cuts)
    if counted and "probability" not in table:
        draft = counted
    else:
        p, rescaled = normalized(outcomes.probability, outcomes.pair, outcomes.decimals, table.note)
        draft = Draft.of_outcomes(*names, (*steps, p, outcomes.reward), place)
        draft = replace(draft, rescaled=rescaled)
        if counted:
            draft = replace(draft, counts=counted.counts, cut_counts=counted.cut_counts)
    return replace(draft, costs=outcomes.paid == "cost", ends=sorted(outcomes.terminal))


def _refuse_undeclared_ends(outcomes: OutcomeList) -> None:
    undeclared = ~outcomes.has_rows
    undeclared[list(outcomes.terminal | outcomes.declared_states)] = False
    if (outcome := first(undeclared[outcomes.successor])) is not None:
        name = quoted(outcomes.states[outcomes.successor[outcome]])
        raise InputError(
            f"{outcomes.place(outcome)}: state {name} has no rows, but the table does not mark it"
            " as terminated; mark it, or name it in terminal= (--terminal)"
        )


def _refuse_rewards_elsewhere(table: Table) -> None:
    for name, header in () if chose_reward(table) else table.other_sheets.items():
        if like_rewards(name) or not header.found.keys().isdisjoint({"reward", "cost"}):
            raise table.error(
                None,
                f"has no rewards, and those of the sheet {quoted(name)} would be dropped; put them"
                " in a column of this sheet or, to do without, name this one in sheet= (--sheet)",
            )


def _hint(table: Table, outcomes: OutcomeList) -> str:
    """Why a state's probabilities might not add up to 1."""
    if table.header.matrix:
        ends = [outcomes.states[s] for s in np.flatnonzero(~outcomes.has_rows)]
        return f" (read as a matrix, in which {listed(ends)} would be terminal)" * bool(ends)
    absent = [name for name in ("action", "probability") if name not in table]
    unused = f"; not used: {listed(table.unused.values())}" if table.unused else ""
    return f" (the table has no {' or '.join(absent)} column{unused})" * bool(absent)
