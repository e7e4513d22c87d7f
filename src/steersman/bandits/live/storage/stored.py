"""A ledger in a store.

Each process holds the state in memory. A transaction replays what others have added to the journal,
makes its own change, and appends that. So what is written follows the change, not the state.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched

from steersman.bandits.live.decisions import Decision, Row
from steersman.bandits.live.ledger import BATCH
from steersman.bandits.live.state import Change, State
from steersman.bandits.live.storage import migration
from steersman.bandits.live.storage.database import Database
from steersman.bandits.live.storage.records import Records, database, first_revision
from steersman.bandits.live.storage.snapshot import (
    VERSION,
    Snapshot,
    check_version,
    refusing_damage,
)
from steersman.bandits.live.times import Cut
from steersman.bandits.policy import Policy
from steersman.core.errors import InputError

# A snapshot is due after this many changes or, if more, after one for each so many of its bytes.
CHANGES, BYTES = 200, 4096
RESIZING = 50  # changes that take as long to replay as new arms or features


class StoredLedger:
    keep: int | None = None

    def __init__(self, db: Database, name: str, given: Policy | None) -> None:
        self._db, self._records, self._given = db, Records(db, name), given
        self._revision: int | None = None  # of `state`; None if that may differ from the store's
        self._snapshot = self._size = self._backlog = 0  # its revision and bytes; changes since
        self._begun: int | None = None  # the revision at which the open write began
        self.state: State

    def open(self) -> None:
        """Read the state, which writes nothing."""
        with self.reading() as view:
            self.state, self._revision, self._db.may_create = view.state, view._revision, False
            self._snapshot, self._size, self._backlog = view._snapshot, view._size, view._backlog

    def create(self, state: State, decisions: Iterable[Decision] = ()) -> bool:
        """Unless there is an agent of this name."""
        with self._db.session():
            self._db.begin(self._records.name)
            if self._records.exists():
                return False
            self._records.delete()  # what is left of one whose own row was deleted by hand
            for some in batched(decisions, BATCH, strict=False):
                self._records.insert([decision.row() for decision in some])
            self.state = state
            self._write_snapshot(revision := first_revision())
            self._db.commit()
            self._revision = revision
            return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A refusal has changed nothing itself, so what came before it is committed."""
        with self._db.session():
            self._begin()
            try:
                yield
            except InputError:
                if self._begun is not None:
                    self._commit()
                raise
            self._commit()

    @contextmanager
    def peeking(self) -> Iterator[None]:
        with self._db.session():
            self._db.begin()
            self._revision = self._caught_up(writing=False)
            yield

    @contextmanager
    def reading(self) -> Iterator[StoredLedger]:
        """On a connection and a state of its own."""
        view = StoredLedger(database(self._db.address, brief=True), self._records.name, self._given)
        try:
            with view.peeking():
                yield view
        finally:
            view.close()

    def give_way(self) -> None:
        self._commit()
        self._begin()

    def take_long(self) -> None:
        self._db.take_long()

    def add(self, decision: Decision) -> None:
        self._records.insert([decision.row()])

    def update(self, decisions: list[Decision]) -> None:
        self._records.update((decision.id, decision.outcome) for decision in decisions)

    def get(self, id: int) -> Decision | None:
        row = self._records.row(id) if 0 < id <= self.state.last else None
        return self.state.decision(row) if row else None

    def awaited(self) -> Iterator[Decision]:
        return map(self.state.decision, self._records.rows(Cut(self.state.waiting), awaited=True))

    def rows(self, since: Cut) -> Iterable[Row]:
        return list(self._records.rows(since))

    def span(self, before: Cut) -> range:
        return self._records.span(before)

    def first_id(self) -> int:
        return self._records.first_id() or self.state.last + 1

    def remove(self, ids: range, before: Cut, awaited: bool) -> int:
        return self._records.remove(ids, before, awaited)

    def close(self) -> None:
        self._db.close()

    def _begin(self) -> None:
        while True:
            if self._revision is not None and not self.state.learner.kernels.ready:
                self.state.learner.compile()
            self._db.begin(self._records.name)
            if (revision := self._caught_up(writing=True)) is not None:
                break
            self._db.commit()
        self._begun, self.state.journal = revision, []

    def _caught_up(self, writing: bool) -> int | None:
        """The latest revision or, if a writer must first compile a new policy, None."""
        known, self._revision = self._revision, None
        head = self._records.head(known or 2**62)
        if writing and head.version == 1:  # so that no process of release 0.1 writes meanwhile
            self._db.lock_store()
            head = self._records.head(2**62)
        if known is None or known not in (head.snapshot, *(at for at, _ in head.journal[:1])):
            head = self._records.head(known := self._load())
            if writing and not self.state.learner.kernels.ready:
                self._revision = known
                return None
        if head.snapshot != self._snapshot:
            self._snapshot, self._backlog = head.snapshot, 0
        self.state.journal = None
        with refusing_damage(f"{self._db.title} is damaged"):
            for revision, text in head.journal:
                for change in json.loads(text) if revision > known else ():
                    self.state.replay(change)
                    self._backlog += _weight(change) * (revision > head.snapshot)
        return head.journal[-1][0] if head.journal else known

    def _load(self) -> int:
        version, revision, header, arrays = self._records.snapshot()
        check_version(version, self._db.title)
        with refusing_damage(f"{self._db.title} is damaged"):
            if version == VERSION:
                self.state = Snapshot.unpacked(header, arrays).state(self._given)
            else:
                facts = json.loads(header)
                read, rows = migration.memory_reader(facts["layout"], arrays), self._records.rows
                self.state = migration.migrated(facts, read, lambda id: rows(Cut(id)), self._given)
        self._snapshot, self._size, self._backlog = revision, len(header) + len(arrays), 0
        return revision

    def _commit(self) -> None:
        state, revision, self._begun = self.state, self._begun or 0, None
        changes, state.journal = state.journal or [], None
        weight, due = sum(map(_weight, changes)), max(CHANGES, self._size // BYTES)
        if state.rewritten or weight > max(due, 2 * BATCH):  # others load it sooner than replay it
            self._records.trim_journal(revision := revision + 1)
            self._write_snapshot(revision)
        elif changes:
            self._records.append(revision := revision + 1, json.dumps(changes))
            self._backlog += weight
            if (
                self._backlog >= due
            ):  # the changes since the last one stay, for those a little behind
                self._records.trim_journal(self._snapshot)
                self._write_snapshot(revision)
        self._db.commit()
        self._revision = revision

    def _write_snapshot(self, revision: int) -> None:
        header, arrays = Snapshot.of(self.state).packed()
        self._records.put_snapshot(VERSION, revision, header, arrays)
        self._snapshot, self._size, self._backlog = revision, len(header) + len(arrays), 0
        self.state.rewritten, self._given = False, self.state.policy


def _weight(change: Change) -> int:
    match change:
        case ["add" | "features", *_]:
            return RESIZING
        case ["assume", *rows]:
            return len(rows)
    return 1
