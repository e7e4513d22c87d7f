"""Which row of a table is its header, and which column is which."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from steersman.core.errors import InputError, listed, quoted

SEARCH_ROWS = 100  # the header must be among the first so many rows
_WORD = re.compile(r"[^\W\d_eE]|^[eE]")  # a letter, but not that of 1e5


class Column(NamedTuple):
    """A column that a reader looks for."""

    name: str
    aliases: str = ""  # other common names, separated by spaces
    required: bool = True
    numeric: bool = False
    foreign: bool = False  # not read: it marks a sheet of a workbook as another kind of table


OTHERS = Column("*", required=False, numeric=True)  # stands for every column not asked for by name


@dataclass(frozen=True)
class Header:
    """One row of a table, read as if it were the header."""

    cells: Sequence[str]
    found: dict[str, list[int]]  # the positions that fit each column
    missing: list[str]
    foreign: bool = False

    @property
    def fit(self) -> tuple[bool, int, int]:
        """Larger for a likelier header."""
        return not self.missing, self.titles, 0 if self.titles else len(self.cells)

    @property
    def titles(self) -> int:
        """How many of the columns that were found are headed by a word."""
        return sum(bool(_WORD.search(self.cells[fits[0]])) for fits in self.found.values())

    def positions(self, place: str) -> dict[str, int]:
        if self.missing:
            raise self.lacks(self.missing, place)
        for name, fits in self.found.items():
            if len(fits) > 1:
                raise InputError(
                    f"{place}: the columns {listed(self.cells[i] for i in fits)} could each be"
                    f" the {name}; remove one, or choose with columns= (--columns {name}=YOURS)"
                )
        return {name: position for name, (position,) in self.found.items()}

    def lacks(self, names: list[str], place: str) -> InputError:
        cure = "; rename a column or, for a model or its steps, use columns= (--columns NAME=YOURS)"
        cure *= not all("(named " in name for name in names)
        return InputError(
            f"{place}: there is no column for {' or '.join(names)} among"
            f" {listed(filter(None, self.cells)) or 'its empty cells'}{cure}"
        )

    @property
    def unused(self) -> list[str]:
        used = {position for fits in self.found.values() for position in fits}
        return [cell for i, cell in enumerate(self.cells) if cell and i not in used]


class Schema:
    """The columns that a reader looks for, and the user's own names for some of them."""

    def __init__(self, columns: Sequence[Column], mapping: Mapping[str, str] | None) -> None:
        self._takes_others = OTHERS in columns
        foreign = " ".join(
            f"{column.name} {column.aliases}" for column in columns if column.foreign
        )
        self._foreign = set(map(_key, foreign.split()))
        columns = [column for column in columns if column != OTHERS and not column.foreign]
        self.columns = {column.name: column for column in columns}
        self._own = {name: str(own).strip() for name, own in (mapping or {}).items()}
        for name in self._own.keys() - self.columns.keys():
            raise InputError(
                f"columns= maps our names to yours, and {quoted(name)} is not one of"
                f" {listed(self.columns)}"
            )
        self._spellings = {
            column.name: ({_key(column.name)}, set(map(_key, column.aliases.split())))
            for column in columns
        }

    def is_numeric(self, name: str) -> bool:
        return self.columns.get(name, OTHERS).numeric

    def match(self, row: Iterable[object]) -> Header:
        cells = ["" if cell is None else str(cell).strip() for cell in row]
        keys = [_key(cell) for cell in cells]
        found = {
            name: _where(cells, {own}) or _where(keys, {_key(own)} - {""})
            for name, own in self._own.items()
        }
        for position in chain.from_iterable(found.values()):
            keys[position] = ""
        for name, (proper, aliases) in self._spellings.items():
            if name not in self._own:
                found[name] = _where(keys, proper) or _where(keys, aliases)
        missing = [
            f"{name} (named {quoted(self._own[name])})" if name in self._own else name
            for name, column in self.columns.items()
            if not found[name] and (column.required or name in self._own)
        ]
        if self._takes_others:
            for position in sorted({*range(len(cells))}.difference(*found.values())):
                if cells[position]:
                    found.setdefault(f"value under {quoted(cells[position])}", []).append(position)
        found = {name: fits for name, fits in found.items() if fits}
        return Header(cells, found, missing, not self._foreign.isdisjoint(keys))


def _where(cells: Sequence[str], wanted: set[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell in wanted]


def _key(title: str) -> str:
    """The same for "Next State", "next_state" and "NextState", and blind to a unit in brackets."""
    title = unicodedata.normalize("NFKC", title[:200]).casefold()
    title = re.sub(r"(?<=.)[(\[].*[)\]]$", "", title)
    return re.sub(r"[^\w']|_", "", re.sub("[’′]", "'", title))
