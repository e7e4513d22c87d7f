"""The models of `steersman.examples`, and the one way in which they are put together."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from steersman.core.errors import InputError, quoted
from steersman.models.draft import Draft
from steersman.models.model import MDP
from steersman.models.names import Names


def tabulate(
    states: Iterable[Hashable] | int,
    actions: Iterable[Hashable] | int,
    *outcomes: Any,
    **options: Any,
) -> MDP:
    """From arrays (state, action, next state, probability, reward) that broadcast together."""
    s, a, successor, p, reward = (column.ravel() for column in np.broadcast_arrays(*outcomes))
    columns = s, a, successor, p.astype(float), reward.astype(float)
    draft = Draft.of_outcomes(_names("state", states), _names("action", actions), columns)
    return MDP.from_draft(draft, **options)


def at_least(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < least:
            raise InputError(f"{name} must be a whole number from {least} up, not {quoted(size)}")


def _names(kind: str, names: Iterable[Hashable] | int) -> Names:
    return (
        Names.given(kind, names) if isinstance(names, Iterable) else Names.given(kind, None, names)
    )
