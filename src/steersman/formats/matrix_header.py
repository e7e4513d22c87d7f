"""Whether a table is a transition matrix: its titles are then states, as its row labels are."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from steersman.core.tables.header import Header, Rows, Schema, with_others
from steersman.core.tables.numbers import rough_numbers
from steersman.formats.outcome_table import COLUMNS

_ENTRY = re.compile(r"[-+−–—·.,%/\s\d]*([eE][-+]?\d+)?|#.*")  # a number, a dash or an error
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,%/]*([eE][-+]?\d+)?")
_EDGE = 4  # the row labels are within so many columns of either side
_TITLE_ROWS = 12  # the header is among so many rows that are not empty
_BESIDE = "action", "reward", "cost"  # the columns that a matrix may have besides its states


class _Candidate(NamedTuple):
    titled: bool  # whether the column of labels is titled as the state
    shared: int  # how many of the labels are also titles
    row: int  # of the header
    labels: int  # the position of their column


def as_matrix(schema: Schema, plain: Header, rows: Rows) -> Header | None:
    """The header of a matrix in the first rows of a table, whose likeliest other one is `plain`.

    For a matrix that has no names, it is `plain` with that advice.
    """
    if schema.own.get("next_state") or schema.own.get("probability"):
        return None
    columns = list(zip_longest(*rows, fillvalue=""))
    candidates = [
        candidate
        for at in _header_rows(plain, rows)
        for candidate in _candidates(schema, at, columns)
        if candidate.shared or plain.missing
    ]
    candidates.sort(key=lambda c: (not c.titled, -c.shared, c.row, c.labels))
    for _, shared, at, labels in candidates[:_EDGE]:
        header = _header(schema, columns, at, labels)
        if header and (shared or _sums_to_one(schema, header, columns)):
            return header
    if plain.missing and _is_bare(rows):
        cure = "; as a matrix, it needs the states in a first row and in a first column"
        return replace(plain, cure=cure)
    return None


def as_foreign_matrix(schema: Schema, plain: Header, rows: Rows) -> Header | None:
    """For readers of other tables, which pass over the model's own sheet."""
    of_model = Schema(COLUMNS, None, as_matrix).find(rows)
    return replace(plain, foreign=True) if of_model.matrix else None


def _header_rows(plain: Header, rows: Rows) -> list[int]:
    """Titles that fit a list of outcomes may be states, such as A and target, or head two rows."""
    if plain.missing:
        return [at for at, row in enumerate(rows[:-1]) if any(row)][:_TITLE_ROWS]
    state, successor = plain.found["state"][0], plain.found["next_state"][0]
    below = rows[plain.row + 1] if plain.row + 1 < len(rows) else ()
    if any(below) and not any(below[state : state + 1]):
        return [plain.row + 1]
    return [] if "state" in plain.cells[successor].lower() else [plain.row]


def _candidates(schema: Schema, at: int, columns: Rows) -> Iterator[_Candidate]:
    row, used = [column[at] for column in columns], [i for i, c in enumerate(columns) if any(c)]
    roles = schema.match(row).found
    state = roles.get("state", [])
    edges = {*used[:_EDGE], *used[-_EDGE:]}.difference(*(roles.get(name, ()) for name in _BESIDE))
    for position in state if "state" in schema.own else edges.union(state):
        labels = _folded(columns[position][at + 1 :])
        titles = _folded(row[:position] + row[position + 1 :])
        if titles and labels and not _NUMBER.fullmatch(row[position]):
            shared = len(labels & titles)
            yield _Candidate(position in state and shared > 0, shared, at, position)


def _header(schema: Schema, columns: Rows, at: int, labels: int) -> Header | None:
    """None unless there are only numbers under the states."""
    # A title may be merged down over a header of two rows.
    titles = [c[at] or (c[at - 1] if at and any(c[at:]) else "") for c in columns]
    states, roles = _folded(columns[labels][at + 1 :]), schema.match(titles).found
    numeric = [_are_entries(column[at + 1 :]) for column in columns]
    under = {i for i, title in enumerate(titles) if title.casefold() in states} - {labels}
    if not all(numeric[i] for i in under.union(roles.get("next_state", ())) - {labels}):
        return None
    # A is a state in a matrix over A, B and C, but an action in a table headed s, a.
    action = [
        i
        for i in roles.get("action", [])
        if i not in under and (len(titles[i]) > 1 or len(titles[labels]) == 1 or not numeric[i])
    ]
    found = {"state": [labels]} | ({"action": action} if action else {})
    return Header(titles, with_others(found, titles), [], row=at, matrix=True)


def _sums_to_one(schema: Schema, header: Header, columns: Rows) -> bool:
    """With no label among its titles, only this marks a matrix, as of an action that only ends."""
    roles = schema.match(header.cells).found
    if "probability" in roles or "next_state" in roles:
        return False
    taken = {*header.found["state"]}.union(*(roles.get(name, ()) for name in _BESIDE))
    titled = [i for i, title in enumerate(header.cells) if title and i not in taken]
    bodies = (columns[i][header.row + 1 :] for i in titled)
    entries = [rough_numbers(list(body)) for body in bodies if _are_entries(body)]
    rows = [[x for x in row if x] for row in zip(*entries, strict=True)]
    whole = (not row or min(abs(sum(row) - 1), abs(sum(row) / 100 - 1)) < 0.01 for row in rows)
    return sum(map(len, rows)) > 1 and all(whole)


def _is_bare(rows: Rows) -> bool:
    """Whether all its rows but the first are only probabilities, as NumPy saves a matrix."""
    body = [[cell for cell in row if cell] for row in rows[1:] if any(row)]
    if not body or not all(_NUMBER.fullmatch(cell) for row in body for cell in row):
        return False
    sums = (sum(x or 0 for x in rough_numbers(row)) for row in body)
    return all(min(abs(total - 1), abs(total / 100 - 1)) < 0.01 for total in sums)


def _are_entries(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_ENTRY.fullmatch(cell)) for cell in filled) >= len(filled)


def _folded(cells: Sequence[str]) -> set[str]:
    return {cell.casefold() for cell in cells if cell}
