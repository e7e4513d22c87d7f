"""`learn`: a policy from episodes alone."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import frozen
from steersman.core.compiled import live
from steersman.core.errors import InputError
from steersman.core.progress import Progress
from steersman.core.schedules import LinearDecay, Scheduled, check_schedule, schedule
from steersman.core.streams import checked_seed
from steersman.learning.control import RULES, DoubleQLearning
from steersman.learning.horizons import checked_horizon
from steersman.learning.learnt import Learnt
from steersman.learning.sources import (
    Episodes,
    GymSource,
    ModelSource,
    Source,
    environment,
    is_environment,
)
from steersman.learning.transitions import ENDED
from steersman.models.model import MDP
from steersman.planning import arguments

MAX_NUMBERS = 500_000_000  # runs × (episodes + pairs + horizon)
PILOT = 100  # episodes, which show how long they are and what they pay


def learn(
    source: Any,
    method: str = "q-learning",
    *,
    discount: float,
    episodes: int | None = None,
    horizon: int | None = None,
    epsilon: Scheduled | None = None,
    temperature: Scheduled | None = None,
    step: Scheduled | None = None,
    runs: int = 1,
    seed: int | None = 0,
    minimize: bool | None = None,
    reward: str | None = None,
    progress: bool | None = None,
) -> Learnt:
    """Learn q, and a policy, from episodes alone.

    Args:
        source: An MDP, or a Gymnasium environment with Discrete or Tuple observations. Only the
            actions in its `info["action_mask"]`, if it gives one, are taken.
        method: "monte-carlo", "sarsa", "expected-sarsa" or "q-learning". At discount 1, with no
            `epsilon`, `temperature` or `step`, the last is double if most steps pay nothing.
        discount: γ, from 0 to 1.
        episodes: How many to learn from: 100,000, or 30,000 in an environment, which is slower.
            At discount 1 the latter is 50,000, and with over 10 actions both grow, up to 25 times.
        horizon: Where to cut an episode off: 1,000 steps, or 100 if the model has no end.
        epsilon: The chance to explore: a number, or a schedule over the episodes. By default it
            falls from 0.3 to 0.05; at discount 1 with over 10 actions, from up to 0.6.
        temperature: Explore by the softmax of q instead.
        step: The step size, or a schedule. By default it falls with the visits to each pair.
        runs: Learn so many times, from different seeds, to see how much luck matters.
        seed: One seed gives one result, on any number of threads.
        minimize: Treat rewards as costs. By default, only if the table called them costs.
        reward: Which of a model's named rewards to use.
        progress: As for `solve`.

    Returns:
        q, its greedy policy, the learning curve and, if the model is known, the policy's loss.

    Example:
        >>> import steersman as st
        >>> st.learn(st.examples.grid_4x3(), discount=1).loss < 0.01
        True
    """
    name = checks.one_of("method", method, RULES)
    gamma, seed = checks.fraction("discount", discount), checked_seed(seed)
    if is_environment(source):
        origin: Source = GymSource(environment(source), counting=gamma == 1)
        sign = -1.0 if minimize else 1.0
    elif isinstance(arguments.a_model(source), MDP):
        origin = ModelSource(source.with_reward(reward), counting=gamma == 1)
        sign = arguments.direction(source, minimize)
    else:
        raise InputError("an MRP has no actions to learn; `predict` learns its values")
    horizon = checked_horizon(origin, horizon)
    same: dict[str, Any] = {"horizon": horizon, "minimize": minimize, "reward": reward}
    pilot = cache(
        partial(learn, source, "sarsa", discount=1, episodes=PILOT, progress=False, **same)
    )
    if episodes is None:
        episodes = _usual_episodes(origin, gamma, pilot)
    out = room(origin, episodes, runs, horizon)
    if epsilon is not None and temperature is not None:
        raise InputError("give epsilon= or temperature=, not both")
    exploring = _usual_epsilon(origin, gamma) if epsilon is None else epsilon
    check_schedule("epsilon", exploring, checks.fraction)
    for what, given, check in (
        ("temperature", temperature, checks.positive),
        ("step", step, checks.rate),
    ):
        if given is not None:
            check_schedule(what, given, check)
    softly, episodes = temperature is not None, out.rewards.shape[1]
    schedules = schedule(temperature or exploring, episodes), schedule(step or 0.0, episodes)
    by_default = epsilon is None and temperature is None and step is None
    is_double = (name, gamma) == ("q-learning", 1) and by_default and _has_free_steps(pilot())
    rule = DoubleQLearning if is_double else RULES[name]
    first = rule(origin.state_ptr, gamma, horizon, sign, schedules[0], softly, schedules[1])
    learners = [live(first)[0] for _ in out.rewards]
    with Progress(progress) as shown:
        origin.teach(learners, seed, out, shown)
    q = np.array([sign * x.q[: len(x.visits)] + 0.0 for x in learners])
    if not np.isfinite(q).all():
        raise InputError("q has overflowed; the step must stay from 0 to 1")
    visits = np.array([x.visits for x in learners])
    tables = frozen(q), frozen(visits.astype(np.int64))
    return Learnt(origin, name, gamma, sign < 0, *tables, out, origin.transitions)


def _usual_episodes(source: Source, discount: float, pilot: Callable[[], Learnt]) -> int:
    """More where there are many actions, as far as the length of the `pilot`'s episodes allows."""
    slow = isinstance(source, GymSource)
    if discount < 1:
        return 30_000 if slow else 100_000
    usual = 50_000 if slow else 100_000
    if (wanted := usual * _crowding(source) ** 2) == usual:
        return usual
    length = max(pilot().visits.sum() / PILOT, 1)
    return round(max(min(wanted, source.step_budget / 2 / length), usual))


def _has_free_steps(pilot: Learnt) -> bool:
    """Whether most that go on pay nothing. Where they cost, no cycle builds up a bias."""
    seen = pilot._transitions[0]
    going = seen.counts * (seen.successors != ENDED)
    return bool(2 * going[seen.rewards == 0].sum() >= going.sum())


def _usual_epsilon(source: Source, discount: float) -> LinearDecay:
    return LinearDecay(min(0.3 * _crowding(source), 0.6) if discount == 1 else 0.3, 0.05)


def _crowding(source: Source) -> float:
    """The most actions of a state, in tens, from 1 to 5.

    With no discount to part them, many actions are close in value, and each needs more tries.
    """
    actions = int(np.diff(source.state_ptr).max())
    return 1.0 if source.is_endless else min(max(actions / 10, 1.0), 5.0)


def room(source: Source, episodes: int, runs: int, horizon: int) -> Episodes:
    """For the episodes' results."""
    shape = checks.whole("runs", runs), checks.whole("episodes", episodes)
    numbers = shape[0] * (shape[1] + int(source.state_ptr[-1]) + horizon)
    checks.whole("runs × (episodes + pairs + horizon)", numbers, most=MAX_NUMBERS)
    return Episodes(np.zeros(shape), np.zeros(shape, np.bool_))
