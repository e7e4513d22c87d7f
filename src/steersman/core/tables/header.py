"""Which row of a table is its header, and which column is which."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from steersman.core.errors import InputError, listed, quoted

SEARCH_ROWS = 100  # the header must be among the first so many rows
_WORD = re.compile(r"[^\W\d_eE]|^[eE]")  # a letter, but not that of 1e5

type Rows = Sequence[Sequence[str]]
#: The user's titles for our columns. None or "" says that the table has no such column.
type Titles = Mapping[str, str | None]


class Column(NamedTuple):
    """A column that a reader looks for."""

    name: str
    aliases: str = ""  # other common names, separated by spaces; those after a | are a last resort
    required: bool = True
    numeric: bool = False
    boolean: bool = False  # a numeric column in which yes and no are 1 and 0
    whole: bool = False  # a numeric column of counts, in which 20,000 can only be thousands
    merges: bool = True  # whether a cell that is merged over several rows holds for each
    foreign: bool = False  # not read: it marks a sheet of a workbook as another kind of table


#: Stands for every column that is not asked for by name.
OTHERS = Column("*", required=False, numeric=True, boolean=True)


@dataclass(frozen=True)
class Header:
    """One row of a table, read as if it were the header."""

    cells: Sequence[str]
    found: dict[str, list[int]]  # the positions that fit each column
    missing: list[str]
    foreign: bool = False
    row: int = 0
    matrix: bool = False  # whether its other titles are names, as are the labels of the rows
    cure: str = ""  # for missing columns, where renaming one is not it

    @property
    def fit(self) -> tuple[bool, bool, int, int]:
        """Larger for a likelier header."""
        return not self.missing, not self.matrix, self.titles, 0 if self.titles else len(self.cells)

    @property
    def titles(self) -> int:
        """How many of the columns that were found are headed by a word."""
        return sum(bool(_WORD.search(self.cells[fits[0]])) for fits in self.found.values())

    def positions(self, place: str) -> dict[str, int]:
        if self.missing:
            raise self.lacks(self.missing, place)
        for name, fits in self.found.items():
            if len(fits) > 1 and name == _other_name(title := self.cells[fits[0]]):
                raise InputError(f"{place}: {len(fits)} columns are titled {quoted(title)}")
            if len(fits) > 1:
                raise InputError(
                    f"{place}: the columns {listed(self.cells[i] for i in fits)} could each be"
                    f" the {name}; remove one, or choose with columns= (--columns {name}=YOURS)"
                )
        return {name: position for name, (position,) in self.found.items()}

    def lacks(self, names: list[str], place: str) -> InputError:
        cure = "; rename a column or, for a model or its steps, use columns= (--columns NAME=YOURS)"
        cure = self.cure or cure * (not all("(named " in name for name in names))
        return InputError(
            f"{place}: there is no column for {' or '.join(names)} among"
            f" {listed(filter(None, self.cells)) or 'its empty cells'}{cure}"
        )

    @property
    def unused(self) -> dict[int, str]:
        """The titles that were not looked for, by position."""
        used = set(chain.from_iterable(self.found.values()))
        return {i: cell for i, cell in enumerate(self.cells) if cell and i not in used}


class Schema:
    """The columns that a reader looks for, and the user's own names for some of them.

    `as_matrix` takes a table's likeliest header and its first rows, and gives another header if
    they are a matrix.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        mapping: Titles | None = None,
        as_matrix: Callable[[Schema, Header, Rows], Header | None] | None = None,
    ) -> None:
        self._takes_others, self._as_matrix = OTHERS in columns, as_matrix
        self._foreign = {
            key for column in columns if column.foreign for key in chain(*_spellings(column))
        }
        self.columns = {c.name: c for c in columns if c != OTHERS and not c.foreign}
        self._spellings = {name: _spellings(column) for name, column in self.columns.items()}
        self.own = {
            self._name_of(name): "" if own is None else str(own).strip()
            for name, own in (mapping or {}).items()
        }

    def column(self, name: str) -> Column:
        return self.columns.get(name, OTHERS)

    def find(self, rows: Iterable[Iterable[object]]) -> Header:
        """The likeliest header among the first rows of a table."""
        texts = [_texts(row) for row in rows] or [[]]
        header = max((self.match(row, at) for at, row in enumerate(texts)), key=lambda h: h.fit)
        return self.or_matrix(header, lambda: texts)

    def or_matrix(self, header: Header, rows: Callable[[], Iterable[Iterable[object]]]) -> Header:
        """That header, unless the rows are a matrix."""
        if self._as_matrix:
            return self._as_matrix(self, header, [_texts(row) for row in rows()]) or header
        return header

    def match(self, row: Iterable[object], at: int = 0) -> Header:
        cells = _texts(row)
        keys = [_key(cell) for cell in cells]
        found = {
            name: _where(cells, {own} - {""}) or _where(keys, {_key(own)} - {""})
            for name, own in self.own.items()
        }
        for position in chain.from_iterable(found.values()):
            keys[position] = ""
        present = set(keys)
        for name, ranks in self._spellings.items():
            if name not in self.own:
                found[name] = next((_where(keys, rank) for rank in ranks if present & rank), [])
        missing = [
            f"{name} (named {quoted(self.own[name])})" if self.own.get(name) else name
            for name, column in self.columns.items()
            if not found[name] and (column.required or self.own.get(name))
        ]
        found = {name: fits for name, fits in found.items() if fits}
        found = with_others(found, cells) if self._takes_others else found
        return Header(cells, found, missing, not self._foreign.isdisjoint(keys), at)

    def _name_of(self, given: str) -> str:
        """In columns=, one of our columns may go by any of its common names."""
        fits = [
            name for name, ranks in self._spellings.items() if _key(str(given)) in chain(*ranks)
        ]
        if given not in self.columns and not fits:
            raise InputError(
                f"columns= maps our names to yours, and {quoted(given)} is not one of"
                f" {listed(self.columns)}"
            )
        return given if given in self.columns else fits[0]


def with_others(found: dict[str, list[int]], cells: Sequence[str]) -> dict[str, list[int]]:
    """The columns that were found, and every other one that has a title."""
    others: dict[str, list[int]] = {}
    for position in sorted({*range(len(cells))}.difference(*found.values())):
        if cells[position]:
            others.setdefault(_other_name(cells[position]), []).append(position)
    return found | others


def _other_name(title: str) -> str:
    return f"value under {title!r}"


def _texts(row: Iterable[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _spellings(column: Column) -> list[set[str]]:
    """The keys of its titles, in sets from the most preferred to the least."""
    aliases = (set(map(_key, rank.split())) for rank in column.aliases.split("|"))
    return [{_key(column.name)}, *aliases]


def _where(cells: Sequence[str], wanted: set[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell in wanted]


@lru_cache(4096)
def _key(title: str) -> str:
    """The same for "Next State", "next_state" and "NextState", and blind to a unit in brackets."""
    title = unicodedata.normalize("NFKC", title[:200]).casefold()
    title = re.sub(r"(?<=.)[(\[].*[)\]]$", "", title)
    return re.sub(r"[^\w']|_", "", re.sub("[’′]", "'", title))
