"""Policies from tables: state, action and, where they matter, probability and step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steersman.core.arrays import Floats, Integers, first
from steersman.core.files import encoded
from steersman.core.tables import Column, Schema, Table, Titles, read_tables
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
from steersman.models.policy import Policy, StepPolicy

MAX_STEP = 10**9

_COLUMNS = (
    STATE,
    ACTION._replace(aliases=f"{ACTION.aliases} policy best_action current_action current_policy"),
    optional(PROBABILITY._replace(aliases=f"{PROBABILITY.aliases} share weight")),
    Column("step", "t period time_step timestep", required=False, numeric=True),
    Column("from_step", required=False, numeric=True),
    foreign(NEXT_STATE),
)


def read_policy(
    mdp: MDP, source: Any, columns: Titles | None, sheet: str | None, encoding: str | None
) -> Policy:
    source = encoded(source, encoding)
    table = read_tables(source, Schema(_COLUMNS, columns, as_foreign_matrix), sheet)[0]
    when = [name for name in ("step", "from_step") if name in table]
    if len(when) > 1:
        raise table.error(None, "has both a step and a from_step; choose one with columns=")
    fill_down(table, [*when, "state"], ~table.empty("action"))
    # A solution's table lists the terminal states too, with no action.
    table.drop(mdp.is_terminal[known(table, "state", mdp.states)])
    states, actions = known(table, "state", mdp.states), known(table, "action", mdp.actions)
    steps = _steps(table, when[0]) if when else np.zeros_like(states)
    groups = np.unique(steps * mdp.n_states + states, return_inverse=True)[1] if when else states
    given = table.numbers("probability", default=1.0)
    probabilities, _ = normalized(given, groups, lambda: table.decimals("probability"), table.note)
    if when:
        policy: Policy = _Plan.of(
            mdp, steps, states, actions, probabilities, "from_step" in table
        ).checked(table)
    else:
        policy = Policy.from_choices(mdp, states, actions, probabilities, table.place)
    policy.notes = table.notes
    return policy


def _steps(table: Table, column: str) -> Integers:
    steps = table.numbers(column)
    if (row := first(~((steps >= 0) & (steps < MAX_STEP) & (steps == steps.round())))) is not None:
        raise table.error(row, f"the step is {steps[row]:g}, not a whole number below {MAX_STEP:,}")
    if not len(steps) or steps.min() > 1:
        raise table.error(None, "the first step must be 0 or 1")
    if steps.min() == 1:
        table.note("took step 1 to be the first")
    return (steps - steps.min()).astype(np.int64)


@dataclass(frozen=True)
class _Plan:
    """The rows of a table with steps, which give the policy of any one."""

    mdp: MDP
    horizon: int
    keys: Integers  # state × horizon + step, sorted
    rows: Integers  # of the table, in that order
    actions: Integers
    probabilities: Floats
    lasting: bool  # whether a row holds until its state's next

    @classmethod
    def of(
        cls,
        mdp: MDP,
        steps: Integers,
        states: Integers,
        actions: Integers,
        probabilities: Floats,
        lasting: bool,
    ) -> Self:
        horizon = int(steps.max()) + 1
        rows = np.argsort(keys := states * horizon + steps, kind="stable")
        return cls(mdp, horizon, keys[rows], rows, actions[rows], probabilities[rows], lasting)

    def checked(self, table: Table) -> StepPolicy:
        for step in np.unique(self.keys % self.horizon) if self.lasting else range(self.horizon):
            self(int(step), table.place)
        return StepPolicy(self(0, table.place), self.horizon, self)

    def __call__(self, step: int, place: Callable[[int | None], str] = str) -> Policy:
        firsts = np.arange(self.mdp.n_states) * self.horizon
        ends = np.searchsorted(self.keys, firsts + step, "right")
        wanted = np.maximum(self.keys[ends - 1], firsts) if self.lasting else firsts + step
        counts = ends - np.minimum(np.searchsorted(self.keys, wanted), ends)
        taken = np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)

        def where(choice: int | None) -> str:
            row = None if choice is None else int(self.rows[taken[choice]])
            return f"{place(row)}: after {step:,} step(s)"

        states = self.keys[taken] // self.horizon
        return Policy.from_choices(
            self.mdp, states, self.actions[taken], self.probabilities[taken], where
        )
