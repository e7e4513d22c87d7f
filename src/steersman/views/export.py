"""A whole result as JSON, or as a file for a spreadsheet or a data frame."""

import json
import math
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl
import polars.selectors as cs

from steersman.core.estimates import Range
from steersman.core.files import checked_suffix, replacing
from steersman.core.tables.delimited import FORMULA
lazy from steersman.models.policy import StepPolicy
lazy from steersman.planning.contrast import Contrast
lazy from steersman.planning.solution import Solution
lazy from steersman.views.excel import write_sheet
lazy from steersman.views.summary import notes_of


def to_json(solution: Solution, contrast: Contrast | None = None) -> bytes:
    model = solution.model
    facts: dict[str, Any] = {
        "criterion": solution.criterion.kind,
        "discount": solution.discount,
        "horizon": solution.criterion.horizon,
        "minimize": solution.minimize,
        "method": solution.method,
        "iterations": solution.iterations,
        "converged": solution.converged,
        "error_bound": solution.error_bound,
        "loss_bound": solution.loss_bound,
        "start_value": solution.start_value,
        "start_error": solution.start_error,
        "rescaled_rows": model.rescaled,
        "notes": notes_of(solution, *[contrast.other] if contrast else []),
    }
    if model.counts is not None:
        error = solution.sampling_error
        facts |= {
            "estimated_from_steps": float(model.counts.sum()),
            "error_bound_is_for": "the estimate only",
        }
        ends = error and [_spelt(error.interval.low), _spelt(error.interval.high)]
        facts["sampling_interval"] = ends
        if error and error.remedy:
            facts["sampling_interval_needs"] = error.remedy
    if contrast:
        facts["other_start_value"] = contrast.other.start_value
        facts["start_improvement"] = contrast.start_improvement
        facts["improvement_error_bound"] = contrast.error_bound
    plan = {"plan": solution.policy.to_frame()} if isinstance(solution.policy, StepPolicy) else {}
    return with_frames(facts, states=(contrast or solution).to_frame(), **plan)


def with_frames(facts: dict[str, Any], **frames: pl.DataFrame) -> bytes:
    """Strict JSON. Polars writes a million rows in the time that Python takes to list them."""
    tables = "".join(f', "{name}": {_rows(frame)}' for name, frame in frames.items())
    plain = {
        name: _spelt(value) if isinstance(value, float) else value for name, value in facts.items()
    }
    return f"{json.dumps(plain, allow_nan=False)[:-1]}{tables}}}\n".encode()


def spelt(estimate: Range) -> dict[str, float | str | None]:
    """For strict JSON."""
    return {name: x and _spelt(x) for name, x in estimate._asdict().items()}


def _spelt(number: float) -> float | str | None:
    return number if math.isfinite(number) else None if math.isnan(number) else str(number)


def _rows(frame: pl.DataFrame) -> str:
    """Polars would write an infinity as null, so the largest float stands in until it is text."""
    largest = sys.float_info.max
    if not any(frame.select(cs.float().is_infinite().any(), _=False).row(0)):
        return frame.write_json()
    text = frame.with_columns(cs.float().clip(-largest, largest)).write_json()
    return re.sub(r'(,"\w+":)(-?)1\.7976931348623157e\+?308', r'\1"\2inf"', text)


def write(path: Path, frame: Callable[[], pl.DataFrame], as_json: Callable[[], bytes]) -> None:
    """Whichever form of a result the name of the file asks for."""
    suffix = checked_suffix(path, SUFFIXES)
    with replacing(path) as stream:
        stream.write(as_json()) if suffix == ".json" else WRITERS[suffix](frame(), stream)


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
    # Given the stream, Polars would write to the file under it, past any compression.
    stream.write(frame.write_csv(separator=separator).encode("utf-8-sig" if foreign else "utf-8"))


def _write_excel(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    write_sheet(_flat(frame), stream)


WRITERS: dict[str, Callable[[pl.DataFrame, IO[bytes]], object]] = {
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".xlsx": _write_excel,
    ".parquet": pl.DataFrame.write_parquet,
}
SUFFIXES = [*WRITERS, ".json"]
