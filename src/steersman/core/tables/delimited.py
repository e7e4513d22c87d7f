"""Tables as text: CSV, TSV and their relatives."""

import codecs
import csv
import io
import re
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import chardet
import polars as pl

from steersman.core.errors import InputError, quoted
from steersman.core.tables.cells import POLARS_ERRORS, Cells, first_text
from steersman.core.tables.header import SEARCH_ROWS, Header, Schema

SEPARATORS = ",;\t|"
# What Excel saves: Unicode, or the code page of a Western or a Chinese Windows.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
# A spreadsheet would run a cell that starts so. We write an apostrophe before it.
FORMULA = r"'*[=+\-@]"

_BYTE_ORDER_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_NAME_THE_ENCODING = "name its encoding in encoding= (--encoding), or save it as UTF-8"
_HEAD = 100_000  # characters in which to look for the header
_SURPLUS = 3  # columns past the header in which a stray cell is noticed
_QUOTED = r'"(?:[^"]++|"")*+"'


class _Candidate(NamedTuple):
    header: Header
    separator: str
    lines: int  # up to the end of the header
    titled: str


def text_cells(data: bytes, schema: Schema, source: str, encoding: str | None) -> Cells:
    text, notes = _decoded(data, source, encoding)
    if not text or text.isspace():
        raise InputError(f"{source}: the file is empty")
    candidates = (_candidate(text[:_HEAD], separator, schema) for separator in SEPARATORS)
    header, separator, lines, titled = max(candidates, key=lambda each: each.header.fit)
    positions = header.positions(f"{source}, line {lines}")
    width = max([*positions.values(), *header.unused]) + 1
    grid = _grid(text, separator, width, source, lines)

    def place(row: int) -> str:
        inside = grid.head(row).select(pl.all().str.count_matches("\n").sum()).row(0)
        return f"{source}, line {lines + 1 + row + sum(inside)}"

    def refuse(cells: pl.Expr, cause: str) -> None:
        for row in grid.select(pl.any_horizontal(cells)).to_series().arg_true()[:1]:
            raise InputError(f"{place(row)}: {cause}")

    hint = "; a value with a comma in it needs quotes" if separator == "," else ""
    too_long = f"has more than the {width} cells of the header{hint}"
    if surplus := [i for i in range(width, grid.width) if grid[:, i].count()]:
        refuse(pl.nth(surplus).str.strip_chars() != "", too_long)
    numeric = [i for name, i in positions.items() if schema.column(name).numeric]
    for i in numeric if separator == "," else ():
        if i + 1 < width and i + 1 not in positions.values() and (line := _spill(text, i, width)):
            raise InputError(f"{source}, line {line}: {too_long}")
    if '"' in text:
        sep = re.escape(separator)
        whole_row = rf"(?s)^(\n(.*{sep}){{{width - 1}}}|({sep}.*){{{width - 1}}}\n)"
        refuse(pl.all().str.contains(whole_row), 'a lone " (a ditto mark?) swallows the next row')
    if "'" in text:
        grid = grid.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
    header = replace(header, cells=header.cells[:width])
    return Cells(
        header, positions, lambda at, _: grid[:, at], source, place, separator, titled, notes
    )


def _spill(text: str, column: int, width: int) -> int | None:
    """The first line on which a number such as 1,200 spills into an empty column, unseen."""
    number = r" *[-+$€£]*\d{1,3},\d{3}(\.\d*)? *"
    pattern = rf'(?m)^([^,"\n]*,){{{column}}}{number}(,[^,"\n]*){{{width - column - 1}}}$'
    at = pl.Series([text]).str.find(pattern)[0]
    return None if at is None else text.encode().count(b"\n", 0, at) + 1


def _decoded(data: bytes, source: str, given: str | None) -> tuple[str, tuple[str, ...]]:
    """A byte-order mark outranks `given`, which also serves for files that we wrote."""
    encoding = given = None if data.startswith(_BYTE_ORDER_MARKS) else given
    if not encoding:
        guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
        encoding = guess["encoding"]
    if not encoding:
        raise InputError(
            f"{source}: is not a CSV, TSV, Excel or Parquet file; if it is text,"
            f" {_NAME_THE_ENCODING}"
        )
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()  # and every line ends in \n
    except LookupError:
        raise InputError(f"there is no encoding {quoted(encoding)}, such as 'gbk'") from None
    except UnicodeError as error:
        raise InputError(f"{source}: cannot be decoded: {error}; {_NAME_THE_ENCODING}") from None
    if given or encoding.lower().startswith(("utf", "ascii")):
        return text, ()
    return text, (f"{source} was read as {encoding}; if names look wrong, {_NAME_THE_ENCODING}",)


def _candidate(head: str, separator: str, schema: Schema) -> _Candidate:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    records = [(row, reader.line_num) for row in islice(reader, SEARCH_ROWS)]
    header = schema.find(rows := [row for row, _ in records])
    titled = first_text(
        row for row in rows[: header.row] if not first_text([row]).startswith("sep=")
    )
    return _Candidate(header, separator, records[header.row][1], titled)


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
