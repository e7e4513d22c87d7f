"""Policies from tables: state, action and, where the policy draws lots, probability."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steersman.core.tables import read_table
from steersman.formats.columns import (
    ACTION,
    NEXT_STATE,
    PROBABILITY,
    STATE,
    foreign,
    known,
    optional,
)
from steersman.models.model import MDP
from steersman.models.policy import Policy

_COLUMNS = (
    STATE,
    ACTION._replace(aliases=f"{ACTION.aliases} policy best_action current_action current_policy"),
    optional(PROBABILITY._replace(aliases=f"{PROBABILITY.aliases} share weight")),
    foreign(NEXT_STATE),
)


def read_policy(
    mdp: MDP, source: Any, columns: Mapping[str, str] | None, sheet: str | None
) -> Policy:
    table = read_table(source, _COLUMNS, columns, sheet)
    # A solution's table lists the terminal states too, with no action.
    table.drop(mdp.is_terminal[known(table, "state", mdp.states)])
    states, actions = known(table, "state", mdp.states), known(table, "action", mdp.actions)
    chances = table.numbers("probability", default=1.0)
    policy = Policy.from_choices(mdp, states, actions, chances, table.place)
    policy.notes = table.notes
    return policy
