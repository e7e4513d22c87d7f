"""Tables for bandits: rewards for each arm, rows with labels, and rewards by decision."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, first
from steersman.core.errors import quoted
from steersman.core.files import encoded
from steersman.core.tables import OTHERS, Column, Table, read_table
from steersman.core.tables.numbers import BOOLEANS, rough_numbers
from steersman.formats.columns import TOTAL
from steersman.formats.title_words import REMARKS, mentions
from steersman.formats.typos import refuse_other_spellings

MAX_CATEGORIES = 200  # in one column; each becomes a feature

REWARD = Column("reward", "click clicked converted r", numeric=True, boolean=True, merges=False)
_DECISION = Column("id", "decision decision_id", merges=False)
_IDS = r"id|row|index|unnamed: 0"
_TIMES = rf"{_IDS}|t|pull|step|round|trial|turn|time|date|day|week|month"


def read_rewards(source: Any) -> tuple[Floats, list[str]]:
    """[pulls, arms], from a column for each arm; and notes."""
    table = read_table(source, (OTHERS,))
    arms = _real_columns(table, _TIMES)
    table.ignore([arm for arm in arms if _holds_remarks(table, arm)], noted=True)
    arms = table.others
    if not arms or not (table.header.titles or hasattr(source, "columns")):
        raise table.error(None, "needs a header that names each arm by a word, such as a, b, c")
    return np.column_stack([_finite(table, column) for column in arms]), list(table.notes)


def read_labelled(source: Any, label: str) -> tuple[Floats, Any, list[str]]:
    """The features and the label of each row, and notes. Text gives a feature for each category."""
    table = read_table(source, (Column("label"), OTHERS), {"label": label})
    columns = _real_columns(table, _IDS)
    if not columns:
        raise table.error(None, "has no column of features")
    for column in "label", *columns:
        if not table.is_numeric(column):
            refuse_other_spellings(table, column, "spell them alike, or more differently")
    names, (labels,) = table.names("label")
    kinds = np.array(names)
    if all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", str(name)) for name in names):  # 1.0 is 1
        kinds = kinds.astype(float)
    return (
        np.hstack([feature(table, column) for column in columns]),
        kinds[labels],
        list(table.notes),
    )


def read_rewards_by_id(
    source: Any, *, sheet: str | None = None, encoding: str | None = None, **named: str
) -> Iterator[tuple[str, Any, Any]]:
    """The place, id and reward of each row. A reward that is no number stays as it was typed."""
    table = read_table(encoded(source, encoding), (_DECISION, REWARD), named, sheet)
    cells = table.cells("reward")
    if cells.dtype == pl.String:
        texts = cells.drop_nulls().unique().to_list()
        numbers = zip(texts, rough_numbers(texts), strict=True)
        unread = [text for text, x in numbers if x is None and text.lower() not in BOOLEANS]
        table.replace("reward", cells.replace(unread, None))
    rows = zip(
        table.cells("id"), table.numbers("reward", missing=True).tolist(), cells, strict=True
    )
    for row, (id, reward, cell) in enumerate(rows):
        id = id.removesuffix("e0") if isinstance(id, str) else id  # see `exact_text`
        yield table.place(row), id, reward if reward == reward else cell


def _real_columns(table: Table, titles: str) -> list[str]:
    """A column that only counts the rows would pass for an arm that always wins, or a feature."""
    counters = [
        column
        for column in table.others
        if re.fullmatch(titles, table.title(column), re.IGNORECASE) and _counts_rows(table, column)
    ]
    for column in counters:
        table.note(f"took {quoted(table.title(column))} to number the rows")
    table.ignore(counters)
    return table.others


def _holds_remarks(table: Table, column: str) -> bool:
    return mentions(table.title(column), REMARKS) and not table.is_numeric(column)


def _counts_rows(table: Table, column: str) -> bool:
    """Whether its cells all differ, as whole numbers, dates and names do, but are no decimals."""
    names, (codes,) = table.names(column)
    if re.fullmatch(TOTAL, str(names[codes[-1]]), re.IGNORECASE):
        raise table.error(len(table) - 1, "is a summary of the other rows; remove it")
    decimals = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*(e.*)?", str(name)) for name in names)
    return len(names) == len(table) and not decimals


def feature(table: Table, column: str) -> Floats:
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
