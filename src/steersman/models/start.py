"""Start distributions, from the ways in which users give them."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from steersman.core.arrays import Floats, as_floats, first, frozen
from steersman.core.errors import InputError, quoted
from steersman.core.files import file_and_sheet
from steersman.models.names import Names
from steersman.models.rows import SUM_TOLERANCE
lazy from steersman.formats.start_table import read_start


def start_distribution(states: Names, start: Any) -> tuple[Floats, tuple[str, ...]]:
    """From a state, a mapping of states to probabilities, one for every state, or a table.

    Also returns the notes of the table's reader.
    """
    given = np.zeros(len(states))
    if is_table(start) and start not in states:
        return _from_table(states, start)
    if hasattr(start, "items"):  # a mapping, or a pandas Series
        start = start if isinstance(start, Mapping) else dict(start.items())
        positions = np.array([states.index(state) for state in start], np.intp)
        np.add.at(given, positions, as_floats(list(start.values()), "the start distribution"))
    elif isinstance(start, list) or (np.ndim(start) if hasattr(start, "shape") else 0):
        given = as_floats(start, "the start distribution")
    else:
        given[states.index(start)] = 1
    return checked_start(states, given), ()


def _from_table(states: Names, table: Any) -> tuple[Floats, tuple[str, ...]]:
    return read_start(states, table)


def checked_start(states: Names, given: Floats) -> Floats:
    if given.shape != (len(states),):
        raise InputError(
            f"the start distribution has shape {given.shape}, but there are {len(states)} states"
        )
    if (s := first(~((given >= 0) & (given < 1e300)))) is not None:
        raise InputError(f"the chance to start in state {quoted(states[s])} is {given[s]}")
    total = math.fsum(given[given > 0])
    if abs(total - 1) > SUM_TOLERANCE:
        raise InputError(f"the start probabilities sum to {total:.10g}, not 1")
    return frozen(given / total)


def is_table(source: object) -> bool:
    """Whether this is a data frame, or is meant as the path of a file."""
    if isinstance(source, str):
        return file_and_sheet(source)[0].suffix[1:2].isalpha() or os.path.exists(source)  # noqa: PTH110
    return isinstance(source, os.PathLike) or hasattr(type(source), "columns")
