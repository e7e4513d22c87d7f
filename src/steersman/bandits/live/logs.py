"""Logs of decisions: an agent's own, or any table."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.core.arrays import Floats, Integers, first
from steersman.core.errors import quoted
from steersman.core.tables import Column, Table, read_table
from steersman.formats.bandit_tables import feature

_ALIASES = {
    "arm": "action item item_id variant choice",
    "reward": "click clicked converted r",
    "probability": "propensity propensity_score pscore prob p",
}
_OWN = "among", "context", "reward_range", "learnt"  # the columns that only an agent's log has


@dataclass(frozen=True)
class Decisions:
    table: Table
    arms: list[Any]  # those that were chosen
    arm: Integers
    reward: Floats  # NaN while it is awaited
    probability: Floats
    contexts: Floats | None
    offers: list[list[Any]]  # the distinct lists of available arms, if the log has them
    offer: Integers
    reward_range: tuple[float, float] | None

    def in_learning_order(self) -> Integers:
        """The rows that have a reward."""
        rows = np.flatnonzero(~np.isnan(self.reward))
        return rows[np.argsort(self.table.numbers("learnt", 0.0)[rows], kind="stable")]


def read_decisions(
    source: Any,
    needs_probability: bool = True,
    *,
    context: Sequence[str] = (),
    sheet: str | None = None,
    **named: str,
) -> Decisions:
    source = source.log() if hasattr(source, "warm_up") else source
    features = {
        f"feature {quoted(name)}": name
        for name in ([context] if isinstance(context, str) else context)
    }
    columns = [
        Column(name, aliases, name != "probability" or needs_probability, name != "arm")
        for name, aliases in _ALIASES.items()
    ]
    columns += [Column(name, required=False, numeric=name == "learnt") for name in _OWN]
    columns += [Column(name) for name in features]
    table = read_table(
        source, columns, {key: own for key, own in named.items() if own != key} | features, sheet
    )
    own = "among" in table and "learnt" in table
    arms, (arm,) = table.names("arm")
    reward, chance = table.numbers("reward", missing=own), table.numbers("probability", 1.0)
    if (row := first(~((chance > 0) & (chance <= 1)))) is not None:
        raise table.error(
            row, f"the probability is {chance[row]:g}, but must be above 0 and at most 1"
        )
    if (row := first(~(abs(reward) < 1e100) & ~table.empty("reward"))) is not None:
        raise table.error(row, f"the reward is {reward[row]}")
    offers, offer = _lists(table, "among") if own else ([], np.zeros(len(arm), np.uint32))
    limits = _lists(table, "reward_range")[0][0] if own and "reward_range" in table else None
    span = None if not limits else (float(limits[0]), float(limits[-1]))
    return Decisions(
        table, arms, arm, reward, chance, _contexts(table, list(features), own), offers, offer, span
    )


def _contexts(table: Table, features: list[str], own: bool) -> Floats | None:
    if features:
        return np.hstack([feature(table, name) for name in features])
    if not own or "context" not in table or table.empty("context").any():
        return None
    lists, codes = _lists(table, "context")
    try:
        return np.array(lists, float)[codes]
    except (ValueError, TypeError):
        raise table.error(None, "the contexts must be lists of numbers, of one length") from None


def _lists(table: Table, column: str) -> tuple[list[Any], Integers]:
    texts, (codes,) = table.names(column)
    lists = []
    for code, text in enumerate(texts):
        try:
            lists.append(list(json.loads(str(text))))
        except (ValueError, TypeError, RecursionError):
            raise table.error(
                first(codes == code), f"the {column} {quoted(text)} is not a list"
            ) from None
    return lists, codes
