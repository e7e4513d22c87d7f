"""A live agent's arms and settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from steersman.bandits.policy import Policy
from steersman.bandits.problem import MAX_ARMS
from steersman.core import checks
from steersman.core.arrays import as_floats
from steersman.core.errors import InputError, listed, quoted
from steersman.core.fingerprints import own_code


class Settings(TypedDict, total=False):
    """The keywords that a store remembers."""

    default: float | str | None
    wait: float
    caps: Mapping[Any, int | None]
    costs: Mapping[Any, float]
    budget: float | None
    horizon: int | None
    floor: float
    reward_range: tuple[float, float] | None


@dataclass(frozen=True)
class Arm:
    name: str | int
    number: int  # by which decisions know it, whatever other arms are forgotten
    cap: int | None = None
    cost: float = 0.0
    retired_after: int | None = None  # the id of the latest decision at the time

    def limited(self, cap: Any, cost: Any) -> Arm:
        cap = None if cap is None else checks.whole("a cap", cap, 0)
        return replace(self, cap=cap, cost=checks.not_negative("a cost", cost or 0))


@dataclass(frozen=True)
class Config:
    seed: int
    arms: list[Arm]
    forgotten: frozenset[str] = frozenset()  # retired arms, which a program may go on naming
    default: float | str | None = "worst"
    wait: float = 600.0
    budget: float | None = None
    horizon: int | None = None
    floor: float = 0.0
    reward_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        active = sum(arm.retired_after is None for arm in self.arms)
        if self.floor * active > 1 + 1e-12:
            raise InputError(
                f"{active:,} arms cannot each have the floor {self.floor:g};"
                f" it can be at most 1/{active}"
            )

    def limits(self, policy: Policy) -> tuple[float, float]:
        """The least and the most that a reward can be."""
        (low, high), (least, most) = policy.reward_range, self.reward_range or policy.reward_range
        return max(low, least), min(high, most)

    def check(self, reward: float, what: str = "the reward") -> None:
        """Raises InputError unless it is in `reward_range`."""
        if self.reward_range and not self.reward_range[0] <= reward <= self.reward_range[1]:
            raise InputError(f"{what} is {reward:g}, outside reward_range={self.reward_range}")

    @classmethod
    def new(cls, policy: Policy, arms: Any, seed: int, settings: Settings) -> Config:
        names = checked_names(arms)
        if bool(settings.get("costs")) != (settings.get("budget") is not None):
            raise InputError("costs= and budget= go together")
        numbered = [Arm(name, number) for number, name in enumerate(names)]
        return cls(seed, numbered).changed(policy, settings)

    def changed(self, policy: Policy, settings: Settings) -> Config:
        """An arm that `caps` or `costs` does not name keeps what it had."""
        given: dict[str, Any] = vars(self) | dict(settings)
        caps, costs = self._by_arm(given.get("caps")), self._by_arm(given.get("costs"))
        budget, horizon = given["budget"], given["horizon"]
        if costs and budget is None:
            raise InputError("a cost needs an agent with a budget")
        config = replace(
            self,
            arms=[
                arm.limited(caps.get(arm.number, arm.cap), costs.get(arm.number, arm.cost))
                for arm in self.arms
            ],
            default=_checked_default(policy, given["default"]),
            wait=checks.not_negative("wait", given["wait"]),
            budget=None if budget is None else checks.positive("budget", budget),
            horizon=None if horizon is None else checks.whole("horizon", horizon),
            floor=checks.fraction("floor", given["floor"]),
            reward_range=checked_range(given["reward_range"]),
        )
        if isinstance(config.default, float):
            config.check(config.default, "the default")
        if not config.limits(policy)[0] < config.limits(policy)[1]:
            raise InputError(f"{policy} needs {policy.rewards_needed()}, not {config.reward_range}")
        return config

    def with_arm(self, name: Any, cap: int | None, cost: float | None) -> Config:
        """With a new arm, or with a known one active under other limits."""
        [name] = checked_names([name])
        if cost and self.budget is None:
            raise InputError("a cost needs an agent with a budget")
        arms = {str(arm.name): arm for arm in self.arms}
        known = arms.get(str(name))
        if known and known.retired_after is None and cap is None and cost is None:
            raise InputError(f"there is already an arm {quoted(name)}")
        arm = replace(known, retired_after=None) if known else Arm(name, self.arms[-1].number + 1)
        cap, cost = arm.cap if cap is None else cap, arm.cost if cost is None else cost
        arms[str(name)] = arm.limited(cap, cost)
        return replace(self, arms=list(arms.values()), forgotten=self.forgotten - {str(name)})

    def without_arm(self, place: int, last: int) -> Config:
        arms = self.arms.copy()
        if arms[place].retired_after is None:
            arms[place] = replace(arms[place], retired_after=last)
        return replace(self, arms=arms)

    def with_only(self, places: list[int]) -> Config:
        arms = [self.arms[place] for place in places]
        gone = {str(arm.name) for arm in set(self.arms) - set(arms)}
        return replace(self, arms=arms, forgotten=self.forgotten | gone)

    def refuse_changes(self, arms: Any, settings: Settings, title: str) -> None:
        """What is given to open a stored agent must be what it has."""
        known = {str(arm.name): arm for arm in self.arms}
        ever = known.keys() | self.forgotten
        given: dict[str, Any] = dict(settings)
        limits = {key: given.pop(f"{key}s", None) or {} for key in ("cap", "cost")}
        for name in [
            *(() if arms is None else checked_names(arms)),
            *limits["cap"],
            *limits["cost"],
        ]:
            if str(name) not in ever:
                raise InputError(f"{title} has no arm {quoted(name)}; add it with add_arm")
        if "reward_range" in given:
            given["reward_range"] = checked_range(given["reward_range"])
        for key, value in given.items():
            if value != getattr(self, key):
                has = f"{key}={getattr(self, key)!r}, not {value!r}"
                raise InputError(f"{title} has {has}; change it with configure")
        for key, by_arm in limits.items():
            for name, value in by_arm.items():
                if (arm := known.get(str(name))) and value not in (None, getattr(arm, key)):
                    has = f"the {key} {getattr(arm, key)} for {quoted(name)}, not {value}"
                    raise InputError(f"{title} has {has}; change it with configure")

    def _by_arm(self, given: Mapping[Any, Any] | None) -> dict[int, Any]:
        numbers = {str(arm.name): arm.number for arm in self.arms}
        for name in given or ():
            if str(name) not in numbers:
                raise InputError(
                    f"there is a cap or a cost for {quoted(name)}, which is not an arm"
                )
        return {numbers[str(name)]: value for name, value in (given or {}).items()}


def check_keywords(settings: Settings, function: str) -> None:
    for key in settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"{function}() got an unexpected keyword argument {key!r}")
    for key in "caps", "costs":
        if not isinstance(value := settings.get(key), Mapping | None):
            raise InputError(f"{key}= must map arms to numbers, not {quoted(value)}")


def checked_range(given: Any) -> tuple[float, float] | None:
    """Either end may be infinite."""
    if given is None:
        return None
    ends = as_floats(given, "reward_range")
    if ends.shape != (2,) or not ends[0] < ends[1] or (abs(ends[np.isfinite(ends)]) >= 1e100).any():
        raise InputError(f"reward_range must be (low, high), not {quoted(ends.tolist())}")
    return float(ends[0]), float(ends[1])


def checked_names(arms: Any) -> list[Any]:
    if arms is None or isinstance(arms, str):
        raise InputError("a new agent needs arms=, a list of names")
    if not isinstance(arms, Iterable):
        return list(range(checks.whole("arms", arms, most=MAX_ARMS)))
    names = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
    texts = {str(name) for name in names if isinstance(name, str | int)}
    if len(texts) < len(names) or any(not text or text != text.strip() for text in texts):
        raise InputError(
            f"arms must be distinct whole numbers, or texts with no space at either end, not"
            f" {listed(names)}"
        )
    return names


def _checked_default(policy: Policy, default: Any) -> Any:
    own = dict(own_code(type(policy)))
    if default is not None and "learn" in own and "unlearn" not in own:
        cure = "for a reward to replace a default; or pass default=None"
        raise InputError(f"{policy} needs `unlearn` {cure}")
    if default in ("worst", None):
        return default
    policy.check(checks.number("default", default), "the default")
    return float(default)
