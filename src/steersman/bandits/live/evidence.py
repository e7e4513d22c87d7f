"""A log with its arms and its range of rewards settled, and the policies to be judged on it."""

import copy
import math
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steersman.bandits.fitted import fingerprints, fitted_rows, row_hashes
from steersman.bandits.live.config import checked_range
from steersman.bandits.live.rewards import of_clicks
from steersman.bandits.player import Player
from steersman.bandits.policy import Policy
from steersman.bandits.problem import MAX_ARMS
from steersman.core import checks
from steersman.core.arrays import Floats, Integers, Mask, as_floats
from steersman.core.errors import InputError, listed, quoted
from steersman.core.intervals import ENOUGH, UNBOUNDED, Sample
lazy from steersman.bandits.live import logs
lazy from steersman.bandits.live.logs import Decisions

ArmName = str | int | np.integer

MAX_CELLS = 200_000_000  # rows × arms, of a target that differs by row
DAY = 86_400  # seconds; a log that is younger cannot show whether rewards come late
HELD_OUT = 0.2  # of a log; if a player has learnt more than the rest, it is fitted anew by folds
FOLDS = 5


class Target(NamedTuple):
    chances: Floats  # [kinds of row, arms]
    kind: Integers  # of each row
    refitted: bool = False  # whether the chances of each row come from a fit to the others


class Evidence:
    """`reward` has a low one where it is awaited."""

    refits: tuple[Player, ...] = ()  # those that have learnt too much of the log to be scored on it

    def __init__(self, log: Decisions, arms: Any, reward_range: Any) -> None:
        self.log, self.notes = log, list(log.notes)
        self.arms = self._arms(arms)
        self._places = {str(arm): place for place, arm in enumerate(self.arms)}
        self.limits = self._limits(checked_range(reward_range))
        self._take_rows()
        if self.awaited.any():
            self.notes.append(
                f"{self.awaited.sum():,} rewards are awaited: estimates count them as"
                f" {self.likely[0]:.4g}, and intervals as anything up to {self.likely[1]:.4g}"
            )

    @classmethod
    def of(cls, source: Any, arms: Any, reward_range: Any = None, **columns: Any) -> Evidence:
        return cls(Decisions(source, **columns), arms, reward_range)

    def _take_rows(self) -> None:
        log, names = self.log, list(self._places)
        self.rows = len(log.arm)
        self.arm = np.array([self.place(arm) for arm in log.chosen])[log.arm]
        lists, self.offer = log.offers()
        self.offers = np.array([np.isin(names, [*map(str, some or names)]) for some in lists])
        self.awaited, self.reward = np.isnan(log.reward), log.reward
        if self.awaited.any():
            self.reward = np.where(self.awaited, self.likely[0], log.reward)
        self._find_young_defaults()

    def _find_young_defaults(self) -> None:
        """A log does not say how late rewards come, so those of its newer half may yet change."""
        self.young, self.is_new, self.is_recent = self.log.defaulted, False, False
        if not self.young.any():
            return
        now, seconds = time.time(), self.log.seconds
        seconds = np.full(self.rows, now) if seconds is None else seconds
        began, ended = float(seconds.min()), float(seconds.max())
        clock = seconds if began < ended else np.arange(self.rows)
        self.older = clock <= (clock.min() + clock.max()) / 2
        self.is_new, self.is_recent = now - began < DAY, now - ended < max(ended - began, DAY)
        self.young = self.young & (self.is_new | ~self.older)

    @property
    def likely(self) -> tuple[float, float]:
        """How low and how high the rewards that are still to come may be."""
        known = self.log.reward[~self.awaited]
        low, high = Sample.of(known if len(known) else np.zeros(1)).likely(self.limits)
        return float(low), float(high)

    @cached_property
    def may_have_been_barred(self) -> Mask:
        """The rows of an arm whose probability never varies, though that of another does.

        The likely cause is that some visitors could not get it. An agent's log would say so.
        """
        chance = self.log.probability
        if self.log.is_own or chance.min() == chance.max():
            return np.zeros(self.rows, np.bool_)
        varies = logs.varying(self.arm, chance)
        barred: Mask = ~varies[self.arm] & varies.any() & (np.bincount(self.arm) > ENOUGH)[self.arm]
        return barred

    def held_out_from(self, given: Any) -> Evidence:
        """Without the rows that a player has learnt from, if enough others are left."""
        if not isinstance(given, Player) or not (fitted := self._fitted_rows(given)).any():
            return self
        part = copy.copy(self)
        if (left := np.count_nonzero(~fitted)) >= HELD_OUT * self.rows:
            part.notes = [*self.notes, f"left out the {self.rows - left:,} rows that were learnt"]
            part.log = self.log.only(~fitted)
            vars(part).pop("may_have_been_barred", None)
            part._take_rows()
        else:
            part.refits = (*self.refits, given)
            refit = f"the player has learnt this log, so each of {FOLDS} parts is scored by a fit"
            part.notes = [*self.notes, f"{refit} of its policy to the others"]
        return part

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
        if self.log.is_own and (arms := logs.own_arms(self.log.table)):
            return arms
        self.log.refuse_typos()
        self.notes.append(f"took the arms to be the {len(self.log.chosen):,} that the log shows")
        self._ordered = all(str(arm).lstrip("-").isdecimal() for arm in self.log.chosen)
        return self.log.chosen

    def _limits(self, given: tuple[float, float] | None) -> tuple[float, float]:
        table, reward = self.log.table, self.log.reward
        low, high = given or (self.log.is_own and logs.own_range(table)) or UNBOUNDED
        if (low, high) != UNBOUNDED:
            logs.refuse_outside(table, logs.rewards(table, self.log.is_own), (low, high))
        ones = reward == 1
        if math.isinf(high - low) and ones.any() and (ones | ~(abs(reward) > 0)).all():
            self.notes.append("took rewards to lie from 0 to 1, by what the log shows")
            return of_clicks((low, high))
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
        contexts, among = self._contexts_for(player), [np.flatnonzero(x) for x in self.offers]
        refitted = any(player is other for other in self.refits)
        fold = np.arange(self.rows) % FOLDS * refitted
        players = [self._refit(player, fold != k) for k in range(FOLDS)] if refitted else [player]
        cases = row_hashes(fold, self.offer, contexts.view(np.uint16))  # to the last bit
        _, firsts, kind = np.unique(cases, return_index=True, return_inverse=True)
        chances = [
            players[fold[row]].probabilities(contexts[row], among[self.offer[row]])
            for row in firsts.tolist()
        ]
        return Target(np.array(chances), kind, refitted)

    def _refit(self, player: Player, rows: Mask) -> Player:
        rows, problem = rows & ~self.awaited, player.problem
        options: dict[str, Any] = {"features": problem.features, "horizon": problem.horizon}
        fresh = player.policy.start(problem.arms, costs=problem.costs, **options)
        log = self._contexts_for(player)[rows], self.arm[rows], self.reward[rows]
        return fresh.fit(*log, probabilities=self.log.probability[rows])

    def _fitted_rows(self, player: Player) -> Mask:
        logged = fingerprints(self._contexts_for(player), self.arm, self.reward)
        return fitted_rows(np.frombuffer(bytes(player._fitted), np.uint64).reshape(-1, 2), logged)

    def _contexts_for(self, player: Player) -> Floats:
        self._need_an_order()
        if (arms := player.problem.arms) != len(self.arms):
            raise InputError(f"the player has {arms} arms, but the log {len(self.arms)}")
        if not player.problem.features:
            return np.empty((self.rows, 0))
        self._need_contexts(self.log.features.size > 0)
        return np.ascontiguousarray(self.log.features)

    def _need_an_order(self) -> None:
        if not self._ordered:
            raise InputError(
                "the target knows the arms only by position; give their order in arms="
            )

    def _need_contexts(self, present: bool) -> None:
        if not present or self.rows * len(self.arms) > MAX_CELLS:
            limit = f"of at most {MAX_CELLS:,} rows × arms"
            raise InputError(f"this target needs a log with contexts, {limit}; see context=")
