"""Running kernels on several cores.

The workers are plain daemon threads. Numba's own `prange` dies in a forked child and aborts
when two threads call it, and the standard pool refuses work once the main thread has ended.
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import Any, cast

import numpy as np
lazy import polars as pl

from steersman.core.arrays import Integers
from steersman.core.cpus import usable_cpus
from steersman.core.errors import InputError

type Shares = Sequence[tuple[int, int]]
type _Job = tuple[Callable[[], Any], SimpleQueue[Any]]

WORK_PER_THREAD = 150_000  # multiply-adds; waking a thread for fewer costs more than it saves
POLARS_WAIT, POLARS_WAITS = 2.0, 30  # seconds, and how many times


@functools.cache
def thread_count() -> int:
    """The CPUs that this process may use, or the number in STEERSMAN_THREADS."""
    if setting := os.environ.get("STEERSMAN_THREADS"):
        if not (setting.isdecimal() and 1 <= int(setting) <= 1024):
            raise InputError(f"STEERSMAN_THREADS must be from 1 to 1024, not {setting!r}")
        return int(setting)
    return usable_cpus()


def even_shares(items: int, work: int) -> Shares:
    """Cut range(items) into a (start, stop) for each thread that `work` can keep busy."""
    if (parts := min(thread_count(), work // WORK_PER_THREAD)) <= 1:
        return [(0, items)]
    return [(items * part // parts, items * (part + 1) // parts) for part in range(parts)]


def shares(ptr: Integers, work: int = 0) -> Shares:
    """The same for items of uneven size, where item i has ptr[i + 1] − ptr[i] units of the work."""
    units = ptr.item(-1)
    if len(even := even_shares(units, max(work, units))) == 1:
        return [(0, len(ptr) - 1)]
    marks = [int(np.searchsorted(ptr, ptr.dtype.type(start))) for start, _ in even[1:]]
    return list(pairwise([0, *marks, len(ptr) - 1]))


def in_parallel[T](function: Callable[..., T], parts: Shares, *args: object) -> list[T]:
    """`function(*args, start, stop)` for each share, the first of them on this thread."""
    if len(parts) == 1:
        return [function(*args, *parts[0])]
    replies: list[SimpleQueue[Any]] = [SimpleQueue() for _ in parts[1:]]
    for part, reply in zip(parts[1:], replies, strict=True):
        _workers().put((functools.partial(function, *args, *part), reply))
    return [function(*args, *parts[0]), *(_result(reply.get()) for reply in replies)]


def interruptibly[T](call: Callable[[], T], while_waiting: Callable[[], None]) -> T:
    """Run a long call into a compiled library on the side, so that Ctrl-C still gets through."""
    reply: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_answer, args=(call, reply), daemon=True).start()
    while True:
        try:
            return cast(T, _result(reply.get(timeout=0.1)))
        except Empty:
            while_waiting()


def before_using_polars() -> None:
    """Polars has threads of its own, which a child forked after their start would wait on for ever.

    Anyone may have started them, before we were imported, so only a trial can tell.
    """
    answered = _try_polars(os.getpid())
    for _ in range(POLARS_WAITS):
        worked = time.process_time()
        if answered.wait(POLARS_WAIT):
            return
        if time.process_time() - worked < POLARS_WAIT / 100:  # so its threads are not just busy
            break
    raise RuntimeError(
        "tables and frames do not work in a process forked after Polars was first used; load the"
        " model before forking, or start the processes with 'spawn' or 'forkserver'"
    )


@functools.cache
def _try_polars(process: int) -> threading.Event:
    """Give its threads a trivial job, once in each process."""

    def job() -> None:
        try:
            pl.Series([2, 1]).sort()
        finally:
            answered.set()

    answered = threading.Event()
    threading.Thread(target=job, daemon=True).start()
    return answered


@functools.cache
def _workers() -> SimpleQueue[_Job]:
    jobs: SimpleQueue[_Job] = SimpleQueue()
    for _ in range(thread_count() - 1):
        threading.Thread(target=_serve, args=(jobs,), daemon=True, name="steersman").start()
    return jobs


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        _answer(*jobs.get())


def _answer(call: Callable[[], Any], reply: SimpleQueue[Any]) -> None:
    try:
        reply.put(call())
    except BaseException as error:
        reply.put(error)


def _result(reply: Any) -> Any:
    if isinstance(reply, BaseException):
        raise reply
    return reply


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)  # threads do not survive a fork
