"""Logs with a row for each step, or for each state that an episode was in."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, first, frozen
from steersman.core.checks import one_or_many
from steersman.core.errors import quoted
from steersman.core.files import encoded
from steersman.core.tables import Column, Table, Titles, read_table
from steersman.core.tables.names import coded
from steersman.formats.columns import (
    ACTION,
    COST,
    COUNT,
    NEXT_STATE,
    REWARD,
    STATE,
    TERMINATED,
    optional,
)
from steersman.formats.log_order import in_order
from steersman.formats.unused_columns import reward_column
from steersman.models.draft import NO_ACTIONS
from steersman.models.names import Names

END = "(end)"  # the state that a step leads to if it ends its episode and names no other

_COLUMNS = (
    Column("episode", "ep episode_id trajectory traj run session id 回合", required=False),
    Column("step", "t time_step timestep 步", required=False),
    Column("date", required=False),
    STATE._replace(aliases=f"{STATE.aliases} obs observation | status stage rating"),
    optional(ACTION),
    REWARD._replace(merges=False),
    COST._replace(merges=False),
    optional(NEXT_STATE._replace(aliases=f"{NEXT_STATE.aliases} next_obs next_observation")),
    TERMINATED,  # not "done", which many logs also set where an episode was only cut off
    COUNT,
)


@dataclass(frozen=True)
class Log:
    """The steps, episode by episode and in order."""

    table: Table
    states: Names
    actions: Names
    state: Integers
    action: Integers
    reward: Floats
    successor: Integers
    terminated: Mask
    follows: Mask  # whether a step goes on from the one before it
    rows: Integers  # of the table, in which the state of each step stands
    successor_rows: Integers  # and its next state
    costs: bool
    marks_ends: bool  # whether it has any way to say that an episode ended

    def beside(self, columns: dict[str, Any]) -> pl.DataFrame:
        """Columns in the order of the steps, beside the episode, step and state of each."""
        at = np.arange(len(self.follows))
        step = at - np.maximum.accumulate(np.where(self.follows, 0, at))
        named: dict[str, Any] = {"episode": np.cumsum(~self.follows) - 1, "step": step}
        for name in "episode", "state":
            if name in self.table:
                named[name] = self.table.cells(name)[self.rows]
        return pl.DataFrame(named | columns)


class _Rows(NamedTuple):
    """The rows of a log, in order. Some may be no steps."""

    row: Integers  # in the table
    onto: Integers  # the row in which its next state stands
    episode: Integers
    state: Integers
    successor: Integers
    last: Mask  # whether it has no next state
    reward: Floats  # NaN where blank
    terminated: Mask

    def take(self, chosen: Mask) -> _Rows:
        return _Rows._make(column[chosen] for column in self)


def read_log(
    source: Any,
    columns: Titles | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    terminal: Iterable[Hashable] | None = None,
) -> Log:
    """`terminal` is as for `estimate`."""
    table = read_table(encoded(source, encoding), _COLUMNS, columns, sheet)
    if "count" in table:
        raise table.error(
            None,
            "has a column of counts, but a log has a row for each step; read it as a model, with"
            " load, or pass over that column with columns= (--columns count=)",
        )
    if (paid := reward_column(table)) is None:
        table.note("has no rewards, so every reward is 0")
    states, rows = _rows(table, paid)
    marks_ends = "terminated" in table or ("next_state" in table and bool(rows.last.any()))
    if rows.last.any():
        states, rows = _with_last_rows_settled(table, states, rows, terminal)
    if (at := first(~np.isfinite(rows.reward))) is not None:
        blank = table.empty(paid or "state")[rows.row[at]]
        cause = "missing; write 0 for none" if blank else rows.reward[at]
        raise table.error(rows.row[at], f"the {paid} is {cause}")
    actions, action = _actions(table, rows.row)
    steps = rows.state, action, frozen(rows.reward), rows.successor, rows.terminated
    follows = _follows(table, states, rows)
    return Log(
        table, states, actions, *steps, follows, rows.row, rows.onto, paid == "cost", marks_ends
    )


def _rows(table: Table, paid: str | None) -> tuple[Names, _Rows]:
    episode, order = in_order(table)
    reward = table.numbers(paid or "reward", default=0.0, missing=True)[order]
    row, terminated = np.arange(len(table))[order], table.flags("terminated")[order]
    episode = episode[order]
    if "next_state" in table:
        blank = table.empty("next_state")
        found, (state, named) = coded([table.filled("state"), table.given("next_state")])
        successor = np.zeros_like(state)
        successor[~blank] = named
        state, successor, last = state[order], successor[order], blank[order]
        onto = row
    else:
        found, (state,) = coded([table.filled("state")])
        state, last = state[order], np.append(episode[1:] != episode[:-1], True) | terminated
        successor, onto = np.roll(state, -1), np.roll(row, -1)
    states = Names("state", tuple(found.to_list()))
    rows = _Rows(row, onto, episode, state, successor, last, reward, terminated)
    if "episode" in table and (at := first(last[:-1] & (episode[1:] == episode[:-1]))) is not None:
        cause = "ends its episode" if terminated[at] else "has no next state"
        raise table.error(row[at], f"{cause}, but the episode has a later row")
    return states, rows


def _with_last_rows_settled(
    table: Table, states: Names, rows: _Rows, terminal: Iterable[Hashable] | None
) -> tuple[Names, _Rows]:
    """A row with no next state is a terminal state, a step that ends, or one that was cut off."""
    named = [] if terminal is None else one_or_many(terminal)
    in_terminal = np.isin(rows.state, [states.index(name) for name in named if name != END])
    ends = rows.last & (in_terminal | _ends(table, rows, ~in_terminal, terminal))
    acts = ~table.empty("action")[rows.row]
    pays = (abs(rows.reward) > 0) & ("next_state" in table)
    stepping = ends & ~in_terminal & (acts | pays)
    rows = _arriving(table, rows, ends & ~stepping)
    if stepping.any():
        if END in states:
            raise table.error(None, f"the name {END} is needed for the end of an episode")
        successor = np.where(stepping, len(states), rows.successor).astype(np.uint32)
        rows = rows._replace(successor=successor, terminated=rows.terminated | stepping)
        states = Names("state", (*states, END))
    if cut := np.count_nonzero(rows.last & ~ends & (acts | (abs(rows.reward) > 0))):
        table.note(f"left out the action and reward of {cut:,} row(s) that have no next state")
    if (rows.last & ~stepping).all():
        raise table.error(None, "has no steps, as no episode has more than one row")
    return states, rows.take(~rows.last | stepping)


def _ends(table: Table, rows: _Rows, open_: Mask, terminal: Iterable[Hashable] | None) -> Mask:
    """Whether the log says that a row ends its episode, if it has no next state."""
    if "terminated" in table or "next_state" not in table:
        return rows.terminated
    if terminal is not None and END in one_or_many(terminal):
        return rows.last
    pairs = pl.DataFrame({"s": rows.state, "last": rows.last})
    pairs = pairs.with_columns(a=table.cells("action")[rows.row] if "action" in table else 0)
    always: Mask = pairs.select(pl.col("last").all().over("s", "a"))[:, 0].to_numpy()
    goes_on: Mask = np.isin(rows.state, rows.state[~rows.last]) & table.empty("action")[rows.row]
    if terminal is None and (at := first(rows.last & open_ & (~always | goes_on))) is not None:
        raise table.error(
            rows.row[at],
            "the next_state is empty, though other rows go on from this state; if that ends the"
            f" episode, name {END} in terminal= (--terminal), and if it was only cut off, say so"
            " (terminal=[], --no-terminal)",
        )
    return always & ~goes_on


def _arriving(table: Table, rows: _Rows, terminal: Mask) -> _Rows:
    """The step before each of these terminal rows ends the episode, and pays its reward."""
    enters = ~rows.last & (rows.successor == np.roll(rows.state, -1)) & np.roll(terminal, -1)
    enters[-1] = False
    extra = np.where(enters, np.nan_to_num(np.roll(rows.reward, -1), posinf=np.inf), 0.0)
    if extra.any():
        table.note("took a reward in the row of a terminal state to be paid on the step into it")
    return rows._replace(reward=rows.reward + extra, terminated=rows.terminated | enters)


def _actions(table: Table, rows: Integers) -> tuple[Names, Integers]:
    if "action" not in table:
        return NO_ACTIONS, np.zeros(len(rows), np.uint32)
    blank = table.empty("action")
    if (at := first(blank[rows])) is not None:
        raise table.error(rows[at], "the action is missing")
    stepping = np.zeros(len(table), np.bool_)
    stepping[rows] = True
    found, (codes,) = coded([table.given("action").filter(stepping[~blank])])
    return Names("action", tuple(found.to_list())), codes[np.cumsum(stepping)[rows] - 1]


def _follows(table: Table, states: Names, rows: _Rows) -> Mask:
    """Whether each step goes on from the one before it, as it must within an episode."""
    same = rows.episode[1:] == rows.episode[:-1]
    joins = (rows.state[1:] == rows.successor[:-1]) & ~rows.terminated[:-1]
    if "episode" in table and (at := first(same & ~joins)) is not None:
        state, led = (quoted(states[s]) for s in (rows.state[at + 1], rows.successor[at]))
        before = "ended it" if rows.terminated[at] else f"led to {led}"
        cause = f"the state is {state}, but the episode's step before {before}"
        raise table.error(rows.row[at + 1], cause)
    return np.append(False, same & joins)
