"""Contexts as users give them, and the features that a policy sees."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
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
        return {str(key): checked_value(key, value) for key, value in context.items()}
    numbers = as_floats(context, "a context").copy()
    if numbers.ndim != 1 or not numbers.size or not abs(numbers).max() < 1e100:
        raise InputError(f"a context must be a list of finite numbers, not {quoted(context)}")
    return numbers


def checked_value(key: Any, value: Any) -> float | str:
    if not isinstance(value, Real | np.bool_ | Decimal):
        return MISSING if value is None else str(value)
    if value != value:
        return MISSING
    return checks.number(quoted(key), float(value), lambda x: abs(x) < 1e100, "finite")


class Feature(NamedTuple):
    key: str
    category: str | bool | None  # None for a number
    absent: float | None = None  # what stands for no number, if not the usual


class Features:
    """One for each key of a number, and one for each category of a key, as first seen.

    A key of the first context has a feature for being missing, and a later key for being given.
    So all that was learnt before a key came is about contexts that lack it.
    """

    def __init__(self, columns: Iterable[Sequence[Any]] = ()) -> None:
        self.columns = [Feature(*column) for column in columns]
        self._places = {column[:2]: place for place, column in enumerate(self.columns)}
        self._keys = {column.key: (column.key, GIVEN) in self._places for column in self.columns}
        self._absent = {
            blank: np.array([_absent(c, blank) for c in self.columns]) for blank in (False, True)
        }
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

    def encode(self, context: Context, nan: bool = False) -> Floats:
        """A context that these cover, as numbers. One that is missing is 0, or else NaN."""
        if not isinstance(context, dict):
            return context
        numbers, places = self._absent[nan].copy(), self._places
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
        self._refuse_quoted_numbers(key, value)
        feature = Feature(key, category)
        return [feature, Feature(key, GIVEN)] if came_later and key not in self._keys else [feature]

    def _refuse_quoted_numbers(self, key: str, value: float | str) -> None:
        """A key may have numbers and words such as "N/A", but not both 30 and "30"."""
        kinds = [column.category for column in self.columns if column.key == key]
        if _is_digits(value) and None in kinds:
            raise InputError(f"{quoted(key)} was a number, but is {quoted(value)}")
        if isinstance(value, float) and any(map(_is_digits, kinds)):
            raise InputError(f"{quoted(key)} was text, but is {quoted(value)}")

    def _misfit(self, context: object) -> InputError:
        form = f"{self._length} numbers" if self._length else "a mapping"
        return InputError(f"a context must be {form}, as the first was, not {quoted(context)}")


def _absent(feature: Feature, nan: bool) -> float:
    if feature.category is not None:
        return float(feature.category == MISSING)
    return feature.absent if feature.absent is not None else math.nan if nan else 0.0


def _is_digits(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\s*-?[\d.,]*\d\s*", value))
