"""An agent's durable store, in SQLite or PostgreSQL."""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from steersman.bandits.live.decisions import Decision
from steersman.core.errors import InputError, StoreError

VERSION = 1
PATIENCE = 60  # seconds to wait for the other writers
_LOCK = 0x5354454552  # any number, for PostgreSQL's advisory lock
_COLUMNS = "id, time, arm, probability, context, among, reward, defaulted, learnt"
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS steersman_agent (name TEXT PRIMARY KEY, version INTEGER NOT NULL,"
    " revision BIGINT NOT NULL, state TEXT NOT NULL, memory {bytes} NOT NULL)",
    "CREATE TABLE IF NOT EXISTS steersman_decision (agent TEXT NOT NULL, id BIGINT NOT NULL,"
    " time DOUBLE PRECISION NOT NULL, arm INTEGER NOT NULL, probability DOUBLE PRECISION NOT NULL,"
    " context TEXT, among TEXT NOT NULL, reward DOUBLE PRECISION, defaulted INTEGER NOT NULL,"
    " learnt BIGINT NOT NULL, PRIMARY KEY (agent, id)){tail}",
)


class Store:
    """One agent's rows. Every use is within `transaction`, which shuts out all other writers."""

    def __init__(self, place: str | os.PathLike[str], name: str) -> None:
        self._place, self._name = os.fspath(place), name
        self._remote = bool(re.match(r"postgres(ql)?://", self._place))
        if "://" in self._place and not self._remote:
            raise InputError("a store is a file's name, or a URL that begins with postgresql://")
        self.title = "the PostgreSQL store" if self._remote else self._place
        self._connection: Any = None
        self._process = os.getpid()
        self._inherited: list[Any] = []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        driver = self._driver()
        try:
            if self._process != os.getpid():  # to close it would end the parent's use of it
                self._inherited.append(self._connection)
                self._connection, self._process = None, os.getpid()
            self._begin()
            yield
            self._run("COMMIT")
        except driver.Error as error:
            self.close()
            raise StoreError(f"{self.title} failed: {self._without_secrets(error)}") from None
        except BaseException:
            with suppress(driver.Error, AttributeError):
                self._run("ROLLBACK")
            raise

    def close(self) -> None:
        if self._connection is not None and self._process == os.getpid():
            connection, self._connection = self._connection, None
            connection.close()

    def __del__(self) -> None:
        if hasattr(self, "_connection"):  # unless its place was refused
            self.close()

    def load(self, known: int | None) -> tuple[int, dict[str, Any], bytes] | None:
        """The revision, state and memory, unless there are none or the revision is `known`."""
        query = (
            "SELECT version, revision, state, memory FROM steersman_agent WHERE name = ?"
            " AND revision <> ?"
        )
        for version, revision, state, memory in self._run(query, self._name, known or 0).fetchall():
            if version != VERSION:
                raise InputError(
                    f"{self.title} has format version {version}; this Steersman reads {VERSION}"
                )
            return revision, json.loads(state), bytes(memory)
        return None

    def names(self) -> list[str]:
        """Of all the agents in the store."""
        return [name for (name,) in self._run("SELECT name FROM steersman_agent ORDER BY name")]

    def save(self, revision: int, state: dict[str, Any], memory: bytes) -> None:
        self._run(
            "INSERT INTO steersman_agent VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET"
            " revision = excluded.revision, state = excluded.state, memory = excluded.memory",
            *(self._name, VERSION, revision, json.dumps(state), memory),
        )

    def put(self, decision: Decision) -> None:
        self._run(
            f"INSERT INTO steersman_decision (agent, {_COLUMNS}) VALUES"
            f" ({', '.join('?' * 10)}) ON CONFLICT (agent, id)"
            " DO UPDATE SET reward = excluded.reward, defaulted ="
            " excluded.defaulted, learnt = excluded.learnt",
            *(self._name, *decision.row()),
        )

    def rows(self, first: int, last: int) -> list[tuple[Any, ...]]:
        query = (
            f"SELECT {_COLUMNS} FROM steersman_decision WHERE agent = ? AND id BETWEEN ?"
            " AND ? ORDER BY id"
        )
        return list(self._run(query, self._name, first, last).fetchall())

    def _driver(self) -> Any:
        if not self._remote:
            return sqlite3
        try:
            import psycopg
        except ImportError:
            raise InputError(
                "a PostgreSQL store needs psycopg: pip install 'psycopg[binary]'"
            ) from None
        return psycopg

    def _begin(self) -> None:
        fresh = self._connection is None
        if fresh:
            self._connect()
        if self._remote:
            self._run(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;"
                f" SET LOCAL lock_timeout = '{PATIENCE}s'; SELECT pg_advisory_xact_lock({_LOCK})"
            )
        else:
            self._run("BEGIN IMMEDIATE")
        if fresh and not self._has_tables():
            kinds = ("BYTEA", "") if self._remote else ("BLOB", " WITHOUT ROWID")
            for statement in _SCHEMA:
                self._run(statement.format(bytes=kinds[0], tail=kinds[1]))
            self._run("COMMIT")
            self._begin()

    def _has_tables(self) -> bool:
        query = (
            "SELECT to_regclass(?)"
            if self._remote
            else "SELECT max(name) FROM sqlite_master WHERE name = ?"
        )
        return self._run(query, "steersman_decision").fetchone()[0] is not None

    def _connect(self) -> None:
        if self._remote:
            self._connection = self._driver().connect(
                self._place, autocommit=True, connect_timeout=10
            )
            return
        options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
        path = os.path.abspath(self._place)  # noqa: PTH100
        self._connection = sqlite3.connect(path, timeout=PATIENCE, **options)
        for tries in range(500, -1, -1):  # SQLite does not wait for the lock that this needs
            try:
                self._run("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if not tries or error.sqlite_errorcode & 255 != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(0.02)
        self._run("PRAGMA synchronous = FULL")

    def _run(self, statement: str, *values: object) -> Any:
        if self._remote:
            return self._connection.execute(statement.replace("?", "%s"), values or None)
        return self._connection.execute(statement, values)

    def _without_secrets(self, error: Exception) -> str:
        """A driver that cannot read a URL quotes it, or takes part of a password for the host."""
        text = " ".join(str(error).split())
        return re.sub(r"""(["']).*\1""", "…", text) if self._remote else text
