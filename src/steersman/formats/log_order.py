"""Which episode each row of a log belongs to, and in what order its rows came."""

import re
from bisect import bisect_left

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, first
from steersman.core.errors import listed, quoted
from steersman.core.tables import Table
from steersman.core.tables.dates import rare_readings, readings
from steersman.core.tables.names import coded
from steersman.core.tables.repeats import fill_down
from steersman.formats.log_times import found_times, refuse_doubtful_times
from steersman.formats.title_words import REMARKS, SUBJECTS, TIMES, mentions, words


def in_order(table: Table) -> tuple[Integers, Integers | slice]:
    """Each row's episode, and the rows by episode and then in time."""
    of_states = "next_state" not in table
    if of_states:
        _find_episodes(table)
    fill_down(table, ["episode"], summed=False)
    episode: Integers = np.zeros(len(table), np.uint32)
    if "episode" in table:
        _, (episode,) = coded([table.filled("episode")])
    # Steps show by themselves whether they are in order, and with no episodes their count restarts.
    columns = _named_times(table) if of_states or "episode" in table else []
    if guessed := of_states and not columns and "date" not in table.schema.own:
        columns = found_times(table, episode)
    table.ignore([name for name in ("date",) if name in table and name not in columns], noted=True)
    keys: list[np.ndarray] = [episode, *(_times(table, column, episode) for column in columns)]
    order = slice(None) if _is_sorted(keys) else np.lexsort(keys[::-1])
    if of_states and columns:
        _check_ties(table, keys, np.arange(len(table))[order])
    if guessed and not _rises(*keys):
        refuse_doubtful_times(table, columns[0], episode, keys[1])
        if columns != ["date"]:
            table.note(f"put the rows in order of {listed(map(table.title, columns))}")
    return episode, order


def _find_episodes(table: Table) -> None:
    """Rows of different subjects must not pass for one sequence."""
    if "episode" in table or "episode" in table.schema.own:
        return
    titled = [at for at, title in table.unused.items() if _names_a_subject(title)]
    groups = [at for at in titled or table.unused if _could_group(table, at)]
    if len(groups) == 1 and titled:
        table.note(f"took each {quoted(table.unused[groups[0]])} to be an episode")
        table.use(groups[0], "episode")
    elif groups:
        raise table.error(
            None,
            f"has no column id, and {listed(table.unused[at] for at in groups)} could tell its"
            " episodes apart; choose in columns= (--columns id=YOURS), or say that it is all one"
            " with --columns id=",
        )


def _names_a_subject(title: str) -> bool:
    known = set(words(title)) - {"no", "nr", "number", "name", "key", "code"}
    return bool(known and known <= {*SUBJECTS}) or words(title)[-1:] == ["id"]


def _could_group(table: Table, position: int) -> bool:
    cells = table.unused_cells(position).drop_nulls()
    decimals = cells.head(1000).cast(pl.String).str.contains(r"^-?\d*[.,]\d*[1-9]").any()
    repeats = 1 < cells.n_unique() < len(cells) or table.unused_cells(position).has_nulls()
    described = mentions(table.unused[position], REMARKS + TIMES)
    return bool(len(cells) and repeats and not (decimals or described))


def _named_times(table: Table) -> list[str]:
    chosen = [name for name in ("date", "step") if table.schema.own.get(name)]
    return chosen or ["step"] * ("step" in table)


def _times(table: Table, column: str, episode: Integers) -> Floats:
    cells = table.filled(column)
    if not (found := readings(cells)):
        if cells.str.contains(r"^\d[\d ]*(,\d+)?$").all():  # 0,5 or 1 000
            return table.numbers(column)
        row = _first_unreadable(cells)
        raise table.error(
            row,
            f"the {column} {quoted(cells[row])} is not a date or a number, in the form of those"
            " above it; write dates as 2024-01-31",
        )
    for other in found[1:]:
        orders = [np.lexsort((times, episode)) for times in (found[0], other)]
        if (at := first(orders[0] != orders[1])) is not None:
            row = int(min(order[at] for order in orders))
            raise table.error(
                row,
                f"the {column} {quoted(cells[row])} may have the day or the month first, which"
                " changes the order of the rows; write dates as 2024-01-31",
            )
    if not _rises(episode, found[0]) and any(_rises(episode, t) for t in rare_readings(cells)):
        raise table.error(
            None,
            f"{quoted(table.title(column))} can be read in more than one way, and the rows are in"
            " order by only one; write dates as 2024-01-31, or keep the rows as they are with"
            f" columns= (--columns {'step' if column == 'step' else 'date'}=)",
        )
    return found[0]


def _first_unreadable(cells: pl.Series) -> int:
    return bisect_left(range(len(cells)), True, key=lambda row: not readings(cells[: row + 1]))


def _rises(*keys: np.ndarray) -> bool:
    """Whether each episode, the first key, is in order as it stands, even if they interleave."""
    if len(keys) == 1 or _is_sorted([*keys]):
        return True
    rows = np.argsort(keys[0], kind="stable")
    return _is_sorted([key[rows] for key in keys])


def _is_sorted(keys: list[np.ndarray]) -> bool:
    later, tied = np.zeros(len(keys[0]) - 1, np.bool_), np.ones(len(keys[0]) - 1, np.bool_)
    for key in keys:
        later |= tied & (key[1:] > key[:-1])
        tied &= key[1:] == key[:-1]
    return bool((later | tied).all())


def _check_ties(table: Table, keys: list[np.ndarray], order: Integers) -> None:
    """Rows at one time keep their order, but only in a log that is in order elsewhere."""
    same: list[Mask] = [key[order][1:] == key[order][:-1] for key in keys]
    if not (tied := np.logical_and.reduce(same)).any():
        return
    states = table.cells("state")[order]
    repeated = (states[1:] == states[:-1]).fill_null(False).to_numpy()
    backwards = (same[0] & (order[1:] < order[:-1])).any()
    if (at := first(tied & (repeated | backwards | ("episode" not in table)))) is not None:
        earlier = re.sub(r".*, ", "", table.place(order[at]))
        cure = "add a time or a step" if "episode" in table else "add a column id"
        raise table.error(
            order[at + 1], f"has the same date as {earlier}; remove one of them, or {cure}"
        )
    table.note(f"took {tied.sum():,} row(s) with the date of the one before to come after it")
