"""A live agent's settings and counters, as plain JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steersman.bandits.policy import Policy
from steersman.bandits.problem import MAX_ARMS
from steersman.core import checks
from steersman.core.errors import InputError, listed, quoted
from steersman.core.fingerprints import own_code

type Facts = dict[str, Any]

USUAL: Facts = {
    "default": "worst",
    "wait": 600,
    "caps": {},
    "costs": {},
    "budget": None,
    "horizon": None,
}


def first_facts(policy: Policy, arms: Any, seed: int, settings: Mapping[str, Any]) -> Facts:
    """`settings` has those of `USUAL` that the user gave."""
    given, names = USUAL | dict(settings), _names(arms)
    budget, horizon = given["budget"], given["horizon"]
    if bool(given["costs"]) != (budget is not None):
        raise InputError("costs= and budget= go together")
    caps, costs = _by_arm(names, given["caps"]), _by_arm(names, given["costs"])
    return {
        "policy": repr(policy),
        "seed": seed,
        "default": _default(policy, given["default"]),
        "wait": checks.not_negative("wait", given["wait"]),
        "budget": None if budget is None else checks.positive("budget", budget),
        "horizon": None if horizon is None else checks.whole("horizon", horizon),
        "arms": names,
        "active": [True] * len(names),
        "caps": [None if cap is None else checks.whole("a cap", cap, 0) for cap in caps],
        "costs": [checks.not_negative("a cost", cost or 0) for cost in costs],
        "today": [0] * len(names),
        "day": 0,
        "spent": [0.0, 0.0],  # a sum, and its rounding
        "features": [],
        "last": 0,  # the latest id
        "waiting": 1,  # the first id that may yet take the default
        "defaulted": None,  # the first id that took it
        "warmed": [],  # a hash of each old log that was learnt
    }


def with_arm(facts: Facts, arm: Any, cap: int | None, cost: float | None) -> Facts:
    """With a new arm, or with a known one active under other limits."""
    [arm], known = _names([arm]), list(map(str, facts["arms"]))
    if cost and facts["budget"] is None:
        raise InputError("a cost needs an agent with a budget")
    blank = {"arms": arm, "active": True, "caps": None, "costs": 0.0, "today": 0}
    new = str(arm) not in known
    facts = facts | {key: facts[key] + [value] * new for key, value in blank.items()}
    place = len(known) if new else known.index(str(arm))
    facts["active"][place] = True
    if cap is not None:
        facts["caps"][place] = checks.whole("a cap", cap, 0)
    if cost is not None:
        facts["costs"][place] = checks.not_negative("a cost", cost)
    return facts


def refuse_changes(stored: Facts, arms: Any, settings: Mapping[str, Any], title: str) -> None:
    """A setting that is given for a stored agent must be the one that it has."""
    known = set(map(str, stored["arms"]))
    for arm in [] if arms is None else _names(arms):
        if str(arm) not in known:
            raise InputError(f"{title} has no arm {quoted(arm)}; add it with add_arm")
    for key, value in settings.items():
        if key not in ("caps", "costs"):
            if value != stored[key]:
                raise InputError(f"{title} has {key}={stored[key]!r}, not {value!r}")
            continue
        asked = _by_arm(stored["arms"], value)
        for arm, new, old in zip(stored["arms"], asked, stored[key], strict=True):
            if new not in (None, old):
                has = f"the {key[:-1]} {old} for {quoted(arm)}"
                raise InputError(f"{title} has {has}, not {new}; change it with add_arm")


def _names(arms: Any) -> list[Any]:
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


def _by_arm(arms: list[Any], given: Mapping[Any, Any] | None) -> list[Any]:
    values = {str(arm): value for arm, value in (given or {}).items()}
    for arm in values.keys() - set(map(str, arms)):
        raise InputError(f"there is a cap or a cost for {quoted(arm)}, which is not an arm")
    return [values.get(str(arm)) for arm in arms]


def _default(policy: Policy, default: Any) -> Any:
    own = dict(own_code(type(policy)))
    if default is not None and "learn" in own and "unlearn" not in own:
        cure = "for a reward to replace a default; or pass default=None"
        raise InputError(f"{policy} needs `unlearn` {cure}")
    if default in ("worst", None):
        return default
    policy.check(checks.number("default", default), "the default")
    return float(default)
