"""Models from tables with a row for each outcome."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.core.arrays import Floats, first
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed
from steersman.core.tables import Column, Table, read_table
from steersman.formats.columns import (
    ACTION,
    COST,
    NEXT_STATE,
    PROBABILITY,
    REWARD,
    STATE,
    optional,
    reward_column,
)
from steersman.formats.typos import refuse_typos
from steersman.models.draft import NO_ACTIONS, Draft, Outcomes
from steersman.models.model import MDP, MRP
from steersman.models.names import Names

# CRAAM keeps several versions of a model in one file, told apart by this column.
_VERSION = Column("idoutcome", "idmodel", required=False)
_COUNT = Column("count", "counts", required=False, numeric=True)
_COLUMNS = (
    STATE,
    optional(ACTION),
    NEXT_STATE,
    optional(PROBABILITY),
    optional(REWARD),
    COST,
    _VERSION,
    _COUNT,
)


def read_model(
    source: Any,
    columns: Mapping[str, str] | None,
    sheet: str | None,
    terminal: Iterable[Hashable],
    start: Any,
) -> MDP | MRP:
    table = read_table(source, _COLUMNS, columns, sheet)
    paid, terminal = reward_column(table, columns or {}), one_or_many(terminal)
    _drop_bare_states(table)
    _refuse_several_models(table)
    found, (state, successor) = table.names("state", "next_state")
    states, actions, action = Names("state", tuple(found)), NO_ACTIONS, np.zeros_like(state)
    if "action" in table:
        found, (action,) = table.names("action")
        actions = Names("action", tuple(found))
    probability, reward = table.numbers("probability", default=1.0), table.numbers(paid)
    meant = [states.find(name) for name in [*terminal, start] if name is not None]
    refuse_typos(table, states, state, successor, meant)

    draft = Draft.of_outcomes(
        states, actions, (state, action, successor, probability, reward), table.place
    )
    if "count" in table:
        draft = _counted(table, draft, (state, action, successor, _counts(table), reward))
    draft = replace(draft, costs=paid == "cost", notes=table.notes)
    try:
        model = (MDP if actions else MRP).from_draft(draft, terminal)
    except InputError as error:
        raise InputError(f"{error}{_absent_columns(table)}") from None
    return model if start is None else model.with_start(start)


def _counts(table: Table) -> Floats:
    counts = table.numbers("count")
    if (row := first(~((counts >= 0) & (counts < 1e18)))) is not None:
        raise table.error(row, f"the count is {counts[row]}")
    return counts


def _counted(table: Table, draft: Draft, outcomes: Outcomes) -> Draft:
    """Counts mark a model as estimated. With no column of probabilities, they give those too."""
    counted = Draft.of_counts(draft.states, draft.actions, outcomes, table.place)
    return replace(draft, counts=counted.counts) if "probability" in table else counted


def _drop_bare_states(table: Table) -> None:
    """People list a terminal state with nothing after it. That says no more than no row would."""
    bare = table.empty(*(column.name for column in _COLUMNS[1:]))
    if bare.any():
        table.drop(bare & table.recurs("state", "next_state"))


def _refuse_several_models(table: Table) -> None:
    if _VERSION.name in table:
        versions, (version,) = table.names(_VERSION.name)
        if (row := first(version != version[0])) is not None:
            raise table.error(
                row,
                f"the idoutcome column tells {len(versions)} models apart; keep the rows of one",
            )


def _absent_columns(table: Table) -> str:
    """Why a state's probabilities might add up to more than 1."""
    absent = [name for name in ("action", "probability") if name not in table]
    if not absent:
        return ""
    unused = f"; not used: {listed(table.header.unused)}" if table.header.unused else ""
    return f" (the table has no {' or '.join(absent)} column{unused})"
