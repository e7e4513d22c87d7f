"""A log with its arms and its range of rewards settled, and the policies to be judged on it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from steersman.bandits.player import Player
from steersman.bandits.policy import Policy
from steersman.bandits.problem import MAX_ARMS
from steersman.core import checks
from steersman.core.arrays import Floats, Integers, as_floats, first
from steersman.core.errors import InputError, listed, quoted
lazy from steersman.bandits.live.logs import Decisions

ArmName = str | int | np.integer

MAX_CELLS = 200_000_000  # rows × arms, of a target that differs by row


class Target(NamedTuple):
    chances: Floats  # [kinds of row, arms]
    kind: Integers  # of each row


class Evidence:
    def __init__(self, source: Any, arms: Any, reward_range: Any, **columns: Any) -> None:
        self.log = log = Decisions(source, **columns)
        self.notes = list(log.notes)
        self.rows, self.arms = len(log.arm), self._arms(arms)
        self._places = {str(arm): place for place, arm in enumerate(self.arms)}
        self.arm = np.array([self.place(arm) for arm in log.chosen])[log.arm]
        lists, self.offer = log.offers()
        names = list(self._places)
        self.offers = np.array([np.isin(names, [*map(str, some or names)]) for some in lists])
        self.span = low, high = self._span(reward_range)
        if (row := first((log.reward < low) | (log.reward > high))) is not None:
            cause = f"the reward {log.reward[row]:g} is not from {low:g} to {high:g}"
            raise log.table.error(int(log.lines[row]), cause)
        self.awaited = np.isnan(log.reward)
        self.unit = (log.reward - low) / (high - low)  # the rewards, from 0 to 1
        if self.awaited.any():
            self.unit[self.awaited] = 0.0
            self.notes.append(
                f"{self.awaited.sum():,} rewards are awaited: estimates count them as {low:g},"
                " and intervals as anything"
            )

    def place(self, arm: Any) -> int:
        if str(arm) not in self._places:
            known = listed(self.arms)
            raise InputError(f"there is no arm {quoted(arm)} among {known}; name them all in arms=")
        return self._places[str(arm)]

    def target(self, given: Any) -> Target:
        if isinstance(given, Policy):
            raise InputError(f"{given} has learnt nothing; use `replay`, or give a trained player")
        if isinstance(given, str) and given == "uniform" and given not in self._places:
            return Target(self.offers / self.offers.sum(1, keepdims=True), self.offer)
        if isinstance(given, Player):
            return self._played(given)
        chances = self._chances(given)
        if chances.shape not in ((1, len(self.arms)), (self.rows, len(self.arms))):
            raise InputError(f"the target needs a chance for each of the {len(self.arms)} arms")
        if not ((chances >= 0).all() and (abs(chances.sum(1) - 1) <= 1e-5).all()):
            raise InputError("the target's chances must be at least 0, and sum to 1")
        same = len(chances) == 1
        return Target(chances, np.zeros(self.rows, np.uint8) if same else np.arange(self.rows))

    def _arms(self, given: Any) -> list[Any]:
        self._ordered = True  # whether the user can know which arm is which by position
        if isinstance(given, Iterable) and not isinstance(given, str):
            return list(given)
        if given is not None:
            return list(range(checks.whole("arms", given, most=MAX_ARMS)))
        if arms := self.log.arms:
            return arms
        self.log.refuse_typos()
        self.notes.append(f"took the arms to be the {len(self.log.chosen):,} that the log shows")
        self._ordered = all(str(arm).lstrip("-").isdecimal() for arm in self.log.chosen)
        return self.log.chosen

    def _span(self, given: Any) -> tuple[float, float]:
        if given is not None or self.log.reward_range:
            ends = as_floats(self.log.reward_range if given is None else given, "reward_range")
            if ends.shape != (2,) or not -1e100 < ends[0] < ends[1] < 1e100:
                raise InputError(f"reward_range must be (low, high), not {quoted(ends.tolist())}")
            return float(ends[0]), float(ends[1])
        low, high = (float(end.reduce(self.log.reward)) for end in (np.fmin, np.fmax))
        if not low < high:  # all alike, or all awaited
            low, high = float(np.fmin(low, 0.0)), float(np.fmax(high, 1.0))
        self.notes.append(f"took rewards to lie from {low:g} to {high:g}, by what the log shows")
        return low, high

    def _chances(self, given: Any) -> Floats:
        if callable(given):
            self._need_contexts(self.log.contexts is not None)
            return np.vstack([self._chances(given(context)) for context in self.log.contexts or ()])
        if isinstance(given, ArmName):
            given = {given: 1}
        labels = list(getattr(given, "columns", given.keys() if hasattr(given, "keys") else ()))
        if not isinstance(given, Mapping) and labels == [*range(len(labels))]:
            self._need_an_order()
            return np.atleast_2d(as_floats(given, "the target"))
        columns = [as_floats(given[arm], "a chance") for arm in labels]
        if not (len({x.shape for x in columns}) == 1 and columns[0].shape in ((), (self.rows,))):
            raise InputError("the target must give each arm one chance, or one for each row")
        chances = np.zeros((columns[0].size, len(self.arms)))
        chances[:, [self.place(arm) for arm in labels]] = np.column_stack(columns)
        return chances

    def _played(self, player: Player) -> Target:
        self._need_an_order()
        if (arms := player.problem.arms) != len(self.arms):
            raise InputError(f"the player has {arms} arms, but the log {len(self.arms)}")
        among = [np.flatnonzero(offer) for offer in self.offers]
        if not player.problem.features:
            return Target(np.array([player.probabilities(among=a) for a in among]), self.offer)
        self._need_contexts(self.log.features.size > 0)
        rows = zip(self.log.features, self.offer.tolist(), strict=True)
        chances = [player.probabilities(context, among[offer]) for context, offer in rows]
        return Target(np.array(chances), np.arange(self.rows))

    def _need_an_order(self) -> None:
        if not self._ordered:
            raise InputError(
                "the target knows the arms only by position; give their order in arms="
            )

    def _need_contexts(self, present: bool) -> None:
        if not present or self.rows * len(self.arms) > MAX_CELLS:
            limit = f"of at most {MAX_CELLS:,} rows × arms"
            raise InputError(f"this target needs a log with contexts, {limit}; see context=")
