"""Tables in Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import ParseError

import fastexcel
import numpy as np
import polars as pl

from steersman.core.arrays import Integers
from steersman.core.errors import InputError, listed, quoted
from steersman.core.tables.cells import (
    POLARS_ERRORS,
    UNCALCULATED,
    Cells,
    first_line,
    first_text,
    uncalculated,
)
from steersman.core.tables.header import SEARCH_ROWS, Header, Schema
from steersman.core.tables.numbers import LIKE_THOUSANDS, exact_text
from steersman.core.tables.xlsx import Merged, Prepared, prepared

_DAMAGED = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError
_UNNAMED_SHEET = r"(?i)(sheet|tabelle|feuil|hoja|foglio|blad|лист|工作表) ?\d+"


class _Sheet(NamedTuple):
    name: str
    texts: pl.DataFrame
    header: Header
    merged: list[Merged]  # in the columns of `texts`, which begin at the first that is used


def workbook_cells(data: bytes, schema: Schema, source: str, wanted: str | None) -> list[Cells]:
    try:
        data, merged = prepared(data, source) if data[:2] == b"PK" else Prepared(data, {})
        book = fastexcel.read_excel(data)
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(
                f"{source}: has no sheet {quoted(wanted)}, only {listed(book.sheet_names)}"
            )
        names = [name for name in book.sheet_names if wanted in (None, name)]
        sheets = [_sheet(book, name, schema, merged.get(name, [])) for name in names]
        chosen = [_cells(book, sheet, schema, source) for sheet in _choose(sheets, source)]
    except (fastexcel.FastExcelError, *_DAMAGED, *POLARS_ERRORS) as error:
        raise InputError(f"{source}: cannot be read as a workbook: {first_line(error)}") from None
    read = {cells.sheet for cells in chosen}
    others = {
        name: header
        for name, texts, header, _ in sheets
        if name not in read and len(texts) and not header.foreign
    }
    notes = (f"{source}: did not read the sheet(s) {listed(others)}",) * bool(others)
    return [cells._replace(notes=notes, other_sheets=others) for cells in chosen]


def _sheet(book: fastexcel.ExcelReader, name: str, schema: Schema, merged: list[Merged]) -> _Sheet:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    texts, margin = sheet.to_polars(), sum(c.absolute_index for c in sheet.selected_columns[:1])
    merged = [cells._replace(column=cells.column - margin) for cells in merged]
    return _Sheet(name, texts, schema.find(texts.head(SEARCH_ROWS).rows()), merged)


def _choose(sheets: list[_Sheet], source: str) -> list[_Sheet]:
    """The only sheet that has the columns, or else all that hold matrices."""
    fitting = [sheet for sheet in sheets if not sheet.header.missing]
    fitting = [sheet for sheet in fitting if not sheet.header.foreign] or fitting
    fitting = [sheet for sheet in fitting if not sheet.header.matrix] or fitting
    names = [sheet.name for sheet in fitting]
    if len(fitting) > 1 and not all(map(_is_a_part, fitting)):
        raise InputError(
            f"{source}: the sheets {listed(names)} could each be meant; choose one, as in"
            f" {quoted(f'{source}#{names[0]}', 200)}"
        )
    return fitting or [max(sheets, key=lambda sheet: sheet.header.fit)]


def _is_a_part(sheet: _Sheet) -> bool:
    """Whether its name can stand for its action."""
    plain = sheet.header.matrix and "action" not in sheet.header.found
    return plain and not re.fullmatch(_UNNAMED_SHEET, sheet.name)


def _cells(book: fastexcel.ExcelReader, sheet: _Sheet, schema: Schema, source: str) -> Cells:
    name, texts, header, merged = sheet
    source, above = f"{source}, sheet {quoted(name)}", header.row + 1
    searched = texts.head(SEARCH_ROWS).rows() if header.missing else [header.cells]
    if formula := _first_uncalculated(cell for row in searched for cell in row):
        raise InputError(f"{source}: {uncalculated(formula)}")
    positions = header.positions(f"{source}, row {above}")

    @cache
    def read_as(kind: Literal["float", "boolean"]) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    def column(position: int, name: str) -> pl.Series:
        text, kind = texts[:, position], schema.column(name)
        if name and kind.numeric:
            text = _with_exact_numbers(text, lambda kind: read_as(kind)[:, position])
        spans = [span for span in merged if span.column == position and span.top >= above]
        return (text[_origins(spans, len(text))] if spans and kind.merges else text)[above:]

    return Cells(
        header,
        positions,
        column,
        source,
        lambda row: f"{source}, row {above + 1 + row}",
        titled=first_text(texts.head(header.row).rows()),
        sheet=name,
        has_uncalculated=any(cells.str.starts_with(UNCALCULATED).any() for cells in texts),
    )


def _with_exact_numbers(text: pl.Series, read_as: Callable[[Any], pl.Series]) -> pl.Series:
    """A number read as text is cut to nine decimals, and TRUE read as a number is 1."""
    number = text.cast(pl.Float64, strict=False).is_not_null()
    if text.str.contains(LIKE_THOUSANDS).any():
        number &= read_as("boolean").is_not_null()  # which only text is not, such as a typed 3.000
    exact = exact_text(pl.lit(read_as("float")))
    return pl.select(pl.coalesce(pl.when(number).then(exact), text)).to_series()


def _first_uncalculated(cells: Iterable[str | None]) -> str:
    return next((cell for cell in cells if cell and cell.startswith(UNCALCULATED)), "")


def _origins(spans: list[Merged], height: int) -> Integers:
    """For each row, the row that holds its value: only the top of a merged range does."""
    rows = np.arange(height)
    for span in spans:
        rows[span.top : span.bottom + 1] = span.top
    return rows
