"""What a policy that learns as it goes would have earned on a log."""

import copy
from typing import Any

import numpy as np

from steersman.bandits.live.evidence import Evidence
from steersman.bandits.live.weighted import Estimator, Weighted
from steersman.bandits.player import Player
from steersman.bandits.policy import Policy, Pulls
from steersman.bandits.problem import Turn
from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.errors import InputError, quoted
from steersman.core.estimates import Range
from steersman.core.intervals import Mean, Sample, margins
from steersman.core.jit import kernel
from steersman.core.streams import checked_seed
from steersman.core.threads import even_shares, in_parallel

FEWEST_RUNS, MOST_RUNS, ROWS_IN_ALL = 16, 64, 4_000_000
POOLS = 50  # stretches of a long log, each of which is resampled by itself, to keep any drift
LEAST_POOL = 1000


class Replay(Weighted):
    """What the policy earns in the mean over runs, each as long as the log allows."""

    def __init__(self, data: Evidence, policy: Policy, counted: Mask, runs: Floats) -> None:
        weights = counted / data.log.probability.min()
        super().__init__(data, f"{policy}, learning as it goes", weights)
        self._runs = runs[~np.isnan(runs)]

    @property
    def accepted(self) -> int:
        """The length of a run: how many rows counted, of the log in its own order."""
        return int(np.count_nonzero(self._weights))

    @property
    def reward(self) -> Range:
        """The mean reward a decision."""
        return self.snips

    @property
    def estimates(self) -> dict[str, Range]:
        return {"Replay": self.reward}

    def _allowing(self, estimator: Estimator, unsettled: Mask) -> Mean:
        """The runs share the log, so their mean is taken to be no surer than one of them.

        One more run could settle on the worst arm, or on the best.
        """
        one = super()._allowing(estimator, unsettled)
        if len(self._runs) < 2 or not self.identified:
            return one
        data, runs = self._data, Sample.of(self._runs)
        pulls = np.bincount(data.arm)
        arms = np.bincount(data.arm, data.reward)[pulls > 0] / pulls[pulls > 0]
        reach = max(runs.mean - arms.min(), 0.0), max(arms.max() - runs.mean, 0.0)
        spread = runs.variance * (runs.size + 3) / (runs.size - 1)
        sides = [
            own.plus(side._replace(variance=side.variance + max(spread - own.variance, 0.0)))
            for own, side in zip(one[1:], margins(0.0, 0.0, reach, 1 / runs.size), strict=True)
        ]
        return Mean(runs.mean, *sides)


def replay(
    log: Any,
    policy: Policy,
    *,
    arms: Any = None,
    reward_range: Any = None,
    seed: int = 0,
    **columns: Any,
) -> Replay:
    """Run a learning policy over a log (Li, Chu, Langford and Wang 2011), named as for `assess`.

    A row counts if the policy chooses its arm, and then with a probability that makes all arms
    equally likely to count. So a log with some very small probabilities gives only a short run.
    One run may settle on a poor arm, so there are many, on rows drawn again with replacement (Mary,
    Preux and Nicol 2014).

    Returns:
        The mean `reward` a decision over runs of `accepted` decisions, with its 95% interval.

    >>> from steersman import bandits as b
    >>> log = {"arm": ["a", "b"] * 2000, "reward": [1, 0] * 2000, "probability": 0.5}
    >>> round(b.replay(log, b.EpsilonGreedy(0.2)).reward.value, 1)
    0.9
    """
    if not isinstance(policy, Policy):
        raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
    data, seed = Evidence.of(log, arms, reward_range, **columns), checked_seed(seed)
    contexts = data.log.features if policy.contextual else np.empty((data.rows, 0))
    fresh = policy.start(len(data.arms), features=contexts.shape[1], seed=seed)
    for reward in np.unique(data.reward).tolist():
        policy.check(reward)
    kept = data.log.probability.min() / data.log.probability
    rows = Pulls(contexts, data.arm.astype(float), data.reward.copy(), kept)
    pool = max(-(-data.rows // POOLS), min(data.rows, LEAST_POOL))

    def run(player: Player, stream: int) -> tuple[Mask, float]:
        player._memory[:] = fresh._memory
        counted, logged = np.zeros(data.rows, np.bool_), (rows, data.offers, data.offer)
        return counted, player._run(_replay, *logged, counted, pool if stream else 1, seed, stream)

    def resampled(start: int, stop: int) -> list[float]:
        player = copy.copy(fresh)
        return [run(player, 1 + stream)[1] for stream in range(start, stop)]

    counted, _ = run(copy.copy(fresh), 0)
    runs = int(np.clip(ROWS_IN_ALL // data.rows, FEWEST_RUNS, MOST_RUNS))
    means = in_parallel(resampled, even_shares(runs, runs * data.rows))
    return Replay(data, policy, counted, np.concatenate(means))


@kernel
def _replay(
    policy: Policy,
    turn: Turn,
    log: Pulls,
    offers: Mask,
    offer: Integers,
    counted: Mask,
    pool: int,
    seed: int,
    stream: int,
) -> float:
    """The mean reward of one run, on rows drawn from each `pool` of them in turn.

    `log.chances` are those with which each row is kept.
    """
    turn.rng.seed(seed, stream)
    turn.t, total = 1, 0.0
    for at in range(len(counted)):
        row = (
            at if pool == 1 else min(at - at % pool, len(counted) - pool) + turn.rng.integers(pool)
        )
        if turn.rng.random() >= log.chances[row]:
            continue
        turn.see(log.contexts[row])
        for arm in range(len(turn.available)):
            turn.available[arm] = offers[offer[row], arm]
        if policy.choose(turn) == log.arms[row]:
            policy.learn(int(log.arms[row]), log.rewards[row], turn)
            counted[row], turn.t, total = True, turn.t + 1, total + log.rewards[row]
    return total / (turn.t - 1) if turn.t > 1 else np.nan
