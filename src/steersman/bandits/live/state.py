"""The rules of a live agent: one decision or reward at a time, wherever its records are kept."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steersman.bandits.live import contexts
from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.mind import REFUSED, Mind
from steersman.bandits.policy import Policy, ThompsonPolicy
from steersman.bandits.problem import MAX_ARMS, Problem
from steersman.core import checks
from steersman.core.arrays import Floats, Mask, frozen
from steersman.core.errors import InputError, listed, quoted

DAY = 86_400  # seconds; days are those of UTC
_ROUNDING = 1 + 2.0**-51  # so that ten costs of 0.1 fit a budget of 1


class State:
    """`facts` is plain JSON, and with the mind's fields is all that must be saved.

    A call that is refused changes nothing.
    """

    def __init__(self, policy: Policy, facts: dict[str, Any]) -> None:
        self.policy, self.facts = policy, facts
        self.draws, self.contextual = isinstance(policy, ThompsonPolicy), policy.contextual
        self.mind = self._new_mind()
        self.refresh()

    def refresh(self) -> None:
        """After `facts` has changed."""
        facts = self.facts
        self.arms: list[Any] = facts["arms"]
        self._places = {arm: place for place, arm in enumerate(self.arms)}
        self._active = frozen(np.array(facts["active"], np.bool_))
        self._limited = facts["budget"] is not None or any(cap is not None for cap in facts["caps"])
        self._offered: Mask | None = None

    def place(self, arm: Any) -> int:
        try:
            return (
                self._places[arm]
                if arm in self._places
                else list(map(str, self.arms)).index(str(arm))
            )
        except (TypeError, ValueError):
            raise InputError(
                f"there is no arm {quoted(arm)}; there are {listed(self.arms)}"
            ) from None

    def add(self, arm: Any, cap: float | None, cost: float) -> None:
        """Or bring a retired arm back."""
        arm, facts = arm.item() if isinstance(arm, np.generic) else arm, self.facts
        if not isinstance(arm, str | int):
            raise InputError(f"an arm's name is text or a whole number, not {quoted(arm)}")
        cap = None if cap is None else checks.whole("a cap", cap, 0)
        entry = {
            "arms": arm,
            "active": True,
            "caps": cap,
            "costs": checks.not_negative("a cost", cost),
        }
        if str(arm) in map(str, self.arms):
            if facts["active"][place := self.place(arm)]:
                raise InputError(f"there is already an arm {quoted(arm)}")
            facts["active"][place] = True
            facts["caps"][place], facts["costs"][place] = (
                cap if cap is not None else facts["caps"][place],
                cost or facts["costs"][place],
            )
        else:
            grown = facts | {
                key: [*facts[key], value] for key, value in (entry | {"today": 0}).items()
            }
            mind = self._new_mind(grown)
            mind.adopt(self.mind)
            self.mind = mind
            facts.update(grown)
        self.refresh()

    def retire(self, arm: Any) -> None:
        self.facts["active"][self.place(arm)] = False
        self.refresh()

    def choose(self, context: Any, among: Iterable[Any] | None, now: float) -> Decision:
        facts = self.facts
        offered = (
            self._active if among is None and not self._limited else self._available(among, now)
        )
        numbers = None if context is None and not self.contextual else self.numbers(context)
        mind = self.mind
        if offered is not self._offered:
            if not offered.any():
                raise InputError(
                    "no arm is available: each is retired, left out, capped or too dear"
                )
            mind.turn.available[:] = self._offered = offered
        if numbers is not None:
            mind.turn.context[:] = numbers
        index, chance = mind.choose(mind.seat, facts["last"] + 1)
        if index < 0 or chance == REFUSED:
            raise InputError(
                f"{self.policy} chose no available arm, or cannot state its probability"
            )
        facts["last"] += 1
        if self._limited:
            self._spend(index, now)
        belief = mind.policy.posterior(mind.turn) if self.draws else chance  # type: ignore[attr-defined]
        return Decision(facts["last"], now, index, self.arms[index], belief, numbers, offered)

    def settle(self, decision: Decision, reward: float, defaulted: bool = False) -> bool:
        """Learn a reward, in place of any default. Returns False if it was learnt before."""
        mind = self.mind
        if decision.reward is not None:
            if not decision.defaulted:
                if decision.reward != reward:
                    raise InputError(
                        f"decision {decision.id} already has the reward {decision.reward:g}"
                    )
                return False
            self.check(reward)
        if decision.context is not None:
            mind.turn.context[:] = decision.context
        if decision.among is not self._offered:
            mind.turn.available[:], self._offered = False, None
            mind.turn.available[: len(decision.among)] = decision.among
        chance = math.nan if self.draws else decision.probability
        if decision.reward is not None:
            mind.unlearn(decision.id, decision.index, decision.reward, chance, decision.learnt)
        if (
            learnt := mind.learn(mind.seat, decision.id, decision.index, reward, chance)
        ) == REFUSED:
            self.check(reward)
        decision.reward, decision.defaulted, decision.learnt = reward, defaulted, learnt
        return True

    def check(self, reward: float) -> None:
        if not self.policy.accepts(reward):
            raise InputError(
                f"the reward is {reward:g}, but {self.policy} needs {self.policy.rewards_needed()}"
            )

    def default(self) -> float:
        """Unless the user gave one, the worst that is known: silence must not read as success."""
        if self.facts["default"] != "worst":
            return float(self.facts["default"])
        low = self.policy.reward_range[0]
        return low if low > -math.inf else float(np.asarray(self.mind.seat.lowest).item())

    def numbers(self, context: Any) -> Floats:
        """The first context fixes the form of all."""
        if context is None:
            raise InputError(f"{self.policy} needs a context")
        known = self.facts["form"]
        form = known or contexts.layout(self.facts["features"], context)
        numbers = contexts.encode(context, form)
        if not known:
            mind = self._new_mind(self.facts | {"form": form})
            if not self.contextual:
                mind.adopt(self.mind)
            self.facts["form"], self.mind, self._offered = form, mind, None
        return numbers

    def _new_mind(self, facts: dict[str, Any] | None = None) -> Mind:
        facts = facts or self.facts
        arms = checks.whole("the number of arms", len(facts["arms"]), most=MAX_ARMS)
        shares = np.array([facts["costs"]] if facts["budget"] else [], float).reshape(-1, arms)
        size = facts["form"]["size"] if facts["form"] else int(self.contextual)
        problem = Problem(arms, facts["horizon"], size, costs=shares / (facts["budget"] or 1))
        return Mind(self.policy, problem, facts["seed"])

    def _available(self, among: Iterable[Any] | None, now: float) -> Mask:
        facts, offered = self.facts, self._active.copy()
        if among is not None:
            named = np.zeros(len(offered), np.bool_)
            named[
                [self.place(arm) for arm in ([among] if isinstance(among, str | int) else among)]
            ] = True
            offered &= named
        if self._limited:
            today = facts["today"] if now // DAY <= facts["day"] else [0] * len(offered)
            offered &= [cap is None or n < cap for n, cap in zip(today, facts["caps"], strict=True)]
        if facts["budget"] is not None:
            offered &= (
                np.array(facts["costs"])
                <= facts["budget"] * _ROUNDING - facts["spent"][0] - facts["spent"][1]
            )
        return offered

    def _spend(self, index: int, now: float) -> None:
        facts = self.facts
        if now // DAY > facts["day"]:  # a clock that is behind cannot bring a day back
            facts["day"], facts["today"] = now // DAY, [0] * len(self.arms)
        facts["today"][index] += 1
        if facts["budget"] is not None:
            parts = [*facts["spent"], facts["costs"][index]]
            facts["spent"] = [total := math.fsum(parts), math.fsum([*parts, -total])]
            self.mind.turn.spent[:] = total / facts["budget"]


def first_facts(
    policy: Policy,
    arms: Any,
    seed: int,
    default: Any,
    wait: float,
    caps: Mapping[Any, int] | None,
    costs: Mapping[Any, float] | None,
    budget: float | None,
    horizon: int | None,
    features: Any,
) -> dict[str, Any]:
    if arms is None or isinstance(arms, str):
        raise InputError("a new agent needs arms=, a list of names")
    names = [
        a.item() if isinstance(a, np.generic) else a
        for a in (
            range(checks.whole("arms", arms, most=MAX_ARMS)) if isinstance(arms, int) else arms
        )
    ]
    if len(set(map(str, names))) < len(names) or not all(
        isinstance(name, str | int) for name in names
    ):
        raise InputError(f"arms must be distinct texts or whole numbers, not {listed(names)}")
    cap_of, cost_of = ({str(arm): x for arm, x in (given or {}).items()} for given in (caps, costs))
    for arm in (cap_of.keys() | cost_of.keys()) - set(map(str, names)):
        raise InputError(f"there is a cap or a cost for {quoted(arm)}, which is not an arm")
    if bool(costs) != (budget is not None):
        raise InputError("costs= and budget= go together")
    if default not in ("worst", None) and not policy.accepts(checks.number("default", default)):
        raise InputError(
            f"the default is {default:g}, but {policy} needs {policy.rewards_needed()}"
        )
    return {
        "policy": repr(policy),
        "arms": names,
        "active": [True] * len(names),
        "seed": seed,
        "default": default if default in ("worst", None) else float(default),
        "wait": checks.not_negative("wait", wait),
        "caps": [
            checks.whole("a cap", cap_of[str(arm)], 0) if str(arm) in cap_of else None
            for arm in names
        ],
        "costs": [checks.not_negative("a cost", cost_of.get(str(arm), 0)) for arm in names],
        "budget": None if budget is None else checks.positive("budget", budget),
        "horizon": None if horizon is None else checks.whole("horizon", horizon),
        "features": dict(features)
        if isinstance(features, Mapping)
        else features and checks.whole("features", features),
        "form": None,
        "last": 0,  # the latest id
        "waiting": 1,  # the first id that may yet take the default
        "day": 0,
        "today": [0] * len(names),
        "spent": [0.0, 0.0],  # a sum, and its rounding
    }
