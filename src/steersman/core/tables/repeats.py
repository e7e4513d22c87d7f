"""Cells that were left blank because they repeat the one above, as merged cells are in a CSV."""

import numpy as np
import polars as pl

from steersman.core.arrays import Mask, first
from steersman.core.tables.table import Table


def fill_down(table: Table, keys: list[str], rows: Mask | None = None, summed: bool = True) -> None:
    """Fill the blanks of these columns, which together name a group of rows.

    Only `rows` are filled, by default all. Where the groups are `summed` to 1, that check would
    show a row that had joined the wrong one.
    """
    keys = [key for key in keys if key in table]
    if not any(table.cells(key).has_nulls() for key in keys):
        return
    filled = pl.DataFrame([table.cells(key).forward_fill() for key in keys])
    opens = filled.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))[:, 0].to_numpy()
    for key in keys:
        cells = table.cells(key)
        blank = (cells.is_null() & filled[key].is_not_null()).to_numpy()
        blank = blank if rows is None else blank & rows
        if blank.any() and not _is_an_omission(cells, blank, opens | (not summed)):
            table.replace(key, filled[key].zip_with(pl.Series(blank), cells))
            table.note(f"took {blank.sum():,} blank {key} cell(s) to repeat the one above")


def _is_an_omission(cells: pl.Series, blank: Mask, opens: Mask) -> bool:
    """Whether the only blank of a column that spells out its repeats could be another name."""
    row = first(blank) or 0
    spelt_out = int((cells == cells.shift()).sum()) >= 2
    between_equals = cells[row:].drop_nulls()[:1].equals(cells[:row].drop_nulls()[-1:])
    return np.count_nonzero(blank) == 1 and bool(opens[row]) and spelt_out and not between_equals
