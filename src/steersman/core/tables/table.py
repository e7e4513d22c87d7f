"""A table's columns as names and numbers, with errors that point at the line."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.errors import InputError, listed, quoted
from steersman.core.files import file_and_sheet, read_bytes
from steersman.core.tables.cells import Cells, frame_cells, parquet_cells
from steersman.core.tables.header import Column, Schema
from steersman.core.tables.numbers import parse_numbers
from steersman.core.threads import before_using_polars

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = "[\u200b\ufeff\u2060\x00]"


def read_table(
    source: Any,
    columns: Sequence[Column],
    mapping: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Table:
    """Find `columns` in a frame or a file. A file's contents say what kind it is."""
    before_using_polars()
    schema = Schema(columns, mapping)
    if isinstance(source, Mapping) or hasattr(type(source), "columns"):
        return Table(frame_cells(source, schema), schema)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a table must be a data frame or a file's path, not {quoted(source)}")
    path, named = file_and_sheet(source)
    data = read_bytes(path)
    if data.startswith(b"PAR1"):
        return Table(parquet_cells(data, schema, str(path)), schema)
    if data.startswith(_WORKBOOK_MARKS):
        from steersman.core.tables.workbook import workbook_cells

        return Table(workbook_cells(data, schema, str(path), named or sheet), schema)
    from steersman.core.tables.delimited import text_cells

    return Table(text_cells(data, schema, str(path)), schema)


class Table:
    """The rows that are not empty, numbered from 0, with spaces trimmed."""

    def __init__(self, cells: Cells, schema: Schema) -> None:
        self.source, self.header, self.notes = cells.source, cells.header, cells.notes
        if unused := cells.header.unused:
            self.notes += (f"{self.source}: did not use the column(s) {listed(unused)}",)
        self._cells, self._schema = cells, schema
        self._frame = cells.frame.with_columns(
            pl.col(pl.String).str.strip_chars().replace("", None)
        )
        self._rows = np.arange(len(self._frame))
        self.drop(self.empty(*self._frame.columns))
        if not len(self):
            raise InputError(f"{self.source}: has a header but no rows")

    def __len__(self) -> int:
        return len(self._frame)

    def __contains__(self, column: str) -> bool:
        return column in self._frame.columns

    @property
    def others(self) -> list[str]:
        """The columns that `OTHERS` stood for."""
        return [name for name in self._frame.columns if name not in self._schema.columns]

    def cells(self, column: str) -> pl.Series:
        return self._frame[column]

    def title(self, column: str) -> str:
        return self.header.cells[self.header.found[column][0]]

    def ignore(self, columns: list[str]) -> None:
        self._frame = self._frame.drop(columns)

    def is_numeric(self, column: str) -> bool:
        """One of the others is if most of it is, so that a slip in one cell makes no categories."""
        if (column in self._schema.columns and not column.startswith("feature ")) or (
            cells := self._frame[column]
        ).dtype != pl.String:
            return self._schema.is_numeric(column) or column.startswith("feature ")
        return bool(
            2 * cells.str.contains(r"^\P{L}*\d\P{L}*([eE][-+]?\d+)?$").sum() >= cells.count()
        )

    def place(self, row: int | None = None) -> str:
        return self.source if row is None else self._cells.place(int(self._rows[row]))

    def error(self, row: int | None, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}")

    def empty(self, *columns: str) -> Mask:
        """For each row, whether all of these columns that the table has are empty in it."""
        present = [column for column in columns if column in self]
        return (
            self._frame.select(pl.all_horizontal(pl.col(present).is_null())).to_series().to_numpy()
        )

    def recurs(self, column: str, other: str) -> Mask:
        """For each row, whether its cell in one column stands anywhere in another."""
        cells, others = (self._frame[name].cast(pl.String) for name in (column, other))
        return cells.is_in(others.implode()).fill_null(False).to_numpy()

    def drop(self, rows: Mask) -> None:
        if rows.any():
            self._frame, self._rows = self._frame.filter(~rows), self._rows[~rows]
            vars(self).pop("_numbers", None)

    def numbers(self, column: str, default: float | None = None, missing: bool = False) -> Floats:
        """A numeric column or, if the table lacks it, the default. If `missing`, empty is NaN."""
        if column not in self:
            return np.full(len(self), default, np.float64)
        cells = self._frame[column] if missing else self._require(column)
        if cells.dtype == pl.String and column not in self._numbers.columns:
            parse_numbers(cells.to_frame(), self._cells.comma_likely, self.error)  # names the cell
        return self._numbers.get_column(column, default=self._frame[column]).cast(float).to_numpy()

    def names(self, *columns: str) -> tuple[list[Hashable], list[Integers]]:
        """The distinct names in some columns, and each cell as a position among them.

        They are in numeric order if all are whole numbers, and otherwise as first seen.
        """
        parts = [_whole(self._require(column)) for column in columns]
        cells = pl.concat([part.to_frame("name") for part in parts], how="vertical_relaxed")["name"]
        raw = cells.unique(maintain_order=True)
        clean = raw
        if raw.dtype == pl.String:  # the same letters can be typed in more than one way
            clean = raw.str.replace_all(_INVISIBLE, "").str.normalize("NFC")
        names = _ordered(clean.unique(maintain_order=True))
        codes = _positions(clean, names).astype(np.uint32)[_positions(cells, raw)]
        return names.to_list(), np.split(codes, len(columns))

    @cached_property
    def _numbers(self) -> pl.DataFrame:
        """All the numeric columns of text at once, as they share a decimal mark."""
        texts = self._frame.select(pl.col(pl.String))
        numeric = [name for name in texts.columns if self.is_numeric(name)]
        return (
            parse_numbers(texts.select(numeric), self._cells.comma_likely, self.error)
            if numeric
            else pl.DataFrame()
        )

    def _require(self, column: str) -> pl.Series:
        for row in self._frame[column].is_null().arg_true()[:1]:
            cells = (cell for cell in self._frame.row(row) if cell is not None)
            others = listed(
                re.sub(r"(?<=\d)e0$", "", str(cell)) for cell in cells
            )  # see exact_text
            hint = "; write 0 for none" if self._schema.is_numeric(column) else ""
            raise self.error(row, f"the {column} is missing from the row with {others}{hint}")
        return self._frame[column]


def _whole(names: pl.Series) -> pl.Series:
    """pandas turns a column of whole numbers into floats if it ever held a gap."""
    whole = (
        names.dtype.is_float()
        and (names == names.cast(pl.Int64, strict=False)).fill_null(False).all()
    )
    return names.cast(pl.Int64) if whole else names


def _ordered(names: pl.Series) -> pl.Series:
    numbers = names.cast(pl.Int64, strict=False)
    if numbers.has_nulls() or names.dtype.is_float():
        return names
    return names[np.argsort(numbers.to_numpy(), kind="stable")]


def _positions(cells: pl.Series, among: pl.Series) -> Integers:
    if cells.dtype == pl.String:
        return cells.cast(pl.Enum(among)).to_physical().to_numpy()
    return cells.replace_strict(among, np.arange(len(among), dtype=np.uint32)).to_numpy()
