"""A live agent's policy in memory: what it has learnt, and how that is saved and grown."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numba import float64, int64

from steersman.bandits.policy import Policy, ThompsonPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core import user_code
from steersman.core.compiled import Compiled, live
from steersman.core.jit import kernel

REFUSED = -1.0


class _Seat(Compiled):
    def __init__(self, policy: Policy, problem: Problem, seed: int) -> None:
        self.policy, self.turn, self.seed = policy.prepared(problem), Turn(problem), seed
        self.draws = isinstance(policy, ThompsonPolicy)
        # For each arm: its rewards, their sum, their squares about the first of all, those that
        # are not 0 or 1, and those awaited.
        self.tallies = np.zeros((5, problem.arms))
        self.first, self.lowest, self.learnt = 0.0, 0.0, 0.0

    def count(self, arm: int, reward: float, times: float) -> None:
        self.first = self.first if self.learnt else reward
        terms = 1.0, reward, (reward - self.first) ** 2, float(reward * (1 - reward) != 0), -1.0
        for row, term in enumerate(terms):
            self.tallies[row, arm] += times * term


class Mind:
    def __init__(self, policy: Policy, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.seat, self.memory = live(_Seat(policy, problem, seed))
        self.turn, self.policy = self.seat.turn, self.seat.policy
        # Straight into the compiled code: Numba's search for it would cost more than the work.
        with user_code.explaining(type(policy).__name__):
            self.choose = _choose.compile((self.seat._numba_type_, int64))  # type: ignore[attr-defined]
            self.learn = _learn.compile((self.seat._numba_type_, int64, int64, float64, float64))  # type: ignore[attr-defined]

    def unlearn(self, t: int, arm: int, reward: float, probability: float, learnt: float) -> None:
        _unlearn(self.seat, t, arm, reward, probability, learnt)

    @cached_property
    def fields(self) -> dict[str, np.ndarray]:
        """Views of all that it has learnt, by name."""
        return dict(_fields(self.seat, "", self.memory))

    @cached_property
    def layout(self) -> dict[str, tuple[int, str]]:
        """Where each field begins in `memory`, and its type."""
        start = self.memory.ctypes.data
        return {name: (x.ctypes.data - start, x.dtype.str) for name, x in self.fields.items()}

    def restore(self, layout: dict[str, Any], memory: bytes) -> None:
        for name, field in self.fields.items():
            start, kind = layout[name]
            field[...] = np.frombuffer(memory, kind, field.size, start).reshape(field.shape)

    def adopt(self, old: Mind) -> None:
        """Take over from a mind with fewer arms or features."""
        for name, known in old.fields.items():
            if name in self.fields:
                self.fields[name][tuple(map(slice, known.shape))] = known
        self.policy.welcome(old.problem.arms, self.problem)


def _fields(owner: Compiled, prefix: str, memory: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in sorted(vars(owner).items()):
        if isinstance(value, Compiled) and hasattr(value, "_values"):
            yield from _fields(value, f"{prefix}{name}.", memory)
        elif isinstance(value, np.ndarray) and np.may_share_memory(value, memory):
            yield prefix + name, value


@kernel
def _choose(seat: _Seat, t: int) -> tuple[int, float]:
    """The arm, and its probability unless that takes quadrature. Each turn has its own stream."""
    turn, policy = seat.turn, seat.policy
    turn.t = t
    turn.rng.seed(seat.seed, t)
    arm = policy.choose(turn)
    if not turn.allows(arm):
        return -1, math.nan
    seat.tallies[4, arm] += 1
    if seat.draws:
        return arm, math.nan
    before, total = turn.rng.state, policy.weigh(turn)
    return arm, turn.scores[arm] / total if turn.rng.state == before else REFUSED


@kernel
def _learn(seat: _Seat, t: int, arm: int, reward: float, probability: float) -> float:
    """Returns how many rewards have been learnt."""
    if not seat.policy.accepts(reward):
        return REFUSED
    seat.turn.t, seat.turn.probability = t, probability
    seat.policy.learn(arm, reward, seat.turn)
    seat.count(arm, reward, 1.0)
    seat.lowest, seat.learnt = min(seat.lowest, reward), seat.learnt + 1
    return seat.learnt


@kernel
def _unlearn(
    seat: _Seat, t: int, arm: int, reward: float, probability: float, learnt: float
) -> None:
    seat.turn.t, seat.turn.probability = t, probability
    seat.policy.unlearn(arm, reward, seat.turn, seat.learnt - learnt)
    seat.count(arm, reward, -1.0)
