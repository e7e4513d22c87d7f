"""What an agent has observed, copied quickly, and what may yet change."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from steersman.bandits.live.delays import FIRST_REWARD
from steersman.bandits.live.ledger import Ledger
from steersman.bandits.live.rewards import Rewards
from steersman.bandits.live.tallies import Tallies
from steersman.core.arrays import Floats, Integers
from steersman.core.compiled import read
from steersman.core.intervals import Limits, Mean, Real, Sample


class Counts(NamedTuple):
    """Rewards by period, of which the first has all that were not tallied by period."""

    rewards: Rewards
    limits: Limits
    silence: float
    awaited: Floats  # by arm
    recent: Floats  # by arm, at most how many defaults a late reward may yet replace
    complete: int  # how many of the first periods await no reward
    final: int  # how many have no such default

    @classmethod
    def of(cls, view: Ledger, now: float, fewest: int = 1) -> tuple[Counts, Integers]:
        """Overdue decisions count as the next write will have them. Also returns their arms.

        An arm with fewer real rewards than `fewest` has not shown how late they come.
        """
        state, overdue, oldest = view.state, [], None
        tallies, silence = state.learner.tallies, state.learner.silence()
        for decision in view.awaited() if state.learner.awaited else ():
            if not state.is_expired(decision, now):
                oldest = decision.id
                break
            overdue.append((decision.id, state.numbered[decision.number]))
        rewards, awaited = _rewards(tallies, silence), tallies.awaited.copy()
        ids, arms = np.array(overdue, int).reshape(-1, 2).T
        if overdue:
            expired = np.zeros(rewards.pulls.shape)
            np.add.at(expired, (_period(tallies, ids), arms), 1)
            rewards, awaited = rewards.adding(expired, silence), awaited - expired.sum(0)
        complete = int(_period(tallies, oldest)) if oldest else len(rewards.pulls)
        recent, final = _young(view, rewards.pulls, now, state.delays.settling_time)
        if (silent := (tallies.observed < fewest) & (rewards.pulls.sum(0) > 0)).any():
            age = max(FIRST_REWARD, state.delays.settling_time)
            longer, earlier = _young(view, rewards.pulls, now, age)
            recent, final = (
                np.where(silent, longer, recent),
                earlier if longer[silent].any() else final,
            )
        limits = rewards.limits(state.config.limits(state.policy))
        return cls(rewards, limits, silence, awaited, recent, complete, final), arms

    def of_arms(self, places: Integers) -> Counts:
        awaited, recent = self.awaited[places], self.recent[places]
        return self._replace(rewards=self.rewards.of_arms(places), awaited=awaited, recent=recent)

    def only(self, periods: slice) -> Counts:
        """With some of the periods."""
        powers = np.zeros_like(self.rewards.powers)
        powers[periods] = self.rewards.powers[periods]
        share = powers[:, 0].sum(0) / np.fmax(self.rewards.pulls.sum(0), 1)
        ties = {
            name: share * getattr(self.rewards, name) for name in ("at_least", "at_most", "zeros")
        }
        stop = periods.indices(len(powers))[1]
        return self._replace(
            rewards=self.rewards._replace(powers=powers, **ties),
            awaited=self.awaited * (stop > self.complete),
            recent=self.recent * (stop > self.final),
        )

    def mean(self, pooled: Rewards, seen: Sample, tail: Real) -> Mean:
        """Of pooled rewards and their sample, with room for those that may yet come.

        Rewards that come early may differ from the rest, so those are taken as all low for one
        end, and as all high for the other.
        """
        if not (self.awaited.any() or self.recent.any()):
            return Mean(seen.mean, *seen.margins(self.limits, tail))
        recent, (low, high) = np.minimum(self.recent, seen.size)[None], seen.likely(self.limits)
        rest = pooled.adding(-recent, self.silence)
        worst, best = (
            rest.adding(recent + self.awaited, reward).sample()
            for reward in (np.fmin(low, self.silence), np.fmax(high, self.silence))
        )
        below = worst.margins(self.limits, tail)[0].shifted(seen.mean - worst.mean)
        above = best.margins(self.limits, tail)[1].shifted(best.mean - seen.mean)
        return Mean(seen.mean, below, above)


def _rewards(tallies: Tallies, silence: float) -> Rewards:
    totals = np.array([tallies.pulls, tallies.sums, tallies.squares, tallies.cubes])
    periods = tallies.by_period
    powers = np.concatenate([(totals - periods.sum(0))[None], periods])
    ties = tallies.least, tallies.most, tallies.at_least, tallies.at_most, tallies.zeros
    return Rewards(
        read(tallies.first) if read(tallies.learnt) else silence, powers, *np.array(ties)
    )


def _period(tallies: Tallies, id: Real) -> Real:
    since, width = read(tallies.since), read(tallies.width)
    return np.maximum(1 + (id - since) // width, 0) if since else 0 * id


def _young(view: Ledger, pulls: Floats, now: float, age: float) -> tuple[Floats, int]:
    """At most how many of each arm's pulls are younger than this, and the first period with one."""
    last = view.state.last

    def is_young(id: int) -> bool:
        return bool((decision := view.get(id)) and now - decision.time < age)

    first = bisect_left(range(last + 1), True, key=is_young) if age else last + 1
    period = int(_period(view.state.learner.tallies, first)) if first <= last else len(pulls)
    return np.minimum(pulls[period:].sum(0), last + 1 - first), period
