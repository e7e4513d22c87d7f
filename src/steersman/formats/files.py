"""`load`: a model from any file that we can read."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from steersman.formats.model_table import read_model
from steersman.models.model import MDP, MRP


def load(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    terminal: Iterable[Hashable] = (),
    start: Any = None,
) -> MDP | MRP:
    """Read a model from a CSV, TSV, Excel or Parquet file, compressed or not.

    Each row is an outcome: state, action, next_state, probability, reward. With no action column
    the model is an MRP. A state with no rows of its own is terminal.

    Args:
        path: The file.
        columns: The file's own names for any columns that are not recognised, such as
            {"next_state": "Goes to"}.
        sheet: The sheet of a workbook, if more than one holds a model.
        terminal: States to make terminal, whatever rows they have.
        start: A state, a mapping of states to chances, or a table of them.

    Raises:
        InputError: If the file is at fault. The message names the line and the cause.
    """
    return read_model(path, columns, sheet, terminal, start)
