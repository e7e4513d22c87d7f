"""Which rows of a log a player has learnt from."""

import math

import numpy as np
lazy from scipy.special import bdtr

from steersman.core.arrays import Floats, Integers, Mask, frozen
from steersman.core.jit import kernel

SURELY = 1e-6  # the probability that another log looks as much like the player's own


def row_hashes(*columns: Floats | Integers) -> Integers:
    """Of rows of numbers. They are rounded to single precision, as a file may have kept them."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for part in columns:
        numbers = np.ascontiguousarray(part, float).reshape(len(hashes), math.prod(part.shape[1:]))
        _mix(frozen(numbers), hashes)
    return hashes


@kernel
def _mix(numbers: Floats, hashes: Integers) -> None:
    """FNV-1a, a word at a time. Adding 0 turns −0 into 0."""
    for row in range(len(hashes)):
        mixed = hashes[row]
        for column in range(numbers.shape[1]):
            word = np.float32(numbers[row, column] + 0.0).view(np.uint32)
            mixed = (mixed ^ np.uint64(word)) * np.uint64(0x100000001B3)
        hashes[row] = mixed ^ (mixed >> np.uint64(29))


def fitted_rows(fitted: Integers, logged: Integers) -> Mask:
    """The logged rows that are among the fitted ones.

    Rows of two logs may be alike by chance, as all are where there is no context. So they count
    only if one log holds the other in order, or more of them agree than chance can explain.
    """
    rows = np.zeros(len(logged), np.bool_)
    if not len(fitted):
        return rows
    kinds, kind_of = np.unique(np.concatenate([fitted, logged]), return_inverse=True)
    kind = kind_of[len(fitted) :]
    learnt, seen = (np.bincount(x, minlength=len(kinds)) for x in (kind_of[: len(fitted)], kind))
    if (learnt == seen).all():
        return ~rows
    if (run := _common_run(fitted, logged, np.sum((seen / len(logged)) ** 2))) is not None:
        rows[run] = True
    elif _agree_beyond_chance(learnt, seen):
        order = np.argsort(kind, kind="stable")
        rows[order] = np.arange(len(kind)) < (np.cumsum(seen) - seen + learnt)[kind[order]]
    return rows


def _common_run(fitted: Integers, logged: Integers, alike: float) -> slice | None:
    """The logged rows in which one log holds the other. Two rows are `alike` so often by chance."""
    short, long = sorted([fitted, logged], key=len)
    if alike ** len(short) * len(long) > SURELY or (at := long.tobytes().find(short.tobytes())) < 0:
        return None
    return slice(None) if short is logged else slice(at // 8, at // 8 + len(short))


def _agree_beyond_chance(learnt: Integers, seen: Integers) -> bool:
    """From how many rows of each kind each log has.

    Either the kinds that come twice come too often once in each, or one log holds all of the other.
    """
    both, few = learnt + seen, min(learnt, seen, key=np.sum)
    share, pairs = few.sum() / both.sum(), both == 2
    # If the logs were independent, a row of any kind would be in the smaller with that share.
    split = bdtr(np.count_nonzero(pairs & (few != 1)), pairs.sum(), 1 - 2 * share * (1 - share))
    contained = (2 * few <= both).all() and np.log(bdtr(both // 2, both, share)).sum()
    return bool(split < SURELY or contained < math.log(SURELY))
