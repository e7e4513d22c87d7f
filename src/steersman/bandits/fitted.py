"""Which rows of a log a player has learnt from."""

import math
from typing import NamedTuple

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


def fingerprints(contexts: Floats, arms: Floats | Integers, rewards: Floats) -> Integers:
    """[rows, 2]: a hash without the reward, and one without the context.

    A player may have learnt the same rows with other rewards, or with features in other units.
    """
    return np.column_stack([row_hashes(contexts, arms), row_hashes(arms, rewards)])


def fitted_rows(fitted: Integers, logged: Integers) -> Mask:
    """The logged rows that are among the fitted ones, by their `fingerprints`.

    Rows of two logs may be alike by chance, as many are where there is no context. So they count
    only if one log holds the other, or more of them agree than chance can explain.
    """
    rows = np.zeros(len(logged), np.bool_)
    if not len(fitted):
        return rows
    if (run := _common_run(fitted[:, 1], logged[:, 1])) is not None:
        rows[run] = True
        return rows
    whole = _Kinds.of(*(x[:, 0] + 3 * x[:, 1] for x in (fitted, logged)))
    if whole.one_holds_the_other():
        return whole.shared_rows()
    by_context = _Kinds.of(fitted[:, 0], logged[:, 0])
    return by_context.shared_rows() if by_context.pair_up() else rows


def _common_run(fitted: Integers, logged: Integers) -> slice | None:
    """The logged rows in which one log holds the other, in order."""
    short, long = sorted([fitted, logged], key=len)
    alike = np.sum((np.unique(logged, return_counts=True)[1] / len(logged)) ** 2)  # two, by chance
    if alike ** len(short) * len(long) > SURELY or (at := long.tobytes().find(short.tobytes())) < 0:
        return None
    return slice(None) if short is logged else slice(at // 8, at // 8 + len(short))


class _Kinds(NamedTuple):
    """Rows that are alike are of one kind.

    If two logs are independent, each row of a kind is in the smaller log with its `share` of all.
    """

    kind: Integers  # of each logged row
    learnt: Integers  # how many of each kind
    logged: Integers

    @classmethod
    def of(cls, fitted: Integers, logged: Integers) -> _Kinds:
        kinds, kind_of = np.unique(np.concatenate([fitted, logged]), return_inverse=True)
        parts = np.split(kind_of, [len(fitted)])
        learnt, seen = (np.bincount(part, minlength=len(kinds)) for part in parts)
        return cls(parts[1], learnt, seen)

    @property
    def share(self) -> float:
        sizes = self.learnt.sum(), self.logged.sum()
        return float(min(sizes) / sum(sizes))

    def one_holds_the_other(self) -> bool:
        both, more = self.learnt + self.logged, np.sign(self.logged - self.learnt)
        if more.min() < 0 < more.max():
            return False
        return not more.any() or np.log(bdtr(both // 2, both, self.share)).sum() < math.log(SURELY)

    def pair_up(self) -> bool:
        """Whether the kinds that come twice come too often once in each log."""
        pairs = self.learnt + self.logged == 2
        within = np.count_nonzero(pairs & (self.learnt != 1))
        return bool(bdtr(within, pairs.sum(), 1 - 2 * self.share * (1 - self.share)) < SURELY)

    def shared_rows(self) -> Mask:
        """Of each kind, as many of the logged rows as were learnt."""
        order, rows = np.argsort(self.kind, kind="stable"), np.zeros(len(self.kind), np.bool_)
        ends = np.cumsum(self.logged) - self.logged + self.learnt
        rows[order] = np.arange(len(rows)) < ends[self.kind[order]]
        return rows
