"""Policies from tables: state, action and, where the policy is stochastic, probability."""

from __future__ import annotations

from typing import Any

from steersman.core.files import encoded
from steersman.core.tables import Schema, Titles, read_tables
from steersman.core.tables.repeats import fill_down
from steersman.formats.columns import (
    ACTION,
    NEXT_STATE,
    PROBABILITY,
    STATE,
    foreign,
    known,
    optional,
)
from steersman.formats.matrix_header import as_foreign_matrix
from steersman.formats.probabilities import normalized
from steersman.models.model import MDP
from steersman.models.policy import Policy

_COLUMNS = (
    STATE,
    ACTION._replace(aliases=f"{ACTION.aliases} policy best_action current_action current_policy"),
    optional(PROBABILITY._replace(aliases=f"{PROBABILITY.aliases} share weight")),
    foreign(NEXT_STATE),
)


def read_policy(
    mdp: MDP, source: Any, columns: Titles | None, sheet: str | None, encoding: str | None
) -> Policy:
    source = encoded(source, encoding)
    table = read_tables(source, Schema(_COLUMNS, columns, as_foreign_matrix), sheet)[0]
    fill_down(table, ["state"], ~table.empty("action"))
    # A solution's table lists the terminal states too, with no action.
    table.drop(mdp.is_terminal[known(table, "state", mdp.states)])
    states, actions = known(table, "state", mdp.states), known(table, "action", mdp.actions)
    given = table.numbers("probability", default=1.0)
    probabilities, _ = normalized(given, states, lambda: table.decimals("probability"), table.note)
    policy = Policy.from_choices(mdp, states, actions, probabilities, table.place)
    policy.notes = table.notes
    return policy
