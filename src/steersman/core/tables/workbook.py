"""Tables in Excel and OpenDocument workbooks."""

from __future__ import annotations

import io
import zipfile
import zlib
from typing import NamedTuple

import fastexcel
import polars as pl

from steersman.core.errors import InputError, listed, quoted
from steersman.core.files import MAX_BYTES, too_large
from steersman.core.tables.cells import POLARS_ERRORS, Cells, first_line
from steersman.core.tables.header import SEARCH_ROWS, Header, Schema
from steersman.core.tables.numbers import exact_text

_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError


class _Sheet(NamedTuple):
    name: str
    texts: pl.DataFrame
    header: Header
    rows: int  # up to the end of the header


def workbook_cells(data: bytes, schema: Schema, source: str, sheet: str | None) -> Cells:
    try:
        book = fastexcel.read_excel(_errors_as_text(data, source) if data[:2] == b"PK" else data)
        name, texts, header, rows = _choose(book, schema, source, sheet)
        source = f"{source}, sheet {quoted(name)}"
        positions = header.positions(f"{source}, row {rows}")
        floats = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, *_ZIP_ERRORS, *POLARS_ERRORS) as error:
        raise InputError(f"{source}: cannot be read as a workbook: {first_line(error)}") from None

    def column(name: str, position: int) -> pl.Expr:
        text = pl.lit(texts[rows:, position])
        if not schema.is_numeric(name):
            return text.alias(name)
        # A number read as text is cut to nine decimals, and TRUE read as a number is 1.
        number = pl.when(text.cast(pl.Float64, strict=False).is_not_null())
        exact = exact_text(pl.lit(floats[rows:, position]))
        return pl.coalesce(number.then(exact), text).alias(name)

    frame = pl.select(column(name, position) for name, position in positions.items())
    return Cells(frame, source, lambda row: f"{source}, row {rows + 1 + row}", header)


def _errors_as_text(data: bytes, source: str) -> bytes:
    """fastexcel reads #REF! and its kind as empty, and a row of them would vanish."""
    archive, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
        raise too_large(source)
    with zipfile.ZipFile(copy, "w") as rewritten:
        for name in set(archive.namelist()):
            part = archive.read(name)
            in_sheet = name.startswith("xl/worksheets/")
            rewritten.writestr(name, part.replace(b' t="e"', b' t="str"') if in_sheet else part)
    return copy.getvalue()


def _choose(book: fastexcel.ExcelReader, schema: Schema, source: str, wanted: str | None) -> _Sheet:
    """The sheet that was asked for, or the only one that has the columns."""
    if wanted is not None and wanted not in book.sheet_names:
        raise InputError(
            f"{source}: has no sheet {quoted(wanted)}, only {listed(book.sheet_names)}"
        )
    sheets = [_sheet(book, name, schema) for name in book.sheet_names if wanted in (None, name)]
    sheets = [s for s in sheets if not (s.header.missing or s.header.foreign)] or sheets
    fitting = [sheet.name for sheet in sheets if not sheet.header.missing]
    if len(fitting) > 1:
        raise InputError(
            f"{source}: the sheets {listed(fitting)} could each be meant; choose one, as in"
            f" {quoted(f'{source}#{fitting[0]}', 200)}"
        )
    return max(sheets, key=lambda sheet: sheet.header.fit)


def _sheet(book: fastexcel.ExcelReader, name: str, schema: Schema) -> _Sheet:
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    headers = [schema.match(row) for row in texts.head(SEARCH_ROWS).rows() or [()]]
    best = max(range(len(headers)), key=lambda row: headers[row].fit)
    return _Sheet(name, texts, headers[best], best + 1)
