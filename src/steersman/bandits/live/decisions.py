"""One decision of a live agent."""

import functools
import json
from typing import Any, NamedTuple

import numpy as np

from steersman.bandits.live import contexts
from steersman.core.arrays import Integers, Mask

#: The reward, whether it is a default, and how many had been learnt with it: in all, and of its arm
type Outcome = tuple[float | None, bool, float, float]
AWAITED: Outcome = None, False, 0.0, 0.0


class Row(NamedTuple):
    """A decision as it is stored."""

    id: int
    time: float
    arm: int  # its number
    probability: float
    context: str | None
    among: str
    reward: float | None
    defaulted: int
    learnt: int
    arm_learnt: int | None = None


class Offer:
    """The arms that were available: a mask over the numbers of some arms."""

    def __init__(self, arms: Integers, mask: Mask) -> None:
        self.arms, self.mask = arms, mask

    @property
    def numbers(self) -> Integers:
        return self.arms[self.mask]

    @functools.cached_property
    def text(self) -> str:
        """Runs of numbers, as in "0:4,7:8", so that arms long retired take no room."""
        runs = np.split(numbers := self.numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
        return ",".join(f"{run[0]}:{run[-1] + 1}" for run in runs)

    @staticmethod
    @functools.lru_cache(256)
    def parsed(text: str) -> Offer:
        """From its `text` or, as in format version 1, from a 0 or a 1 for each arm."""
        if ":" in text:
            runs = [np.arange(*map(int, run.split(":"))) for run in text.split(",")]
            numbers = np.concatenate(runs)
        else:
            numbers = np.flatnonzero([flag == "1" for flag in text])
        return Offer(numbers, np.ones(len(numbers), np.bool_))


class Decision:
    """Show `arm`, and send its reward with `id`."""

    __slots__ = "_chance", "arm", "context", "id", "number", "offer", "outcome", "time"

    def __init__(
        self,
        id: int,
        time: float,
        number: int,
        arm: Any,
        chance: Any,
        context: contexts.Context | None,
        offer: Offer,
    ) -> None:
        self.id, self.time, self.number, self.arm = id, time, number, arm
        self._chance, self.context, self.offer, self.outcome = chance, context, offer, AWAITED

    @property
    def probability(self) -> float:
        """The chance that this arm had. For Thompson sampling it is computed on demand."""
        chance = self._chance
        if not isinstance(chance, float):
            place = self.offer.arms.searchsorted(self.number)
            # An arm that was drawn had some chance, though quadrature may not see it.
            self._chance = chance = max(float(chance.chance_of_best(self.offer.mask)[place]), 1e-12)
        return chance

    def row(self, outcome: Outcome | None = None) -> Row:
        """As a store keeps it, with the outcome that it has or once had."""
        given = self.context.tolist() if isinstance(self.context, np.ndarray) else self.context
        context = None if given is None else json.dumps(given)
        reward, defaulted, learnt, arm_learnt = outcome or self.outcome
        made = self.id, self.time, self.number, self.probability, context, self.offer.text
        return Row(*made, reward, int(defaulted), int(learnt), int(arm_learnt))

    @classmethod
    def of_row(cls, row: Row, arm: Any) -> Decision:
        """From a `row`, and the name of its arm."""
        context = None if row.context is None else contexts.checked(json.loads(row.context))
        chance, offer = float(row.probability), Offer.parsed(row.among)
        decision = cls(row.id, row.time, row.arm, arm, chance, context, offer)
        reward = None if row.reward is None else float(row.reward)
        counts = float(row.learnt), float(row.arm_learnt or 0)
        decision.outcome = reward, bool(row.defaulted), *counts
        return decision

    def __repr__(self) -> str:
        return f"Decision(id={self.id}, arm={self.arm!r}, probability={self.probability:.6g})"
