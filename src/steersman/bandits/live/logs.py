"""Logs of decisions: an agent's own, or any table."""

import copy
import datetime as dt
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, cast

import numpy as np
import polars as pl
lazy from scipy.stats.contingency import chi2_contingency, crosstab

from steersman.bandits.live import contexts
from steersman.bandits.live.config import checked_range
from steersman.bandits.live.contexts import Context, Features
from steersman.bandits.live.storage.addresses import is_address
from steersman.bandits.live.times import normalised
from steersman.core.arrays import Floats, Integers, Mask, first, interleaved
from steersman.core.errors import InputError, quoted
from steersman.core.files import encoded
from steersman.core.tables import Column, Table, read_table
from steersman.formats.bandit_tables import REWARD, feature
from steersman.formats.typos import refuse_other_spellings

ARM = Column("arm", "action item item_id variant choice")
PROBABILITY = Column("probability", "propensity propensity_score pscore prob p", numeric=True)
COUNT = Column(
    "count", "counts frequency freq pulls | n", False, numeric=True, whole=True, merges=False
)
_WHEN = (
    Column("date", "| day | week | month", required=False),
    Column("time", "| timestamp | datetime | created_at | ts", required=False),
)
_TRUTHS = {"true": 1.0, "false": 0.0}
MAX_ROWS = 100_000_000  # that the counts of a log may add up to
OWN = "among", "arms", "context", "reward_range", "learnt"  # columns that only an agent's log has


class Decisions:
    """The decisions of a log. `named` has its own names for arm, reward, probability and count.

    A line with a count stands for that many decisions, which are spread evenly among the others.
    """

    def __init__(
        self,
        source: Any,
        needs_probability: bool = True,
        *,
        for_learning: bool = False,
        context: Sequence[str] = (),
        sheet: str | None = None,
        encoding: str | None = None,
        **named: str | None,
    ) -> None:
        if is_address(source):
            raise InputError("a log is a table or an agent; to read a store, pass Agent(store=...)")
        keys = [context] if isinstance(context, str) else context
        self.keys = {f"feature {quoted(key)}": key for key in keys}
        columns = [ARM, REWARD, PROBABILITY._replace(required=needs_probability), COUNT]
        columns += [*_WHEN, Column("id", required=False)] * for_learning
        columns += [Column(name, required=False, numeric=name == "learnt") for name in OWN]
        columns += [Column("defaulted", required=False)]
        columns += [Column(name) for name in self.keys]
        renamed = {name: own for name, own in named.items() if own != name} | self.keys
        source = source.log() if hasattr(source, "warm_up") else source
        self.table = table = read_table(encoded(source, encoding), columns, renamed, sheet)
        self.is_own = all(name in table for name in OWN)
        self.chosen, (arm,) = table.names("arm")
        reward, chance = rewards(table, self.is_own), probabilities(table)
        self._lines = _counted_lines(table)
        self.arm, self.reward = arm[self._lines], reward[self._lines]
        self.probability = chance[self._lines]
        self.notes = () if self.is_own else table.notes

    @property
    def lines(self) -> Integers:
        """For each decision, its row of the table."""
        return np.arange(len(self.table))[self._lines]

    def only(self, rows: Mask) -> Decisions:
        """With some of the decisions."""
        part = copy.copy(self)
        for name in "contexts", "given_contexts", "features", "hashes":
            vars(part).pop(name, None)
        part._lines, part.arm = self.lines[rows], self.arm[rows]
        part.reward, part.probability = self.reward[rows], self.probability[rows]
        return part

    @property
    def defaulted(self) -> Mask:
        """For each decision, whether its reward is only a default."""
        return self.table.flags("defaulted")[self._lines]

    @property
    def seconds(self) -> Integers | None:
        """The time of each decision since 1970, if the log has it as an agent writes it."""
        columns = [at for at, title in self.table.unused.items() if title == "time"]
        if not columns:
            return None
        cells = self.table.unused_cells(columns[0]).cast(str).str.slice(0, 19).str.replace("T", " ")
        times = cells.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        return None if times.has_nulls() else times.dt.epoch("s").to_numpy()[self._lines]

    def refuse_typos(self) -> None:
        """For when nothing but the log says what the arms are."""
        refuse_other_spellings(self.table, "arm", "if it is not, list the arms in arms= (--arms)")

    def offers(self) -> tuple[list[list[Any] | None], Integers]:
        """The distinct lists of available arms, with None for all; and which one each row had."""
        if not self.is_own:
            return [None], np.zeros(len(self.arm), np.uint32)
        lists, codes = parsed(self.table, "among")
        return [None if arms == "all" else arms for arms in lists], codes[self._lines]

    @cached_property
    def contexts(self) -> list[Context] | None:
        """Each decision's, as an agent takes them."""
        whole = self.given_contexts and all(x is not None for x in self.given_contexts)
        return cast(list[Context], self.given_contexts) if whole else None

    @cached_property
    def given_contexts(self) -> list[Context | None]:
        """With None for a decision that had none."""
        given: list[Context | None] = [None] * len(self.table)
        if self.keys:
            rows = zip(*map(self._cells, self.keys), strict=True)
            given = [dict(zip(self.keys.values(), row, strict=True)) for row in rows]
        elif self.is_own:
            cells = self.table.cells("context").to_list()
            known = {text: self._context(text, cells) for text in set(cells) - {None}}
            given = list(map(known.get, cells))
        return [given[line] for line in self.lines.tolist()]

    @cached_property
    def features(self) -> Floats:
        """[decisions, features]: the contexts as numbers."""
        if self.keys:
            return np.hstack([feature(self.table, column) for column in self.keys])[self._lines]
        if self.contexts is None:
            return np.empty((len(self.arm), 0))
        features = reduce(Features.covering, self.contexts, Features())
        return np.array([features.encode(context) for context in self.contexts])

    def in_learning_order(self) -> Integers:
        """The decisions that have a reward."""
        rows = np.flatnonzero(~np.isnan(self.reward))
        learnt = self.table.numbers("learnt", 0.0)[self._lines]
        return rows[np.argsort(learnt[rows], kind="stable")]

    @cached_property
    def hashes(self) -> Integers:
        """What tells each decision from others, in any order of lines and any kind of file.

        These are stored, so they must not change. A decision at a known instant is the same one,
        though a late reward has replaced its default.
        """
        names, (codes,) = self.table.names("arm")
        texts: list[Iterable[str]] = [(str(names[code]) for code in codes.tolist())]
        texts += [map(str, column) for column in self.moments]
        if not self.is_timed:
            texts.append(map(repr, (self.table.numbers("reward", missing=True) + 0.0).tolist()))
        texts += [map(repr, self._cells(column)) for column in sorted(self.keys)]
        rows = ("\0".join(row).encode() for row in zip(*texts, strict=True))
        digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
        return np.frombuffer(digests, "<i8")[self._lines]

    @property
    def has_a_steady_split(self) -> bool:
        """Whether each arm had one share throughout, by its probabilities and a χ² test."""
        if varying(self.arm, self.probability).any():
            return False
        if not self.moments:
            return True
        moment = pl.Series(map(str, self.moments[0])).rank("min").to_numpy()[self._lines]
        table = crosstab(np.ceil(8 * (moment / moment.max())), self.arm).count
        return bool(chi2_contingency(table).pvalue > 1e-4)

    @cached_property
    def is_timed(self) -> bool:
        """Whether most decisions have an instant of their own, which a bare 09:30 or 17 is not."""
        moments = set(zip(*self.moments, strict=True))
        dated = len(self.moments) == 2 or all(
            isinstance(x, dt.datetime | None) for x, *_ in moments
        )
        return dated and 2 * len(moments) > len(self.arm)

    @cached_property
    def moments(self) -> list[list[Any]]:
        """For each line, of the columns of dates and times that it has."""
        columns = (self.table.cells(c.name).to_list() for c in _WHEN if c.name in self.table)
        return [list(map(normalised, cells)) for cells in columns]

    def _cells(self, column: str) -> list[float | str]:
        """As `contexts.checked` would have them."""
        if self.table.is_numeric(column):
            numbers = self.table.numbers(column, missing=True).tolist()
            return [contexts.checked_value(self.keys[column], x) for x in numbers]
        texts = [x or contexts.MISSING for x in self.table.cells(column).cast(str).to_list()]
        return [_TRUTHS.get(text.lower(), text) for text in texts]

    def _context(self, text: Any, cells: list[Any]) -> Context:
        try:
            return contexts.checked(json.loads(text))
        except ValueError, TypeError, RecursionError:
            cause = f"the context {quoted(text)} is not as an agent writes it"
            raise self.table.error(cells.index(text), cause) from None


def rewards(table: Table, may_await: bool) -> Floats:
    """NaN where one is awaited."""
    reward = table.numbers("reward", missing=may_await)
    if (row := first(~(abs(reward) < 1e100) & ~table.empty("reward"))) is not None:
        raise table.error(row, f"the reward is {reward[row]}")
    return reward


def refuse_outside(table: Table, reward: Floats, limits: tuple[float, float] | None) -> None:
    """For a reward on each line."""
    low, high = limits or (-math.inf, math.inf)
    if (row := first((reward < low) | (reward > high))) is not None:
        raise table.error(row, f"the reward {reward[row]:g} is not from {low:g} to {high:g}")


def probabilities(table: Table) -> Floats:
    chance = table.numbers("probability", 1.0)
    if (row := first(~((chance > 0) & (chance <= 1)))) is not None:
        cause = f"the probability is {chance[row]:g}, but must be above 0 and at most 1"
        raise table.error(row, cause)
    return chance


def varying(arm: Integers, chance: Floats) -> Mask:
    """For each arm, whether its probability differs between its rows."""
    usual = np.zeros(int(arm.max()) + 1)
    usual[arm] = chance
    return np.bincount(arm, abs(chance - usual[arm]) > 1e-3 * chance) > 0


def counts(table: Table, most: int) -> Floats:
    """How many decisions each line stands for."""
    count = table.numbers("count", 1.0)
    if "count" not in table:
        return count
    if table.title("count").lower() == "n" and count[0] <= 1 and (np.diff(count) == 1).all():
        table.ignore(["count"], noted=True)  # it numbers the lines
        return np.ones(len(table))
    if (row := first(~((count >= 0) & (count == np.floor(count))))) is not None:
        raise table.error(row, f"the count is {count[row]:g}, but must be a whole number from 0")
    if not 0 < count.sum() <= most:
        cause = f"the counts add up to {count.sum():,.0f}, which is not from 1 to {most:,}"
        raise table.error(None, cause)
    return count


def own_arms(table: Table) -> list[Any]:
    """Those of the agent that made a log, in its order."""
    return list(dict.fromkeys(arm for arms in parsed(table, "arms")[0] for arm in arms))


def own_range(table: Table) -> tuple[float, float] | None:
    """The range of rewards that the agent had, if any."""
    return checked_range(parsed(table, "reward_range")[0][0] or None)


def parsed(table: Table, column: str) -> tuple[list[Any], Integers]:
    texts, (codes,) = table.names(column)
    values = []
    for code, text in enumerate(map(str, texts)):
        try:
            values.append(text if (column, text) == ("among", "all") else list(json.loads(text)))
        except ValueError, TypeError, RecursionError:
            cause = f"the {column} {quoted(text)} is not as an agent writes it"
            raise table.error(first(codes == code), cause) from None
    return values, codes


def _counted_lines(table: Table) -> Integers | slice:
    count = counts(table, MAX_ROWS) if "count" in table else None
    return slice(None) if count is None or (count == 1).all() else interleaved(count)
