"""Tables that make bandit problems: rewards for each arm, and rows with labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from steersman.core.arrays import Floats, first
from steersman.core.tables import OTHERS, Column, Table, read_table

MAX_CATEGORIES = 200  # in one column; each becomes a feature

# A column that only numbers the rows would pass for an arm that always wins, or for a feature.
_ROW = Column("row", "id index unnamed0", required=False)
_PULL = _ROW._replace(aliases=f"{_ROW.aliases} t pull step round trial turn time date day week")


def read_rewards(source: Any) -> Floats:
    """[pulls, arms], from a column for each arm."""
    table = read_table(source, (_PULL, OTHERS))
    if not table.others or not (table.header.titles or hasattr(source, "columns")):
        raise table.error(None, "needs a header with a name for each arm, such as a, b, c")
    return np.column_stack([_finite(table, column) for column in table.others])


def read_labelled(source: Any, label: str) -> tuple[Floats, Any]:
    """The features and the label of each row. Text gives a feature for each category."""
    table = read_table(source, (Column("label"), _ROW, OTHERS), {"label": label})
    if not table.others:
        raise table.error(None, "has no column of features")
    names, (labels,) = table.names("label")
    return np.hstack([_features(table, column) for column in table.others]), np.array(names)[labels]


def _features(table: Table, column: str) -> Floats:
    if table.is_numeric(column):
        return _finite(table, column)[:, None]
    names, (codes,) = table.names(column)
    if len(names) > MAX_CATEGORIES:
        raise table.error(
            None, f"the {column} is text of {len(names):,} kinds; the limit is {MAX_CATEGORIES}"
        )
    return np.eye(len(names))[codes]


def _finite(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    if (row := first(~(abs(values) < 1e100))) is not None:
        raise table.error(row, f"the {column} is {values[row]}")
    return values
