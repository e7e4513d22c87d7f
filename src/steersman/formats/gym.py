"""Gymnasium's tables as models, and models as Gymnasium's environments."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steersman.core.arrays import Mask
from steersman.core.errors import InputError, quoted
from steersman.models.base import Model
from steersman.models.draft import Draft
from steersman.models.model import MDP
from steersman.models.names import Names
from steersman.models.selection import ENDED_IN

try:
    import gymnasium
    from gymnasium.envs.toy_text import TaxiEnv
except ImportError:
    raise InputError("this needs Gymnasium: pip install gymnasium") from None


# These keep time, check, count or draw. Each passes states, actions and rewards on as they are.
_TRANSPARENT = (
    gymnasium.Wrapper,
    gymnasium.wrappers.Autoreset,
    gymnasium.wrappers.HumanRendering,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.RecordVideo,
    gymnasium.wrappers.RenderCollection,
    gymnasium.wrappers.TimeLimit,
)
_DYNAMICS = "step", "reset"
type _Keep = Callable[[int, int], bool]


def read_environment(env: Any, trust_table: bool = False, keep: _Keep = lambda s, a: True) -> MDP:
    """The model has those of the table's state-action pairs for which `keep` is true."""
    env = made(env) if isinstance(env, str) else env
    inner = getattr(env, "unwrapped", env)
    table = getattr(inner, "P", inner)
    if not isinstance(table, dict | list):
        raise InputError(f"{quoted(env)} has no table P of its transitions")
    changes = [*_opaque_wrappers(env, inner), *_overrides(inner)]
    if changes and not trust_table:
        raise InputError(
            f"the table P leaves out {changes[0]}, so it may not be this environment's model; to"
            " take it all the same, call MDP.from_gymnasium with trust_table=True"
        )
    start = getattr(inner, "initial_state_distrib", None)
    notes = [f"the model is the table P, without {change}" for change in changes]
    if start is None and table is not inner:
        notes.append("the environment has no initial_state_distrib, so the start is uniform")
    model = MDP.from_draft(replace(_draft(table, keep), notes=tuple(notes)))
    return model if start is None else model.with_start(np.append(start, 0.0))


def _draft(table: Any, keep: _Keep) -> Draft:
    n, columns = len(table), _outcomes(table, keep)
    state, action, successor, ended = (columns[i].astype(np.int64) for i in (0, 1, 3, 5))
    if ((successor < 0) | (successor >= n))[ended == 0].any() or (action < 0).any():
        raise InputError(f"the table's states must be numbered from 0 to {n - 1}")
    draft = Draft.of_outcomes(
        Names("state", range(n + 1)),
        Names("action", range(action.max() + 1)),
        (state, action, np.where(ended, n, successor), columns[2], columns[4]),
    )
    return replace(draft, labels={ENDED_IN: np.isin(np.arange(n + 1), successor[ended > 0])})


def known_masks(env: Any) -> Mask | None:
    """By state and action, from the environments that can give the mask of any state."""
    inner = getattr(env, "unwrapped", env)
    if not isinstance(inner, ModelEnv | TaxiEnv):
        return None
    return np.array([inner.action_mask(state) for state in range(len(inner.P))], np.bool_)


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


def _outcomes(table: Any, keep: _Keep) -> np.ndarray:
    """The columns state, action, probability, next state, reward, terminated."""
    try:
        rows = [
            (s, a, *outcome)
            for s in range(len(table))
            for a, outcomes in (
                table[s].items() if isinstance(table[s], dict) else enumerate(table[s])
            )
            if keep(s, a)
            for outcome in outcomes
        ]
        return np.array(rows, float).reshape(len(rows) or -2, 6).T
    except KeyError, TypeError, ValueError:
        raise InputError(
            "P[s][a] must list (probability, next state, reward, terminated), for s from 0"
        ) from None


def _opaque_wrappers(env: Any, inner: Any) -> Iterator[str]:
    """Those whose `step` or `reset` is not known to leave the problem as it is."""
    known = {getattr(wrapper, name) for wrapper in _TRANSPARENT for name in _DYNAMICS}
    while env is not inner and env is not None:
        if any(getattr(getattr(env, name), "__func__", None) not in known for name in _DYNAMICS):
            yield type(env).__name__
        env = getattr(env, "env", None)


def _overrides(inner: Any) -> Iterator[str]:
    """A table describes the first `step` and `reset` of its class, and none that replace them."""
    for name in _DYNAMICS:
        versions = [
            getattr(owner, "__name__", type(inner).__name__)
            for owner in (inner, *type(inner).__mro__)
            if owner is not gymnasium.Env and name in getattr(owner, "__dict__", ())
            if not getattr(vars(owner)[name], "__isabstractmethod__", False)
        ]
        yield from (f"{owner}.{name}" for owner in versions[:-1])
    if getattr(inner, "fickle_passenger", False):
        yield "the fickle passenger"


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
        return self._state, {"action_mask": self.action_mask(self._state)}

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
        info = {"action_mask": self.action_mask(self._state), "action": int(action)}
        return self._state, reward, not self._pairs(self._state), False, info

    def action_mask(self, state: int) -> np.ndarray:
        """1 for each action that is available in the state, and 0 for the others."""
        mask, pairs = np.zeros(len(self.model.actions) or 1, np.int8), self._pairs(state)
        mask[self._actions[pairs.start : pairs.stop]] = 1
        return mask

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
