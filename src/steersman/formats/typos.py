"""Names in a table that look like slips. Each would make a state of its own, in silence."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from steersman.core.arrays import Integers, first
from steersman.core.errors import quoted
from steersman.core.tables import Table
from steersman.models.names import Names

MOST_SUSPECTS = 20  # a model with more ends that only one row leads to has them on purpose


def refuse_typos(
    table: Table, states: Names, state: Integers, successor: Integers, meant: list[int | None]
) -> None:
    """A state that is never left, or never entered, and is all but spelt as another one."""
    if not isinstance(states[0], str):
        return
    names = pl.Series(list(states))
    left, entered = (np.bincount(codes, minlength=len(states)) for codes in (state, successor))
    for s, other in *_alike(names, left), *_misspelt(names, left, entered):
        if s in meant or (left[s] and entered[s]):
            continue
        symptom, escape = ("is never entered", "start") if left[s] else ("has no rows", "terminal")
        raise table.error(
            first((state if left[s] else successor) == s),
            f"state {quoted(states[s])} {symptom}, and looks like a typo for"
            f" {quoted(states[other])}; if it is not, name it in {escape}= (--{escape})",
        )


def _alike(names: pl.Series, left: Integers) -> Iterator[tuple[int, int]]:
    """Those that differ only in case, spacing or a decimal ending."""
    plain = names.str.normalize("NFKC").str.to_lowercase()
    plain = plain.str.replace_all("[‘’′]", "'").str.replace_all(r"(\d)\s+(\d)", "$1|$2")
    plain = plain.str.replace_all(r"[\s\p{Cf}]", "").str.replace(r"(.)(\.0*|,0+)$", "$1")
    groups = defaultdict(list)
    for s in plain.is_duplicated().arg_true():
        groups[plain[s]].append(s)
    for group in groups.values():
        for s in sorted(group, key=lambda s: (left[s] > 0, s)):
            yield s, group[group[0] == s]


def _misspelt(names: pl.Series, left: Integers, entered: Integers) -> Iterator[tuple[int, int]]:
    """An end that one row leads to, and that is a slip of the finger from a state with rows."""
    suspects = np.flatnonzero((left == 0) & (entered == 1)).tolist()
    for s in suspects if len(suspects) <= MOST_SUSPECTS else ():
        if len(names[s]) <= 100 and (slips := "|".join(_slips(names[s]))):
            for other in (names.str.contains(f"^(?:{slips})$") & pl.Series(left > 0)).arg_true():
                yield s, other


def _slips(name: str) -> Iterator[str]:
    """Patterns with two letters swapped; or within a long word, one missing, added or changed.

    Words such as hold and sold, or close and closed, are left alone.
    """
    letters = pl.Series(list(name)).str.escape_regex().to_list()
    for word in re.finditer("[A-Za-z]{4,}", name):
        for at in range(word.start() + 1, word.end() - 1):
            before, here, following = "".join(letters[:at]), letters[at], letters[at + 1]
            after = "".join(letters[at + 2 :])
            yield before + following + here + after
            if len(word[0]) >= 6:
                yield f"{before}(?:[a-z]?|[a-z]{here}|{here}[a-z]){following}{after}"
