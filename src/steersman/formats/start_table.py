"""Start distributions from tables: state, probability."""

from typing import Any

import numpy as np

from steersman.core.arrays import Floats, first
from steersman.core.errors import InputError
from steersman.core.tables import Schema, read_tables
from steersman.formats.columns import ACTION, NEXT_STATE, PROBABILITY, STATE, foreign, known
from steersman.formats.matrix_header import as_foreign_matrix
from steersman.formats.probabilities import normalized
from steersman.models.names import Names
from steersman.models.start import checked_start

_COLUMNS = (
    STATE,
    PROBABILITY._replace(aliases=f"{PROBABILITY.aliases} | start_probability start initial share"),
    foreign(ACTION),
    foreign(NEXT_STATE),
)


def read_start(states: Names, source: Any) -> tuple[Floats, tuple[str, ...]]:
    """The probability of each state, and the reader's notes."""
    table = read_tables(source, Schema(_COLUMNS, None, as_foreign_matrix))[0]
    given, one_group = table.numbers("probability"), np.zeros(len(table), int)
    if (row := first(~(given >= 0))) is not None:
        raise table.error(row, f"the probability is {given[row]}")
    given, _ = normalized(given, one_group, lambda: table.decimals("probability"), table.note)
    totals = np.bincount(known(table, "state", states), given, len(states)).astype(float)
    try:
        return checked_start(states, totals), table.notes
    except InputError as error:
        raise table.error(None, str(error)) from None
