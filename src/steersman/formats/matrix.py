"""One transition matrix, told apart from the rewards, totals and remarks around it."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, first
from steersman.core.errors import listed, quoted
from steersman.core.tables import Table
from steersman.core.tables.numbers import BOOLEANS, rough_numbers
from steersman.core.tables.repeats import fill_down
from steersman.formats.columns import TOTAL
from steersman.formats.probabilities import in_percent
from steersman.formats.title_words import mentions, words
from steersman.formats.unused_columns import like_rewards, reward_column
from steersman.models.rows import SUM_TOLERANCE

_NEAR = 0.02  # of 1, for sums to show which columns are meant to be in them
_VECTORS = words("initial steady stationary equilibrium limiting distribution cycle discount")


class Matrix(NamedTuple):
    table: Table
    titles: pl.Series  # the next states
    entries: Floats  # [rows, next states], with 0 for a blank
    rewards: Floats  # for each row
    paid: str | None  # "reward" or "cost", if there is either

    def outcomes(self) -> tuple[Integers, Integers]:
        """The row and the column of each. A typed 0 counts only if it may have been rounded."""
        sums, possible = self.entries.sum(axis=1), self.entries != 0
        inexact = (sums > 0) & (np.minimum(abs(sums - 1), abs(sums - 100)) > SUM_TOLERANCE)
        if inexact.any():
            blank = np.column_stack([self.table.empty(column) for column in self.table.others])
            possible |= inexact[:, None] & ~blank
        row, column = np.nonzero(possible)
        return row, column

    def decimals(self) -> Integers:
        return np.column_stack([self.table.decimals(column) for column in self.table.others])


@np.errstate(over="ignore")
def read_matrix(table: Table, one_of_several: bool) -> Matrix:
    fill_down(table, ["state", "action"], ~table.empty(*table.others))
    _pass_over_totals(table, [column for column in table.others if _is_a_total(table, column)])
    _pass_over_other_rows(table)
    _refuse_vectors(table)
    _set_apart_other_columns(table)
    entries = _entries(table, table.others)
    _refuse_ends_that_go_on(table)
    _refuse_reversed_corner(table, entries)
    if _gap(entries.sum(axis=1)) > _NEAR:
        if one_of_several and like_rewards(table.sheet or ""):
            raise table.error(None, "rewards must be a column of each matrix, not a sheet")
        if _gap(entries.sum(axis=0)) < _NEAR:
            raise table.error(
                None,
                "its columns sum to 1, but its rows do not; transpose it, so that each row has the"
                " probabilities of leaving one state",
            )
    paid = reward_column(table)
    return Matrix(table, _titles(table), entries, _rewards(table, paid, entries), paid)


def _labels(table: Table) -> pl.Series:
    return table.cells("state").cast(pl.String).fill_null("")


def _titles(table: Table) -> pl.Series:
    """The next states, spelt as their rows are where only the header's capitals differ."""
    titles = [table.title(column) for column in table.others]
    headless = {label.lower(): label for label in set(_labels(table)).difference(titles)}
    rowless = set(titles).difference(_labels(table))
    spelt = pl.Series(
        [headless.get(t.lower(), t) if t in rowless else t for t in titles], dtype=pl.String
    )
    numbers = spelt.cast(pl.Float64, strict=False)  # the titles of a frame are only text
    return numbers if table.cells("state").dtype.is_numeric() and not numbers.has_nulls() else spelt


def _is_a_total(table: Table, column: str) -> bool:
    """Its title is not enough, as Average may be a state between Good and Poor."""
    if not re.fullmatch(f"{TOTAL}|check", table.title(column), re.IGNORECASE):
        return False
    cells = table.cells(column).cast(pl.String).drop_nulls().to_list()
    whole = [x is None or _gap(np.array([x or 2.0])) < _NEAR for x in rough_numbers(cells)]
    return 2 * sum(whole) >= len(table)


def _pass_over_totals(table: Table, columns: list[str]) -> None:
    if columns:
        table.note(f"took the column(s) {listed(map(table.title, columns))} to be totals")
        table.ignore(columns)


def _pass_over_other_rows(table: Table) -> None:
    """Totals, and lone cells such as footnotes."""
    labels = _labels(table)
    titled = labels.str.to_lowercase().is_in([table.title(c).lower() for c in table.others])
    lone = table.empty("action", *table.others) & (not table.cells("state").dtype.is_numeric())
    other: Mask = (lone | labels.str.contains(f"(?i)^({TOTAL})$").to_numpy()) & ~titled.to_numpy()
    if other.any():
        table.note(f"passed over the row(s) {listed(labels.filter(other))}")
        table.drop(other)


def _refuse_vectors(table: Table) -> None:
    """A start, a steady state or rewards under a square matrix would become one more state."""
    labels, titles = _labels(table).to_list(), {table.title(c).lower() for c in table.others}
    if not titles <= {label.lower() for label in labels[:-1]}:
        return
    last = max((row for row, label in enumerate(labels) if label.lower() in titles), default=0)
    for row, label in enumerate(labels[last + 1 :], last + 1):
        if like_rewards(label) or mentions(label, _VECTORS):
            raise table.error(
                row,
                f"the row {quoted(label)} has no column, and does not look like a state; make"
                " rewards a column, and remove any other row or, if it is a state, add its column",
            )


def _refuse_ends_that_go_on(table: Table) -> None:
    """A column that marks terminal states is passed over only if the rows say the same."""
    titles = [table.unused.get(at, "") for at in range(len(table.header.cells))]
    for position in table.schema.match(titles).found.get("terminated", ()):
        cells = table.unused_cells(position).cast(pl.String).str.to_lowercase().replace(BOOLEANS)
        marked = cells.is_in(["1", "1.0", "x"]).fill_null(False).to_numpy()
        if (row := first(marked & _leaves(table))) is not None:
            title = quoted(titles[position])
            raise table.error(row, f"goes on, but the column {title} ends it; empty the row")


def _leaves(table: Table) -> Mask:
    """For each row, whether it leads to some other state."""
    others = np.array([table.title(c) for c in table.others]) != _labels(table).to_numpy()[:, None]
    leaves: Mask = ((_entries(table, table.others) != 0) & others).any(axis=1)
    return leaves


def _refuse_reversed_corner(table: Table, entries: Floats) -> None:
    """Where the columns sum to 1 as well as the rows, only "to \\ from" shows the way."""
    corner = table.title("state")
    reversed_ = re.fullmatch(r"(to|next)\b.*\b(from|current)\b.*", " ".join(words(corner)))
    if reversed_ and _gap(entries.sum(axis=0)) < _NEAR and not np.array_equal(entries, entries.T):
        raise table.error(
            None,
            f"its corner {quoted(corner)} puts the next states down the side; transpose it, so"
            " that each row has the probabilities of leaving one state",
        )


def _set_apart_other_columns(table: Table) -> None:
    """Leave only next states among `table.others`."""
    labels = set(_labels(table).str.to_lowercase())
    rowless = [column for column in table.others if table.title(column).lower() not in labels]
    roles = _roles(table, rowless)
    table.ignore([c for c in rowless if c not in roles and not table.is_numeric(c)], noted=True)
    for column in _not_states(table, [c for c in rowless if c in table], roles):
        ones = _gap(_entries(table, [column])[:, 0], np.ones(len(table), np.bool_)) < _NEAR
        if column in roles:
            table.rename(column, roles[column])
        elif ones and not like_rewards(table.title(column)):
            _pass_over_totals(table, [column])
        else:
            table.ignore([column], noted=True)


def _roles(table: Table, columns: list[str]) -> dict[str, str]:
    """The columns that are titled as the reward or the cost, each with which."""
    found = table.schema.match([table.title(column) for column in columns]).found
    for name in {"reward", "cost"} - found.keys():
        if own := table.schema.own.get(name):
            raise table.header.lacks([f"{name} (named {quoted(own)})"], table.source)
    return {columns[found[name][0]]: name for name in ("reward", "cost") if name in found}


def _not_states(table: Table, rowless: list[str], roles: dict[str, str]) -> list[str]:
    """Which columns with no row are not terminal states.

    Their titles suggest it, and the sums decide: R may be a reward, or the end of an SIR model.
    """
    if not rowless:
        return []
    entries = dict(zip(table.others, np.nan_to_num(_entries(table, table.others).T), strict=True))
    total = sum(entries.values(), np.zeros(len(table)))
    active = np.any([cells != 0 for cells in entries.values()], axis=0)

    def gap(without: list[str]) -> float:
        sums = total - sum(entries[column] for column in without)
        return round(_gap(sums, active), 7)

    named = [
        c for c in rowless if c in roles or (like_rewards(table.title(c)) and entries[c].any())
    ]
    choices = [named, *([c for c in named if c != state] for state in named), []]
    if min(map(gap, choices)) > _NEAR:
        choices = [[*named, column] for column in rowless if column not in named]
    best = min(choices, key=gap, default=named)
    return best if gap(best) < _NEAR else named


def _rewards(table: Table, paid: str | None, entries: Floats) -> Floats:
    if paid is None:
        return np.zeros(len(table))
    rewards, blank = table.numbers(paid, missing=True), table.empty(paid)
    active = entries.any(axis=1)
    if (row := first(~active & (abs(rewards) > 0))) is not None:
        raise table.error(row, f"has a {paid}, but no probability of any next state")
    if (row := first(blank & active)) is not None:
        repeats = ~table.cells("state").is_first_distinct().to_numpy()
        if np.array_equal(blank[active], repeats[active]):
            raise table.error(row, f"the blank {paid} could be 0, or repeat the one above")
        table.note(f"took {np.count_nonzero(blank & active):,} blank {paid}(s) to be 0")
    return np.where(blank, 0.0, rewards)


def _entries(table: Table, columns: list[str]) -> Floats:
    entries = np.zeros((len(table), len(columns)), order="F")
    for at, column in enumerate(columns):
        entries[:, at] = np.where(table.empty(column), 0.0, table.numbers(column, missing=True))
    return entries


def _gap(sums: Floats, counted: Mask | None = None) -> float:
    """The furthest that any sum is from 1, or from 100%. By default, sums of 0 do not count."""
    sums = sums[sums != 0 if counted is None else counted]
    return float(abs(sums / (100 if in_percent(sums) else 1) - 1).max()) if len(sums) else np.inf
