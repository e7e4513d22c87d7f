"""`simulate`, `compare`, `sweep` and `play`."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from itertools import product
from typing import Any, TypedDict, Unpack

import numpy as np

from steersman.bandits.environment import Environment
from steersman.bandits.game import REGRET, REWARD, Board, Game
from steersman.bandits.policy import Policy
from steersman.bandits.results import Comparison, Result, Run, Sweep
from steersman.bandits.running import run_games
from steersman.core import checks
from steersman.core.errors import InputError, listed, quoted
from steersman.core.streams import checked_seed
from steersman.core.threads import interruptibly

MAX_HORIZON = MAX_RUNS = 100_000_000
MAX_SETTINGS = 10_000


class Options(TypedDict, total=False):
    """The keywords that all studies share."""

    seed: int | None
    executor: Executor | None
    progress: bool | None


def simulate(
    policy: Policy,
    environment: Environment,
    horizon: int | None = None,
    runs: int = 1000,
    **options: Unpack[Options],
) -> Result:
    """Play a policy in an environment, many times over.

    Args:
        policy: Such as `EpsilonGreedy(0.1)`.
        environment: Such as `Testbed()`.
        horizon: The pulls in a run: by default 1,000, or the rows of the environment's table.
        runs: How many independent runs to average.
        seed: 0 by default. One seed gives one result, on any number of threads or workers.
        executor: Where to run, such as a Dask client's `get_executor()`. By default, on threads.
        progress: Whether a long study reports on standard error. By default, only in a terminal
            or a notebook.

    Raises:
        InputError: If the policy does not fit the environment, or either cannot be compiled.
    """
    return _study({0: (policy, environment)}, horizon, runs, **options)[0]


def compare(
    policies: Mapping[Any, Policy] | Iterable[Policy],
    environment: Environment,
    horizon: int | None = None,
    runs: int = 1000,
    **options: Unpack[Options],
) -> Comparison:
    """`simulate` for several policies, named or not, which face the same problem instances."""
    if not isinstance(policies, Iterable):
        raise InputError(f"compare takes a list or a mapping of policies, not {quoted(policies)}")
    named = policies if isinstance(policies, Mapping) else _named(policies)
    pairs = {name: (policy, environment) for name, policy in named.items()}
    return Comparison(_study(pairs, horizon, runs, **options))


def sweep(
    policy: Policy,
    environment: Environment,
    grid: Mapping[str, Iterable[Any]],
    horizon: int | None = None,
    runs: int = 1000,
    **options: Unpack[Options],
) -> Sweep:
    """`simulate` for each setting in `grid`, such as {"epsilon": [0.01, 0.1], "noise": [1, 3]}.

    A name is a parameter of the policy or of the environment. Where both have it, write
    "policy.noise" or "environment.noise".
    """
    if not isinstance(grid, Mapping) or not all(isinstance(v, Iterable) for v in grid.values()):
        raise InputError(f"grid must map parameters to lists of values, not {quoted(grid)}")
    sides = {"policy": policy, "environment": environment}
    homes = [_home(name, sides) for name in grid]
    axes = [np.asarray(v).tolist() if isinstance(v, np.ndarray) else list(v) for v in grid.values()]
    checks.whole("the number of settings", math.prod(map(len, axes)), 1, MAX_SETTINGS)
    pairs = {}
    for values in product(*axes):
        changes: dict[str, dict[str, Any]] = {side: {} for side in sides}
        for (side, name), value in zip(homes, values, strict=True):
            changes[side][name] = value
        key = tuple(map(_hashable, values))
        pairs[key if len(key) != 1 else key[0]] = tuple(
            dataclasses.replace(given, **changes[side]) if changes[side] else given  # type: ignore[type-var]
            for side, given in sides.items()
        )
    return Sweep(_study(pairs, horizon, runs, **options), tuple(grid))


def play(
    policy: Policy, environment: Environment, horizon: int | None = None, *, seed: int | None = 0
) -> Run:
    """The first run of `simulate`, with the arm and the reward of every pull."""
    board, stop = Board(_game(policy, environment, horizon, checked_seed(seed))), np.zeros(1, bool)
    try:
        interruptibly(lambda: board.play(range(1), stop), lambda: None)
    finally:
        stop[0] = True
    arms, curves = board.trace
    return Run(arms, curves[REWARD], curves[REGRET], board.means)


def _study(
    pairs: Mapping[Any, Any],
    horizon: int | None,
    runs: int,
    *,
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> dict[Any, Result]:
    runs, seed = checks.whole("runs", runs, most=MAX_RUNS), checked_seed(seed)
    if not pairs:
        raise InputError("there is no policy to study")
    # All are made first, so that one that does not fit is refused before any is run.
    games = [_game(policy, environment, horizon, seed) for policy, environment in pairs.values()]
    return dict(zip(pairs, run_games(games, runs, executor, progress), strict=True))


def _game(policy: Policy, environment: Environment, horizon: int | None, seed: int) -> Game:
    horizon = getattr(environment, "usual_horizon", 1) if horizon is None else horizon
    return Game(policy, environment, checks.whole("horizon", horizon, most=MAX_HORIZON), seed)


def _named(policies: Iterable[Policy]) -> dict[str, Policy]:
    named: dict[str, Policy] = {}
    for number, policy in enumerate(policies, 1):
        named[f"{policy} #{number}" if repr(policy) in named else repr(policy)] = policy
    return named


def _home(name: str, sides: dict[str, Any]) -> tuple[str, str]:
    """Whose parameter a name is."""
    known = [
        (side, field.name)
        for side, given in sides.items()
        for field in (dataclasses.fields(given) if dataclasses.is_dataclass(given) else ())
    ]
    found = [(side, own) for side, own in known if name in (own, f"{side}.{own}")]
    if len(found) > 1:
        raise InputError(f"both have {quoted(name)}; write policy.{name} or environment.{name}")
    if not found:
        names = listed(own for _, own in known)
        raise InputError(f"there is no parameter {quoted(name)} to sweep; there are {names}")
    return found[0]


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list | np.ndarray) else value
