"""Values of states from tables: state, value."""

from typing import Any

import numpy as np

from steersman.core.arrays import Floats, first
from steersman.core.tables import Column, read_table
from steersman.formats.columns import STATE, known
from steersman.models.names import Names

_VALUE = Column("value", "v values terminal_value reward 价值", numeric=True)


def read_values(states: Names, source: Any) -> tuple[Floats, tuple[str, ...]]:
    """The value of each state, which is 0 if it is not listed, and the reader's notes."""
    table, values = read_table(source, (STATE, _VALUE)), np.zeros(len(states))
    positions, given = known(table, "state", states), table.numbers("value")
    values[positions] = given
    if (row := first(values[positions] != given)) is not None:
        raise table.error(row, "the value is not a number, or the state has another one below")
    if unlisted := len(states) - len(np.unique(positions)):
        table.note(f"took the value to be 0 in the {unlisted:,} state(s) that it does not list")
    return values, table.notes
