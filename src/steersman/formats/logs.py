"""Logs with a row for each step, or for each state that an episode was in."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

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
from steersman.formats.log_rows import LogRows, only_steps, ordered_rows
from steersman.formats.unused_columns import reward_column
from steersman.models.draft import NO_ACTIONS
from steersman.models.names import Names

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
    unfinished: tuple[
        Integers, Integers, Floats
    ]  # the state, action and reward, with no next state

    def beside(self, columns: dict[str, Any]) -> pl.DataFrame:
        """Columns in the order of the steps, beside the episode, step and state of each."""
        at = np.arange(len(self.follows))
        step = at - np.maximum.accumulate(np.where(self.follows, 0, at))
        named: dict[str, Any] = {"episode": np.cumsum(~self.follows) - 1, "step": step}
        for name in "episode", "state":
            if name in self.table:
                named[name] = self.table.cells(name)[self.rows]
        return pl.DataFrame(named | columns)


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
    if (paid := reward_column(table, of_log=True)) is None:
        table.note("has no rewards, so every reward is 0")
    states, rows = ordered_rows(table, paid)
    marks_ends = "terminated" in table or ("next_state" in table and bool(rows.last.any()))
    unfinished = rows.take(np.zeros(len(rows.row), np.bool_))
    if rows.last.any():
        named = None if terminal is None else one_or_many(terminal)
        states, rows, unfinished = only_steps(table, states, rows, named)
    if (at := first(~np.isfinite(rows.reward))) is not None:
        blank = table.empty(paid or "state")[rows.row[at]]
        cause = "missing; write 0 for none" if blank else rows.reward[at]
        raise table.error(rows.row[at], f"the {paid} is {cause}")
    actions, action = _actions(table, np.append(rows.row, unfinished.row))
    action, last_action = np.split(action, [len(rows.row)])
    return Log(
        table=table,
        states=states,
        actions=actions,
        state=rows.state,
        action=action,
        reward=frozen(rows.reward),
        successor=rows.successor,
        terminated=rows.terminated,
        follows=_follows(table, states, rows),
        rows=rows.row,
        successor_rows=rows.successor_row,
        costs=paid == "cost",
        marks_ends=marks_ends,
        unfinished=(unfinished.state, last_action, unfinished.reward),
    )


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


def _follows(table: Table, states: Names, rows: LogRows) -> Mask:
    """Whether each step goes on from the one before it, as it must within an episode."""
    same = rows.episode[1:] == rows.episode[:-1]
    joins = (rows.state[1:] == rows.successor[:-1]) & ~rows.terminated[:-1]
    if "episode" in table and (at := first(same & ~joins)) is not None:
        state, led = (quoted(states[s]) for s in (rows.state[at + 1], rows.successor[at]))
        before = "ended it" if rows.terminated[at] else f"led to {led}"
        cause = f"the state is {state}, but the episode's step before {before}"
        raise table.error(rows.row[at + 1], cause)
    return np.append(False, same & joins)
