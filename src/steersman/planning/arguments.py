"""Checks on what users pass to the planner."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, as_floats, first
from steersman.core.errors import InputError, quoted
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.names import by_label
from steersman.models.policy import Policy
from steersman.models.start import is_table
from steersman.planning.bellman import Exploring
lazy from steersman.formats.value_table import read_values


def tolerance(name: str, value: Any) -> float | None:
    return None if value is None else checks.positive(name, value)


def rule(epsilon: float | None, temperature: float | None) -> Exploring:
    if epsilon and temperature is not None:
        raise InputError("give epsilon= or temperature=, not both")
    heat = 0.0 if temperature is None else checks.positive("temperature", temperature)
    return Exploring(0.0 if epsilon is None else checks.fraction("epsilon", epsilon), heat)


def a_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"expected an MDP or MRP, not {quoted(model)}; `load` reads one from a file"
        )
    return model


def a_policy(model: Model, policy: Any) -> Policy | None:
    """An MDP needs a policy, and an MRP can have none."""
    if isinstance(model, MDP):
        return Policy.of(model, policy)
    if policy is not None and not (isinstance(policy, str) and policy == "uniform"):
        raise InputError(f"an MRP has no actions, so it takes no policy, but got {quoted(policy)}")
    return None


def direction(model: Model, minimize: bool | None) -> float:
    """The sign that turns the problem into one of maximising."""
    return -1.0 if (model.costs if minimize is None else minimize) else 1.0


def state_values(model: Model, values: Any, what: str) -> Floats:
    """From a value for each state, or a mapping or a table of some. A terminal's is 0."""
    if is_table(values):
        values, _ = values_table(model, values)
    values = by_label(values, what, model.states)
    if isinstance(values, Mapping):
        positions = [model.states.index(state) for state in values]
        given, values = as_floats(list(values.values()), what), np.zeros(model.n_states)
        values[positions] = given
    return np.where(model.is_terminal, 0.0, finite(values, model.n_states, what, "state"))


def values_table(model: Model, table: Any) -> tuple[Floats, tuple[str, ...]]:
    """The value of each state, and the reader's notes."""
    return read_values(model.states, table)


def finite(values: Any, count: int, what: str, each: str) -> Floats:
    array = as_floats(values, what)
    if array.shape != (count,):
        raise InputError(f"{what} needs one number for each {each} ({count}), not {array.shape}")
    if (i := first(~np.isfinite(array))) is not None:
        raise InputError(f"{what} must be finite, but entry {i} is {array[i]}")
    return array
