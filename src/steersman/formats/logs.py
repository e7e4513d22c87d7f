"""Logs of steps: episode, state, action, reward, next state, and whether the episode ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, first, frozen
from steersman.core.errors import quoted
from steersman.core.tables import Column, Table, read_table
from steersman.formats.columns import (
    ACTION,
    COST,
    NEXT_STATE,
    REWARD,
    STATE,
    optional,
    reward_column,
)
from steersman.models.draft import NO_ACTIONS
from steersman.models.names import Names

_COLUMNS = (
    Column("episode", "ep episode_id trajectory traj run session id 回合", required=False),
    Column("step", "t time_step timestep 步", required=False, numeric=True),
    STATE._replace(aliases=f"{STATE.aliases} obs observation"),
    optional(ACTION),
    optional(REWARD),
    COST,
    NEXT_STATE._replace(aliases=f"{NEXT_STATE.aliases} next_obs next_observation"),
    # Not "done", which many logs also set where an episode was only cut off.
    Column("terminated", "terminal is_terminal ended 终止", required=False),
)
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "是"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", "否"], False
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
    episode: Integers
    order: Integers | slice  # of the table's rows
    costs: bool

    def beside(self, columns: dict[str, Any]) -> pl.DataFrame:
        """Columns in the order of the steps, beside the episode, step and state of each."""
        at = np.arange(len(self.follows))
        step = at - np.maximum.accumulate(np.where(self.follows, 0, at))
        named: dict[str, Any] = {"episode": np.cumsum(~self.follows) - 1, "step": step}
        for name in "episode", "state":
            if name in self.table:
                named[name] = self.table.cells(name)[self.order]
        return pl.DataFrame(named | columns)


def read_log(
    source: Any, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> Log:
    table = read_table(source, _COLUMNS, columns, sheet)
    paid = reward_column(table, columns or {})
    reward = table.numbers(paid)
    if (row := first(~np.isfinite(reward))) is not None:
        raise table.error(row, f"the {paid} is {reward[row]}")
    found, (state, successor) = table.names("state", "next_state")
    states, (actions, action) = Names("state", tuple(found)), _coded(table, "action")
    episode, terminated = _coded(table, "episode")[1], _flags(table)
    order = _in_order(table, episode)
    state, successor, episode = state[order], successor[order], episode[order]
    terminated = terminated[order]
    same = episode[1:] == episode[:-1]
    follows = np.append(False, same & (state[1:] == successor[:-1]) & ~terminated[:-1])
    if "episode" in table and (at := first(same & ~follows[1:])) is not None:
        before = "ended it" if terminated[at] else f"led to {quoted(states[successor[at]])}"
        cause = (
            f"the state is {quoted(states[state[at + 1]])}, but the episode's step before {before}"
        )
        raise table.error(np.arange(len(table))[order][at + 1], cause)
    named = Names("action", tuple(actions)) if actions else NO_ACTIONS
    steps = state, action[order], frozen(reward[order]), successor, terminated, follows, episode
    return Log(table, states, named, *steps, order, paid == "cost")


def _coded(table: Table, column: str) -> tuple[list[Any], Integers]:
    if column not in table:
        return [], np.zeros(len(table), np.uint32)
    names, (codes,) = table.names(column)
    return names, codes


def _flags(table: Table) -> Mask:
    words, codes = _coded(table, "terminated")
    for code, word in enumerate(words):
        if str(word).casefold() not in _TRUTH:
            raise table.error(
                first(codes == code), f"terminated is {quoted(word)}, not true or false"
            )
    return np.array([_TRUTH[str(word).casefold()] for word in words] or [False]).take(codes)


def _in_order(table: Table, episode: Integers) -> Integers | slice:
    """By episode and then by step or, with no column of steps, as they stand."""
    step = table.numbers("step") if "step" in table and "episode" in table else np.zeros(len(table))
    later = (episode[1:] > episode[:-1]) | ((episode[1:] == episode[:-1]) & (step[1:] >= step[:-1]))
    return slice(None) if later.all() else np.lexsort((step, episode))
