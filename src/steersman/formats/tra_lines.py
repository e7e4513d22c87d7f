"""The lines of one of the explicit files of PRISM or Storm, and the files beside it."""

import re
from pathlib import Path

import polars as pl

from steersman.core.arrays import Floats, Integers, first
from steersman.core.errors import InputError, quoted
from steersman.core.files import PACKED, read_bytes, unpacked_name
from steersman.formats import explicit

INDEX = "[0-9]{1,18}"


def beside(path: Path, pattern: str) -> dict[tuple[str, ...], Path]:
    """The files named as the model, then `pattern`, by its groups. They may be compressed."""
    whole = re.compile(rf"{re.escape(unpacked_name(path).stem)}(?i:{pattern}{PACKED})")
    found: dict[tuple[str, ...], Path] = {}
    for other in sorted(path.parent.iterdir()):
        if match := whole.fullmatch(other.name):
            found.setdefault(match.groups(""), other)
    return found


class File:
    """The lines that are not blank or comments, with their numbers."""

    def __init__(self, path: Path) -> None:
        self.path, text = (
            path,
            explicit.with_newlines(read_bytes(path)).decode("utf-8-sig", "replace"),
        )
        lines = pl.Series([text]).str.split("\n").explode().str.strip_chars()
        kept = (lines != "") & ~lines.str.starts_with("#")
        self.lines, self.numbers = lines.filter(kept), kept.arg_true().to_numpy() + 1
        self.header_line = int(self.numbers[0]) if len(self.numbers) else 1
        self.comments = " ".join(lines.head(self.header_line - 1))  # those that open the file
        if not text.strip():
            raise self.header_error("the file is empty")

    def take_header(self) -> list[str]:
        if not len(self.lines):
            raise self.header_error("the file has only comments")
        return str(self._take(1)[0]).split()

    def take_until_index(self) -> list[str]:
        """The lines before the first that opens with the index of a state."""
        indexed = self.lines.str.contains(rf"^{INDEX}(?::|\s|$)")
        return self._take(next(iter(indexed.arg_true()), len(indexed))).to_list()

    def table(
        self, indices: int, what: str, actions: bool
    ) -> tuple[list[Integers], Floats, pl.Series]:
        """Lines of so many indices, a number and, if `actions` are allowed, perhaps one."""
        pattern = "^" + rf"({INDEX})\s+" * indices + (r"(\S+)\s*(\S*)$" if actions else r"(\S+)()$")
        cells = self.lines.str.extract_groups(pattern).struct.unnest()
        for row in cells[:, 0].is_null().arg_true()[:1]:
            needed = "an index" if indices == 1 else f"{indices} indices"
            raise self.error(row, f"needs {needed} and a {what}: {quoted(self.lines[row])}")
        columns = [cells[:, i].cast(pl.Int64).to_numpy() for i in range(indices)]
        return columns, explicit.numbers(cells[:, indices], what, self.error), cells[:, indices + 1]

    def expect(self, claim: str, found: int, what: str) -> None:
        if claim != str(found):
            last = self.numbers[-1] if len(self.numbers) else self.header_line
            said = f"line {self.header_line} says {quoted(claim)}"
            raise InputError(
                f"{self.path}, line {last}: the file ends after {found:,} {what}, but {said}"
            )

    def below(self, states: Integers, n: int) -> Integers:
        if (row := first(states >= n)) is not None:
            raise self.error(row, f"state {states[row]} is out of range for {n:,} states")
        return states

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.numbers[row]}: {cause}")

    def header_error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.header_line}: {cause}")

    def _take(self, count: int) -> pl.Series:
        taken = self.lines[:count]
        self.lines, self.numbers = self.lines[count:], self.numbers[count:]
        return taken
