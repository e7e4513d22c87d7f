"""Episodes as a table, and their returns."""

from typing import Any

import numpy as np
lazy import polars as pl

from steersman.core import checks
from steersman.core.arrays import Floats, Integers
from steersman.core.compiled import Compiled, live, read
from steersman.core.errors import InputError
from steersman.core.jit import kernel
from steersman.core.progress import Progress
from steersman.core.streams import checked_seed
from steersman.learning.sampling import Simulator, followed, weights_of
from steersman.models.base import Model
from steersman.planning.chains import reachable
from steersman.planning.graph import Graph
lazy from steersman.formats.logs import read_log
lazy from steersman.views.frames import log_frame

MAX_ROWS = 200_000_000
FIRST_ROWS, MOST_ROWS = 1 << 14, 1 << 22  # drawn at once


class _Walk(Compiled):
    """Where a rollout has got to."""

    simulator: Simulator
    weights: Floats
    episodes: int
    horizon: int
    seed: int
    episode = step = state = 0


def rollout(
    model: Model,
    policy: Any = None,
    episodes: int = 1000,
    horizon: int | None = None,
    *,
    seed: int | None = 0,
    start: Any = None,
    reward: str | None = None,
    progress: bool | None = None,
) -> pl.DataFrame:
    """Draw episodes: a row for each step, with episode, step, state, action, reward, next_state
    and terminated.

    An episode that `horizon` cuts off has no row with terminated true. With no horizon, every
    episode must be sure to end. An MRP takes no policy, and has no column of actions.
    """
    source, policy = followed(model, policy, start, reward)
    episodes = checks.whole("episodes", episodes, most=MAX_ROWS)
    horizon = None if horizon is None else checks.whole("horizon", horizon)
    weights = weights_of(source, policy, horizon)
    if horizon is None:
        _refuse_endless(source, weights[0] > 0)
    walk, _ = live(
        _Walk(Simulator(source), weights, episodes, horizon or MAX_ROWS + 1, checked_seed(seed))
    )
    parts, room, total = list[tuple[Integers, Floats]](), FIRST_ROWS, 0
    with Progress(progress) as shown:
        while (done := read(walk.episode)) < episodes:
            shown.bar(done, episodes, "episodes")
            indices, rewards = np.empty((4, room), np.uint32), np.empty(room)
            size = _walk(walk, indices, rewards)
            parts.append((indices[:, :size], rewards[:size]))
            room, total = min(4 * room, MOST_ROWS), total + size
            foreseen = total * episodes / (read(walk.episode) + 1)
            if total > MAX_ROWS or (total > MOST_ROWS and foreseen > 2 * MAX_ROWS):
                raise InputError(f"the episodes would pass the limit of {MAX_ROWS:,} steps in all")
    return _as_frame(source, parts, bool(model.actions))


def _as_frame(model: Model, parts: list[tuple[Integers, Floats]], acts: bool) -> pl.DataFrame:
    return log_frame(model, parts, acts)


def _refuse_endless(model: Model, taken: np.ndarray) -> None:
    may_end = Graph(model.dynamics).may_reach(model.is_terminal, taken)
    if (reachable(model.dynamics.only(taken), model.start > 0) & ~may_end).any():
        raise InputError("an episode might never end, so it needs horizon= (--horizon)")


@kernel
def _walk(walk: _Walk, indices: Integers, rewards: Floats) -> int:
    """Fills in the episode, the step, the pair and the next state. Returns the number of rows."""
    simulator, row = walk.simulator, 0
    episode, step, state = walk.episode, walk.step, walk.state
    while row < len(rewards) and episode < walk.episodes:
        if step == 0:
            simulator.rng.seed(walk.seed, episode)
            state = simulator.begin()
        if not simulator.ends(state):
            pair = simulator.act(walk.weights, state, step)
            state, rewards[row] = simulator.step(pair)
            indices[0, row], indices[1, row] = episode, step
            indices[2, row], indices[3, row] = pair, state
            row, step = row + 1, step + 1
        if simulator.ends(state) or step == walk.horizon:
            episode, step = episode + 1, 0
    walk.episode, walk.step, walk.state = episode, step, state
    return row


def returns(log: Any, discount: float, horizon: int | None = None, **reading: Any) -> pl.DataFrame:
    """G_t = R_{t+1} + γ R_{t+2} + …, over at most `horizon` rewards, for each row of a log.

    Its columns are episode, step, state, return, and cut_off: whether the log stopped before the
    return was complete. `columns=` and `sheet=` are as for `load`.
    """
    discount = checks.fraction("discount", discount)
    window = MAX_ROWS if horizon is None else checks.whole("horizon", horizon)
    steps = read_log(log, **reading)
    ends = np.append(np.flatnonzero(~steps.follows), len(steps.reward))
    gains, left = np.empty(len(steps.reward)), np.empty(len(steps.reward), np.int64)
    _discount(steps.reward, ends, discount, window, gains, left)
    ended = np.repeat(steps.terminated[ends[1:] - 1], np.diff(ends))
    return steps.beside({"return": gains, "cut_off": ~ended & (left < window)})


@kernel
def _discount(
    rewards: Floats, ends: Integers, discount: float, window: int, gains: Floats, left: Integers
) -> None:
    """A window is the tail of one block of its length and the head of the next: nothing cancels."""
    for episode in range(len(ends) - 1):
        begin, end = ends[episode], ends[episode + 1]
        for start in range(begin, end, window):
            stop, tail = min(start + window, end), 0.0
            for t in range(stop - 1, start - 1, -1):
                gains[t] = tail = rewards[t] + discount * tail
                left[t] = end - t
            head, weight = 0.0, 1.0
            for t in range(start + 1, stop if stop < end else start):
                head += weight * rewards[t + window - 1] if t + window - 1 < end else 0.0
                gains[t] += discount ** float(stop - t) * head
                weight *= discount
