"""Contexts as users give them, and the features that a policy sees."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, as_floats
from steersman.core.errors import InputError, listed, quoted

MAX_FEATURES = 1000
MISSING = ""  # the category of None and NaN

type Context = dict[str, float | str] | Floats


def checked(context: Any) -> Context:
    """A private copy of a list of numbers, or of a mapping of numbers and categories."""
    if hasattr(context, "items"):
        return {str(key): _value(key, value) for key, value in context.items()}
    numbers = as_floats(context, "a context").copy()
    if numbers.ndim != 1 or not numbers.size or not abs(numbers).max() < 1e100:
        raise InputError(f"a context must be a list of finite numbers, not {quoted(context)}")
    return numbers


def _value(key: Any, value: Any) -> float | str:
    if not isinstance(value, Real | np.bool_):
        return MISSING if value is None else str(value)
    if value != value:
        return MISSING
    return checks.number(quoted(key), float(value), lambda x: abs(x) < 1e100, "finite")


class Features:
    """One for each key of a number, and one for each category of a key, as first seen."""

    def __init__(self, columns: Iterable[Sequence[Any]] = ()) -> None:
        #: (key, category), with None for the category of a number
        self.columns = [(key, category) for key, category in columns]
        self._places = {column: place for place, column in enumerate(self.columns)}
        self._keys = dict(self.columns).keys()
        self._length = len(self._keys) if all(c is None for _, c in self.columns) else None
        if len(self.columns) > MAX_FEATURES:
            raise InputError(
                f"contexts may have {MAX_FEATURES:,} numbers and categories in all, and"
                f" {quoted(self.columns[-1][0])} adds one more; leave out ids, and"
                " group rare values"
            )

    def covering(self, context: Context) -> Features:
        """These, or these and more. The first context fixes the keys of all."""
        if not isinstance(context, dict):
            if not self.columns:
                return Features((str(place), None) for place in range(len(context)))
            if len(context) != self._length:
                raise self._misfit(context.tolist())
            return self
        if not context or (self.columns and context.keys() != self._keys):
            raise self._misfit(context)
        new = [column for column in _columns(context) if column not in self._places]
        for key, category in new:
            kinds = {c is None for k, c in [*self.columns, *new] if k == key and c != MISSING}
            if len(kinds) > 1:
                before = "text" if category is None else "a number"
                raise InputError(f"{quoted(key)} was {before}, but is {quoted(context[key])}")
        return Features([*self.columns, *new]) if new else self

    def encode(self, context: Context) -> Floats:
        """A context that these cover, as numbers."""
        if not isinstance(context, dict) and len(context) == len(self.columns):
            return context
        numbers = np.zeros(len(self.columns))
        if not isinstance(context, dict):
            numbers[: len(context)] = context
            return numbers
        for column, value in zip(_columns(context), context.values(), strict=True):
            numbers[self._places[column]] = value if column[1] is None else 1.0
        return numbers

    def _misfit(self, context: object) -> InputError:
        numbered = "0" in self._keys
        form = (
            f"be {len(self._keys)} numbers" if numbered else f"have the keys {listed(self._keys)}"
        )
        return InputError(f"a context must {form}, as the first did, not {quoted(context)}")


def _columns(context: dict[str, float | str]) -> list[tuple[str, str | None]]:
    return [(key, value if isinstance(value, str) else None) for key, value in context.items()]
