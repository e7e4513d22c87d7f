"""Where a learner's episodes come from: one of our models, compiled, or a Gymnasium environment.

A learner has `begin(state)`, which returns a pair, and `observe(reward, state, ended, cut)`, which
learns from a step and returns the next pair. Both sources call just those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask, as_indices
from steersman.core.compiled import Compiled, live, read
from steersman.core.errors import InputError, quoted
from steersman.core.jit import kernel
from steersman.core.progress import Progress
from steersman.core.streams import Random
from steersman.core.threads import even_shares, in_parallel
from steersman.learning.sampling import Simulator
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.names import Names

STEPS_AT_ONCE = 5_000_000  # between chances for Ctrl-C
MAX_PAIRS = 50_000_000


class Learner(Compiled):
    def __init__(self, state_ptr: Indices, discount: float, horizon: int) -> None:
        self.state_ptr = state_ptr
        self.discount = discount
        self.horizon = horizon
        self.rng = Random()
        self.episode, self.step = 0, 0  # the episodes begun, and the steps taken in this one

    def begin(self, state: int) -> int:
        raise NotImplementedError

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        raise NotImplementedError


class Episodes(NamedTuple):
    """[runs, episodes]"""

    rewards: Floats  # their plain sum
    cut_off: Mask


class ModelSource:
    def __init__(self, model: Model) -> None:
        self.model: Model | None = model
        self.states = model.states
        self.state_ptr = model.dynamics.state_ptr
        self._simulator = Simulator(model)

    def teach(
        self, learners: Sequence[Learner], seed: int, out: Episodes, progress: Progress
    ) -> None:
        simulators, total = [live(self._simulator)[0] for _ in learners], out.rewards.shape[1]
        horizon, shares = read(learners[0].horizon), even_shares(len(learners), 10**9)
        batch = max(STEPS_AT_ONCE // (horizon * len(learners)), 1)

        def teach(episodes: slice, start: int, stop: int) -> None:
            for run in range(start, stop):
                parts = out.rewards[run, episodes], out.cut_off[run, episodes]
                _teach(learners[run], simulators[run], *parts)

        for run, (learner, simulator) in enumerate(zip(learners, simulators, strict=True)):
            _seed(learner.rng, seed, 2 * run)
            _seed(simulator.rng, seed, 2 * run + 1)
        for done in range(0, total, batch):
            progress.bar(done, total, "episodes")
            in_parallel(teach, shares, slice(done, done + batch))


class GymSource:
    """Every possible observation is a state, and has every action."""

    def __init__(self, env: Any, act: Callable[[Any], Any] | None = None) -> None:
        self.env, self.act = env, act
        self._ranges = _ranges(env.observation_space)
        self.actions, *others = _ranges(env.action_space)
        n = math.prod(map(len, self._ranges))
        if others or n * len(self.actions) > MAX_PAIRS:
            raise InputError(
                f"the environment needs one Discrete action, and at most {MAX_PAIRS:,} pairs"
            )
        self.state_ptr = as_indices(np.arange(n + 1) * len(self.actions))

    @cached_property
    def states(self) -> Names:
        if hasattr(self.env.observation_space, "n"):
            return Names.given("state", self._ranges[0])
        return Names("state", tuple(product(*self._ranges)))

    @cached_property
    def model(self) -> Model | None:
        """If the environment has a table, and no wrapper changes what it means."""
        with suppress(InputError):
            model = MDP.from_gymnasium(self.env)
            return None if model.notes else model
        return None

    def teach(
        self, learners: Sequence[Learner], seed: int, out: Episodes, progress: Progress
    ) -> None:
        for run, learner in enumerate(learners):
            _seed(learner.rng, seed, 2 * run)
            self.env.reset(seed=int(np.random.SeedSequence([seed, run]).generate_state(1)[0]))
            for episode in range(out.rewards.shape[1]):
                progress.bar(run * out.rewards.shape[1] + episode, out.rewards.size, "episodes")
                out.rewards[run, episode], out.cut_off[run, episode] = self._episode(learner)

    def _episode(self, learner: Learner) -> tuple[float, bool]:
        observation, total, width = self.env.reset()[0], 0.0, len(self.actions)
        pair, ended, cut = _begin(learner, self._number(observation)), False, False
        for left in range(read(learner.horizon) - 1, -1, -1):
            action = self.actions[pair % width] if self.act is None else self.act(observation)
            observation, reward, ended, cut, _ = self.env.step(action)
            if not math.isfinite(reward := float(reward)):
                raise InputError(f"the environment paid {reward}")
            total, cut = total + reward, not ended and bool(cut or not left)
            pair = _observe(
                learner, reward, 0 if ended else self._number(observation), bool(ended), cut
            )
            if ended or cut:
                break
        return total, cut

    def _number(self, observation: Any) -> int:
        number = 0
        try:
            for part, values in zip(_flat(observation), self._ranges, strict=True):
                number = number * len(values) + values.index(part)
        except ValueError:
            raise InputError(f"the observation {quoted(observation)} is not in its space") from None
        return number


Source: TypeAlias = ModelSource | GymSource


def is_environment(source: object) -> bool:
    return hasattr(source, "observation_space") or (
        isinstance(source, str) and source[:4] == "gym:"
    )


def environment(source: Any) -> Any:
    from steersman.formats.gym import made

    return made(source[4:]) if isinstance(source, str) else source


def _ranges(space: Any) -> list[range]:
    kind = type(space).__name__
    if kind == "Tuple":
        return [values for part in space.spaces for values in _ranges(part)]
    if kind not in ("Discrete", "MultiDiscrete"):
        raise InputError(
            f"a table cannot hold {quoted(space)}; it needs Discrete spaces or Tuples of them"
        )
    sizes = np.ravel(space.n if kind == "Discrete" else space.nvec).tolist()
    return [
        range(low, low + n) for low, n in zip(np.ravel(space.start).tolist(), sizes, strict=True)
    ]


def _flat(observation: Any) -> list[int]:
    if isinstance(observation, tuple | list) or np.ndim(observation):
        return [number for part in observation for number in _flat(part)]
    return [int(observation)]


@kernel
def _seed(rng: Random, seed: int, stream: int) -> None:
    rng.seed(seed, stream)


@kernel
def _begin(learner: Learner, state: int) -> int:
    return learner.begin(state)


@kernel
def _observe(learner: Learner, reward: float, state: int, ended: bool, cut: bool) -> int:
    return learner.observe(reward, state, ended, cut)


@kernel
def _teach(learner: Learner, simulator: Simulator, rewards: Floats, cut_off: Mask) -> None:
    for episode in range(len(rewards)):
        state, total, cut = simulator.begin(), 0.0, False
        ended = simulator.ends(state)
        pair = -1 if ended else learner.begin(state)
        while not (ended or cut):
            state, reward = simulator.step(pair)
            ended = simulator.ends(state)
            total, cut = total + reward, not ended and learner.step + 1 == learner.horizon
            pair = learner.observe(reward, state, ended, cut)
        rewards[episode], cut_off[episode] = total, cut
