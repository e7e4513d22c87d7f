"""What every kind of table is first turned into, and how frames and Parquet files are."""

import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steersman.core.errors import InputError, quoted
from steersman.core.tables.header import SEARCH_ROWS, Header, Schema
from steersman.core.tables.numbers import exact_text

MAX_ROWS = 200_000_000
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
UNCALCULATED = "#UNCALCULATED!"  # opens the text of a formula's cell that holds no result


class Cells(NamedTuple):
    """The rows under a header."""

    header: Header
    positions: dict[str, int]  # of the columns that were found, by the reader's names for them
    column: Callable[[int, str], pl.Series]  # by its position, and that name if it has one
    source: str
    place: Callable[[int], str]  # of a row, as the user would look for it
    separator: str = ""  # of a text file, which hints at its decimal mark
    titled: str = ""  # the first text above the header
    notes: tuple[str, ...] = ()
    sheet: str | None = None
    other_sheets: Mapping[str, Header] = {}  # which were neither read nor ruled out by the user
    has_uncalculated: bool = False


def is_frame(source: object) -> bool:
    return hasattr(type(source), "columns")


def frame_cells(frame: Any, schema: Schema, source: str = "the table") -> Cells:
    """From a Polars or pandas frame, or a dict of columns and of values that fill one."""
    titles, given = _columns(frame.collect() if isinstance(frame, pl.LazyFrame) else frame)
    height = max((len(x) for x in given if _is_column(x)), default=1)

    def column(position: int, name: str, rows: int = height) -> pl.Series:
        x = given[position]
        if name and _is_column(x) and len(x) != height:
            raise InputError(f"{source}: its columns differ in length")
        cells = x if _is_column(x) else [x] * rows
        cells = cells if rows == height else getattr(cells, "iloc", cells)[:rows]
        series = _series(cells, bool(name) and schema.column(name).numeric)
        return series.extend_constant(None, rows - len(series))

    def first_rows() -> list[Any]:
        head = (column(at, "", min(height, SEARCH_ROWS)) for at in range(len(given)))
        return [titles, *zip(*map(_as_typed, head), strict=True)]

    header = schema.or_matrix(plain := schema.match(titles), first_rows)
    header = plain if header.row else header
    positions = header.positions(source)
    return Cells(header, positions, column, source, lambda row: f"{source}, row {row}")


def _columns(frame: Any) -> tuple[list[Any], list[Any]]:
    """The titles and the columns. Each level of a pandas index is one, perhaps with no title."""
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.get_columns()
    if not hasattr(frame, "iloc"):
        titles = list(frame.columns if is_frame(frame) else frame)
        return titles, [frame[title] for title in titles]
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    titles = [*frame.index.names, *frame.columns]
    # pandas makes up a title for an empty cell of a header.
    titles = [None if str(title).startswith("Unnamed: ") else title for title in titles]
    return titles, [*levels, *(cells for _, cells in frame.items())]


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _as_typed(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def parquet_cells(data: bytes, schema: Schema, source: str) -> Cells:
    try:
        lazy = pl.scan_parquet(io.BytesIO(data))
        if lazy.select(pl.len()).collect().item() > MAX_ROWS:
            raise InputError(f"{source}: has more than the limit of {MAX_ROWS:,} rows")
        return frame_cells(lazy, schema, source)
    except POLARS_ERRORS as error:
        raise InputError(f"{source}: cannot be read as Parquet: {first_line(error)}") from None


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]


def first_text(rows: Iterable[Iterable[str | None]]) -> str:
    return next((cell.strip() for row in rows for cell in row if cell and cell.strip()), "")


def uncalculated(text: str) -> str:
    """The cause of an error, from the text of such a cell."""
    cell, _, formula = text.removeprefix(UNCALCULATED).partition(" ")
    return (
        f"the formula {quoted(formula)} in cell {cell} was never calculated; open the workbook in"
        " a spreadsheet program, recalculate it and save it"
    )


def _series(column: Any, numeric: bool) -> pl.Series:
    """Numbers as they are, and anything else as text. Polars needs pyarrow to convert pandas."""
    if isinstance(column, pl.Series) and not (column.dtype.is_nested() or column.dtype.is_object()):
        keep = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Boolean
        return column if keep else column.cast(pl.String)
    if hasattr(column, "isna"):
        if column.dtype.kind in "biuf" and not column.hasnans:
            return pl.Series(column.to_numpy())
        column = column.astype(object).where(column.notna(), None)
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf":
        return pl.Series(column)
    values = column.to_list() if hasattr(column, "to_list") else list(column)
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds <= {bool, int, float}:
        return pl.Series(values, dtype=pl.Float64 if float in kinds else None, strict=False)
    texts = pl.Series(map(_text, values), dtype=pl.String)
    true_number = pl.Series([numeric and not isinstance(value, str) for value in values])
    return pl.select(
        pl.when(true_number).then(exact_text(pl.lit(texts))).otherwise(texts)
    ).to_series()


def _text(value: object) -> str | None:
    return None if value is None else str(tuple(value) if isinstance(value, list) else value)
