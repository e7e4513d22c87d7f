"""A state that has two names, on the two sides of a matrix or in two sheets, would become two."""

from collections.abc import Iterator

import numpy as np

from steersman.core.arrays import Integers
from steersman.core.errors import listed, quoted
from steersman.formats.matrix import Matrix
from steersman.formats.typos import slips
from steersman.models.names import Names


def check_names(
    matrices: list[Matrix], states: Names, left: list[Integers], top: list[Integers], ends: set[int]
) -> None:
    """`left` and `top` have the states of each matrix's rows and columns, and `ends` are meant."""
    rows, columns = set(np.hstack(left).tolist()), set(np.hstack(top).tolist())
    headless, rowless, table = rows - columns, columns - rows - ends, matrices[0].table
    if len(rows) > 1 and headless and rowless:
        pairs = [*_in_one_place(matrices[0], states, left[0], top[0], headless, columns - rows)]
        if len(matrices) == 1 and _has_an_absorbing_row(matrices[0], left[0], top[0]):
            # The other ends would then have such a row too. A start usually comes first.
            later = [row for row, s in enumerate(left[0]) if row and s in headless]
            pairs += [(row, min(rowless)) for row in later]
        for row, t in (pair for pair in pairs if pair[1] in rowless):
            raise table.error(
                row,
                f"the row {quoted(states[left[0][row]])} has no column, and the column"
                f" {quoted(states[t])} has no row; spell each state alike in both or, if they"
                " differ, add an empty row for each terminal state, or name it in terminal="
                " (--terminal)",
            )
    if len(matrices) > 1:
        _refuse_other_spellings(matrices, states, left)
    if headless:
        names = listed(states[s] for s in sorted(headless))
        table.note(f"nothing leads to the row(s) {names}, for want of a column")


def _in_one_place(
    matrix: Matrix,
    states: Names,
    left: Integers,
    top: Integers,
    headless: set[int],
    rowless: set[int],
) -> Iterator[tuple[int, int]]:
    """Rows with no column, each with the column in its place, if that could be the same state."""
    firsts = np.sort(np.unique(left, return_index=True)[1]).tolist()
    places = enumerate(zip(firsts, top.tolist(), strict=False))
    unmatched = [(at, row, t) for at, (row, t) in places if left[row] != t]
    if not all(left[row] in headless and t in rowless for _, row, t in unmatched):
        return
    pivoted = _is_sorted(states, left[firsts]) and _is_sorted(states, top)
    for at, row, t in unmatched:
        stay = matrix.entries[row, at]
        # A start may be in an end's place: first, by sorting, or where the ends are columns only.
        by_chance = at == 0 or pivoted or (stay == 0 and len(rowless) > len(headless))
        if stay == matrix.entries[row].max() or not by_chance or headless.issuperset(left.tolist()):
            yield row, t


def _is_sorted(states: Names, side: Integers) -> bool:
    names = [str(states[s]).casefold() for s in side]
    return names == sorted(names)


def _has_an_absorbing_row(matrix: Matrix, left: Integers, top: Integers) -> bool:
    """Only in a chain: an action may well do nothing in a state."""
    only = np.count_nonzero(matrix.entries, axis=1) == 1
    stays = top[matrix.entries.argmax(axis=1)] == left
    return "action" not in matrix.table and bool((only & stays).any())


def _refuse_other_spellings(matrices: list[Matrix], states: Names, left: list[Integers]) -> None:
    """Two names that are alike differ on purpose only if some sheet has a row for both."""
    has = np.array([np.isin(np.arange(len(states)), rows) for rows in left])
    sheets = has.sum(axis=0)
    found = slips(states, (sheets > 0) & (sheets < len(left)))
    for s, other, _ in sorted(found, key=lambda slip: (sheets[slip.typed], -slip.typed)):
        if sheets[other] and not (has[:, s] & has[:, other]).any():
            sheet = int(has[:, s].argmax())
            raise matrices[sheet].table.error(
                int(np.argmax(left[sheet] == s)),
                f"state {quoted(states[s])} looks like a typo for {quoted(states[other])} of"
                " another sheet; if it is not, give one sheet a row and a column for both",
            )
