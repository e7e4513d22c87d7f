"""One decision of a live agent."""

import json
from typing import Any

import numpy as np

from steersman.bandits.live import contexts
from steersman.core.arrays import Mask


class Decision:
    """Show `arm`, and send its reward with `id`."""

    __slots__ = (
        "_chance",
        "among",
        "arm",
        "context",
        "defaulted",
        "id",
        "index",
        "learnt",
        "reward",
        "time",
    )

    def __init__(
        self,
        id: int,
        time: float,
        index: int,
        arm: Any,
        chance: Any,
        context: contexts.Context | None,
        among: Mask,
    ) -> None:
        self.id, self.time, self.index, self.arm = id, time, index, arm
        self._chance, self.context, self.among = chance, context, among
        self.reward: float | None = None
        self.defaulted, self.learnt = False, 0.0

    @property
    def probability(self) -> float:
        """The chance that this arm had. For Thompson sampling it is computed on demand."""
        chance = self._chance
        if not isinstance(chance, float):
            # An arm that was drawn had some chance, though quadrature may not see it.
            self._chance = chance = max(float(chance.chance_of_best(self.among)[self.index]), 1e-12)
        return chance

    def row(self) -> tuple[Any, ...]:
        """As a store keeps it."""
        given = self.context.tolist() if isinstance(self.context, np.ndarray) else self.context
        context = None if given is None else json.dumps(given)
        among = "".join("01"[allowed] for allowed in self.among.tolist())
        settled = self.reward, int(self.defaulted), int(self.learnt)
        return self.id, self.time, self.index, self.probability, context, among, *settled

    @classmethod
    def of_row(cls, row: Any, arms: list[Any]) -> Decision:
        """From a `row`, and the names of the arms."""
        id, time, index, chance, context, among, reward, defaulted, learnt = row
        context = None if context is None else contexts.checked(json.loads(context))
        among = np.frombuffer(among.encode(), np.uint8) == ord("1")
        decision = cls(id, time, index, arms[index], float(chance), context, among)
        decision.reward, decision.defaulted = reward, bool(defaulted)
        decision.learnt = float(learnt)
        return decision

    def __repr__(self) -> str:
        return f"Decision(id={self.id}, arm={self.arm!r}, probability={self.probability:.6g})"
