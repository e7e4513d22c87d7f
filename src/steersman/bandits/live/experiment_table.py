"""The table of an A/B/n test: a row for each visitor, or totals."""

import re
from typing import Any

import numpy as np
import polars as pl

from steersman.bandits.live import logs
from steersman.bandits.live.evidence import Evidence
from steersman.bandits.live.tallies import FIRST_WIDTH, PERIODS
from steersman.core.arrays import Floats, Integers, first
from steersman.core.files import encoded
from steersman.core.tables import Column, Table, read_table
from steersman.core.tables.dates import readings
from steersman.formats.bandit_tables import REWARD
from steersman.formats.columns import TOTAL
from steersman.formats.typos import refuse_other_spellings

_EVENTS = "clicks conversions successes orders purchases signups sales"
_EVENT = "click clicked converted conversion success purchase purchased signup"
_AMOUNTS = "revenue amount spend value"
_SIZES = "visitors users participants trials sample_size | impressions sessions visits views sent"
_COLUMNS = (
    logs.ARM._replace(aliases=f"{logs.ARM.aliases} variation | group test_group treatment version"),
    REWARD._replace(aliases=f"{_EVENT} r | {_EVENTS} | {_AMOUNTS} outcome"),
    logs.COUNT._replace(aliases=f"{logs.COUNT.aliases} | {_SIZES} | total"),
    logs.PROBABILITY._replace(required=False),
    Column("date", "| day | timestamp | datetime | created_at | week | time", required=False),
    Column("visitor", "visitor_id user user_id customer customer_id uid", required=False),
    *(Column(name, required=False) for name in logs.OWN),
)
FEW_DAYS = 7
REPEATS = 0.05  # of the rows; with more from visitors seen before, they are not independent


class ExperimentTable:
    """Lines that each stand for `count` visitors with one arm, reward and period."""

    def __init__(
        self,
        source: Any,
        reward_range: tuple[float, float] | None,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        **named: str | None,
    ) -> None:
        source = source.log() if hasattr(source, "warm_up") else source
        self._source, self._reading = source, {"sheet": sheet, "encoding": encoding}
        self._table = table = read_table(encoded(source, encoding), _COLUMNS, named, sheet)
        self.is_own = all(name in table for name in logs.OWN)
        self.doubt = _settle_rows(table, "count" in named)
        self._read_arms()
        self.reward_range = reward_range or (logs.own_range(table) if self.is_own else None)
        self.reward, self.count = logs.rewards(table, self.is_own), logs.counts(table, 10**12)
        self.period, self.dates = _periods(table, self.count)
        self.needs_weights = self._has_contexts() if self.is_own else self._probabilities_vary()
        if "count" in table and self._holds_totals():
            self._split_totals()
        else:
            logs.refuse_outside(table, self.reward, self.reward_range)
        self.notes = () if self.is_own else table.notes

    def evidence(self) -> Evidence:
        """The same table, for weighting by its probabilities."""
        table, keys = self._table, ("arm", "reward", "probability", "count")
        titles = {key: table.title(key) if key in table else None for key in keys}
        return Evidence.of(self._source, self.arms, self.reward_range, **titles, **self._reading)

    def _read_arms(self) -> None:
        table = self._table
        self.arms, (self.arm,) = table.names("arm")
        if not self.is_own:
            refuse_other_spellings(table, "arm", "spell it in one way")
            return
        shown, self.arms = self.arms, logs.own_arms(table)
        places = {str(arm): place for place, arm in enumerate(self.arms)}
        self.arm = np.array([places.setdefault(str(arm), len(places)) for arm in shown])[self.arm]
        self.arms += list(places)[len(self.arms) :]

    def _has_contexts(self) -> bool:
        return not self._table.empty("context").all()

    def _probabilities_vary(self) -> bool:
        """Then arms may have been given to different kinds of visitor."""
        chances, usual = logs.probabilities(self._table), np.zeros(len(self.arms))
        usual[self.arm] = chances
        return bool((abs(chances - usual[self.arm]) > 1e-3 * chances).any())

    def _holds_totals(self) -> bool:
        """Whether a line's reward is the sum over its visitors, and not what each had."""
        table, title = self._table, _plain(self._table.title("reward"))
        days = table.cells("date") if "date" in table else np.zeros(len(table))
        lines = pl.DataFrame({"day": days, "arm": self.arm, "reward": self.reward})
        if lines.select("day", "arm").is_unique().all():
            return bool(self.count.max() > 1)
        has_zeros = len(set(self.arm[self.reward == 0])) == len(self.arms)
        if lines.is_unique().all() and has_zeros:
            return False
        if title in _EVENTS.split() or (title in _EVENT.split() and self.reward.max() > 1):
            return True
        return table.title("count").lower() in _SIZES.split() and not has_zeros

    def _split_totals(self) -> None:
        """Into a line for those who converted, and one for the rest."""
        table, total, size = self._table, self.reward, self.count
        events, visitors = table.title("reward"), table.title("count")
        if _plain(events) in _AMOUNTS.split():
            cure = "give a row for each visitor, or for each amount with its count"
            raise table.error(None, f"totals of {events} do not show how it varies; {cure}")
        possible = (total >= 0) & (total <= size) & (total == np.floor(total))
        if (row := first(~possible)) is not None:
            rule = f"a whole number from 0 to its {size[row]:,.0f} {visitors}"
            raise table.error(row, f"the total of {events} is {total[row]:g}, but must be {rule}")
        table.note(f"took {events} to count those of a row's {visitors} who converted")
        self.arm, self.period = np.tile(self.arm, 2), np.tile(self.period, 2)
        self.reward, self.count = np.repeat([1.0, 0.0], len(size)), np.append(total, size - total)
        self.reward_range, self.needs_weights = (0.0, 1.0), False


def _plain(title: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", title.lower())


def _settle_rows(table: Table, counted: bool) -> str | None:
    """Leaves out what is not a row of visitors. Returns any doubt that they are independent."""
    if "visitor" in table:
        if "count" in table and not counted and table.title("count").lower() != "count":
            table.ignore(["count"], noted=True)  # a visitor's own views, say
        known = table.given("visitor")
        if (repeats := len(known) - known.n_unique()) > REPEATS * len(table):
            return f"{repeats:,} rows repeat a visitor; give one row for each, with their total"
        if repeats:
            table.note(f"took {repeats:,} row(s) that repeat a visitor for other visitors")
    elif "count" in table:
        arms = table.cells("arm").cast(str).fill_null("total")
        table.drop(arms.str.contains(f"(?i)^({TOTAL})$").to_numpy() & _is_last(table))
    return None


def _is_last(table: Table) -> Any:
    return (np.arange(len(table)) == len(table) - 1) & (len(table) > 2)


def _periods(table: Table, count: Floats) -> tuple[Integers, tuple[str, str] | None]:
    """Stretches of time with about as many visitors each; and the first and the last date.

    The time of day counts only in a test of a few days.
    """
    found = []
    if "date" in table and not (cells := table.cells("date").cast(str)).has_nulls():
        days = _days(cells)
        found = readings(days if days.n_unique() >= FEW_DAYS else cells)
    # A small number under "time" is rather an outcome, such as the seconds spent on a page.
    if not found or (table.title("date").lower() == "time" and found[0].min() < 1e9):
        table.ignore(["date"] * ("date" in table), noted=True)
        return np.zeros(len(table), np.int64), None
    moment = np.unique(found[0], return_inverse=True)[1]
    sizes = np.bincount(moment, count)
    width = max(sizes.sum() / (2 * PERIODS), FIRST_WIDTH)
    periods = ((np.cumsum(sizes) - sizes) // width).astype(np.int64)
    return periods[moment], (days[int(moment.argmin())], days[int(moment.argmax())])


def _days(cells: pl.Series) -> pl.Series:
    """Without the time of day. A number may be a spreadsheet's date, or seconds since 1970."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return cells.str.replace(r"[ T]\d\d?:\d\d.*", "")
    for origin, unit in (25_569, 1), (0, 86_400), (0, 86_400_000):
        if (days := (numbers - origin) // unit).is_between(11_000, 36_000).all():  # 2000 to 2068
            return days.cast(pl.Int32).cast(pl.Date).cast(str)
    return cells.str.strip_suffix("e0")
