"""What every kind of table is first turned into, and how frames and Parquet files are."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steersman.core.errors import InputError
from steersman.core.tables.header import Header, Schema
from steersman.core.tables.numbers import exact_text

MAX_ROWS = 200_000_000
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class Cells(NamedTuple):
    """The rows under the header, in the columns that were found, under the reader's names."""

    frame: pl.DataFrame
    source: str
    place: Callable[[int], str]  # of a row, as the user would look for it
    header: Header
    comma_likely: bool = False  # as the decimal mark
    notes: tuple[str, ...] = ()


def frame_cells(frame: Any, schema: Schema, source: str = "the table") -> Cells:
    """From a Polars or pandas frame, or a dict of columns and of values that fill one."""
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    if hasattr(frame, "reset_index") and any(frame.index.names):  # pandas, with a named index
        frame = frame.reset_index(allow_duplicates=True)
    titles = list(frame.columns if hasattr(frame, "columns") else frame)
    header = schema.match(titles)
    given = {name: frame[titles[i]] for name, i in header.positions(source).items()}
    lengths = {len(column) for column in given.values() if not np.isscalar(column)} or {1}
    if len(lengths) > 1:
        raise InputError(f"{source}: its columns differ in length")
    columns = {
        name: _series([x] * max(lengths) if np.isscalar(x) else x, schema.is_numeric(name))
        for name, x in given.items()
    }
    return Cells(pl.DataFrame(columns), source, lambda row: f"{source}, row {row}", header)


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
