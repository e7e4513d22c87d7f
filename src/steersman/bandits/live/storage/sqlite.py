"""A store in a file, which the processes of one host share."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from steersman.bandits.live.storage.addresses import Address
from steersman.bandits.live.storage.database import PATIENCE, Database
from steersman.core.errors import StoreError

POLL = 0.001  # seconds between tries for the lock
SLICE = 0.05  # for which a writer goes on before it gives way; a tenth of it if it had to wait
LOG_BYTES = 4 << 20  # of the write-ahead log, before a checkpoint
_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE"}


class SQLite(Database):
    """A `brief` connection is closed after one read."""

    _types = frozendict(bytes="BLOB", keyed=" WITHOUT ROWID")
    _failure = sqlite3.Error

    def __init__(self, address: Address, may_create: bool = False, brief: bool = False) -> None:
        super().__init__(address, may_create)
        self._path, self._log = Path(address.text), Path(f"{address.text}-wal")
        self._brief, self._writes, self._waited = brief, False, False
        self._released = self._slice_ends = 0.0

    def run(self, statement: str, *values: object) -> list[Any]:
        """SQLite's own wait backs off ever longer, so that a writer who has waited long starves."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self._connection.execute(statement, values).fetchall()  # type: ignore[no-any-return]
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 255 == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise
            self._waited = True
            time.sleep(POLL)

    def run_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)

    def commit(self) -> None:
        self.run("COMMIT")
        if self._writes:
            with suppress(sqlite3.Error, OSError):  # the commit stands, and a later one tries again
                self._checkpoint()
            self._writes, self._released = False, time.monotonic()

    def make_portable(self) -> None:
        """One file with no log, which can be read where nothing can be written."""
        self.run("PRAGMA journal_mode = DELETE")

    def after_fork(self) -> None:
        """Only a fork from C leaves one open, and SQLite would take its locks to be the child's."""
        if self._connection is not None:
            self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
            self._disconnect()

    def _connect(self) -> None:
        if not (self.may_create or self._path.exists()):
            raise self.absent()
        if not self._path.parent.is_dir():
            raise StoreError(f"{self.title} cannot be made: there is no folder {self._path.parent}")
        self._connection, self._logged = self._opened(), False
        try:
            self._configure()
        except sqlite3.OperationalError as error:
            if not (self._brief and error.sqlite_errorname in _NO_ROOM):
                raise
            # No one has it open, and a full disk has no room for the shared index of its log.
            self._disconnect()
            self._connection = self._opened()
            self.run("PRAGMA locking_mode = EXCLUSIVE")
            self._configure()
        self._inode = self._identity()

    def _opened(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={'rwc' if self.may_create else 'rw'}"
        return sqlite3.connect(uri, uri=True, timeout=0, autocommit=True, check_same_thread=False)

    def _configure(self) -> None:
        self.run("PRAGMA synchronous = FULL")
        self.run("PRAGMA fullfsync = ON")  # or macOS leaves a commit in the drive's cache
        self.run("PRAGMA wal_autocheckpoint = 0")
        self.run(f"PRAGMA journal_size_limit = {LOG_BYTES}")

    def _resume(self, agent: str | None) -> bool:
        """SQLite would go on writing to a file that has been deleted or replaced."""
        if same := self._identity() == self._inode:
            self._begin(agent)
        return same

    def _identity(self) -> int | None:
        with suppress(OSError):
            return self._path.stat().st_ino
        return None

    def _begin(self, agent: str | None) -> None:
        self._writes = agent is not None
        if not self._writes:
            self.run("BEGIN")
            return
        if not self._logged:
            self._logged = bool(self.run("PRAGMA journal_mode = WAL"))
        # A writer that comes straight back would take the lock again before any other tries.
        now = time.monotonic()
        idle, is_over = now - self._released > POLL, now > self._slice_ends
        if is_over and not idle:
            time.sleep(1.5 * POLL)
        self._waited = False
        self.run("BEGIN IMMEDIATE")
        if idle or is_over or self._waited:
            self._slice_ends = time.monotonic() + (SLICE / 10 if self._waited else SLICE)

    def _checkpoint(self) -> None:
        """Under the writers' lock: before 3.51.3, one that races with a commit can corrupt."""
        if self._log.stat().st_size > LOG_BYTES:
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                with closing(self._opened()) as other:
                    other.execute("PRAGMA checkpoint_fullfsync = ON")
                    other.execute("PRAGMA synchronous = FULL")
                    other.execute("PRAGMA wal_checkpoint(PASSIVE)")
            finally:
                self._connection.execute("ROLLBACK")

    def _in_transaction(self) -> bool:
        return bool(self._connection.in_transaction)

    def _columns(self) -> set[str]:
        query = (
            "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.name GLOB ?"
        )
        return {name for (name,) in self.run(query, "steersman_*")}
