"""What has been used of the daily caps and of the budget."""

import math
from dataclasses import dataclass, field

from steersman.bandits.live.config import Arm

DAY = 86_400  # seconds; days are those of UTC
DAYS_KEPT = 8
_ROUNDING = 1 + 2.0**-51  # so that ten costs of 0.1 fit a budget of 1


@dataclass
class Spending:
    """Each day has counts of its own, so that a clock which is wrong for a call harms no other.

    A choice counts for the earlier days too: if the clock goes back to one, it may have been ahead.
    """

    days: dict[str, dict[str, int]] = field(default_factory=dict)  # by day, then by arm
    latest: int = 0  # the day of the latest choice
    spent: tuple[float, float] = 0.0, 0.0  # a sum, and its rounding

    def counts(self, now: float) -> dict[str, int]:
        """A clock that is a little behind midnight gets no fresh day."""
        day = int(now // DAY)
        tomorrow = self.days.get(str(day + 1), {}) if day + 1 == self.latest else {}
        return self.days.get(str(day), tomorrow)

    def count(self, arm: Arm, now: float) -> None:
        today = int(now // DAY)
        if str(today) not in self.days:
            self.days[str(today)] = self.counts(now).copy()
            self.days = dict(list(self.days.items())[-DAYS_KEPT:])
        self.latest, name = today, str(arm.name)
        for day, counts in self.days.items():
            if int(day) <= today:
                counts[name] = counts.get(name, 0) + 1

    def pay(self, cost: float) -> None:
        parts = [*self.spent, cost]
        self.spent = (total := math.fsum(parts)), math.fsum([*parts, -total])

    def left(self, budget: float) -> float:
        return budget * _ROUNDING - self.spent[0] - self.spent[1]
