"""Tables that are transition matrices: a row for each state, and the next states across the top."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, first
from steersman.core.errors import listed, quoted
from steersman.core.tables import Table
from steersman.core.tables.names import coded
from steersman.core.tables.repeats import fill_down
from steersman.formats.columns import TOTAL
from steersman.formats.outcomes import OutcomeList
from steersman.formats.probabilities import in_percent
from steersman.formats.unused_columns import like_rewards, reward_column
from steersman.models.draft import NO_ACTIONS
from steersman.models.names import Names
from steersman.models.rows import SUM_TOLERANCE

_NEAR = 0.02  # of 1, for a sum to show which columns are meant to be in it


class _Matrix(NamedTuple):
    table: Table
    titles: pl.Series  # the next states
    columns: list[str]  # as the table calls them
    entries: Floats  # [rows, next states]
    rewards: Floats  # for each row
    paid: str | None


def read_matrices(tables: list[Table]) -> OutcomeList:
    """From one matrix, or from a sheet for each action."""
    for table in tables[1:] and tables:
        if like_rewards(table.sheet or "") and not _is_stochastic(_entries(table, table.others)):
            raise table.error(None, "rewards must be a column of each matrix, not a sheet")
    matrices = [_matrix(table) for table in tables]
    labels = [matrix.table.filled("state") for matrix in matrices]
    found, codes = coded([*labels, *(matrix.titles for matrix in matrices)])
    states = Names("state", tuple(found.to_list()))
    rows, columns = codes[: len(tables)], codes[len(tables) :]
    _refuse_unmatched(tables[0], states, rows, columns)
    cells = [_cells(matrix.entries) for matrix in matrices]
    actions, action = _actions(tables, [row for row, _ in cells])
    sheet = np.repeat(range(len(tables)), [len(row) for row, _ in cells])
    row_of = np.concatenate([row for row, _ in cells])

    def joined(arrays: list[np.ndarray], axis: int | slice) -> np.ndarray:
        return np.concatenate([array[at[axis]] for array, at in zip(arrays, cells, strict=True)])

    return OutcomeList(
        *(states, actions, joined(rows, 0), action, joined(columns, 1)),
        joined([matrix.entries for matrix in matrices], slice(2)),
        joined([matrix.rewards for matrix in matrices], 0),
        place=lambda outcome: tables[sheet[outcome]].place(row_of[outcome]),
        decimals=lambda: joined([_decimals(matrix) for matrix in matrices], slice(2)),
        paid=_paid(matrices),
        declared_states=frozenset(np.concatenate(rows).tolist())
        & frozenset(np.concatenate(columns).tolist()),
        declared_actions=frozenset(range(len(actions)) if tables[1:] else ()),
    )


def _matrix(table: Table) -> _Matrix:
    fill_down(table, ["state", "action"], ~table.empty(*table.others))
    _drop_other_rows(table)
    _set_apart_other_columns(table)
    paid, columns = reward_column(table, any_numbers=True), table.others
    entries = _entries(table, columns)
    if not _is_stochastic(entries) and _is_stochastic(entries.T):
        raise table.error(
            None,
            "its columns sum to 1, but its rows do not; transpose it, so that each row has the"
            " probabilities of leaving one state",
        )
    titles = pl.Series([table.title(column) for column in columns], dtype=pl.String)
    if table.cells("state").dtype.is_numeric():  # as in a frame, whose titles are only text
        numbers = titles.cast(pl.Float64, strict=False)
        titles = titles if numbers.has_nulls() else numbers
    return _Matrix(table, titles, columns, entries, _rewards(table, paid, entries), paid)


def _drop_other_rows(table: Table) -> None:
    """Totals, and lone cells such as footnotes."""
    labels = table.cells("state").cast(pl.String).fill_null("")
    unheard = ~labels.str.to_lowercase().is_in([table.title(c).lower() for c in table.others])
    lone = table.empty("action", *table.others) & unheard.to_numpy()
    lone &= not table.cells("state").dtype.is_numeric()
    totals = labels.str.contains(f"(?i)^({TOTAL})$").to_numpy()
    if (other := lone | totals).any():
        table.note(f"passed over the row(s) {listed(labels.filter(other))}")
        table.drop(other)


def _set_apart_other_columns(table: Table) -> None:
    """Leave only next states among `table.others`: no rewards, totals or remarks."""
    labels = set(table.cells("state").cast(pl.String).str.to_lowercase())
    rowless = [column for column in table.others if table.title(column).lower() not in labels]
    roles = _roles(table, rowless)
    remarks = [c for c in rowless if c not in roles and not table.is_numeric(c)]
    totals = [c for c in rowless if re.fullmatch(TOTAL, table.title(c), re.IGNORECASE)]
    table.ignore([c for c in remarks if c not in totals], noted=True)
    _pass_over_totals(table, totals)
    for column in _surplus(table, [c for c in rowless if c in table], roles):
        if column in roles:
            table.rename(column, roles[column])
        elif _is_stochastic(_entries(table, [column])) and not like_rewards(table.title(column)):
            _pass_over_totals(table, [column])
        else:
            table.ignore([column], noted=True)


def _pass_over_totals(table: Table, columns: list[str]) -> None:
    if columns:
        table.note(f"took the column(s) {listed(map(table.title, columns))} to be totals")
        table.ignore(columns)


def _roles(table: Table, columns: list[str]) -> dict[str, str]:
    """The columns that are titled as the reward or the cost, each with which."""
    header = table.schema.match([table.title(column) for column in columns])
    for name in {"reward", "cost"} - header.found.keys():
        if table.schema.own.get(name):
            raise table.header.lacks(
                [f"{name} (named {quoted(table.schema.own[name])})"], table.source
            )
    return {
        columns[header.found[name][0]]: name for name in ("reward", "cost") if name in header.found
    }


def _surplus(table: Table, rowless: list[str], roles: dict[str, str]) -> list[str]:
    """Which columns with no row are not terminal states.

    Their titles suggest it, and the sums decide: R may be a reward, or the end of an SIR model.
    """
    named = [c for c in rowless if c in roles or like_rewards(table.title(c))]
    entries = dict(zip(table.others, np.nan_to_num(_entries(table, table.others).T), strict=True))
    total = sum((entries[c] for c in entries if c not in named), np.zeros(len(table)))
    if _are_whole(total):
        return [c for c in named if c in roles or entries[c].any()]
    for column in rowless:
        if _are_whole(total + entries[column] if column in named else total - entries[column]):
            return sorted({*named} ^ {column})
    return [] if _are_whole(sum(entries.values(), 0 * total)) else named


def _rewards(table: Table, paid: str | None, entries: Floats) -> Floats:
    rewards = table.numbers(paid or "reward", default=0.0, missing=True)
    idle, blank = ~np.nan_to_num(entries).any(axis=1), table.empty(paid or "state")
    if (row := first(idle & (abs(rewards) > 0))) is not None:
        raise table.error(row, f"has a {paid}, but no probability of any next state")
    if (blank & ~idle).any():
        opens = table.cells("state").is_first_distinct().to_numpy()
        if np.array_equal(blank[~idle], ~opens[~idle]):
            cause = f"the blank {paid} could be 0, or repeat the one above; fill it in"
            raise table.error(first(blank & ~idle), cause)
        table.note(f"took {np.count_nonzero(blank & ~idle):,} blank {paid}(s) to be 0")
    return np.where(blank, 0.0, rewards)


def _entries(table: Table, columns: list[str]) -> Floats:
    """Blank cells are 0, but with its sign bit set, so that they are not counted as typed."""
    entries = np.full((len(table), len(columns)), -0.0)
    for position, column in enumerate(columns):
        typed = table.cells(column).is_not_null().to_numpy()
        entries[typed, position] = table.numbers(column, missing=True)[typed]
    return entries


def _cells(entries: Floats) -> tuple[Integers, Integers]:
    """The row and the column of each outcome. A typed 0 counts only if it may be rounded."""
    sums = entries.sum(axis=1)
    inexact = (sums > 0) & (np.minimum(abs(sums - 1), abs(sums - 100)) > SUM_TOLERANCE)
    row, column = np.nonzero((entries != 0) | (inexact[:, None] & ~np.signbit(entries)))
    return row, column


def _decimals(matrix: _Matrix) -> Integers:
    return np.column_stack([matrix.table.decimals(column) for column in matrix.columns])


def _actions(tables: list[Table], rows: list[Integers]) -> tuple[Names, Integers]:
    """The actions, and that of each outcome, given the outcomes' rows in each table."""
    if len(tables) > 1:
        names = Names("action", tuple(table.sheet for table in tables))
        tables[0].note(f"took the matrices {listed(names)} to be actions")
        return names, np.repeat(np.arange(len(tables)), [len(each) for each in rows])
    if "action" not in (table := tables[0]):
        return NO_ACTIONS, np.zeros(len(rows[0]), np.uint32)
    cells = table.cells("action")[rows[0]]
    for outcome in cells.is_null().arg_true()[:1]:
        raise table.error(rows[0][outcome], "the action is missing")
    found, (action,) = coded([cells])
    return Names("action", tuple(found.to_list())), action


def _paid(matrices: list[_Matrix]) -> str | None:
    for matrix in matrices:
        if matrix.paid != matrices[0].paid:
            has = [
                f"a {m.paid} column" if m.paid else "no reward column"
                for m in (matrix, matrices[0])
            ]
            raise matrix.table.error(
                None, f"has {has[0]}, but {quoted(matrices[0].table.sheet)} has {has[1]}"
            )
    return matrices[0].paid


def _refuse_unmatched(
    table: Table, states: Names, rows: list[Integers], columns: list[Integers]
) -> None:
    """A state with one name on the left and another on top would become two."""
    left, top = (list(dict.fromkeys(np.concatenate(codes).tolist())) for codes in (rows, columns))
    only_left, only_top = (
        [s for s in a if s not in b] for a, b in ((left, {*top}), (top, {*left}))
    )
    in_place = all(
        s == t or (s in only_left and t in only_top) for s, t in zip(left, top, strict=False)
    )
    square = len(left) == len(top) and in_place
    if only_left and len(left) > 1 and (square or only_left == left):
        raise table.error(
            None,
            f"the row {quoted(states[only_left[0]])} has no column, and the column"
            f" {quoted(states[only_top[0]])} has no row; spell each state alike in both or, if they"
            " differ, add an empty row or column for each",
        )


def _is_stochastic(entries: Floats) -> bool:
    return _are_whole(entries.sum(axis=1))


def _are_whole(sums: Floats) -> bool:
    """Whether each sum is about 1, or each about 100, apart from those of empty rows."""
    sums = sums[sums != 0]
    return bool(len(sums) and (abs(sums / (100 if in_percent(sums) else 1) - 1) < _NEAR).all())
