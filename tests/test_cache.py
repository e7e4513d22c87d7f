"""The disk cache of compiled code, and the fingerprints of users' code that key it."""

import enum
import errno
import math
import os
import time
from collections import namedtuple
from types import FunctionType, ModuleType

import numba
import numpy as np
import pytest
from numba.experimental import jitclass

from steersman import bandits as b
from steersman.core import cache
from steersman.core.fingerprints import fingerprint
from steersman.core.jit import kernel


def double(x):
    return 2 * x


def hits():
    """Of a new dispatcher, which like a new process knows only what is on the disk."""
    compiled = kernel(double)
    assert compiled(21) == 42
    return sum(compiled.stats.cache_hits.values())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "steersman-kernels"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data.replace(b"double", b"dOuble"),  # which still unpickles
    ],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(folder, damage):
    assert (hits(), hits()) == (0, 1)
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (hits(), hits()) == (0, 1)


def test_a_folder_that_cannot_be_made_is_a_miss_and_no_other_is_used(folder):
    folder.touch()
    assert (hits(), hits()) == (0, 0)


def test_a_full_disk_is_a_miss_and_leaves_nothing_behind(folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert (hits(), hits(), list(folder.iterdir())) == (0, 0, [])
    assert (hits(), hits()) == (0, 1)


def aged(path, days, size=0):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def entry(folder, install="a" * 16, sources="b" * 16, name="f"):
    return folder / f"{install}-{sources}-{name}-{'c' * 16}.nbc"


def test_compiling_prunes_only_our_own_old_entries_and_a_warm_start_nothing(folder):
    released = folder.parent / f"core_{'d' * 40}"
    kept = [
        aged(entry(folder), 20),  # another install's
        aged(folder / "notes.nbc", 99),
        aged(released / "theirs.f-3.py311.nbi", 99),
        aged(folder / f".{'e' * 16}.part", 0),  # being written
    ]
    gone = [
        aged(entry(folder, name="idle"), 40),
        aged(entry(folder, install=cache._install()), 0),  # from before an edit
        aged(folder / f".{'f' * 16}.part", 40),
        aged(released / f"rounding.dot-73.py311-{'c' * 16}.1.nbc", 40),
    ]
    assert hits() == 0
    assert [path.exists() for path in kept + gone] == [True] * 4 + [False] * 4
    cache._prune_once.cache_clear()
    aged(gone[0], 40)
    assert (hits(), gone[0].exists()) == (1, True)


def test_the_least_recently_used_entries_go_when_the_cache_is_too_large(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 250)
    paths = [aged(entry(folder, name=f"f{days}"), days, size=100) for days in (1, 2, 3)]
    os.utime(paths[2], (time.time(), paths[2].stat().st_mtime))  # written first, but read today
    cache.prune(folder)
    assert [path.exists() for path in paths] == [True, False, True]


def reading(value):
    """A function that uses a global."""
    return FunctionType((lambda: X).__code__, {"X": value, "__name__": __name__})  # noqa: F821


def holding(value):
    """A function with a constant, as the compiler of some version of Python may fold one."""
    code = (lambda: 0.5).__code__
    return FunctionType(code.replace(co_consts=(None, value)), {"__name__": __name__})


def module(**values):
    vars(made := ModuleType("settings")).update(values)
    return FunctionType((lambda: (X.A, X.B)).__code__, {"X": made, "__name__": __name__})  # noqa: F821


def adding(n):
    return lambda x: x + n


def boxed(n):
    class Box:
        def __init__(self):
            pass

        def get(self):
            return n

    return jitclass([])(Box)


class Rounded(float):
    def __repr__(self):
        return "about 1"


ONE, TWO = adding(1), adding(2)
EDITS = {
    "a slice": lambda i: holding(slice(2 * i, 2 * i + 1)),
    "a slice's step": lambda i: holding((slice(None, None, i + 1), 0)),
    "digits that move": lambda i: holding([(1, 23), (12, 3)][i]),
    "a set": lambda i: holding(frozenset({"a", i})),
    "a range": lambda i: reading(range(i + 1)),
    "an enum's member": lambda i: reading(enum.Enum("Kind", {"A": i}).A),
    "an enum": lambda i: reading(enum.Enum("Kind", {"A": i})),
    "a dtype": lambda i: reading(np.dtype([("a", ["f4", "f8"][i])])),
    "Numba's type": lambda i: reading([numba.float32, numba.float64][i]),
    "a named tuple's class": lambda i: reading(namedtuple("Pair", ["a b", "b a"][i])),
    "its defaults": lambda i: reading(namedtuple("Pair", "a", defaults=[i])),
    "a subclass of float": lambda i: reading(Rounded(1 + i / 8)),
    "which is None": lambda i: module(A=[None, 1][i], B=[1, None][i]),
    "a helper used twice": lambda i: reading((ONE, TWO, [ONE, TWO][i])),
    "a decorator's option": lambda i: reading(numba.njit(double, fastmath=bool(i))),
    "a decorator's signature": lambda i: reading(numba.njit(["i8(f8)", "f8(f8)"][i])(double)),
    "a library's function": lambda i: reading([math.floor, math.ceil][i]),
}


def hashed(function):
    return fingerprint(object, {"score": function})


@pytest.mark.parametrize("edit", EDITS)
def test_any_edit_changes_the_fingerprint_and_a_rerun_does_not(edit):
    assert hashed(EDITS[edit](0)) == hashed(EDITS[edit](0)) != hashed(EDITS[edit](1))


def test_what_cannot_be_described_is_never_taken_for_another():
    first, second = boxed(0), boxed(1)
    assert hashed(reading(first)) == hashed(reading(first)) != hashed(reading(second))


def test_a_policy_whose_slice_was_edited_is_compiled_again():
    class Before(b.IndexPolicy):
        def score(self, arm, turn):
            return arm == np.arange(3)[0:1].sum()

    class After(b.IndexPolicy):
        def score(self, arm, turn):
            return arm == np.arange(3)[2:3].sum()

    for cls, arm in (Before, 0), (After, 2):
        cls.__name__ = cls.__qualname__ = cls.score.__qualname__ = "Mine"
        assert b.play(cls(), b.Bernoulli(arms=3)).arms[-1] == arm


def test_the_fields_of_a_nested_named_tuple_are_part_of_a_policys_type():
    class Mine(b.IndexPolicy):
        arms: tuple

        def score(self, arm, turn):
            return arm == self.arms[0].best

    for fields, arm in ("best worst", 0), ("worst best", 1):
        policy = Mine((namedtuple("Ranks", fields)(0, 1),))
        assert b.play(policy, b.Bernoulli(arms=2)).arms[-1] == arm
