"""An agent's state together with its decisions, and the form of that which lives in memory."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from steersman.bandits.live.decisions import Decision, Row
from steersman.bandits.live.forks import Guarded
from steersman.bandits.live.state import State
from steersman.bandits.live.times import Cut
from steersman.core.errors import InputError

BATCH = 2000  # decisions that one transaction handles, of a longer job


class Ledger(Protocol):
    """All but the three context managers and `close` is for use within one of them."""

    state: State
    keep: int | None  # how many of the latest decisions, if not all

    def writing(self) -> AbstractContextManager[Any]:
        """One transaction, on the latest state, with all other writers shut out."""

    def peeking(self) -> AbstractContextManager[Any]:
        """For a brief look at the latest state."""

    def reading(self) -> AbstractContextManager[Ledger]:
        """A consistent view, which may take its time."""

    def give_way(self) -> None:
        """Commit, let other writers in, and go on. `state` may then be another object."""

    def take_long(self) -> None:
        """Say that this transaction may compute for minutes."""

    def add(self, decision: Decision) -> None: ...

    def update(self, decisions: list[Decision]) -> None: ...

    def get(self, id: int) -> Decision | None: ...

    def awaited(self) -> Iterator[Decision]:
        """In order of id."""

    def rows(self, since: Cut) -> Iterable[Row]:
        """In order of id, as they are now, even if they are read after the context has ended."""

    def span(self, before: Cut) -> range:
        """Ids that include all of those decisions."""

    def first_id(self) -> int:
        """Of those that are kept, or else the next."""

    def remove(self, ids: range, before: Cut, awaited: bool) -> int:
        """Those of the ids that are before the cut, and perhaps still awaited. Returns how many."""

    def close(self) -> None: ...


class MemoryLedger(Guarded):
    def __init__(self, state: State, keep: int, decisions: Iterable[Decision] = ()) -> None:
        super().__init__()
        self.state, self._keep, self._forked = state, keep, False
        self.keep: int | None = keep
        self._decisions = {decision.id: decision for decision in decisions}

    def get(self, id: int) -> Decision | None:
        return self._decisions.get(id)

    def after_fork(self) -> None:
        self._forked = True

    def writing(self) -> AbstractContextManager[Any]:
        if self._forked:
            raise InputError(
                "this agent lives in the memory of the process that it was forked from, and would"
                " repeat that one's ids and choices; give it a store=, or make it after the fork"
            )
        return self.lock

    def peeking(self) -> AbstractContextManager[Any]:
        return self.lock

    @contextmanager
    def reading(self) -> Iterator[Any]:
        with self.lock:
            yield self

    def give_way(self) -> None:
        pass

    def take_long(self) -> None:
        pass

    def add(self, decision: Decision) -> None:
        self._decisions[decision.id] = decision
        if decision.id > self._keep and (old := self.get(decision.id - self._keep)):
            if old.outcome[0] is None:
                self.state.abandon(old)
            del self._decisions[old.id]
            self.state.waiting = max(self.state.waiting, old.id + 1)

    def update(self, decisions: list[Decision]) -> None:
        pass

    def awaited(self) -> Iterator[Decision]:
        kept = map(self.get, range(self.state.waiting, self.state.last + 1))
        return (decision for decision in kept if decision and decision.outcome[0] is None)

    def rows(self, since: Cut) -> Iterable[Row]:
        decisions = list(self._decisions.values())
        outcomes = [decision.outcome for decision in decisions]
        pairs = zip(decisions, outcomes, strict=True)
        return (d.row(outcome) for d, outcome in pairs if not since.is_after(d.id, d.time))

    def span(self, before: Cut) -> range:
        return range(self.first_id(), self.state.last + 1)

    def first_id(self) -> int:
        return next(iter(self._decisions), self.state.last + 1)

    def remove(self, ids: range, before: Cut, awaited: bool) -> int:
        old = [d for d in map(self.get, ids) if d and before.is_after(d.id, d.time)]
        gone = [self._decisions.pop(d.id) for d in old if awaited or d.outcome[0] is not None]
        return len(gone)

    def close(self) -> None:
        pass
