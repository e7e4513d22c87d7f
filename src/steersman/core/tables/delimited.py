"""Tables as text: CSV, TSV and their relatives."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import chardet
import polars as pl

from steersman.core.errors import InputError
from steersman.core.tables.cells import POLARS_ERRORS, Cells
from steersman.core.tables.header import SEARCH_ROWS, Header, Schema

SEPARATORS = ",;\t|"
# What Excel saves: Unicode, or the code page of a Western or a Chinese Windows.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
# A spreadsheet would run a cell that starts so. We write an apostrophe before it.
FORMULA = r"'*[=+\-@]"

_HEAD = 100_000  # characters in which to look for the header
_SURPLUS = 3  # columns past the header in which a stray cell is noticed
_QUOTED = r'"(?:[^"]++|"")*+"'


class _Candidate(NamedTuple):
    header: Header
    separator: str
    lines: int  # up to the end of the header


def text_cells(data: bytes, schema: Schema, source: str) -> Cells:
    text, notes = _decoded(data, source)
    if not text or text.isspace():
        raise InputError(f"{source}: the file is empty")
    header, separator, lines = max(_candidates(text[:_HEAD], schema), key=lambda c: c.header.fit)
    positions = header.positions(f"{source}, line {lines}")
    width = max(i for i, cell in enumerate(header.cells) if cell) + 1
    grid = _grid(text, separator, width, source, lines)

    def place(row: int) -> str:
        inside = grid.head(row).select(pl.all().str.count_matches("\n").sum()).row(0)
        return f"{source}, line {lines + 1 + row + sum(inside)}"

    def refuse(cells: pl.Expr, cause: str) -> None:
        for row in grid.select(pl.any_horizontal(cells)).to_series().arg_true()[:1]:
            raise InputError(f"{place(row)}: {cause}")

    hint = "; a value with a comma in it needs quotes" if separator == "," else ""
    too_long = f"has more than the {width} cells of the header{hint}"
    refuse(pl.nth(range(width, grid.width)).str.strip_chars() != "", too_long)
    numeric = [i for name, i in positions.items() if schema.is_numeric(name)]
    for i in numeric if separator == "," else ():
        if i + 1 < width and i + 1 not in positions.values() and (line := _spill(text, i, width)):
            raise InputError(f"{source}, line {line}: {too_long}")
    if '"' in text:
        sep = re.escape(separator)
        whole_row = rf"(?s)^(\n(.*{sep}){{{width - 1}}}|({sep}.*){{{width - 1}}}\n)"
        refuse(pl.all().str.contains(whole_row), 'a lone " (a ditto mark?) swallows the next row')
    frame = grid.select(**{name: pl.nth(i) for name, i in positions.items()})
    if "'" in text:
        frame = frame.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
    return Cells(frame, source, place, header, separator == ";", notes)


def _spill(text: str, column: int, width: int) -> int | None:
    """The first line on which a number such as 1,200 spills into an empty column, unseen."""
    number = r" *[-+$€£]*\d{1,3},\d{3}(\.\d*)? *"
    pattern = rf'(?m)^([^,"\n]*,){{{column}}}{number}(,[^,"\n]*){{{width - column - 1}}}$'
    at = pl.Series([text]).str.find(pattern)[0]
    return None if at is None else text.encode().count(b"\n", 0, at) + 1


def _decoded(data: bytes, source: str) -> tuple[str, tuple[str, ...]]:
    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    if not (encoding := guess["encoding"]):
        raise InputError(f"{source}: is not a CSV, TSV, Excel or Parquet file")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()  # and every line ends in \n
    except UnicodeError as error:
        raise InputError(f"{source}: is damaged text: {error}") from None
    if encoding.lower().startswith(("utf", "ascii")):
        return text, ()
    return text, (f"{source} was read as {encoding}; if names look wrong, save it as UTF-8",)


def _candidates(head: str, schema: Schema) -> Iterator[_Candidate]:
    for separator in SEPARATORS:
        rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        for row in islice(rows, SEARCH_ROWS):
            yield _Candidate(schema.match(row), separator, rows.line_num)


def _grid(text: str, separator: str, width: int, source: str, skipped: int) -> pl.DataFrame:
    """A row of text for each record, blank ones too, with a few columns more than the header."""
    between = re.escape(separator) + r"\n"
    if '"' in text and (' "' in text or '" ' in text):  # Polars allows no space around quotes
        text = re.sub(rf"(?<![^{between}]) *({_QUOTED}) *(?![^{between}])", r"\1", text)
    try:
        return pl.read_csv(
            text.encode(),
            skip_lines=skipped,
            raise_if_empty=False,
            has_header=False,
            separator=separator,
            schema={f"{i}": pl.String for i in range(width + _SURPLUS)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except POLARS_ERRORS:
        body = text.split("\n", skipped)[-1]
        sound = re.match(rf'(?:(?:{_QUOTED}|[^"{between}]*+)[{between}])*+', body)
        line = skipped + 1 + body.count("\n", 0, sound.end() if sound else 0)
        raise InputError(
            f"{source}, line {line}: a quote is not closed, or stands inside a cell"
            ' (write 5" as "5""")'
        ) from None
