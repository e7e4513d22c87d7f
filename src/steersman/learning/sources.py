"""Where a learner's episodes come from: one of our models, compiled, or a Gymnasium environment.

A learner has `begin(state)`, which returns a pair, and `observe(reward, state, ended, cut)`, which
learns from a step and returns the next pair. Both sources call just those. A source that is
`counting` keeps the `transitions` of each run.
"""

import math
from array import array
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask, as_indices
from steersman.core.compiled import Compiled, live, read
from steersman.core.errors import InputError, listed, quoted
from steersman.core.jit import kernel
from steersman.core.progress import Progress
from steersman.core.streams import Random
from steersman.core.threads import even_shares, in_parallel
from steersman.learning.masks import ActionMasks
from steersman.learning.sampling import Simulator
from steersman.learning.transitions import ENDED, OutcomeCounts, Transitions
from steersman.models.base import Model
from steersman.models.names import Names
lazy from steersman.formats.gym import known_masks, made, read_environment

STEPS_AT_ONCE = 5_000_000  # between chances for Ctrl-C
MAX_PAIRS = 50_000_000


class Learner(Compiled):
    def __init__(self, state_ptr: Indices, discount: float, horizon: int) -> None:
        self.state_ptr = state_ptr
        self.discount = discount
        self.horizon = horizon
        self.rng = Random()
        self.episode, self.step = 0, 0  # the episodes begun, and the steps taken in this one
        # If `masked`, only the actions in `mask` are available in the state just reached.
        self.masked, self.mask = False, np.ones(np.diff(state_ptr).max(), np.bool_)

    def random_action(self, actions: int) -> int:
        """Uniform over those that are available, of a state that has so many."""
        action = self.rng.integers(actions)
        while self.masked and not self.mask[action]:
            action = self.rng.integers(actions)
        return action

    def begin(self, state: int) -> int:
        raise NotImplementedError

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        raise NotImplementedError


class Episodes(NamedTuple):
    """[runs, episodes]"""

    rewards: Floats  # their plain sum
    cut_off: Mask


class ModelSource:
    """Episodes end in `terminal`, by default the model's."""

    step_budget = 500_000_000  # about 20 seconds
    time_limit = math.inf

    def __init__(self, model: Model, terminal: Mask | None = None, counting: bool = False) -> None:
        self.model: Model | None = model
        self.states, self.n_states = model.states, model.n_states
        self.state_ptr = model.dynamics.state_ptr
        self._simulator = Simulator(model, terminal)
        self.is_terminal = self._simulator.terminal
        self.is_endless = not self.is_terminal.any()
        self._counted = model.dynamics if counting else None
        self.transitions: list[Transitions] = []

    def teach(
        self, learners: Sequence[Learner], seed: int, out: Episodes, progress: Progress
    ) -> None:
        simulators, total = [live(self._simulator)[0] for _ in learners], out.rewards.shape[1]
        done, steps = [0] * len(learners), STEPS_AT_ONCE // len(learners)
        drawn = [OutcomeCounts.empty(self._counted) for _ in learners]

        def teach(start: int, stop: int) -> None:
            for run in range(start, stop):
                left = out.rewards[run, done[run] :], out.cut_off[run, done[run] :]
                done[run] += _teach(learners[run], simulators[run], steps, *left, drawn[run])

        for run, (learner, simulator) in enumerate(zip(learners, simulators, strict=True)):
            _seed(learner.rng, seed, 2 * run)
            _seed(simulator.rng, seed, 2 * run + 1)
        while min(done) < total:
            progress.bar(min(done), total, "episodes")
            in_parallel(teach, even_shares(len(learners), 10**9))
        if self._counted:
            self.transitions = [run.transitions(self._counted, self.is_terminal) for run in drawn]


class GymSource:
    """Every possible observation is a state, and has every action that its mask allows."""

    step_budget = 20_000_000  # a few minutes
    is_endless = False  # as far as is known

    def __init__(
        self, env: Any, act: Callable[[Any], Any] | None = None, counting: bool = False
    ) -> None:
        self.env, self.act = env, act
        self.time_limit = getattr(getattr(env, "spec", None), "max_episode_steps", None) or math.inf
        self._counting, self._steps = counting, array("d")
        self.transitions: list[Transitions] = []
        self._ranges = _ranges(env.observation_space)
        self.actions, *others = _ranges(env.action_space)
        n = math.prod(map(len, self._ranges))
        if others or n * len(self.actions) > MAX_PAIRS:
            raise InputError(
                f"the environment needs one Discrete action, and at most {MAX_PAIRS:,} pairs"
            )
        self.state_ptr = as_indices(np.arange(n + 1) * len(self.actions))
        self.n_states, self.is_terminal = n, np.zeros(n, np.bool_)
        self._masks, self._starts = ActionMasks(n, len(self.actions)), np.zeros(n + 1)

    @cached_property
    def states(self) -> Names:
        if hasattr(self.env.observation_space, "n"):
            return Names.given("state", self._ranges[0])
        return Names("state", tuple(product(*self._ranges)))

    @cached_property
    def available(self) -> Mask:
        """By state and action, what a policy may take, as the episodes have shown."""
        return self._masks.available(known_masks(self.env) if self._masks.given else None)

    @cached_property
    def model(self) -> Model | None:
        """If the environment has a table, and nothing changes what it means."""
        undecided = ~self._masks.seen & ~self.available.any(1)

        def keep(s: int, action: int) -> bool:
            return bool(undecided[s] or self.available[s, self.actions.index(action)])

        try:
            model = read_environment(self.env, keep=keep)
        except InputError, IndexError:  # it has no table, or none of these observations
            return None
        if self.states != range(model.n_states - 1):
            return None
        knows_start = hasattr(getattr(self.env, "unwrapped", self.env), "initial_state_distrib")
        return model if knows_start else model.with_start(self._starts / self._starts.sum())

    def teach(
        self, learners: Sequence[Learner], seed: int, out: Episodes, progress: Progress
    ) -> None:
        for run, learner in enumerate(learners):
            _seed(learner.rng, seed, 2 * run)
            self.env.reset(seed=int(np.random.SeedSequence([seed, run]).generate_state(1)[0]))
            for episode in range(out.rewards.shape[1]):
                progress.bar(run * out.rewards.shape[1] + episode, out.rewards.size, "episodes")
                out.rewards[run, episode], out.cut_off[run, episode] = self._episode(learner)
            if self._counting:
                self.transitions.append(Transitions.of_steps(np.reshape(self._steps, (-1, 4))))
                self._steps = array("d")

    def _episode(self, learner: Learner) -> tuple[float, bool]:
        (observation, info), total, cut = self.env.reset(), 0.0, False
        state = self._number(observation)
        self._starts[state] += 1
        ended, left = not self._enter(learner, state, info), read(learner.horizon)
        pair = -1 if ended else _begin(learner, state)
        while not (ended or cut):
            action = self._action(learner, pair, observation)
            observation, reward, ended, truncated, info = self.env.step(action)
            if not math.isfinite(reward := float(reward)):
                raise InputError(f"the environment paid {reward}")
            before, state, left = state, 0 if ended else self._number(observation), left - 1
            ended = bool(ended) or not self._enter(learner, state, info)
            self._record(before, action, ENDED if ended else state, reward)
            total, cut = total + reward, not ended and bool(truncated or not left)
            pair = _observe(learner, reward, state, ended, cut)
        return total, cut

    def _record(self, state: int, action: Any, successor: int, reward: float) -> None:
        if self._counting:
            pair = state * len(self.actions) + int(action) - self.actions.start
            self._steps.extend((state, pair, successor, reward))

    def _enter(self, learner: Any, state: int, info: Any) -> bool:
        """Gives the learner the state's mask. Returns False if no action is available."""
        mask = self._masks.record(state, info)
        if not self._masks.given:
            return True
        learner.masked[0], learner.mask[:] = True, mask
        return bool(np.count_nonzero(mask))

    def _action(self, learner: Learner, pair: int, observation: Any) -> Any:
        if self.act is None:
            return self.actions[pair % len(self.actions)]
        action = self.act(observation)
        if self._masks.given and action not in compress(self.actions, learner.mask):
            raise InputError(
                f"the policy takes {quoted(action)} at the observation {quoted(observation)},"
                f' where info["action_mask"] allows {listed(compress(self.actions, learner.mask))}'
            )
        return action

    def _number(self, observation: Any) -> int:
        number = 0
        try:
            for part, values in zip(_flat(observation), self._ranges, strict=True):
                number = number * len(values) + values.index(part)
        except ValueError:
            raise InputError(f"the observation {quoted(observation)} is not in its space") from None
        return number


type Source = ModelSource | GymSource


def is_environment(source: object) -> bool:
    return hasattr(source, "observation_space") or (
        isinstance(source, str) and source[:4] == "gym:"
    )


def environment(source: Any) -> Any:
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
def _teach(
    learner: Learner,
    simulator: Simulator,
    steps: int,
    rewards: Floats,
    cut_off: Mask,
    drawn: OutcomeCounts,
) -> int:
    """Whole episodes, until they have taken over so many steps. Returns how many."""
    for episode in range(len(rewards)):
        state, total, cut = simulator.begin(), 0.0, False
        ended = simulator.ends(state)
        pair = -1 if ended else learner.begin(state)
        while not (ended or cut):
            state, reward = simulator.step(pair)
            if len(drawn.counts):
                drawn.counts[drawn.offsets[pair] + simulator.outcome] += 1
            ended, steps = simulator.ends(state), steps - 1
            total, cut = total + reward, not ended and learner.step + 1 == learner.horizon
            pair = learner.observe(reward, state, ended, cut)
        rewards[episode], cut_off[episode] = total, cut
        if steps < 0:
            return episode + 1
    return len(rewards)
