"""A frame as a sheet of a workbook, from which each cell reads back as it was."""

import math
from typing import IO, Any

import polars as pl
from xlsxwriter import Workbook

from steersman.core.errors import InputError, quoted

MAX_ROWS = 1_048_575  # under the header
MAX_CHARACTERS = 32_767  # in a cell
MAX_DIGITS = 15  # that Excel shows, and keeps when a cell is edited


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, which could move a bound inward. Some need 17."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self).removesuffix(".0").upper()


def write_sheet(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    _refuse_what_does_not_fit(frame)
    with Workbook(stream, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("result")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # no formulas
        sheet.set_column(0, frame.width - 1, 16)
        sheet.freeze_panes(1, 0)
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, map(_cell, row))


def _refuse_what_does_not_fit(frame: pl.DataFrame) -> None:
    if len(frame) > MAX_ROWS:
        raise InputError(f"a sheet holds only {MAX_ROWS:,} rows; write .csv or .parquet")
    for cells in frame.select(pl.col(pl.String)):
        for row in (cells.str.len_chars() > MAX_CHARACTERS).arg_true()[:1]:
            raise InputError(
                f"a cell of a sheet holds only {MAX_CHARACTERS:,} characters, and the {cells.name}"
                f" {quoted(cells[row], 30)} in row {row + 2} has {len(cells[row]):,}; write .csv"
                " or .parquet"
            )


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return _Exact(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    return str(value) if isinstance(value, int) and abs(value) >= 10**MAX_DIGITS else value
