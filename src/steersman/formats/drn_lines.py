"""Cutting the body of a DRN file into states, actions and transitions."""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Indices, Integers
from steersman.core.jit import inline, kernel, signed

STATE, ACTION, OUTCOME, BLANK, BAD = range(5)
_SLOTS = 1 << 12  # texts of each kind that are remembered
_STATE, _ACTION = tuple(b"state"), tuple(b"action")
_NEWLINE, _SPACE, _SLASH, _COLON, _ZERO = b"\n /:0"


class Lines(NamedTuple):
    """The lines of one kind. Transitions have no `first` or `line`."""

    number: Indices  # of the state, or the successor
    text: Indices  # which of the texts is the rest of the line
    first: Indices  # how many lines of the next kind came before
    line: Indices


def scan(data: bytes, start: int, stop: int) -> tuple[list[Lines], list[str], int, str]:
    """The lines and texts of each kind; how many lines were read; and the last, if it is bad."""
    part = np.frombuffer(data, np.uint8, stop - start, start)
    room = _count_lines(part)  # pages that stay untouched cost nothing
    table, texts = np.empty((3, 4, room), np.uint32), np.empty((3, len(part) + 1), np.uint8)
    seen, sizes = np.zeros((3, _SLOTS, 3), np.int64), np.zeros((4, 3), np.int64)
    bad_at = _scan(part, table, texts, seen, sizes)
    lines = [Lines(*table[kind, :, : sizes[kind, 0]]) for kind in range(3)]
    lines[OUTCOME] = lines[OUTCOME]._replace(first=table[0, 0, :0], line=table[0, 0, :0])
    words = [texts[kind, : sizes[kind, 2]].tobytes().decode(errors="replace") for kind in range(3)]
    bad = b"" if bad_at < 0 else data[start + bad_at :][:100].split(b"\n")[0]
    return lines, words, int(sizes[BLANK, 0]), bad.decode(errors="replace")


@kernel
def _count_lines(data: Integers) -> int:
    """Several times as fast as `bytes.count`, and without the GIL."""
    lines = 1
    for at in range(len(data)):
        lines += data[at] == _NEWLINE
    return lines


@kernel
def _scan(data: Integers, table: Indices, texts: Integers, seen: Integers, sizes: Integers) -> int:
    """`sizes` has, for each kind, its lines, texts and bytes. Returns where it failed, or −1."""
    at, latest = 0, BLANK
    while at < len(data):
        sizes[BLANK, 0] += 1
        begin = _past_spaces(data, at)
        kind, number, at = _opening(data, begin)
        if kind == BAD or (kind in (ACTION, OUTCOME) and latest == BLANK):
            return begin
        if kind == OUTCOME and latest == STATE:  # a state's only action needs no line of its own
            text = _text(data[:0], texts[ACTION], seen[ACTION, 0], sizes[ACTION])
            _add(table, sizes, ACTION, 0, text, sizes[BLANK, 0] - 1)
        rest, mixed = at, np.uint64(0)
        while at < len(data) and data[at] != _NEWLINE:
            mixed, at = mixed * np.uint64(31) + np.uint64(data[at]), at + 1
        end, at = at, at + 1
        if kind == BLANK:
            continue
        while end > rest and data[end - 1] <= _SPACE:
            end -= 1
        slot = np.int64(mixed * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(52))
        text, latest = _text(data[rest:end], texts[kind], seen[kind, slot], sizes[kind]), kind
        _add(table, sizes, kind, number, text, sizes[BLANK, 0])
    return -1


@inline
def _add(table: Indices, sizes: Integers, kind: int, number: int, text: int, line: int) -> None:
    row = sizes[kind, 0]
    table[kind, 0, row], table[kind, 1, row] = number, text
    if kind != OUTCOME:
        table[kind, 2, row], table[kind, 3, row] = sizes[kind + 1, 0], line
    sizes[kind, 0] += 1


@inline
def _opening(data: Integers, at: int) -> tuple[int, int, int]:
    """The kind of a line, its number, and where the rest of it begins."""
    if at == len(data) or data[at] == _NEWLINE or _says(data, at, (_SLASH, _SLASH)):
        return BLANK, 0, at
    if _says(data, at, _ACTION):
        return ACTION, 0, _past_spaces(data, at + len(_ACTION))
    kind = STATE if _says(data, at, _STATE) else OUTCOME
    at = digits = _past_spaces(data, at + len(_STATE)) if kind == STATE else at
    number = 0
    while at < len(data) and _ZERO <= data[at] <= _ZERO + 9:
        number, at = min(10 * number + signed(data[at]) - _ZERO, 2**31 - 1), at + 1
    after = _past_spaces(data, at)
    if at == digits or (kind == OUTCOME and not _says(data, after, (_COLON,))):
        return BAD, 0, at
    return kind, number, _past_spaces(data, after + (kind == OUTCOME))


@inline
def _text(text: Integers, texts: Integers, slot: Integers, sizes: Integers) -> int:
    """The number of a text, which is stored unless its slot (number + 1, start, length) has it."""
    same = slot[0] > 0 and slot[2] == len(text)
    for i in range(len(text) if same else 0):
        same &= texts[slot[1] + i] == text[i]
    if not same:
        slot[0], slot[1], slot[2] = sizes[1] + 1, sizes[2], len(text)
        for i in range(len(text)):
            texts[sizes[2] + i] = text[i]
        texts[sizes[2] + len(text)] = _NEWLINE
        sizes[1], sizes[2] = sizes[1] + 1, sizes[2] + len(text) + 1
    return int(slot[0] - 1)


@inline
def _past_spaces(data: Integers, at: int) -> int:
    while at < len(data) and data[at] <= _SPACE and data[at] != _NEWLINE:
        at += 1
    return at


@inline
def _says(data: Integers, at: int, word: tuple[int, ...]) -> bool:
    i = 0
    while i < len(word) and at + i < len(data) and data[at + i] == word[i]:
        i += 1
    return i == len(word)
