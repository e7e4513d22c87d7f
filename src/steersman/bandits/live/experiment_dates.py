"""The dates of a test's table, as periods within which arms are compared."""

import numpy as np
import polars as pl

from steersman.bandits.live.tallies import FIRST_WIDTH, PERIODS
from steersman.core.arrays import Floats, Integers
from steersman.core.tables import Table
from steersman.core.tables.dates import readings
from steersman.core.tables.names import coded

FEW_DAYS = 7  # with fewer, the time of day counts too


def periods_of(
    table: Table, count: Floats, reward: Floats
) -> tuple[Integers, Integers, tuple[str, str] | None]:
    """For each line, the rank of its date, and its period; and the first and the last date.

    Periods have about as many visitors each. A blank date is that of the line above.
    """
    if "date" in table and _is_an_outcome(table, reward):
        table.ignore(["date"], noted=True)
    if "date" not in table:
        return np.zeros(len(table), np.int64), np.zeros(len(table), np.int64), None
    cells = table.cells("date").cast(str).forward_fill().backward_fill()
    days = _days(cells)
    found = readings(days if days.n_unique() >= FEW_DAYS else cells)
    # Dates in no known form, such as 03/01, are still the same or not, and are taken as they come.
    moment = np.unique(found[0] if found else coded([days])[1][0], return_inverse=True)[1]
    sizes = np.bincount(moment, count)
    width = max(sizes.sum() / (2 * PERIODS), FIRST_WIDTH)
    periods = ((np.cumsum(sizes) - sizes) // width).astype(np.int64)
    return moment, periods[moment], (days[int(moment.argmin())], days[int(moment.argmax())])


def _is_an_outcome(table: Table, reward: Floats) -> bool:
    """Such as the time of a purchase, or the seconds that were spent on a page."""
    blank, seconds = table.empty("date"), table.cells("date").cast(pl.Float64, strict=False)
    if blank.all() or (blank.any() and (blank == (reward == 0)).all()):
        return True
    return table.title("date").lower() == "time" and bool((seconds < 1e9).any())


def _days(cells: pl.Series) -> pl.Series:
    """Without the time of day. A number may be a spreadsheet's date, or seconds since 1970."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return cells.str.replace(r"[ T]\d\d?:\d\d.*", "")
    for origin, unit in (25_569, 1), (0, 86_400), (0, 86_400_000):
        if (days := (numbers - origin) // unit).is_between(11_000, 36_000).all():  # 2000 to 2068
            return days.cast(pl.Int32).cast(pl.Date).cast(str)
    return cells.str.strip_suffix("e0")
