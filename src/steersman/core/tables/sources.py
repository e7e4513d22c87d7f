"""From a frame or a file to its tables. A file's contents say what kind it is."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from steersman.core.errors import InputError, quoted
from steersman.core.files import file_and_sheet, read_bytes
from steersman.core.tables.cells import Cells, frame_cells, is_frame, parquet_cells
from steersman.core.tables.header import Column, Schema, Titles
from steersman.core.tables.table import Table
from steersman.core.threads import before_using_polars
lazy from steersman.core.tables.delimited import text_cells
lazy from steersman.core.tables.workbook import workbook_cells

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: Any, columns: Sequence[Column], mapping: Titles | None = None, sheet: str | None = None
) -> Table:
    """Find `columns` in a frame or a file."""
    return read_tables(source, Schema(columns, mapping), sheet)[0]


def read_tables(source: Any, schema: Schema, sheet: str | None = None) -> list[Table]:
    """One table or, if the schema allows matrices, perhaps one for each sheet."""
    before_using_polars()
    return [Table(cells, schema) for cells in _cells(source, schema, sheet)]


def _cells(source: Any, schema: Schema, sheet: str | None) -> list[Cells]:
    if isinstance(source, Mapping) and source and all(map(is_frame, source.values())):
        return _named_frames(source, schema)
    if isinstance(source, Mapping) or is_frame(source):
        return [frame_cells(source, schema)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a table must be a data frame or a file's path, not {quoted(source)}")
    path, named = file_and_sheet(source)
    data = read_bytes(path)
    if data.startswith(b"PAR1"):
        return [parquet_cells(data, schema, str(path))]
    if data.startswith(_WORKBOOK_MARKS):
        return workbook_cells(data, schema, str(path), named or sheet)
    return [text_cells(data, schema, str(path), getattr(source, "encoding", None))]


def _named_frames(frames: Mapping[Any, Any], schema: Schema) -> list[Cells]:
    """Like the sheets of a workbook."""
    sheets = [
        frame_cells(frame, schema, f"the table {quoted(name)}")._replace(sheet=str(name))
        for name, frame in frames.items()
    ]
    if len(sheets) > 1 and not all(sheet.header.matrix for sheet in sheets):
        raise InputError("a dict of frames must hold a transition matrix for each action")
    return sheets
