"""Tables with a row for each outcome."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, first
from steersman.core.errors import quoted
from steersman.core.tables import Column, Table
from steersman.core.tables.names import coded
from steersman.core.tables.repeats import fill_down
from steersman.formats import columns
from steersman.formats.outcomes import OutcomeList
from steersman.formats.unused_columns import refuse_unused_probabilities, reward_column
from steersman.models.draft import NO_ACTIONS
from steersman.models.names import Names

# CRAAM keeps several versions of a model in one file, told apart by this column.
_VERSION = Column("idoutcome", "idmodel", required=False)
COLUMNS = (
    columns.STATE,
    columns.optional(columns.ACTION),
    columns.NEXT_STATE,
    columns.optional(columns.PROBABILITY),
    columns.REWARD,
    columns.COST,
    _VERSION,
    columns.COUNT,
    columns.TERMINATED._replace(aliases=f"{columns.TERMINATED.aliases} | done absorbing"),
    columns.START,
    columns.CUT_COUNT,
    columns.START_COUNT,
)


def read_outcomes(table: Table, terminal: Collection[Hashable]) -> OutcomeList:
    """`terminal` has the states that the caller names so."""
    refuse_unused_probabilities(table)
    paid = reward_column(table)
    fill_down(table, ["state", "action"], ~table.empty("next_state"))
    start = _start(table)
    declared = _take_declarations(table)
    _refuse_several_models(table)
    states, (state, successor, named) = _names(table, declared, "state", "next_state")
    actions, action, named_actions = NO_ACTIONS, np.zeros_like(state), named[:0]
    if "action" in table:
        actions, (action, named_actions) = _names(table, declared, "action")
    ends = named[declared.drop_nulls("state")["terminated"].to_numpy()]
    episodes = _counts(table, "start_count")
    outcomes = OutcomeList(
        *(states, actions, state, action, successor),
        table.numbers("probability", default=1.0),
        table.numbers(paid or "reward", default=0.0),
        place=table.place,
        decimals=lambda: table.decimals("probability"),
        paid=paid,
        declared_states=frozenset(named.tolist()),
        declared_actions=frozenset(named_actions.tolist()),
        counts=_counts(table, "count"),
        cut_counts=_counts(table, "cut_count"),
        start=None if start is None else _by_state(start, states),
        start_count=0 if episodes is None else int(episodes.max()),
    )
    return _with_terminal_states(table, outcomes, ends, terminal)


def _take_declarations(table: Table) -> pl.DataFrame:
    """Remove and return the rows with just a name, which say that it is meant.

    Any other lone cell, such as a footnote, stays and is refused.
    """
    declared = pl.DataFrame(schema={"state": str, "action": str, "terminated": bool})
    bare = table.empty("next_state", "probability", "count")
    if bare.any():
        for paid in "reward", "cost":
            bare = bare & ~(abs(table.numbers(paid, default=0.0, missing=True)) > 0)
        terminated = table.flags("terminated")
        is_state = table.empty("action") & (terminated | _recurs(table, "state", bare))
        is_action = table.empty("state") & _recurs(table, "action", bare)
        names = [table.cells(name) for name in ("state", "action") if name in table]
        bare = bare & (is_state | is_action)
        declared = pl.DataFrame(names).with_columns(terminated=terminated).filter(bare)
        if bare.all():
            raise table.error(None, "the model has no transitions")
        table.drop(bare)
    return declared


def _recurs(table: Table, column: str, bare: Mask) -> Mask:
    """For each row, whether its name is also in some row that is not bare."""
    if column not in table:
        return np.zeros(len(table), np.bool_)
    used = [column, "next_state"] if column == "state" else [column]
    known = pl.concat(_text(table.cells(name)).filter(~bare) for name in used)
    return _text(table.cells(column)).is_in(known.implode()).fill_null(False).to_numpy()


def _text(names: pl.Series) -> pl.Series:
    """pandas turns a column of whole numbers into floats if it has a gap."""
    text = names.cast(pl.String)
    return text.str.strip_suffix(".0") if names.dtype.is_float() else text


def _names(table: Table, declared: pl.DataFrame, *used: str) -> tuple[Names, list[Integers]]:
    """The names in some columns, their positions, and lastly those of the declared ones."""
    parts = [table.filled(column) for column in used]
    found, codes = coded([*parts, declared[used[0]].drop_nulls().cast(parts[0].dtype)])
    return Names(used[0], tuple(found.to_list())), codes


def _with_terminal_states(
    table: Table, outcomes: OutcomeList, ends: Integers, named: Collection[Hashable]
) -> OutcomeList:
    """A table with a column `terminated` declares all its terminal states, and only those."""
    if "terminated" not in table:
        return outcomes
    states, state, successor = outcomes.states, outcomes.state, outcomes.successor
    terminal, agreed = np.zeros((2, len(states)), np.bool_)
    terminal[ends] = terminal[successor[table.flags("terminated")]] = True
    agreed[[states.index(name) for name in named]] = True
    goes_on = (state != successor) | (outcomes.reward != 0)
    if (row := first((terminal & ~agreed)[state] & goes_on)) is not None:
        raise table.error(
            row,
            f"state {quoted(states[state[row]])} goes on here, but the column"
            f" {quoted(table.title('terminated'))} ends an episode in it; remove its rows, or name"
            " it in terminal= (--terminal)",
        )
    return replace(outcomes, terminal=frozenset(np.flatnonzero(terminal).tolist()))


def _start(table: Table) -> pl.DataFrame | None:
    """Each state that has a start probability, with that. It may be on any of the state's rows."""
    if "start_probability" not in table:
        return None
    given = table.numbers("start_probability", missing=True)
    rows = pl.DataFrame({"state": table.cells("state"), "p": given}).with_row_index("row")
    rows = rows.filter(pl.col("p").is_not_nan()).drop_nulls()
    for row in rows.filter(pl.col("p") != pl.col("p").first().over("state"))["row"][:1]:
        raise table.error(row, "the start_probability differs from that in the state's other rows")
    return rows.filter(pl.col("p") != 0).unique("state")


def _by_state(start: pl.DataFrame, states: Names) -> Floats:
    found, (codes,) = coded([start["state"]])
    positions = np.array([states.index(name) for name in found], np.intp)
    return np.bincount(positions[codes], start["p"].to_numpy(), len(states)).astype(float)


def _counts(table: Table, column: str) -> Floats | None:
    if column not in table:
        return None
    counts = table.numbers(column)
    if (row := first(~((counts >= 0) & (counts < 1e18)))) is not None:
        raise table.error(row, f"the {column} is {counts[row]}")
    return counts


def _refuse_several_models(table: Table) -> None:
    if _VERSION.name in table:
        versions, (version,) = table.names(_VERSION.name)
        if (row := first(version != version[0])) is not None:
            raise table.error(
                row,
                f"the idoutcome column tells {len(versions)} models apart; keep the rows of one",
            )
