"""What a policy that learns as it goes would have earned on a log."""

from typing import Any

import numpy as np

from steersman.bandits.live.assessment import Range, Weighted
from steersman.bandits.live.evidence import Evidence
from steersman.bandits.policy import Policy, Pulls
from steersman.bandits.problem import Turn
from steersman.core.arrays import Integers, Mask
from steersman.core.errors import InputError, quoted
from steersman.core.jit import kernel


class Replay(Weighted):
    """The rows on which the policy chose as the log did. They stand for a run of that length."""

    @property
    def accepted(self) -> int:
        """How many rows counted."""
        return int(np.count_nonzero(self._weights))

    @property
    def reward(self) -> Range:
        """The mean reward a decision."""
        return self.snips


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

    A row counts if the policy chooses its arm, and then with a chance that makes all arms equally
    likely to count. So a log with some very small probabilities gives only a short run.
    """
    if not isinstance(policy, Policy):
        raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
    data = Evidence(log, arms, reward_range, **columns)
    contexts = data.log.features if policy.contextual else np.empty((data.rows, 0))
    player = policy.start(len(data.arms), features=contexts.shape[1], seed=seed)
    rewards = np.where(data.awaited, data.span[0], data.log.reward)
    for reward in np.unique(rewards).tolist():
        policy.check(reward)
    rarest, counted = data.log.probability.min(), np.zeros(data.rows, np.bool_)
    rows = Pulls(contexts, data.arm.astype(float), rewards, rarest / data.log.probability)
    player._run(_replay, rows, data.offers, data.offer, counted)
    return Replay(data, f"{policy}, learning as it goes", counted / rarest)


@kernel
def _replay(
    policy: Policy, turn: Turn, log: Pulls, offers: Mask, offer: Integers, counted: Mask
) -> None:
    """`log.chances` are those with which each row is kept."""
    turn.t = 1
    for row in range(len(counted)):
        turn.see(log.contexts[row])
        for arm in range(len(turn.available)):
            turn.available[arm] = offers[offer[row], arm]
        if turn.rng.random() < log.chances[row] and policy.choose(turn) == log.arms[row]:
            policy.learn(int(log.arms[row]), log.rewards[row], turn)
            counted[row], turn.t = True, turn.t + 1
