"""Start distributions, from the ways in which users give them."""

from __future__ import annotations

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


def start_distribution(states: Names, start: Any) -> Floats:
    """From a state, a mapping of states to chances, a chance for every state, or a table."""
    chances = np.zeros(len(states))
    if is_table(start) and start not in states:
        return _from_table(states, start)
    if hasattr(start, "items"):  # a mapping, or a pandas Series
        start = start if isinstance(start, Mapping) else dict(start.items())
        positions = np.array([states.index(state) for state in start], np.intp)
        np.add.at(chances, positions, as_floats(list(start.values()), "the start distribution"))
    elif isinstance(start, list) or (np.ndim(start) if hasattr(start, "shape") else 0):
        chances = as_floats(start, "the start distribution")
    else:
        chances[states.index(start)] = 1
    return normalised(states, chances)


def _from_table(states: Names, table: Any) -> Floats:
    from steersman.formats.start_table import read_start

    return read_start(states, table)


def normalised(states: Names, chances: Floats) -> Floats:
    if chances.shape != (len(states),):
        raise InputError(
            f"the start distribution has shape {chances.shape}, but there are {len(states)} states"
        )
    if (s := first(~((chances >= 0) & (chances < 1e300)))) is not None:
        raise InputError(f"the chance to start in state {quoted(states[s])} is {chances[s]}")
    total = math.fsum(chances[chances > 0])
    if abs(total - 1) > SUM_TOLERANCE:
        raise InputError(f"the start probabilities sum to {total:.10g}, not 1")
    return frozen(chances / total)


def is_table(source: object) -> bool:
    """Whether this is a data frame, or is meant as the path of a file."""
    if isinstance(source, str):
        return file_and_sheet(source)[0].suffix[1:2].isalpha() or os.path.exists(source)  # noqa: PTH110
    return isinstance(source, os.PathLike) or hasattr(type(source), "columns")
