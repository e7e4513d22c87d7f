"""A whole result as JSON, or as a file for a spreadsheet or a data frame."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import polars as pl
import polars.selectors as cs

from steersman.core.errors import InputError
from steersman.core.files import checked_suffix, replacing
from steersman.core.tables.delimited import FORMULA

if TYPE_CHECKING:
    from steersman.planning.solution import Solution

EXCEL_ROWS = 1_048_575  # under the header


def to_json(solution: Solution) -> bytes:
    model = solution.model
    facts = {
        "discount": solution.discount,
        "minimize": solution.minimize,
        "method": solution.method,
        "iterations": solution.iterations,
        "converged": solution.converged,
        "error_bound": solution.error_bound,
        "loss_bound": solution.loss_bound,
        "start_value": solution.start_value,
        "rescaled_rows": model.rescaled,
    }
    return with_frames(facts, states=solution.to_frame())


def with_frames(facts: dict[str, Any], **frames: pl.DataFrame) -> bytes:
    """Strict JSON. Polars writes a million rows in the time that Python takes to list them."""
    facts = {name: "inf" if value == float("inf") else value for name, value in facts.items()}
    tables = "".join(f', "{name}": {frame.write_json()}' for name, frame in frames.items())
    return f"{json.dumps(facts, allow_nan=False)[:-1]}{tables}}}\n".encode()


def writer(path: Path) -> Callable[[pl.DataFrame, Callable[[], bytes]], None]:
    """What writes a result, given as a frame and as JSON, to this file.

    It is asked for first, so that a bad name costs no work.
    """
    suffix = checked_suffix(path, [*_WRITERS, ".json"])

    def save(frame: pl.DataFrame, as_json: Callable[[], bytes]) -> None:
        with replacing(path) as stream:
            stream.write(as_json()) if suffix == ".json" else _WRITERS[suffix](frame, stream)

    return save


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists in brackets, so that no reader takes a column of single actions for one of numbers."""
    items = cs.list().cast(pl.List(pl.String)).list.join(", ")
    return frame.with_columns(items.str.replace("^", "[") + "]")


def _write_text(separator: str, frame: pl.DataFrame, stream: IO[bytes]) -> None:
    text = pl.col(pl.String)
    runs = text.str.contains(f"^{FORMULA}") & ~text.str.contains(r"^[+-][0-9.]+$")
    safe = pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)
    frame = _flat(frame).with_columns(safe)
    # Excel takes a file for UTF-8 only if it opens with a byte-order mark.
    foreign = any(frame.select(text.str.contains(r"[^\x00-\x7f]").any(), _=False).row(0))
    frame.write_csv(stream, separator=separator, include_bom=foreign)


def _write_excel(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    if len(frame) > EXCEL_ROWS:
        raise InputError(f"a sheet holds only {EXCEL_ROWS:,} rows; write .csv or .parquet")
    frame = _flat(frame)
    with Workbook(stream, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("result")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # no formulas
        sheet.set_column(0, frame.width - 1, 16)
        sheet.freeze_panes(1, 0)
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, row)


_WRITERS: dict[str, Callable[[pl.DataFrame, IO[bytes]], object]] = {
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".xlsx": _write_excel,
    ".parquet": pl.DataFrame.write_parquet,
}
