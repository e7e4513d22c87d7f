"""Gymnasium's tables as models, and models as Gymnasium's environments."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steersman.core.errors import InputError, quoted
from steersman.models.base import Model
from steersman.models.draft import Draft
from steersman.models.model import MDP
from steersman.models.names import Names
from steersman.models.selection import ENDED_IN

try:
    import gymnasium
except ImportError:
    raise InputError("this needs Gymnasium: pip install gymnasium") from None


def read_environment(env: Any) -> MDP:
    env = made(env) if isinstance(env, str) else env
    inner = getattr(env, "unwrapped", env)
    table = getattr(inner, "P", inner)
    if not isinstance(table, dict | list):
        raise InputError(f"{quoted(env)} has no table P of its transitions")
    if getattr(inner, "fickle_passenger", False):
        raise InputError("Taxi's table leaves out the fickle passenger, so it is not the model")
    n, columns = len(table), _outcomes(table)
    state, action, successor, ended = (columns[i].astype(np.int64) for i in (0, 1, 3, 5))
    if ((successor < 0) | (successor >= n))[ended == 0].any() or (action < 0).any():
        raise InputError(f"the table's states must be numbered from 0 to {n - 1}")
    draft = Draft.of_outcomes(
        Names("state", range(n + 1)),
        Names("action", range(action.max() + 1)),
        (state, action, np.where(ended, n, successor), columns[2], columns[4]),
    )
    labels = {ENDED_IN: np.isin(np.arange(n + 1), successor[ended > 0])}
    start = getattr(inner, "initial_state_distrib", None)
    model = MDP.from_draft(replace(draft, notes=_ignored_wrappers(env), labels=labels))
    return model if start is None else model.with_start(np.append(start, 0.0))


def made(name: str) -> Any:
    if name not in gymnasium.registry:  # `make` would import whatever comes before a colon
        tabular = [
            key for key, spec in gymnasium.registry.items() if "toy_text" in str(spec.entry_point)
        ]
        raise InputError(f"Gymnasium has no {quoted(name)}; it has {', '.join(tabular)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"{name}: {error}") from None


def _outcomes(table: Any) -> np.ndarray:
    """The columns state, action, probability, next state, reward, terminated."""
    try:
        rows = [
            (s, a, *outcome)
            for s in range(len(table))
            for a, outcomes in (
                table[s].items() if isinstance(table[s], dict) else enumerate(table[s])
            )
            for outcome in outcomes
        ]
        return np.array(rows, float).reshape(len(rows) or -2, 6).T
    except (KeyError, TypeError, ValueError):
        raise InputError(
            "P[s][a] must list (probability, next state, reward, terminated), for s from 0"
        ) from None


def _ignored_wrappers(env: Any) -> tuple[str, ...]:
    changing = gymnasium.RewardWrapper, gymnasium.ActionWrapper, gymnasium.ObservationWrapper
    notes: tuple[str, ...] = ()
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, changing):
            notes += (f"the model is of the environment itself, without {type(env).__name__}",)
        env = env.env
    return notes


class ModelEnv(gymnasium.Env[int, int]):
    """Observations and actions are positions in `model.states` and `model.actions`.

    `info["action_mask"]` marks the available actions. Gymnasium lets an agent take any, so another
    one counts as the first that is available; `info["action"]` says which was taken.
    """

    def __init__(self, model: Model) -> None:
        self.model = model.with_reward(None)
        self.observation_space = gymnasium.spaces.Discrete(model.n_states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(len(model.actions) or 1)  # type: ignore[assignment]
        self.initial_state_distrib, self._state = model.start, -1
        self._actions = (
            model.pair_actions if isinstance(model, MDP) else np.zeros(model.n_pairs, int)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._draw(self._starts)
        return self._state, {"action_mask": self._mask()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state < 0:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self.action_space.contains(action):
            raise InputError(f"{quoted(action)} is not in {self.action_space}")
        pairs, reward = self._pairs(self._state), 0.0
        if pairs:
            pair = pairs[int(np.argmax(self._actions[pairs.start : pairs.stop] == action))]
            chances, successors, rewards = self.model.dynamics.outcomes(pair)
            k = self._draw(np.cumsum(chances))
            self._state, reward, action = int(successors[k]), float(rewards[k]), self._actions[pair]
        info = {"action_mask": self._mask(), "action": int(action)}
        return self._state, reward, not self._pairs(self._state), False, info

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:  # noqa: N802
        """The table, as Gymnasium's own environments have it."""

        def listed(pair: int) -> list[tuple[float, int, float, bool]]:
            chances, successors, rewards = self.model.dynamics.outcomes(pair)
            columns = chances, successors, rewards, self.model.is_terminal[successors]
            return list(zip(*(column.tolist() for column in columns), strict=True))

        states = range(self.model.n_states)
        return {
            s: {int(self._actions[pair]): listed(pair) for pair in self._pairs(s)} for s in states
        }

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.model.start)

    def _pairs(self, state: int) -> range:
        return range(*self.model.dynamics.state_ptr[state : state + 2])

    def _draw(self, cumulative: np.ndarray) -> int:
        return int(np.searchsorted(cumulative, self.np_random.random() * cumulative[-1], "right"))

    def _mask(self) -> np.ndarray:
        mask, pairs = np.zeros(len(self.model.actions) or 1, np.int8), self._pairs(self._state)
        mask[self._actions[pairs.start : pairs.stop]] = 1
        return mask
