"""Tables that are transition matrices: a row for each state, and the next states across the top."""

from collections.abc import Hashable

import numpy as np

from steersman.core.arrays import Integers
from steersman.core.errors import quoted
from steersman.core.tables import Table
from steersman.core.tables.names import coded
from steersman.formats.matrix import Matrix, read_matrix
from steersman.formats.matrix_names import check_names
from steersman.formats.outcomes import OutcomeList
from steersman.models.draft import NO_ACTIONS
from steersman.models.names import Names


def read_matrices(tables: list[Table], terminal: list[Hashable]) -> OutcomeList:
    """From one matrix, or from a sheet for each action. The caller names `terminal`."""
    matrices = [read_matrix(table, len(tables) > 1) for table in tables]
    labels = [table.filled("state") for table in tables]
    found, codes = coded([*labels, *(matrix.titles for matrix in matrices)])
    states = Names("state", tuple(found.to_list()))
    left, top = codes[: len(tables)], codes[len(tables) :]
    check_names(matrices, states, left, top, set(map(states.index, terminal)))
    cells = [matrix.outcomes() for matrix in matrices]
    rows = [row for row, _ in cells]
    sheet, row_of = np.repeat(range(len(tables)), list(map(len, rows))), np.concatenate(rows)
    actions, action = _actions(tables, sheet, row_of)

    def gathered(arrays: list[np.ndarray], axes: slice) -> np.ndarray:
        return np.concatenate([array[at[axes]] for array, at in zip(arrays, cells, strict=True)])

    by_row, by_column, by_cell = slice(1), slice(1, 2), slice(2)
    return OutcomeList(
        states=states,
        actions=actions,
        state=gathered(left, by_row),
        action=action,
        successor=gathered(top, by_column),
        probability=gathered([matrix.entries for matrix in matrices], by_cell),
        reward=gathered([matrix.rewards for matrix in matrices], by_row),
        place=lambda outcome: tables[sheet[outcome]].place(row_of[outcome]),
        decimals=lambda: gathered([matrix.decimals() for matrix in matrices], by_cell),
        paid=_paid(matrices),
        declared_states=frozenset(np.intersect1d(np.hstack(left), np.hstack(top)).tolist()),
        declared_actions=frozenset(range(len(actions) if len(tables) > 1 else 0)),
    )


def _actions(tables: list[Table], sheet: Integers, row: Integers) -> tuple[Names, Integers]:
    """The actions, and that of each outcome, given its sheet and its row there."""
    table = tables[0]
    if len(tables) > 1:
        names = Names("action", tuple(each.sheet for each in tables))
        table.note(f"took the matrices {names} to be actions")
        return names, sheet
    if "action" not in table:
        return NO_ACTIONS, sheet
    cells = table.cells("action")[row]
    for outcome in cells.is_null().arg_true()[:1]:
        raise table.error(row[outcome], "the action is missing")
    found, (action,) = coded([cells])
    return Names("action", tuple(found.to_list())), action


def _paid(matrices: list[Matrix]) -> str | None:
    paid, sheet = matrices[0].paid, quoted(matrices[0].table.sheet)
    for matrix in matrices:
        if matrix.paid != paid:
            has = [
                f"a {name} column" if name else "no reward column" for name in (matrix.paid, paid)
            ]
            raise matrix.table.error(None, f"has {has[0]}, but {sheet} has {has[1]}")
    return paid
