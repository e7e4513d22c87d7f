"""The rules of a live agent: one decision or reward at a time, wherever its records are kept."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from steersman.bandits.live import contexts
from steersman.bandits.live.contexts import Context, Features
from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.facts import Facts, with_arm
from steersman.bandits.live.mind import REFUSED, Mind
from steersman.bandits.policy import Policy, ThompsonPolicy
from steersman.bandits.problem import MAX_ARMS, Problem
from steersman.core import checks
from steersman.core.arrays import Mask, frozen
from steersman.core.compiled import read
from steersman.core.errors import InputError, listed, quoted

DAY = 86_400  # seconds; days are those of UTC
_ROUNDING = 1 + 2.0**-51  # so that ten costs of 0.1 fit a budget of 1


class State:
    """`facts` and the mind's fields are all that must be saved. A refused call changes neither."""

    def __init__(self, policy: Policy, facts: Facts) -> None:
        self.policy, self.features = policy, Features()
        self.draws, self.contextual = isinstance(policy, ThompsonPolicy), policy.contextual
        self.mind = self._new_mind(facts)
        self.take(facts)

    def take(self, facts: Facts) -> None:
        """Go on from these facts. The mind grows to any new arms and features."""
        known, sizes = (self.mind.problem.arms, self.mind.problem.features), self._sizes(facts)
        if sizes != known:
            mind = self._new_mind(facts)
            # After a failed write, the store may have fewer than memory. It is then read in whole.
            grown = sizes[0] >= known[0] and sizes[1] >= known[1]
            if grown and (self.features.columns or not self.contextual):
                mind.adopt(self.mind)
            self.mind = mind
        self.facts, self.arms, self.features = facts, facts["arms"], Features(facts["features"])
        self._places = {str(arm): place for place, arm in enumerate(self.arms)}
        self._active = frozen(np.array(facts["active"], np.bool_))
        self.limited = facts["budget"] is not None or any(c is not None for c in facts["caps"])
        self._offered: Mask | None = None

    def place(self, arm: Any) -> int:
        if (place := self._places.get(str(arm))) is None:
            raise InputError(f"there is no arm {quoted(arm)}; there are {listed(self.arms)}")
        return place

    def add(self, arm: Any, cap: int | None, cost: float | None) -> None:
        known = self._places.get(str(arm))
        if known is not None and self._active[known] and cap is None and cost is None:
            raise InputError(f"there is already an arm {quoted(arm)}")
        self.take(with_arm(self.facts, arm, cap, cost))

    def retire(self, arm: Any) -> None:
        self.facts["active"][self.place(arm)] = False
        self.take(self.facts)

    def choose(self, context: Any, among: Iterable[Any] | None, now: float) -> Decision:
        offered = self._available(among, now) if among is not None or self.limited else self._active
        if offered is not self._offered and not offered.any():
            raise InputError("no arm is available: each is retired, left out, capped or too dear")
        if context is not None:
            context = contexts.checked(context)
        if self.contextual:
            self.cover([context])
            self.mind.turn.context[:] = self.features.encode(context)
        mind, facts = self.mind, self.facts
        if offered is not self._offered:
            mind.turn.available[:] = self._offered = offered
        index, chance = mind.choose(mind.seat, facts["last"] + 1)
        if index < 0 or chance == REFUSED:
            raise InputError(f"{self.policy} chose no available arm, or cannot state its chance")
        facts["last"] += 1
        if self.limited:
            self.spend(index, now)
        belief = mind.policy.posterior(mind.turn) if self.draws else chance  # type: ignore[attr-defined]
        return Decision(facts["last"], now, index, self.arms[index], belief, context, offered)

    def cover(self, given: Iterable[Context | None]) -> None:
        """Make room for the features of some contexts, unless one of them is at fault."""
        features = self.features
        for context in given:
            if context is None:
                raise InputError(f"{self.policy} needs a context")
            features = features.covering(context)
        if features is not self.features:
            self.take(self.facts | {"features": features.columns})

    def settle(self, decision: Decision, reward: float, defaulted: bool = False) -> bool:
        """Learn a reward, in place of any default. Returns False if it was learnt before."""
        mind, earlier = self.mind, decision.reward
        if earlier is not None:
            if not decision.defaulted:
                if earlier != reward:
                    raise InputError(f"decision {decision.id} already has the reward {earlier:g}")
                return False
            self.policy.check(reward)
        if self.contextual and decision.context is not None:
            mind.turn.context[:] = self.features.encode(decision.context)
        if decision.among is not self._offered:
            mind.turn.available[:], self._offered = False, None
            mind.turn.available[: len(decision.among)] = decision.among
        chance = math.nan if self.draws else decision.probability
        if earlier is not None:
            mind.unlearn(decision.id, decision.index, earlier, chance, decision.learnt)
        learnt = mind.learn(mind.seat, decision.id, decision.index, reward, chance)
        if learnt == REFUSED:
            self.policy.check(reward)
        decision.reward, decision.defaulted, decision.learnt = reward, defaulted, learnt
        return True

    def default(self) -> float:
        """Unless the user gave one, the worst that is known: silence must not read as success."""
        if self.facts["default"] != "worst":
            return float(self.facts["default"])
        low = self.policy.reward_range[0]
        return low if low > -math.inf else float(read(self.mind.seat.lowest))

    def spend(self, index: int, now: float) -> None:
        facts = self.facts
        if now // DAY > facts["day"]:  # a clock that is behind cannot bring a day back
            facts["day"], facts["today"] = now // DAY, [0] * len(self.arms)
        facts["today"][index] += 1
        if facts["budget"] is not None:
            parts = [*facts["spent"], facts["costs"][index]]
            facts["spent"] = [total := math.fsum(parts), math.fsum([*parts, -total])]
            self.mind.turn.spent[:] = total / facts["budget"]

    def _sizes(self, facts: Facts) -> tuple[int, int]:
        """Until the first context, a policy that needs one is set up for a single feature."""
        arms = checks.whole("the number of arms", len(facts["arms"]), most=MAX_ARMS)
        return arms, len(facts["features"]) or int(self.contextual)

    def _new_mind(self, facts: Facts) -> Mind:
        arms, features = self._sizes(facts)
        shares = np.array([facts["costs"]] if facts["budget"] else [], float).reshape(-1, arms)
        problem = Problem(arms, facts["horizon"], features, costs=shares / (facts["budget"] or 1))
        return Mind(self.policy, problem, facts["seed"])

    def _available(self, among: Iterable[Any] | None, now: float) -> Mask:
        facts, offered = self.facts, self._active.copy()
        if among is not None:
            named = np.zeros(len(offered), np.bool_)
            named[[self.place(arm) for arm in checks.one_or_many(among)]] = True
            offered &= named
        if self.limited:
            today = facts["today"] if now // DAY <= facts["day"] else [0] * len(offered)
            offered &= [cap is None or n < cap for n, cap in zip(today, facts["caps"], strict=True)]
        if facts["budget"] is not None:
            left = facts["budget"] * _ROUNDING - facts["spent"][0] - facts["spent"][1]
            offered &= np.array(facts["costs"]) <= left
        return offered
