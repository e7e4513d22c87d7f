"""How long a default may still be replaced by a late reward."""

from typing import NamedTuple

FIRST_REWARD = 2 * 86_400  # seconds that defaults may yet change for an arm that has had no reward


class Delays(NamedTuple):
    """Of the rewards that have replaced a default, in seconds from their decisions."""

    rewards: int = 0
    total: float = 0.0
    longest: float = 0.0

    def adding(self, delay: float) -> Delays:
        return Delays(self.rewards + 1, self.total + max(delay, 0.0), max(self.longest, delay))

    @property
    def settling_time(self) -> float:
        """The age at which a default counts as final.

        Longer delays than those seen may be to come, but one straggler must not hold up all.
        """
        return min(2 * self.longest, 5 * self.total / max(self.rewards, 1))
