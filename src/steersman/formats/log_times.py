"""Which columns of a log tell the time, when the user has named none."""

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers
from steersman.core.errors import InputError, listed, quoted
from steersman.core.tables import Table
from steersman.core.tables.dates import readings
from steersman.formats.title_words import TIMES, words

_WHOLE_DATES = "datetime", "timestamp"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = rf"(?i)\d{{4}}-\d\d|\d[-/.]\d+[-/.]\d\d|\b({_MONTH})[a-z]*\W+\d\d?\W*\d"
_CLOCK = r"^(1899-\d\d-\d\d[ T])?\d\d?:\d\d"  # Excel's times of day fall in 1899
_DAY = 86_400e6  # microseconds
_PERIODS = {"quarter": 4, "month": 12, "week": 52, "day": 31, "hour": 24}
#: With these, a title still counts time. With others it may be a duration, as "time in state" is.
_COUNTING = words("no nr num number index idx id fiscal calendar event step stamp unix")


def found_times(table: Table, episode: Integers) -> list[str]:
    """The date and the time of day; or the year, the month and so on; or the column with dates."""
    units = {at: title for at, title in table.unused.items() if len(words(title)) == 1}
    found = sorted((at for at in units if _unit(units[at])), key=lambda at: _unit(units[at]))
    if "date" in table or any(_unit(units[at]) in map(_unit, _WHOLE_DATES) for at in found):
        found = [at for at in found if _unit(units[at]) >= _unit("date")]
    elif not found or _is_partial(table, episode, found):
        found = _completed(table, episode, found)
    columns = ["date"] * ("date" in table)
    for at in found:
        columns.append(f"time in {quoted(table.unused[at])}")
        table.use(at, columns[-1])
    if [_unit(table.title(column)) for column in columns[:2]] == [_unit("year"), _unit("month")]:
        year, month = (table.filled(column).cast(pl.String) for column in columns[:2])
        table.replace(columns[1], year + "-" + month)  # so that a month's name can be read
    if not columns:
        _refuse_counters(table, episode)
        table.note("has no dates, so its rows were taken to be in order")
    return columns


def refuse_doubtful_times(table: Table, column: str, episode: Integers, times: Floats) -> None:
    """For the coarsest time of a log that it would reorder: the rows may be right as they stand."""
    cells, title = table.cells(column).cast(pl.String), table.title(column)
    rows = np.argsort(episode, kind="stable")
    falls = np.where(episode[rows][1:] == episode[rows][:-1], -np.diff(times[rows]), 0)
    # From December to January is nearer forwards than backwards.
    if (falls > 0).any() and falls[falls > 0].min() >= _period(title, cells, times) / 2:
        before, after = rows[np.argmax(falls > 0) :][:2].tolist()
        raise table.error(
            after,
            f"{quoted(title)} goes from {quoted(cells[before])} to {quoted(cells[after])}, and may"
            f" have begun again; add the whole date. {_choice(title)}",
        )
    others = set(words(title)).difference(TIMES, _COUNTING)
    numbers = not cells.cast(float, strict=False).has_nulls()
    if others and numbers and _unit(title) in map(_unit, ("day", "hour", "time")):
        raise _could_order(table, title)


def _unit(title: str) -> int:
    """Its place among the units of time, from 1; or 0 if it names none."""
    ranks = enumerate(TIMES, 1)
    return max((rank for rank, unit in ranks if unit in words(title)), default=0)


def _is_partial(table: Table, episode: Integers, units: list[int]) -> bool:
    """Whether these times come round again, or fail to tell the rows of an episode apart."""
    cells = table.unused_cells(units[0]).cast(pl.String).drop_nulls()
    times = readings(cells) if len(cells) else []
    if not times or np.isfinite(_period(table.unused[units[0]], cells, times[0])):
        return True
    keys = pl.DataFrame({str(at): table.unused_cells(at) for at in units} | {"episode": episode})
    return keys.n_unique() < len(keys)


def _completed(table: Table, episode: Integers, units: list[int]) -> list[int]:
    """A month or a time of day is only a part of the time, if another column has the rest."""
    others = {
        at: rank
        for at in table.unused
        if at not in units and (rank := _rank(table, at)) and _varies(table, at, episode)
    }
    whole = [at for at in others if _tells_rows_apart(table, at, episode)]
    if units and len(whole) == 1:
        return whole
    coarsest = _unit(table.unused[units[0]]) if units else np.inf
    coarser = [at for at, rank in others.items() if rank < coarsest]
    if len(coarser) > 1:
        titles = listed(table.unused[at] for at in coarser)
        raise table.error(
            None, f"{titles} could each order its rows; choose in columns= (--columns date=YOURS)"
        )
    return coarser + units


def _has_dates(table: Table, position: int) -> bool:
    cells = table.unused_cells(position).cast(pl.String)
    return bool(cells.count() and cells.str.contains(_DATE).all())


def _rank(table: Table, position: int) -> int:
    return _unit("date" if _has_dates(table, position) else table.unused[position])


def _pairs(table: Table, position: int, episode: Integers) -> pl.DataFrame:
    return pl.DataFrame({"episode": episode, "cell": table.unused_cells(position)})


def _varies(table: Table, position: int, episode: Integers) -> bool:
    pairs = _pairs(table, position, episode)
    return pairs.n_unique() > pairs["episode"].n_unique()


def _tells_rows_apart(table: Table, position: int, episode: Integers) -> bool:
    """Whether each row of an episode has a date of its own, which can be read in only one way."""
    pairs = _pairs(table, position, episode)
    distinct = not pairs["cell"].has_nulls() and pairs.n_unique() == len(pairs)
    return distinct and _has_dates(table, position) and len(readings(pairs["cell"])) == 1


def _refuse_counters(table: Table, episode: Integers) -> None:
    """Whatever its title, a column that numbers the rows of each episode in another order."""
    number = pl.col("cell")
    counts = (number.sort().diff().drop_nulls() == 1).all()
    for position, title in table.unused.items():
        pairs = _pairs(table, position, episode).cast({"cell": pl.String})
        pairs = pairs.cast({"cell": pl.Float64}, strict=False)
        if pairs["cell"].has_nulls():
            continue
        each = pairs.group_by("episode").agg(counts=counts, falls=(number.diff() < 0).any())
        if each["counts"].all() and each["falls"].any():
            raise _could_order(table, title)


def _period(title: str, cells: pl.Series, times: Floats) -> float:
    """After how long such times begin again."""
    if cells.str.contains(_CLOCK).all():
        return _DAY
    period = _PERIODS.get(TIMES[_unit(title) - 1], np.inf)
    return period if times.max() <= period + 1 else np.inf  # some years have a week 53


def _could_order(table: Table, title: str) -> InputError:
    return table.error(
        None,
        f"{quoted(title)} could order its rows, but they are not in that order. {_choice(title)}",
    )


def _choice(title: str) -> str:
    return (
        f"In columns=, sort by it (--columns {quoted(f'date={title}')}) or keep the rows as they"
        " are (--columns date=)"
    )
