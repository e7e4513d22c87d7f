"""The rows of a log in order, and what becomes of those that have no next state."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, first
from steersman.core.errors import quoted
from steersman.core.tables import Table
from steersman.core.tables.names import coded
from steersman.formats.log_order import in_order
from steersman.models.names import Names

END = "(end)"  # the state that a step leads to if it ends its episode and names no other


class LogRows(NamedTuple):
    row: Integers  # in the table
    successor_row: Integers  # the row in which its next state stands
    episode: Integers
    state: Integers
    successor: Integers
    last: Mask  # whether it has no next state
    reward: Floats  # NaN where blank
    terminated: Mask

    def take(self, chosen: Mask) -> LogRows:
        return LogRows._make(column[chosen] for column in self)


def ordered_rows(table: Table, paid: str | None) -> tuple[Names, LogRows]:
    """With no column of next states, that of a row is the state of the one after it."""
    episode, order = in_order(table)
    reward = table.numbers(paid or "reward", default=0.0, missing=True)[order]
    row, terminated = np.arange(len(table))[order], table.flags("terminated")[order]
    episode = episode[order]
    if "next_state" in table:
        blank = table.empty("next_state")
        found, (state, named) = coded([table.filled("state"), table.given("next_state")])
        successor = np.zeros_like(state)
        successor[~blank] = named
        state, successor, last, onto = state[order], successor[order], blank[order], row
    else:
        found, (state,) = coded([table.filled("state")])
        state, last = state[order], np.append(episode[1:] != episode[:-1], True) | terminated
        successor, onto = np.roll(state, -1), np.roll(row, -1)
        _refuse_unused_next_states(table, row[~last], onto[~last])
    if "episode" in table and (at := first(last[:-1] & (episode[1:] == episode[:-1]))) is not None:
        cause = "ends its episode" if terminated[at] else "has no next state"
        raise table.error(row[at], f"{cause}, but the episode has a later row")
    rows = LogRows(row, onto, episode, state, successor, last, reward, terminated)
    return Names("state", tuple(found.to_list())), rows


def _refuse_unused_next_states(table: Table, rows: Integers, onto: Integers) -> None:
    """Without that column, the last step of each episode would be lost."""
    successors = table.cells("state").cast(pl.String)[onto]
    for position, title in table.unused.items() if successors.n_unique() > 1 else ():
        if table.unused_cells(position).cast(pl.String)[rows].equals(successors):
            raise table.error(
                None,
                f"{quoted(title)} seems to hold the next state; say so in columns= (--columns"
                f" {quoted(f'next_state={title}')})",
            )


def only_steps(
    table: Table, states: Names, rows: LogRows, terminal: list[Hashable] | None
) -> tuple[Names, LogRows, LogRows]:
    """A row with no next state is a terminal state, a step that ends, or one that was cut off.

    Returns the states, the steps, and those that were cut off once their reward was known. Where
    ends are states with rows of their own, a last row says nothing of its step.
    """
    named = np.isin(rows.state, [states.index(name) for name in terminal or () if name != END])
    ends = rows.last & (named | _marked_as_ends(table, rows, named, terminal))
    acts, pays = ~table.empty("action")[rows.row], abs(rows.reward) > 0
    to_the_end = ends & ~named & (acts | (pays & ("next_state" in table)))
    rows = _entering(table, rows, ends & ~to_the_end)
    if to_the_end.any():
        if END in states:
            raise table.error(None, f"the name {END} is needed for the end of an episode")
        successor = np.where(to_the_end, len(states), rows.successor).astype(np.uint32)
        rows = rows._replace(successor=successor, terminated=rows.terminated | to_the_end)
        states = Names("state", (*states, END))
    unfinished = rows.last & ~ends & np.isfinite(rows.reward) & (acts | ("action" not in table))
    # To keep the last steps that end, and not those that go on, would make episodes look shorter.
    go_on = bool(to_the_end.any() or "next_state" in table) and "terminated" in table
    unfinished &= go_on or ("next_state" in table and (unfinished & pays).any())
    if cut := np.count_nonzero(rows.last & ~ends & (acts | pays) & ~unfinished):
        table.note(f"left out the action and reward of {cut:,} row(s) that have no next state")
    if not (steps := ~rows.last | to_the_end).any():
        raise table.error(None, "has no steps, as no episode has more than one row")
    return states, rows.take(steps), rows.take(unfinished)


def _marked_as_ends(
    table: Table, rows: LogRows, named: Mask, terminal: list[Hashable] | None
) -> Mask:
    """An empty next state ends an episode, if no row with that state and action has one."""
    if "terminated" in table or "next_state" not in table:
        return rows.terminated
    if END in (terminal or ()):
        return rows.last
    action = table.cells("action")[rows.row] if "action" in table else None
    pairs = pl.DataFrame({"s": rows.state, "last": rows.last, "a": action})
    always = pl.col("last").all()
    ends: Mask = pairs.select(
        pl.when(pl.col("a").is_null()).then(always.over("s")).otherwise(always.over("s", "a"))
    )[:, 0].to_numpy()
    if terminal is None and (at := first(rows.last & ~named & ~ends)) is not None:
        raise table.error(
            rows.row[at],
            "the next_state is empty, though other rows go on from this state; if that ends the"
            f" episode, name {END} in terminal= (--terminal), and if it was only cut off, say so"
            " (terminal=[], --no-terminal)",
        )
    return ends


def _entering(table: Table, rows: LogRows, terminal: Mask) -> LogRows:
    """The step before each of these terminal rows ends the episode, and pays its reward."""
    enters = ~rows.last & (rows.successor == np.roll(rows.state, -1)) & np.roll(terminal, -1)
    enters &= np.append(rows.episode[1:] == rows.episode[:-1], False)
    following = np.roll(rows.reward, -1)
    extra = np.where(enters & ~np.isnan(following), following, 0.0)
    if extra.any():
        table.note("took a reward in the row of a terminal state to be paid on the step into it")
    return rows._replace(reward=rows.reward + extra, terminated=rows.terminated | enters)
