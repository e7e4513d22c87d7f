"""The names of a model's states or actions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
lazy from rapidfuzz import fuzz, process

from steersman.core.errors import InputError, listed, quoted


class Names(Sequence[Any]):
    """An immutable sequence of distinct names.

    Files and commands have only text, so a name is also found by the way it prints: 3 by "3",
    "3" by 3, and (0, 1) by "(0,1)".
    """

    def __init__(self, kind: str, names: range | tuple[Hashable, ...]) -> None:
        self._kind = kind
        self._names = names

    @classmethod
    def given(cls, kind: str, names: Iterable[Hashable] | None, count: int | None = None) -> Names:
        """A user's names for `count` things, which are numbered from 0 if there are none."""
        if names is None:
            return cls(kind, range(count or 0))
        self = cls(kind, tuple(map(plain, names)))
        if count not in (None, len(self)):
            raise InputError(f"there are {count} {kind}s, but {len(self)} names for them")
        try:
            [(name, times)] = Counter(self).most_common(1) or [(None, 0)]
        except TypeError as error:
            raise InputError(f"the name of each {kind} must be hashable: {error}") from None
        if times > 1:
            raise InputError(f"{times} {kind}s are named {quoted(name)}")
        return self

    @property
    def numbered(self) -> bool:
        """Whether the names are just 0, 1, 2 and so on."""
        return isinstance(self._names, range)

    def find(self, name: object) -> int | None:
        """The position of a name, or None if there is no such name."""
        if self.numbered:
            number = re.fullmatch(r"(0|[1-9][0-9]{0,9})(\.0)?", str(name).strip())
            return int(number[1]) if number and int(number[1]) < len(self) else None
        try:
            return self._by_name[name] if name in self._by_name else self._by_text.get(_text(name))
        except TypeError:  # not hashable
            return None

    def index(self, name: object) -> int:  # type: ignore[override]
        """The position of a name. Raises InputError if there is no such name."""
        if (position := self.find(name)) is not None:
            return position
        texts = [str(known).casefold() for known in self._names[:10_000]]
        wanted = str(name).casefold()[:200]
        close = process.extractOne(wanted, texts, scorer=fuzz.ratio, score_cutoff=60)
        hint = f"did you mean {quoted(self[close[2]])}?" if close else f"there are {listed(self)}"
        raise InputError(f"the model has no {self._kind} {quoted(name)}; {hint}")

    @cached_property
    def _by_name(self) -> dict[object, int]:
        return dict(zip(self._names, range(len(self)), strict=True))

    @cached_property
    def _by_text(self) -> dict[str, int | None]:
        positions: dict[str, int | None] = {}
        for position, text in enumerate(map(_text, self._names)):
            positions[text] = None if text in positions else position
        return positions

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, position: Any) -> Any:
        return self._names[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return self.find(name) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"[{listed(self)}]"


def own_labels(values: Any, axis: int = 0) -> Any:
    """A pandas object's labels along an axis, unless they are only its positions."""
    axes = getattr(values, "axes", ())
    return (
        axes[axis] if len(axes) > axis and list(axes[axis]) != [*range(len(axes[axis]))] else None
    )


def by_label(values: Any, what: str, *axes: Names) -> Any:
    """A pandas object with labels, put in the order of the names. Anything else as it is."""
    for axis, names in enumerate(axes):
        if (labels := own_labels(values, axis)) is None:
            continue
        if names.numbered and not all(label in names for label in labels):
            continue  # the model has no names to go by
        try:
            positions = [names.index(label) for label in labels]
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        if sorted(positions) != [*range(len(names))]:
            raise InputError(f"{what} needs each of the labels {listed(names)} once")
        values = values.take(np.argsort(positions), axis=axis)
    return values


def plain(name: Any) -> Any:
    """A name with NumPy's scalars as Python's, so that it prints as the user would type it."""
    if isinstance(name, np.generic):
        return name.item()
    return tuple(map(plain, name)) if type(name) is tuple else name


def _text(name: object) -> str:
    return unicodedata.normalize("NFC", str(plain(name))).strip().replace(", ", ",")
