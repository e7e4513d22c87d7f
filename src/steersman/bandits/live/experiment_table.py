"""The table of an A/B/n test: a row for each visitor, or totals."""

import re
from typing import Any

import numpy as np
import polars as pl

from steersman.bandits.live import logs
from steersman.bandits.live.evidence import Evidence
from steersman.bandits.live.experiment_dates import periods_of
from steersman.core.arrays import Mask, first
from steersman.core.errors import quoted
from steersman.core.files import encoded
from steersman.core.tables import Column, Table, read_table
from steersman.formats.bandit_tables import REWARD
from steersman.formats.columns import TOTAL
from steersman.formats.typos import refuse_other_spellings

_EVENTS = "clicks conversions successes orders purchases signups sales"
_EVENT = "click clicked converted conversion success purchase purchased signup"
_AMOUNTS = "revenue amount spend value"
_PEOPLE = "visitors users participants customers recipients trials sample_size"
_VIEWS = "impressions sessions visits views sent"  # which may also be one visitor's own
_COLUMNS = (
    logs.ARM._replace(aliases=f"{logs.ARM.aliases} variation | group test_group treatment version"),
    REWARD._replace(aliases=f"{_EVENT} r | {_EVENTS} | {_AMOUNTS} outcome"),
    logs.COUNT._replace(aliases=f"{logs.COUNT.aliases} | {_PEOPLE} | {_VIEWS} | total"),
    logs.PROBABILITY._replace(required=False),
    Column("date", "| day | timestamp | datetime | created_at | week | time", required=False),
    Column("visitor", "user customer uid", required=False),
    *(Column(name, required=False) for name in logs.OWN),
)
#: Where no title is one of those above, what a longer one may be, in lower case and run together.
_LONGER_TITLES = {
    "visitor": r".*(user|visitor|customer|client|anon|distinct|device|account|cookie|player).*id",
    "count": rf"(unique|total|active|num|numberof|n|exposed)({'|'.join(_PEOPLE.split())}|sessions)",
    "date": r"(?!.*(last|end|purchase|order|conver|birth)).*(date|timestamp)",
}
REPEATS = 0.05  # of the rows; with more from visitors seen before, they are not independent
LATEST = 100  # rows of an agent's log, in which an arm that is not retired was on offer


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
        self.is_own, self._named = all(name in table for name in logs.OWN), named
        self._settle_columns()
        self.doubt = _doubt_of_repeats(table)
        self._read_arms()
        self.reward_range = reward_range or (logs.own_range(table) if self.is_own else None)
        self.reward, self.count = logs.rewards(table, self.is_own), logs.counts(table, 10**12)
        self._moment, self.period, self.dates = periods_of(table, self.count, self.reward)
        self.needs_weights = self._needs_weights()
        if self._holds_totals():
            self._split_totals()
        else:
            logs.refuse_outside(table, self.reward, self.reward_range)
        self.notes = () if self.is_own else table.notes

    @property
    def active(self) -> Mask:
        """The arms that an agent still had on offer at the end, or else all."""
        if not self.is_own:
            return np.ones(len(self.arms), np.bool_)
        lists, codes = logs.parsed(self._table, "among")
        offers = (self.arms if lists[at] == "all" else lists[at] for at in set(codes[-LATEST:]))
        offered = {str(arm) for arms in offers for arm in arms}
        return np.array([str(arm) in offered for arm in self.arms])

    def evidence(self) -> Evidence:
        """The same table, for weighting by its probabilities."""
        table, keys = self._table, ("arm", "reward", "probability", "count")
        titles = {key: table.title(key) if key in table else None for key in keys}
        return Evidence.of(self._source, self.arms, self.reward_range, **titles, **self._reading)

    def _settle_columns(self) -> None:
        """Finds those with longer titles, and leaves out what does not count visitors."""
        table = self._table
        for name, pattern in _LONGER_TITLES.items():
            fits = [
                at for at, title in table.unused.items() if re.fullmatch(pattern, _plain(title))
            ]
            if fits and name not in table and name not in self._named:
                table.use(fits[0], name)
        if "count" not in table:
            return
        title, has_ids = _plain(table.title("count")), "id" in map(_plain, table.unused.values())
        per_visitor = (
            title != "count" if "visitor" in table else has_ids and title in _VIEWS.split()
        )
        if per_visitor and "count" not in self._named:
            table.ignore(["count"], noted=True)
        elif len(table) > 2:
            arms = table.cells("arm").cast(str).fill_null("total")
            is_last = np.arange(len(table)) == len(table) - 1
            table.drop(arms.str.contains(f"(?i)^({TOTAL})$").to_numpy() & is_last)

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

    def _needs_weights(self) -> bool:
        """Whether arms may have been given to different kinds of visitor."""
        if self.is_own:
            return not self._table.empty("context").all()
        return bool(logs.varying(self.arm, logs.probabilities(self._table)).any())

    def _holds_totals(self) -> bool:
        """Whether a line's reward is the sum over its visitors, and not what each had."""
        table, title = self._table, _plain(self._table.title("reward"))
        lines = pl.DataFrame({"day": self._moment, "arm": self.arm, "reward": self.reward})
        if "count" not in table:
            self._refuse_totals_of_no_size(lines)
            return False
        if self.count.mean() < 2 or lines.select("day", "arm").is_unique().all():
            return bool(self.count.mean() >= 2)
        # Rewards with their counts are much the same for each arm, and totals are not.
        is_shared = lines.select(pl.col("arm").n_unique().over("reward") > 1).to_series().to_numpy()
        if 2 * self.count[is_shared].sum() < self.count.sum():
            return True
        if lines.is_unique().all():
            return False
        if title in _EVENTS.split() or (title in _EVENT.split() and self.reward.max() > 1):
            return True
        if _plain(table.title("count")) in _VIEWS.split() and "count" not in self._named:
            table.ignore(["count"], noted=True)
            self.count = np.ones(len(table))
        return False

    def _refuse_totals_of_no_size(self, lines: pl.DataFrame) -> None:
        """A line for each arm on each day, with no 0, is not one visitor."""
        days, arms = self._moment.max() + 1, len(self.arms)
        is_daily = len(lines) == days * arms and lines.select("day", "arm").is_unique().all()
        if is_daily and arms > 1 and self.reward.min() > 1:
            cause = "seems to hold totals; name its column of visitors with count= (--count)"
            raise self._table.error(None, cause)

    def _split_totals(self) -> None:
        """Into a line for those who converted, and one for the rest."""
        table, total, size = self._table, self.reward, self.count
        events, visitors = table.title("reward"), table.title("count")
        if any(word in _plain(events) for word in _AMOUNTS.split()):
            cure = "give a row for each visitor, or for each amount with its count"
            raise table.error(None, f"totals of {events} do not show how it varies; {cure}")
        possible = (total >= 0) & (total <= size) & (total == np.floor(total))
        if (row := first(~possible)) is not None:
            rule = f"a whole number from 0 to its {size[row]:,.0f} {visitors}"
            raise table.error(row, f"the total of {events} is {total[row]:g}, but must be {rule}")
        self._refuse_running_totals()
        table.note(f"took {events} to count those of a row's {visitors} who converted")
        self.arm, self.period = np.tile(self.arm, 2), np.tile(self.period, 2)
        self.reward, self.count = np.repeat([1.0, 0.0], len(size)), np.append(total, size - total)
        self.reward_range, self.needs_weights = (0.0, 1.0), False

    def _refuse_running_totals(self) -> None:
        """They would count each visitor many times."""
        order = np.lexsort((self._moment, self.arm))
        later = (np.diff(self.arm[order]) == 0) & (np.diff(self._moment[order]) > 0)
        rises = (np.diff(self.count[order]) > 0) & (np.diff(self.reward[order]) >= 0)
        if later.sum() >= 2 * len(self.arms) and rises[later].all() and "count" not in self._named:
            title = quoted(self._table.title("count"))
            raise self._table.error(
                None,
                f"{title} only ever rises, as a running total does; keep just the last day's rows"
                " or, if each row has visitors of its own, name that column with count= (--count)",
            )


def _plain(title: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", title.lower())


def _doubt_of_repeats(table: Table) -> str | None:
    known = table.given("visitor") if "visitor" in table else pl.Series()
    if (repeats := len(known) - known.n_unique()) > REPEATS * len(table):
        return f"{repeats:,} rows repeat a visitor; give one row for each, with their total"
    if repeats:
        table.note(f"took {repeats:,} row(s) that repeat a visitor for other visitors")
    return None
