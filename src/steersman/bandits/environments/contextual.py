"""Arms whose rewards depend on a context that the policy sees."""

import math
from typing import Any

import numpy as np

from steersman.bandits.environment import Environment
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import as_floats, frozen
from steersman.core.errors import InputError
from steersman.core.streams import Random
lazy from steersman.formats.bandit_tables import read_labelled


class LinearArms(Environment):
    """Arm a pays θ(a) · x plus noise. A run draws θ ~ N(0, I/features), and a turn x ~ N(0, I)."""

    arms: int = 10
    features: int = 5
    noise: float = 0.5
    reward_range = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        self.features = checks.whole("features", self.features, most=10_000)
        checks.not_negative("noise", self.noise)

    def setup(self, problem: Problem) -> None:
        self.weights = np.zeros((problem.features, problem.arms))

    def begin(self, rng: Random) -> None:
        for j in range(self.features):
            for arm in range(len(self.means)):
                self.weights[j, arm] = rng.normal() / math.sqrt(self.features)

    def advance(self, turn: Turn, rng: Random) -> None:
        self.means[:] = 0.0
        for j in range(len(turn.context)):
            turn.context[j] = x = rng.normal()
            for arm in range(len(self.means)):
                self.means[arm] += x * self.weights[j, arm]

    def pull(self, arm: int, rng: Random) -> float:
        return rng.normal(self.means[arm], self.noise)


class Labelled(Environment):
    """A labelled table as a bandit: the arms are the labels, and the right one pays `reward`.

    `rows` is an array, with `labels` a list; or a frame or a file, with `labels` the name of a
    column. Each run passes over the rows in a new order, by default once.
    """

    rows: Any
    labels: Any = "label"
    reward: float = 1.0
    benchmark = "the right label"

    def __post_init__(self) -> None:
        if isinstance(self.labels, str):
            self.source = self.rows if isinstance(self.rows, str) else None
            self.rows, self.labels, self.notes = read_labelled(self.rows, self.labels)
        self.rows = rows = frozen(as_floats(self.rows, "rows").copy())
        if rows.ndim != 2 or not rows.size or np.shape(self.labels) != (len(rows),):
            raise InputError("there must be a row of features for each label")
        for row, column in np.argwhere(~(abs(rows) < 1e100))[:1]:
            raise InputError(f"row {row}: feature {column} is {rows[row, column]}")
        try:
            names, right = np.unique(self.labels, return_inverse=True)
        except TypeError:
            raise InputError(
                "the labels must be all numbers or all text, with none missing"
            ) from None
        if names.dtype.kind == "f" and np.isnan(names).any():
            raise InputError("a label is missing")
        self.names = names.tolist()  #: the label of each arm
        self.right = frozen(right)  #: the right arm for each row
        self.arms, (self.usual_horizon, self.features) = len(names), rows.shape
        self.reward_range = 0.0, checks.positive("reward", self.reward)
        self.binary = self.reward == 1

    def setup(self, problem: Problem) -> None:
        self.order, self.labels = np.arange(len(self.rows)), None

    def advance(self, turn: Turn, rng: Random) -> None:
        """Shuffles as it goes, after Fisher and Yates."""
        order, seen = self.order, (turn.t - 1) % len(self.order)
        drawn = seen + rng.integers(len(order) - seen)
        order[seen], order[drawn] = order[drawn], order[seen]
        turn.see(self.rows[order[seen]])
        self.means[:] = 0.0
        self.means[self.right[order[seen]]] = self.reward

    def pull(self, arm: int, rng: Random) -> float:
        return float(self.means[arm])
