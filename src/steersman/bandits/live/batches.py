"""Many rewards at once."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from steersman.core.errors import InputError, quoted
lazy from steersman.formats.bandit_tables import read_rewards_by_id


class Refusal(NamedTuple):
    place: str  #: the row or the line
    id: Any
    cause: str


class Receipt(NamedTuple):
    """What became of many rewards."""

    learnt: int
    repeated: int  #: those that were sent before, and count once
    refused: list[Refusal]


def rows_of(rewards: Any, **options: Any) -> Iterator[tuple[str, Any, Any]]:
    """The place, id and reward of each row. One that cannot be read keeps its text."""
    columns = isinstance(rewards, Mapping) and any(map(_is_list, rewards.values()))
    is_frame = hasattr(rewards, "columns")
    if is_frame and not len(rewards):  # as in a quiet hour
        return
    if columns or is_frame or isinstance(rewards, str | os.PathLike):
        yield from read_rewards_by_id(rewards, **options)
        return
    if not isinstance(rewards, Iterable):
        raise InputError(
            f"rewards must be pairs of id and reward, or a table, not {quoted(rewards)}"
        )
    for row, pair in enumerate(rewards.items() if hasattr(rewards, "items") else rewards):
        if isinstance(pair, Mapping):
            pair = pair.get("id"), pair.get("reward")
        cells = list(pair) if _is_list(pair) else []
        id, reward = cells if len(cells) == 2 else (pair, None)
        yield f"row {row}", id, reward


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
