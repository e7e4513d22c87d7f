"""Start distributions from tables: state, probability."""

from __future__ import annotations

from typing import Any

import numpy as np

from steersman.core.arrays import Floats, first
from steersman.core.errors import InputError
from steersman.core.tables import read_table
from steersman.formats.columns import ACTION, NEXT_STATE, PROBABILITY, STATE, foreign, known
from steersman.models.names import Names
from steersman.models.start import normalised


def read_start(states: Names, source: Any) -> Floats:
    table = read_table(source, (STATE, PROBABILITY, foreign(ACTION), foreign(NEXT_STATE)))
    chances = table.numbers("probability")
    if (row := first(~(chances >= 0))) is not None:
        raise table.error(row, f"the probability is {chances[row]}")
    totals = np.zeros(len(states))
    np.add.at(totals, known(table, "state", states), chances)
    try:
        return normalised(states, totals)
    except InputError as error:
        raise table.error(None, str(error)) from None
