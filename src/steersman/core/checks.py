"""Checks on the numbers that users pass as arguments."""

import math
from collections.abc import Callable, Collection, Iterable
from numbers import Real
from typing import Any

from steersman.core.errors import InputError, listed, quoted


def number(
    name: str, value: Any, valid: Callable[[float], bool] = math.isfinite, rule: str = "a number"
) -> float:
    if isinstance(value, bool) or not isinstance(value, float | Real) or not valid(value):  # type: ignore[arg-type]
        raise InputError(f"{name} must be {rule}, not {quoted(value)}")
    return float(value)


def fraction(name: str, value: Any) -> float:
    return number(name, value, lambda x: 0 <= x <= 1, "a number from 0 to 1")


def positive(name: str, value: Any) -> float:
    return number(name, value, lambda x: 0 < x < math.inf, "a number above 0")


def not_negative(name: str, value: Any) -> float:
    return number(name, value, lambda x: 0 <= x < math.inf, "a number of at least 0")


def rate(name: str, value: Any) -> float:
    return number(name, value, lambda x: 0 < x <= 1, "above 0 and at most 1")


def whole(name: str, value: Any, least: int = 1, most: int = 10**15) -> int:
    """A whole number, which may be written as 1e6."""
    rule = f"a whole number from {least:,} to {most:,}"
    return int(number(name, value, lambda x: least <= x <= most and x % 1 == 0, rule))


def one_or_many(names: Any) -> list[Any]:
    """A string or a number stands for a list of one."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def one_of(name: str, value: object, known: Collection[str]) -> str:
    """A name in any letter case, with hyphens, spaces or underscores."""
    plain = "-".join(str(value).lower().replace("_", " ").split())
    if plain not in known:
        raise InputError(f"there is no {name} {quoted(value)}; there are {listed(known)}")
    return plain
