"""A whole solution as JSON, or as a file for a spreadsheet or a data frame."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from steersman.core.errors import InputError, listed
from steersman.core.files import replacing
from steersman.core.tables.delimited import FORMULA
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
    facts = {name: "inf" if value == float("inf") else value for name, value in facts.items()}
    # Polars writes a million states in the time that Python takes to list them.
    states = solution.to_frame().write_json()
    return f'{json.dumps(facts, allow_nan=False)[:-1]}, "states": {states}}}\n'.encode()


def writer(path: Path) -> Callable[[Solution], None]:
    """What writes a solution to this file. Asked for first, so that a bad name costs no solve."""
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: the name must end in one of {listed(_WRITERS)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written: there is no folder {path.parent}")

    def save(solution: Solution) -> None:
        with replacing(path) as stream:
            write(solution, stream)

    return save


def _flat(solution: Solution) -> pl.DataFrame:
    """In brackets, so that no reader takes a column of single actions for one of numbers."""
    tied = pl.col("best_actions").cast(pl.List(pl.String)).list.join(", ")
    return solution.to_frame().with_columns(best_actions="[" + tied + "]")


def _write_text(separator: str, solution: Solution, stream: IO[bytes]) -> None:
    text = pl.col(pl.String)
    runs = text.str.contains(f"^{FORMULA}") & ~text.str.contains(r"^[+-][0-9.]+$")
    safe = pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)
    frame = _flat(solution).with_columns(safe)
    # Excel takes a file for UTF-8 only if it opens with a byte-order mark.
    foreign = any(frame.select(text.str.contains(r"[^\x00-\x7f]").any()).row(0))
    frame.write_csv(stream, separator=separator, include_bom=foreign)


def _write_excel(solution: Solution, stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    if solution.model.n_states > EXCEL_ROWS:
        raise InputError(f"a sheet holds only {EXCEL_ROWS:,} states; write .csv or .parquet")
    frame = _flat(solution)
    with Workbook(stream, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("solution")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # no formulas
        sheet.set_column(0, frame.width - 1, 16)
        sheet.freeze_panes(1, 0)
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, row)


_WRITERS: dict[str, Callable[[Solution, IO[bytes]], object]] = {
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".xlsx": _write_excel,
    ".parquet": lambda solution, stream: solution.to_frame().write_parquet(stream),
    ".json": lambda solution, stream: stream.write(to_json(solution)),
}
