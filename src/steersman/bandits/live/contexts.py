"""Contexts as users give them, and the features that a policy sees."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from steersman.core import checks
from steersman.core.arrays import Floats, as_floats
from steersman.core.errors import InputError, quoted

MAX_FEATURES = 1000
MISSING = ""  # the category of None, of NaN and of a key that is left out
GIVEN = True  # in place of a category: whether a key that the first context lacked has a value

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


class Feature(NamedTuple):
    key: str
    category: str | bool | None  # None for a number
    absent: float = 0.0  # what stands for no number: the first one, so that it widens no range


class Features:
    """One for each key of a number, and one for each category of a key, as first seen.

    A key of the first context has a feature for being missing, and a later key for being given.
    So all that was learnt before a key came is about contexts that lack it.
    """

    def __init__(self, columns: Iterable[Sequence[Any]] = ()) -> None:
        self.columns = [Feature(*column) for column in columns]
        self._places = {column[:2]: place for place, column in enumerate(self.columns)}
        self._keys = {column.key: (column.key, GIVEN) in self._places for column in self.columns}
        self._absent = np.array([1.0 if c.category == MISSING else c.absent for c in self.columns])
        numbered = list(self._places) == [(str(at), None) for at in range(len(self.columns))]
        self._length = len(self.columns) if numbered else None
        if len(self.columns) > MAX_FEATURES:
            raise InputError(
                f"contexts may have {MAX_FEATURES:,} numbers and categories in all, and"
                f" {quoted(self.columns[-1].key)} adds one more; leave out ids, and"
                " group rare values"
            )

    def covering(self, context: Context) -> Features:
        """These, or these and more."""
        if not isinstance(context, dict):
            if not self.columns:
                return Features((str(place), None) for place in range(len(context)))
            if len(context) != self._length:
                raise self._misfit(context.tolist())
            return self
        if not (context or self.columns):
            raise InputError("the first context must have a key")
        if self._length and context.keys() != self._keys.keys():
            raise self._misfit(context)
        whole = context | {key: MISSING for key in self._keys if key not in context}
        new = [feature for key, value in whole.items() for feature in self._new(key, value)]
        return Features([*self.columns, *new]) if new else self

    def encode(self, context: Context) -> Floats:
        """A context that these cover, as numbers."""
        if not isinstance(context, dict):
            return context
        numbers, places = self._absent.copy(), self._places
        for key, value in context.items():
            if value != MISSING:
                category = value if isinstance(value, str) else None
                numbers[places[key, category]] = value if category is None else 1.0
                if self._keys[key]:
                    numbers[places[key, GIVEN]] = 1.0
                elif (key, MISSING) in places:
                    numbers[places[key, MISSING]] = 0.0
        return numbers

    def _new(self, key: str, value: float | str) -> list[Feature]:
        category = value if isinstance(value, str) else None
        came_later = self._keys.get(key, bool(self.columns))
        if (key, category) in self._places or (came_later and value == MISSING):
            return []
        kinds = (c.category for c in self.columns if c.key == key)
        if value != MISSING and any(
            (kind is None) != (category is None) for kind in kinds if kind not in (MISSING, GIVEN)
        ):
            before = "text" if category is None else "a number"
            raise InputError(f"{quoted(key)} was {before}, but is {quoted(value)}")
        feature = Feature(key, category, 0.0 if isinstance(value, str) else value)
        return [feature, Feature(key, GIVEN)] if came_later and key not in self._keys else [feature]

    def _misfit(self, context: object) -> InputError:
        form = f"{self._length} numbers" if self._length else "a mapping"
        return InputError(f"a context must be {form}, as the first was, not {quoted(context)}")
