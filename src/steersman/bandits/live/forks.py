"""Making a fork safe: it waits for the calls in progress, and the child inherits no connection."""

import os
import threading
import weakref

_WAIT = 0.1  # seconds for which one lock is waited for while others are held


class Guarded:
    """An object that is used only under its `lock`, which a fork takes too."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        with _registry.lock:
            _registry.objects.add(self)

    def before_fork(self) -> None:
        """In the parent, with the lock held."""

    def after_fork(self) -> None:
        """In the child."""


class _Registry:
    def __init__(self) -> None:
        self.lock, self.process = threading.Lock(), os.getpid()
        self.objects = weakref.WeakSet[Guarded]()
        self._held: list[threading.Lock] = []

    def acquire(self) -> None:
        self.lock.acquire()
        objects = list(self.objects)
        locks = [guarded.lock for guarded in objects]
        while locks and (busy := self._acquire_all(locks)):
            locks.insert(0, locks.pop(locks.index(busy)))
        self._held.append(self.lock)
        for guarded in objects:
            guarded.before_fork()

    def release(self) -> None:
        held, self._held = self._held, []
        for lock in held:
            lock.release()

    def _acquire_all(self, locks: list[threading.Lock]) -> threading.Lock | None:
        """Or none, and returns the busy one: its thread may be waiting for one of the others."""
        for lock in locks:
            if not lock.acquire(timeout=_WAIT if self._held else -1):
                self.release()
                return lock
            self._held.append(lock)
        return None


def notice_fork() -> None:
    """A server written in C may fork without telling Python, so connections call this too."""
    if _registry.process != os.getpid():
        _registry.process = os.getpid()
        for guarded in list(_registry.objects):
            guarded.after_fork()


_registry = _Registry()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_registry.acquire,
        after_in_parent=_registry.release,
        after_in_child=_registry.release,
    )
    os.register_at_fork(after_in_child=notice_fork)
