"""The compiled steps of a live agent."""

import functools
import math
from typing import Any

from numba import boolean, float64, int64

from steersman.bandits.live.tallies import Tallies
from steersman.bandits.policy import Policy, Revision
from steersman.core import user_code
from steersman.core.arrays import Floats
from steersman.core.jit import kernel

REFUSED = -1.0
STALE = 0.25  # the share by which a stand-in may be off, before all of them are learnt again


class Kernels:
    """Straight into the compiled code: Numba's search for it would cost more than the work."""

    def __init__(self, name: str, policy: Any, tallies: Any, unlearns: bool) -> None:
        self._name, self._types, self._unlearns = name, (policy, tallies), unlearns
        self.ready = False  # whether all that serving needs has been compiled

    @functools.cached_property
    def choose(self) -> Any:
        return self._compiled(_choose, int64, boolean, boolean)

    @functools.cached_property
    def learn(self) -> Any:
        return self._compiled(_learn, int64, int64, float64, float64, int64)

    @functools.cached_property
    def revise(self) -> Any:
        return self._compiled(_relearn if self._unlearns else _revise, int64, int64, *[float64] * 5)

    @functools.cached_property
    def assume(self) -> Any:
        return self._compiled(_assume)

    def _compiled(self, function: Any, *arguments: Any) -> Any:
        with user_code.explaining(self._name):
            return function.compile((*self._types, *arguments))


kernels_for = functools.cache(Kernels)
UNCOUNTED, DEFAULT, OBSERVED = 0, 1, 2  # how a reward enters the tallies


@kernel
def _choose(
    policy: Policy, tallies: Tallies, t: int, draws: bool, counts: bool
) -> tuple[int, float]:
    """The arm, and its probability unless it `draws`. Each turn has its own random stream.

    Caches are always rebuilt, so that every process gives the same answer to the last bit.
    """
    turn, chance = tallies.turn, math.nan
    turn.t = t
    turn.rng.seed(tallies.seed, t)
    policy._refresh()
    arm = policy.choose(turn)
    if not turn.allows(arm):
        return -1, chance
    before = turn.rng.state
    total = math.nan if draws else policy.weigh(turn)
    if turn.rng.state != before:
        return -1, chance
    uniform = tallies.floor * turn.count() if tallies.floor else 0.0  # the share chosen at random
    if uniform and turn.rng.random() < uniform:
        arm = turn.any_arm()
    chance = tallies.floor + (1 - uniform) * (turn.scores[arm] / total)
    if counts:
        tallies.begin(t, arm, chance)
    return arm, chance


@kernel
def _learn(
    policy: Policy, tallies: Tallies, t: int, arm: int, reward: float, chance: float, kind: int
) -> tuple[float, float]:
    """Returns how many rewards have been learnt: in all, and of this arm."""
    if not policy.accepts(reward):
        return REFUSED, REFUSED
    tallies.turn.t, tallies.turn.probability = t, chance
    policy._refresh()
    policy.learn(arm, reward, tallies.turn)
    return settle(tallies, t, arm, reward, chance, kind)


@kernel
def _revise(
    policy: Policy,
    tallies: Tallies,
    t: int,
    arm: int,
    old: float,
    new: float,
    since: float,
    arm_since: float,
    chance: float,
) -> None:
    tallies.turn.t, tallies.turn.probability = t, chance
    policy._refresh()
    policy._revise(Revision(arm, old, new, since, arm_since), tallies.turn)


@kernel
def _relearn(
    policy: Policy,
    tallies: Tallies,
    t: int,
    arm: int,
    old: float,
    new: float,
    since: float,
    arm_since: float,
    chance: float,
) -> None:
    """`_revise` for a policy with a `learn` of the user's."""
    tallies.turn.t, tallies.turn.probability = t, chance
    policy.unlearn(arm, old, tallies.turn, since)
    policy.learn(arm, new, tallies.turn)


@kernel
def _assume(policy: Policy, tallies: Tallies) -> None:
    policy._assume(tallies.awaiting(), tallies.turn)


@kernel
def settle(
    tallies: Tallies, t: int, arm: int, reward: float, chance: float, kind: int
) -> tuple[float, float]:
    """All of `_learn` but the policy's part."""
    if kind != UNCOUNTED:
        tallies.wait(arm, chance, -1.0)
        tallies.count(t, arm, reward, 1.0)
        tallies.learnt += 1
    if kind == OBSERVED:
        tallies.observe(arm, reward)
    return tallies.learnt, tallies.pulls[arm]


@kernel
def begin(tallies: Tallies, t: int, arm: int, chance: float) -> None:
    tallies.begin(t, arm, chance)


@kernel
def abandon(tallies: Tallies, arm: int, chance: float) -> None:
    tallies.wait(arm, chance, -1.0)


@kernel
def replace(tallies: Tallies, t: int, arm: int, old: float, new: float) -> None:
    tallies.count(t, arm, old, -1.0)
    tallies.count(t, arm, new, 1.0)
    tallies.observe(arm, new)


@kernel
def count_all(tallies: Tallies, arms: Floats, rewards: Floats) -> None:
    for row in range(len(arms)):
        tallies.count(0, int(arms[row]), rewards[row], 1.0)
        tallies.observe(int(arms[row]), rewards[row])
        tallies.learnt += 1


@kernel
def silence(tallies: Tallies) -> float:
    return tallies.silence()


@kernel
def renew_stand_ins(tallies: Tallies, every: bool) -> None:
    """Of every arm, or of those for which none is in use."""
    rewards = tallies.awaiting().rewards
    for arm in range(len(rewards)):
        if every or not tallies.awaited[arm]:
            tallies.stand_ins[arm] = rewards[arm]


@kernel
def has_stale_stand_ins(tallies: Tallies) -> bool:
    rewards, stale = tallies.awaiting().rewards, False
    for arm in range(len(rewards)):
        old, new = tallies.stand_ins[arm], rewards[arm]
        stale |= tallies.awaited[arm] > 0 and abs(new - old) > STALE * max(abs(new), abs(old))
    return stale
