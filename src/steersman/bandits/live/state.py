"""The rules of a live agent: one decision or reward at a time, wherever its records are kept."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from steersman.bandits.live import contexts, kernels
from steersman.bandits.live.config import Config
from steersman.bandits.live.contexts import Context, Features
from steersman.bandits.live.decisions import Decision, Offer, Outcome, Row
from steersman.bandits.live.delays import Delays
from steersman.bandits.live.learner import Learner
from steersman.bandits.live.spending import Spending
from steersman.bandits.live.warm_up import WarmUps
from steersman.bandits.policy import Policy
from steersman.bandits.problem import MAX_ARMS, Problem
from steersman.core import checks
from steersman.core.arrays import Floats, Integers
from steersman.core.errors import InputError, listed, quoted

SKEW = 3600  # seconds by which the clocks of hosts may differ

type Change = list[Any]  # a word, and its arguments


class State:
    """All of an agent but its decisions. A refused call changes nothing.

    If there is a `journal`, each change is added to it, and `replay` makes the same change in
    another process. A change that has no such form sets `rewritten`.
    """

    def __init__(self, policy: Policy, config: Config, features: Features | None = None) -> None:
        self.policy, self.contextual = policy, policy.contextual
        self.spending, self.warm_ups = Spending(), WarmUps()
        self.delays = Delays()
        self.warmed_unevenly = False  # whether from a log whose split among the arms varied
        self.last = 0  # the latest id
        self.waiting = 1  # no decision before this one is awaited
        self.calm = math.inf, -math.inf  # no decision expires between these times
        self.journal: list[Change] | None = None
        self.rewritten = False
        self._shown: Offer | None = None  # in the turn
        self.features = features or Features()
        self.learner = self._new_learner(config, self.features)
        self._take(config)

    def place(self, arm: Any) -> int:
        if (place := self._places.get(str(arm))) is None:
            raise InputError(f"there is no arm {quoted(arm)}; there are {listed(self.names)}")
        return place

    def decision(self, row: Iterable[Any]) -> Decision:
        row = Row(*row)
        return Decision.of_row(row, self.names[self.numbered[row.arm]])

    def choose(self, context: Any, among: Iterable[Any] | None, now: float) -> Decision:
        offer = self._available(among, now) if among is not None or self.limited else self.active
        if offer is not self._shown and not offer.mask.any():
            raise InputError("no arm is available: each is retired, left out, capped or too dear")
        if context is not None:
            context = contexts.checked(context)
        if self.contextual:
            self.cover([context])
            self.learner.turn.context[:] = self.encode(context)
        if offer is not self._shown:
            self._show(offer)
        place, chance = self.learner.choose(self.last + 1)
        self.last += 1
        if self.limited:
            self._spend(place, now)
        arm = self.config.arms[place]
        decision = Decision(self.last, now, arm.number, arm.name, chance, context, offer)
        if self.journal is not None:
            self.journal.append(["choose", decision.row()])
        return decision

    def settle(self, decision: Decision, reward: float, now: float | None) -> bool:
        """Learn a reward that comes `now`, in place of any default; or, with None, a default.

        Returns False if it was learnt before.
        """
        earlier, defaulted = decision.outcome, now is None
        if self.config.reward_range:
            self.config.check(reward)
        if earlier[0] is None:
            if self.contextual and decision.context is None:
                decision.outcome = self._settle_unseen(decision, reward, defaulted)
            else:
                place, chance = self.recall(decision)
                decision.outcome = self.learner.learn(decision.id, place, reward, chance, defaulted)
            if not self.learner.awaited:
                self.waiting = self.last + 1
        elif earlier[1]:
            self._replace_default(decision, reward, now or decision.time)
        elif earlier[0] == reward:
            return False
        else:
            raise InputError(f"decision {decision.id} already has the reward {earlier[0]:g}")
        if self.journal is not None:
            self.journal.append(["settle", decision.row(earlier), reward, now])
        return True

    def abandon(self, decision: Decision) -> None:
        """Stop waiting for a decision that is about to be forgotten."""
        if self.config.default is not None:
            self.settle(decision, self.learner.silence(), None)
        else:
            self.learner.abandon(*self.recall(decision))
            self._record("abandon", decision.row())

    def assume(self, awaited: Iterable[Decision]) -> None:
        """Make the provisional copy of an incremental policy."""
        rows = []
        self.learner.begin_assuming()
        for decision in filter(self.teaches, awaited):
            self.learner.assume(decision.id, *self.recall(decision))
            rows += [] if self.journal is None else [decision.row()]
        self._record("assume", *rows)

    def is_expired(self, decision: Decision, now: float) -> bool:
        """One from a clock that was far ahead must not hold up those after it."""
        age, wait = now - decision.time, self.config.wait
        return self.config.default is not None and (age >= wait or -age > wait + SKEW)

    def teaches(self, decision: Decision) -> bool:
        """Not if it was made with no context, before the policy was changed to need one."""
        return decision.context is not None or not self.contextual

    def recall(self, decision: Decision) -> tuple[int, float]:
        """Set the turn as it was. Returns the arm's place, and the probability for learning."""
        if self.contextual and decision.context is not None:
            self.learner.turn.context[:] = self.encode(decision.context)
        if decision.offer is not self._shown:
            self._show(decision.offer)
        chance = math.nan if self.learner.draws else decision.probability
        return self.numbered[decision.number], chance

    def add(self, arm: Any, cap: int | None, cost: float | None) -> None:
        self._resize(config := self.config.with_arm(arm, cap, cost), self.features)
        added = config.arms[self.place(arm)]
        limits = None if cap is None else added.cap, None if cost is None else added.cost
        self._record("add", added.name, *limits)

    def retire(self, arm: Any) -> None:
        if str(arm) not in self.config.forgotten:
            self._take(self.config.without_arm(self.place(arm), self.last))
            self._record("retire", str(arm))

    def forget_arms(self, first_id: int) -> None:
        """Those retired before this decision, if we know which state of the policy is theirs."""
        arms = self.config.arms
        kept = np.flatnonzero(
            [a.retired_after is None or a.retired_after >= first_id for a in arms]
        )
        if 0 < len(kept) < len(arms) and not self.learner.is_own:
            self._resize(self.config.with_only(kept.tolist()), self.features, kept)
            self.rewritten = True

    def cover(self, given: Iterable[Context | None]) -> None:
        """Make room for the features of some contexts, unless one of them is at fault."""
        features = self.features
        for context in given:
            if context is None:
                raise InputError(f"{self.policy} needs a context")
            features = features.covering(context)
        if features is not self.features:
            self._resize(self.config, features)
            self._record("features", features.columns)

    def encode(self, context: Context) -> Floats:
        """Our own policies take NaN for a missing number."""
        return self.features.encode(context, not self.learner.is_own)

    def replay(self, change: Change) -> None:
        match change:
            case ["choose", row]:
                self._follow(self.decision(row))
            case ["settle", row, reward, now]:
                self.settle(self.decision(row), reward, now)
            case ["abandon", row]:
                self.abandon(self.decision(row))
            case ["assume", *rows]:
                self.assume(map(self.decision, rows))
            case ["add", arm, cap, cost]:
                self.add(arm, cap, cost)
            case ["retire", arm]:
                self.retire(arm)
            case ["features", columns]:
                self._resize(self.config, Features(columns))
            case _:
                raise ValueError(f"there is no change {quoted(change)}")

    def set_spending(self, spending: Spending) -> None:
        self.spending = spending
        self.learner.turn.spent[:] = spending.spent[0] / (self.config.budget or 1)

    def _record(self, *change: Any) -> None:
        if self.journal is not None:
            self.journal.append(list(change))

    def _follow(self, decision: Decision) -> None:
        place, chance = self.recall(decision)
        self.learner.follow(decision.id, place, chance)
        self.last = decision.id
        if self.limited:
            self._spend(place, decision.time)

    def _settle_unseen(self, decision: Decision, reward: float, defaulted: bool) -> Outcome:
        self.policy.check(reward)
        place, chance = self.recall(decision)
        return self.learner.count(decision.id, place, reward, chance, defaulted)

    def _replace_default(self, decision: Decision, reward: float, now: float) -> None:
        self.policy.check(reward)
        place, chance = self.recall(decision)
        default, _, learnt, of_arm = decision.outcome
        if self.teaches(decision) and reward != default:
            self.learner.revise(decision.id, place, reward, chance, decision.outcome)
        if reward != default:
            self.delays = self.delays.adding(now - decision.time)
        kernels.replace(self.learner.tallies, decision.id, place, default or 0.0, reward)
        decision.outcome = reward, False, learnt, of_arm

    def _spend(self, place: int, now: float) -> None:
        self.spending.count(arm := self.config.arms[place], now)
        if self.config.budget is not None:
            self.spending.pay(arm.cost)
            self.set_spending(self.spending)

    def _show(self, offer: Offer) -> None:
        available, self._shown = self.learner.turn.available, offer
        if offer.arms is self.active.arms:
            available[:] = offer.mask
        else:
            available[:] = False
            available[self.active.arms.searchsorted(offer.numbers)] = True

    def _available(self, among: Iterable[Any] | None, now: float) -> Offer:
        mask, budget = self.active.mask.copy(), self.config.budget
        if among is not None:
            named = np.zeros(len(mask), np.bool_)
            known = (a for a in checks.one_or_many(among) if str(a) not in self.config.forgotten)
            named[list(map(self.place, known))] = True
            mask &= named
        today = self.spending.counts(now)
        for place, (name, cap) in self._caps.items():
            mask[place] &= today.get(name, 0) < cap
        if budget is not None:
            mask &= self._costs <= self.spending.left(budget)
        return Offer(self.active.arms, mask)

    def _take(self, config: Config) -> None:
        self.config, arms = config, config.arms
        self.names = [arm.name for arm in arms]
        self.numbered = {arm.number: place for place, arm in enumerate(arms)}
        active = np.array([arm.retired_after is None for arm in arms])
        self.active = Offer(np.array(list(self.numbered)), active)
        self._places = {str(name): place for place, name in enumerate(self.names)}
        self._costs = np.array([arm.cost for arm in arms])
        self._caps = {i: (str(a.name), a.cap) for i, a in enumerate(arms) if a.cap is not None}
        self.limited = config.budget is not None or bool(self._caps)
        self._shown = None
        self.set_spending(self.spending)

    def _resize(self, config: Config, features: Features, kept: Integers | None = None) -> None:
        learner = self._new_learner(config, features)
        learner.adopt_tallies(self.learner, kept)
        if self.features.columns or not self.contextual:  # or it has learnt nothing
            learner.adopt_policy(self.learner, kept, features.encode({}, nan=True))
        self.learner, self.features = learner, features
        self._take(config)

    def _new_learner(self, config: Config, features: Features) -> Learner:
        """Until the first context, a policy that needs one is set up for a single feature."""
        arms = checks.whole("the number of arms", len(config.arms), most=MAX_ARMS)
        size = max(len(features.columns), 1) if self.contextual else 0
        budgets = [config.budget] if config.budget else []
        shares = [[arm.cost / budget for arm in config.arms] for budget in budgets]
        problem = Problem(arms, config.horizon, size, costs=np.array(shares).reshape(-1, arms))
        return Learner(self.policy, problem, config)
