"""A table's columns as names and numbers, with errors that point at the line."""

import re
from collections.abc import Hashable
from functools import cached_property

import numpy as np
import polars as pl
import polars.selectors as cs

from steersman.core.arrays import Floats, Integers, Mask, first
from steersman.core.errors import InputError, listed, quoted
from steersman.core.tables.cells import UNCALCULATED, Cells, uncalculated
from steersman.core.tables.header import Schema
from steersman.core.tables.names import coded
from steersman.core.tables.numbers import BOOLEANS, parse_numbers, typed_decimals, ungrouped

_LIKE_A_NUMBER = rf"^\P{{L}}*\d\P{{L}}*([eE][-+]?\d+)?$|^{UNCALCULATED}"
_DASHES = ["-", "–", "—", "−", ".", "·"]  # which stand for 0 in a matrix


class Table:
    """The rows that are not empty, numbered from 0, with spaces trimmed."""

    def __init__(self, cells: Cells, schema: Schema) -> None:
        self.source, self.header, self.schema = cells.source, cells.header, schema
        self.sheet, self.other_sheets = cells.sheet, cells.other_sheets
        self.unused = cells.header.unused  #: the titles of the columns that are not read
        self._cells, self._positions, self._notes = cells, dict(cells.positions), [*cells.notes]
        if cells.titled:
            self.note(f"passed over the text above the header: {quoted(cells.titled)}")
        columns = {name: cells.column(at, name) for name, at in cells.positions.items()}
        self._frame = _trimmed(pl.DataFrame(columns))
        if self.header.matrix:
            entries = cs.by_name(self.others) & cs.string()
            self._frame = self._frame.with_columns(pl.when(~entries.is_in(_DASHES)).then(entries))
        self._rows = np.arange(len(self._frame))
        self.unused |= dict.fromkeys(self._untitled(), "(no title)")
        self.drop(self.empty(*self._frame.columns))
        if not len(self):
            raise InputError(f"{self.source}: has a header but no rows")

    def _untitled(self) -> list[int]:
        """The columns with cells but no title. A first one is only the numbers of the rows."""
        blank = [at for at, title in enumerate(self.header.cells) if at and not title]
        return [
            at
            for at in blank
            if at not in self._positions.values() and self.unused_cells(at).count()
        ]

    def __len__(self) -> int:
        return len(self._frame)

    def __contains__(self, column: str) -> bool:
        return column in self._positions

    @property
    def notes(self) -> tuple[str, ...]:
        """What was passed over or assumed so far."""
        unused = f"{self.source}: did not use the column(s) {listed(self.unused.values())}"
        return (*self._notes, *[unused] * bool(self.unused))

    def note(self, text: str) -> None:
        self._notes.append(f"{self.source}: {text}")

    def place(self, row: int | None = None) -> str:
        return self.source if row is None else self._cells.place(int(self._rows[row]))

    def error(self, row: int | None, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}")

    @property
    def others(self) -> list[str]:
        """The columns that `OTHERS` stood for."""
        return [name for name in self._positions if name not in self.schema.columns]

    def title(self, column: str) -> str:
        return self.header.cells[self._positions[column]]

    def cells(self, column: str) -> pl.Series:
        return self._frame[column]

    def unused_cells(self, position: int) -> pl.Series:
        return _trimmed(self._cells.column(position, "")[self._rows].to_frame()).to_series()

    def use(self, position: int, column: str) -> None:
        """Read an unused column after all, under this name."""
        self._positions[column] = position
        del self.unused[position]
        self.replace(column, self.unused_cells(position))

    def rename(self, column: str, name: str) -> None:
        self._frame = self._frame.rename({column: name})
        self._positions[name] = self._positions.pop(column)
        vars(self).pop("_numbers", None)

    def ignore(self, columns: list[str], noted: bool = False) -> None:
        self._frame = self._frame.drop(columns)
        positions = [self._positions.pop(column) for column in columns]
        self.unused |= {at: self.header.cells[at] for at in positions if noted}

    def replace(self, column: str, cells: pl.Series) -> None:
        self._frame = self._frame.with_columns(cells.alias(column))
        vars(self).pop("_numbers", None)

    def drop(self, rows: Mask) -> None:
        if rows.any():
            self._frame, self._rows = self._frame.filter(~rows), self._rows[~rows]
            vars(self).pop("_numbers", None)

    def empty(self, *columns: str) -> Mask:
        """For each row, whether all of these columns that the table has are empty in it."""
        empty = np.ones(len(self), np.bool_)
        for cells in (self._frame[column] for column in columns if column in self):
            if not cells.has_nulls():
                return np.zeros_like(empty)
            empty &= cells.is_null().to_numpy()
        return empty

    def is_numeric(self, column: str) -> bool:
        if column in self.schema.columns and not column.startswith("feature "):
            return self.schema.column(column).numeric
        return holds_numbers(self._frame[column])

    def numbers(self, column: str, default: float | None = None, missing: bool = False) -> Floats:
        """A numeric column or, if the table lacks it, the default. If `missing`, empty is NaN."""
        if column not in self:
            return np.full(len(self), default, np.float64)
        cells = self._frame[column] if missing else self.filled(column)
        if cells.dtype == pl.String:
            parsed = self._numbers.get_column(column, default=None)
            cells = self._parsed([column])[column] if parsed is None else parsed
        return cells.cast(float).to_numpy()

    def decimals(self, column: str) -> Integers:
        """How many decimals each cell was typed with, or 0 if it is a true number or absent."""
        if column not in self or self._frame[column].dtype != pl.String:
            return np.zeros(len(self), int)
        return typed_decimals(self._frame[column])

    def flags(self, column: str) -> Mask:
        """A column of true and false. A cell or a column that is absent is false."""
        if column not in self:
            return np.zeros(len(self), np.bool_)
        if (cells := self._calculated(column)).dtype == pl.Boolean:
            return cells.fill_null(False).to_numpy()
        words, (codes,) = coded([cells.cast(pl.String).fill_null("0")])
        meanings = BOOLEANS | {"1": "1", "1.0": "1", "x": "1", "0": "0", "0.0": "0"}
        for code, word in enumerate(words):
            if word.lower() not in meanings:
                cause = f"{self.title(column)} is {quoted(word)}, not true or false"
                raise self.error(first(codes == code), cause)
        return np.array([meanings[word.lower()] == "1" for word in words]).take(codes)

    def names(self, *columns: str) -> tuple[list[Hashable], list[Integers]]:
        """The distinct names in some columns, and each cell as a position among them."""
        names, codes = coded([self.filled(column) for column in columns])
        return names.to_list(), codes

    def filled(self, column: str) -> pl.Series:
        """A column in which no cell may be empty."""
        for row in self._frame[column].is_null().arg_true()[:1]:
            cells = (cell for cell in self._frame.row(row) if cell is not None)
            others = listed(re.sub(r"(?<=\d)e0$", "", str(cell)) for cell in cells)  # exact_text
            hint = "; write 0 for none" if self.schema.column(column).numeric else ""
            raise self.error(row, f"the {column} is missing from the row with {others}{hint}")
        return self._calculated(column)

    def given(self, column: str) -> pl.Series:
        """The cells of a column that are not empty."""
        return self._calculated(column).drop_nulls()

    def _calculated(self, column: str) -> pl.Series:
        cells = self._frame[column]
        if self._cells.has_uncalculated and cells.dtype == pl.String:
            for row in cells.str.starts_with(UNCALCULATED).arg_true()[:1]:
                raise self.error(row, uncalculated(cells[row]))
        return cells

    @cached_property
    def _numbers(self) -> pl.DataFrame:
        """All the numeric columns of text at once, as they share a decimal mark."""
        texts = [name for name, kind in self._frame.schema.items() if kind == pl.String]
        return self._parsed([name for name in texts if self.is_numeric(name)])

    def _parsed(self, columns: list[str]) -> pl.DataFrame:
        texts = pl.DataFrame([self._calculated(column) for column in columns])
        whole = (texts[column] for column in columns if self.schema.column(column).whole)
        texts = texts.with_columns(ungrouped(cells, self._cells.separator) for cells in whole)
        boolean = [column for column in columns if self.schema.column(column).boolean]
        return parse_numbers(texts, self._cells.separator, boolean, self.error)


def holds_numbers(cells: pl.Series) -> bool:
    """Whether most of a column is numbers, so that a slip in one cell does not make it text."""
    if cells.dtype != pl.String:
        return True
    return bool(2 * cells.str.contains(_LIKE_A_NUMBER).sum() >= cells.count())


def _trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    """With nulls for the blank cells."""
    frame, text = frame.with_columns(pl.col(pl.String).str.strip_chars()), pl.col(pl.String)
    return frame.with_columns(pl.when(text != "").then(text))
