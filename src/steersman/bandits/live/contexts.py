"""Contexts as users give them, turned into lists of numbers of one length."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, as_floats
from steersman.core.errors import InputError, listed, quoted

CATEGORIES = 12  # room for the values of a key of text, unless `features=` gives more
MAX_FEATURES = 2000


def layout(features: Any, context: Any = None) -> dict[str, Any]:
    """The length, and each key's room (0 for a number), from `features=` and a first context."""
    if isinstance(context, Mapping) or isinstance(features, Mapping):
        rooms = {
            str(key): 0 if isinstance(x, Real | np.bool_) else CATEGORIES
            for key, x in (context or {}).items()
        }
        for key, room in (features if isinstance(features, Mapping) else {}).items():
            rooms[str(key)] = checks.whole(f"the room for {quoted(key)}", room, 0, MAX_FEATURES)
        keys = {key: {"room": rooms[key], "seen": []} for key in sorted(rooms)}
        size = sum(room or 1 for room in rooms.values())
    else:
        keys, size = {}, as_floats(context, "a context").size if features is None else features
    return {"size": checks.whole("the number of features", size, most=MAX_FEATURES), "keys": keys}


def encode(context: Any, form: dict[str, Any]) -> Floats:
    """A category takes the next free place of its key, which is noted in `form`."""
    if isinstance(context, Mapping) and form["keys"]:
        context = _flattened({str(key): value for key, value in context.items()}, form["keys"])
    numbers = as_floats(context, "a context").copy()
    if numbers.shape != (form["size"],) or not abs(numbers).max() < 1e100:
        raise InputError(f"a context must be {form['size']} finite numbers, not {quoted(context)}")
    return numbers


def _flattened(context: dict[str, Any], keys: dict[str, Any]) -> list[float]:
    if context.keys() != keys.keys():
        raise InputError(f"a context must have the keys {listed(keys)}, not {listed(context)}")
    numbers = []
    for key, place in keys.items():
        value, seen = context[key], place["seen"]
        if not place["room"]:
            numbers.append(
                checks.number(
                    quoted(key), float(value) if isinstance(value, bool | np.bool_) else value
                )
            )
            continue
        if str(value) not in seen:
            if len(seen) == place["room"]:
                raise InputError(
                    f"{quoted(key)} has over {len(seen)} values; make room with"
                    f" features={{{key!r}: 100}}"
                )
            seen.append(str(value))
        numbers += [float(i == seen.index(str(value))) for i in range(place["room"])]
    return numbers
