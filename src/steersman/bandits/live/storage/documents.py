"""A whole agent as JSON."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from steersman.bandits.live.decisions import Decision, Row
from steersman.bandits.live.state import State
from steersman.bandits.live.storage import migration
from steersman.bandits.live.storage.snapshot import (
    VERSION,
    Snapshot,
    check_version,
    refusing_damage,
)
from steersman.bandits.policy import Policy
from steersman.core import checks


def to_json(snapshot: Snapshot, rows: Iterable[Row], keep: int) -> str:
    learnt = {name: _listed(array) for name, array in snapshot.arrays.items()}
    head = {"format": "steersman agent", "version": VERSION, "keep": keep}
    return json.dumps(head | snapshot.header | {"learnt": learnt, "decisions": list(rows)})


def from_json(text: str | bytes, given: Policy | None) -> tuple[State, list[Decision], int]:
    """The state, the decisions, and how many of those to keep."""
    with refusing_damage("this is not a saved agent"):
        saved = json.loads(text)
        check_version(saved["version"], "the agent")
        rows = [Row(*row) for row in saved["decisions"]]
        if saved["version"] == VERSION:
            state = Snapshot(saved, saved["learnt"]).state(given)
        else:
            read = migration.json_reader(saved["learnt"])
            state = migration.migrated(saved["facts"], read, lambda _: rows, given)
        decisions = list(map(state.decision, rows))
        for offer in {decision.offer for decision in decisions}:
            if not np.isin(offer.numbers, state.active.arms).all():
                raise ValueError("a decision has no such arm")
        return state, decisions, checks.whole("keep", saved["keep"])


def _listed(array: np.ndarray) -> Any:
    """Strict JSON has no infinity."""
    finite = np.isfinite(array)
    return (
        array if finite.all() else np.where(finite, array.astype(object), array.astype(str))
    ).tolist()
