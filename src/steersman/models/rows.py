"""Rows of transition probabilities: checked, copied, and stored once where they repeat."""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Integers, Mask, frozen, pointers
from steersman.core.jit import inline, kernel, prefetch, signed
from steersman.core.rounding import UNIT, add_in_any_order
from steersman.core.threads import even_shares, in_parallel, shares

SUM_TOLERANCE = 1e-5  # a row that sums to within this of 1 is rescaled; any other is refused
ROW_ERROR = 4 * UNIT  # the most that Σ |stored − exact| can be, where exact = given / Σ given
NO_REWARDS: Floats = frozen(np.empty(0))

_NOTICEABLE = 1e-12  # a sum that is off by less is rounding, and its rescaling is not reported
_MEMORY = 1 << 16  # the number of distinct rows that each thread can recognise
_PROBES = 4
_FEW = 2000  # outcomes; so few are not worth a search for twins
_SAMPLE = 50_000  # rows, which show whether a search of the rest would pay
_AHEAD = 48  # rows


class Rows(NamedTuple):
    """Sparse rows: row i has the outcomes begin[i]:end[i] of the other arrays."""

    begin: Indices
    end: Indices
    successors: Indices
    probabilities: Floats
    rewards: Floats  # of each outcome; empty unless the reward depends on the outcome

    def take(self, chosen: Integers | Mask | slice) -> Rows:
        """Some of the rows, with no copy of their outcomes."""
        return self._replace(begin=frozen(self.begin[chosen]), end=frozen(self.end[chosen]))

    def outcomes(self) -> tuple[Indices, Indices]:
        """Where each row would begin if they lay end to end, and the outcomes in that order."""
        lengths = self.end - self.begin
        ptr = pointers(lengths)
        outcomes = np.arange(ptr[-1], dtype=np.uint32)
        outcomes += np.repeat(self.begin - ptr[:-1], lengths)  # a difference may wrap, and back
        return ptr, outcomes


@inline
def fetch_ahead(rows: Rows, row: int) -> None:
    """Start loading a row that a loop will soon reach. Memory, not arithmetic, sets the pace."""
    later = min(row + _AHEAD, len(rows.begin) - 1)
    for k in (rows.begin[later], rows.end[later]):
        prefetch(rows.successors, k)
        prefetch(rows.probabilities, k)


class BadRowError(Exception):
    """The row with this index is not a distribution over the states."""

    def __init__(self, row: int) -> None:
        self.row = row


def store(given: Rows, n_states: int) -> tuple[Rows, Indices, int]:
    """A private copy of the distinct rows, each summing to 1, with no outcome of chance 0.

    Also returns where each given row is in the copy, and how many of them were rescaled.
    """
    row_of, originals = _distinct(given)
    distinct = given if originals is row_of else given.take(originals)
    ptr = pointers(distinct.end - distinct.begin)
    size, rescaled = ptr.item(-1), np.zeros(len(originals), np.bool_)
    successors, chances = np.empty(size, np.uint32), np.empty(size)
    outcomes = successors, chances, np.empty(size) if len(given.rewards) else np.empty(0)
    zeros = 0
    for bad, found in in_parallel(_copy, shares(ptr), distinct, n_states, ptr, *outcomes, rescaled):
        if bad >= 0:
            raise BadRowError(int(originals[bad]))
        zeros += found
    rows = Rows(ptr[:-1], ptr[1:], frozen(successors), frozen(chances), frozen(outcomes[2]))
    n_rescaled = int(np.count_nonzero(rescaled.take(row_of))) if np.count_nonzero(rescaled) else 0
    return _without_zeros(rows, ptr) if zeros else rows, frozen(row_of), n_rescaled


def _without_zeros(rows: Rows, ptr: Indices) -> Rows:
    possible = rows.probabilities > 0
    ptr = frozen(pointers(possible).take(ptr))
    return Rows._make([ptr[:-1], ptr[1:], *(frozen(x[possible[: len(x)]]) for x in rows[2:])])


def _distinct(rows: Rows) -> tuple[Indices, Indices]:
    """For each row, which of the distinct ones it is; and those. Unless they are too few to pay."""
    n = len(rows.begin)
    sample = rows if n < 4 * _SAMPLE else rows.take(slice(n // 2, n // 2 + max(_SAMPLE, n // 16)))
    if len(rows.successors) > _FEW:
        row_of, originals = _numbered(sample)
        saving = np.maximum(sample.end - sample.begin, 2) - 2  # to look a row up costs as much
        if 4 * int(saving.take(originals).sum()) < 3 * int(saving.sum()):
            return (row_of, originals) if sample is rows else _numbered(rows)
    return (each := np.arange(n, dtype=np.uint32)), each


def _numbered(rows: Rows) -> tuple[Indices, Indices]:
    row_of, originals = (np.empty(len(rows.begin), np.uint32) for _ in range(2))
    in_parallel(_find_twins, even_shares(len(row_of), 20 * len(row_of)), rows, row_of)
    return row_of, originals[: _number_originals(row_of, originals)]


def _find_twins(rows: Rows, twin: Indices, start: int, stop: int) -> None:
    """twin[i] = the first row that is the same as row i, as far as a small table remembers.

    Where actions set a level (of stock, of savings), thousands of them share a row. A table
    that fits in the cache finds those, and costs little on a model with none.
    """
    size = min(_MEMORY, 2 << (stop - start).bit_length())
    seen = np.zeros(size + _PROBES, np.uint64)  # a row's hash in the high half, its index below
    _look_up(rows, rows.probabilities.view(np.uint64), seen, twin, start, stop)


@kernel
def _look_up(
    rows: Rows, bits: Integers, seen: Integers, twin: Indices, start: int, stop: int
) -> None:
    size = len(seen) - _PROBES
    for i in range(start, stop):
        fetch_ahead(rows, i)
        key = _hash(rows, bits, i)
        home = slot = int(np.int64(key)) & (size - 1)
        twin[i] = i
        for probe in range(home, home + _PROBES):
            other = np.uint32(seen[probe])
            if seen[probe] == 0 or (seen[probe] >> 32 == key and _same(rows, i, other)):
                twin[i] = other if seen[probe] else i
                slot = probe
                break
        seen[slot] = np.uint64(key) << np.uint64(32) | twin[i]


@inline
def _hash(rows: Rows, bits: Integers, i: int) -> np.uint64:
    """31 bits made from the row's length and three of its outcomes, and a 1 above them."""
    begin, end = rows.begin[i], rows.end[i]
    mixed = np.uint64(end - begin)
    if begin < end:
        for k in (begin, np.uint32((begin + end) >> 1), np.uint32(end - 1)):
            mixed = (mixed ^ mixed >> np.uint64(29)) + bits[k] + rows.successors[k]
            mixed *= np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash
    return mixed >> np.uint64(32) | np.uint64(1 << 31)


@inline
def _same(rows: Rows, i: int, j: np.uint32) -> bool:
    a, b, length = rows.begin[i], rows.begin[j], rows.end[i] - rows.begin[i]
    if length != rows.end[j] - rows.begin[j]:
        return False
    same = True
    for k in range(length):
        same &= rows.successors[a + k] == rows.successors[b + k]
        same &= rows.probabilities[a + k] == rows.probabilities[b + k]
    if len(rows.rewards):
        for k in range(length):
            same &= rows.rewards[a + k] == rows.rewards[b + k]
    return same


@kernel
def _number_originals(twin: Indices, originals: Indices) -> int:
    """List the rows that are their own twin, and turn each twin into a position in that list."""
    count = 0
    for i in range(len(twin)):
        if twin[i] == i:
            originals[count], twin[i] = i, count
            count += 1
        else:
            twin[i] = twin[twin[i]]
    return count


@kernel
def _copy(
    given: Rows,
    n_states: int,
    ptr: Indices,
    successors: Indices,
    probabilities: Floats,
    rewards: Floats,
    rescaled: Mask,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Returns the first row that is not a distribution, or −1; and how many have a chance of 0."""
    zeros = 0
    for i in range(np.uint64(start), np.uint64(stop)):
        total, least, furthest = _summary(given, i)
        # The extra units admit a sum typed as exactly 0.99999.
        if not (least >= 0 and furthest < n_states and abs(total - 1) <= SUM_TOLERANCE + 4 * UNIT):
            return signed(i), zeros
        zeros, rescaled[i] = zeros + (least == 0), abs(total - 1) > _NOTICEABLE
        begin, there = np.uint64(given.begin[i]), np.uint64(ptr[i])
        for k in range(np.uint64(given.end[i]) - begin):
            successors[there + k] = given.successors[begin + k]
            probabilities[there + k] = given.probabilities[begin + k]
        if abs(total - 1) > 2 * UNIT:  # leave the likes of 0.3 + 0.7 as they were typed
            for k in range(there, ptr[i + np.uint64(1)]):
                probabilities[k] /= total
        for k in range(np.uint64(given.end[i]) - begin if len(rewards) else np.uint64(0)):
            rewards[there + k] = given.rewards[begin + k]
    return -1, zeros


@inline
def _summary(rows: Rows, i: int) -> tuple[float, float, int]:
    """A row's sum, rounded once; its least chance; and its last successor.

    Each chance is split into a multiple of 2⁻⁵¹, which add up exactly, and a tiny rest (Rump, Ogita
    and Oishi 2008). Any order of additions will do, so the compiler may use vectors.
    """
    coarse, fine, least, furthest = 0.0, 0.0, 1.0, np.uint32(0)
    for k in range(rows.begin[i], rows.end[i]):
        p = rows.probabilities[k]
        part = (p + 2.0) - 2.0
        coarse, fine = add_in_any_order(coarse, part), add_in_any_order(fine, p - part)
        least, furthest = min(least, p), max(furthest, rows.successors[k])
    return coarse + fine, least, furthest  # type: ignore[return-value]


@kernel
def are_stored(rows: Rows, n_states: int, start: int, stop: int) -> bool:
    """Whether some rows are as `store` leaves them."""
    for i in range(np.uint64(start), np.uint64(stop)):
        if not rows.begin[i] < rows.end[i] <= len(rows.successors):
            return False
        total, least, furthest = _summary(rows, i)
        if not (least > 0 and furthest < n_states and abs(total - 1) <= ROW_ERROR):
            return False
    return True
