"""A policy as it is stored: its class, and all its parameters."""

import dataclasses
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from steersman.bandits.policy import Policy
from steersman.core.compiled import Compiled
from steersman.core.errors import InputError
from steersman.core.fingerprints import is_library
lazy from steersman.bandits import specs

type Description = dict[str, Any]


def described(policy: Policy) -> Description:
    return _plain(policy) | {"text": repr(policy)}  # type: ignore[no-any-return]


def fits(stored: Description, policy: Policy) -> bool:
    """A parameter that the class has gained or lost since makes no difference."""
    if "class" not in stored:  # format version 1 had only the text
        return bool(stored["text"] == repr(policy))
    ours, theirs = _plain(policy), stored["parameters"]
    shared = ours["parameters"].keys() & theirs.keys()
    return ours["class"] == stored["class"] and all(
        ours["parameters"][k] == theirs[k] for k in shared
    )


def policy_of(stored: Description, given: Policy | None) -> Policy:
    """The stored policy. Users' code is never stored, so `given` must have any that it needs."""
    if given and fits(stored, given):
        return given
    try:
        if "class" not in stored:
            return specs.build(stored["text"], Policy)
        policy = _built(stored, given)
    except InputError, TypeError:
        policy = None
    if not isinstance(policy, Policy):
        raise InputError(f"the policy {stored['text']} has code of your own; pass it from Python")
    return policy


def _plain(value: Any) -> Any:
    if isinstance(value, Compiled):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        parameters = {field.name: _plain(getattr(value, field.name, None)) for field in fields}
        own = not is_library(type(value))
        return {"class": type(value).__name__, "own": own, "parameters": parameters}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {"object": {str(key): _plain(item) for key, item in value.items()}}
    if isinstance(value, float) and not math.isfinite(value):
        return {"object": str(value)}
    if isinstance(value, int | float | str | None):
        return value
    return {"object": value.__name__ if inspect.isfunction(value) else type(value).__name__}


def _built(stored: Any, given: Any) -> Any:
    if given is not None and _plain(given) == stored:
        return given
    if isinstance(stored, list):
        return tuple(_built(item, None) for item in stored)
    if not isinstance(stored, dict):
        return stored
    name, known = stored.get("class"), specs.catalogue(Compiled).values()
    classes = {cls.__name__: cls for cls in ([type(given)] if stored.get("own") else known)}
    if name not in classes:
        raise TypeError(name)
    parameters = stored["parameters"].items()
    return classes[name](**{key: _built(x, getattr(given, key, None)) for key, x in parameters})
