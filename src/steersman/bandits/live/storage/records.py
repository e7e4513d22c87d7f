"""One agent's rows in a store: a snapshot, a journal of the changes since, and the decisions."""

import secrets
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from steersman.bandits.live.decisions import Row
from steersman.bandits.live.ledger import BATCH
from steersman.bandits.live.storage.addresses import Address
from steersman.bandits.live.storage.database import Database, NoSuchAgentError
from steersman.bandits.live.storage.postgres import PostgreSQL
from steersman.bandits.live.storage.sqlite import SQLite
from steersman.bandits.live.times import Cut
from steersman.core.errors import InputError, listed, quoted

_COLUMNS = ", ".join(Row._fields)
_INSERT = f"INSERT INTO steersman_decision (agent, {_COLUMNS}) VALUES (?{', ?' * len(Row._fields)})"
_UPDATE = (
    "UPDATE steersman_decision SET reward = ?, defaulted = ?, learnt = ?, arm_learnt = ?"
    " WHERE agent = ? AND id = ?"
)
_BEFORE = "(id < ? OR time < ?)"


def database(address: Address, may_create: bool = False, brief: bool = False) -> Database:
    if address.is_remote:
        return PostgreSQL(address, may_create)
    return SQLite(address, may_create, brief)


def first_revision() -> int:
    """Random, so that no process takes another agent of the same name for the one that it knows."""
    return 2**40 + secrets.randbits(60)


class Head(NamedTuple):
    version: int
    snapshot: int  # its revision
    journal: list[tuple[int, str]]  # each revision from the one asked for, with its changes


class Records:
    def __init__(self, db: Database, name: str) -> None:
        if not isinstance(name, str) or not name.isprintable():
            raise InputError(f"an agent's name must be plain text, not {quoted(name)}")
        self.db, self.name = db, name

    def exists(self) -> bool:
        return bool(self._run("SELECT 1 FROM steersman_agent WHERE name = ?"))

    def missing(self) -> InputError:
        cure = "a new one needs a policy and arms"
        if names := agent_names(self.db):
            cure = f"name= (--name) may be {listed(names)}, and {cure}"
        return NoSuchAgentError(f"{self.db.title} has no such agent as {quoted(self.name)}; {cure}")

    def head(self, known: int) -> Head:
        """The changes of the `known` revision itself are left out."""
        if not self.db.is_current:
            version, revision, *_ = self.snapshot()
            return Head(version, revision, [])
        rows = self.db.run(
            "SELECT a.version, a.revision, j.revision, CASE WHEN j.revision > ? THEN j.changes END"
            " FROM steersman_agent a LEFT JOIN steersman_journal j"
            " ON j.agent = a.name AND j.revision >= ? WHERE a.name = ?",
            *(known, known, self.name),
        )
        if not rows:
            raise self.missing()
        return Head(rows[0][0], rows[0][1], sorted(row[2:] for row in rows if row[2] is not None))

    def snapshot(self) -> tuple[int, int, str, bytes]:
        """Its version, revision, header and arrays."""
        query = "SELECT version, revision, state, memory FROM steersman_agent WHERE name = ?"
        for version, revision, header, arrays in self._run(query):
            return version, revision, header, bytes(arrays)
        raise self.missing()

    def put_snapshot(self, version: int, revision: int, header: str, arrays: bytes) -> None:
        self._run(
            "INSERT INTO steersman_agent VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET"
            " version = excluded.version, revision = excluded.revision, state = excluded.state,"
            " memory = excluded.memory",
            *(version, revision, header, arrays),
        )

    def append(self, revision: int, changes: str) -> None:
        self._run("INSERT INTO steersman_journal VALUES (?, ?, ?)", revision, changes)

    def trim_journal(self, before: int) -> None:
        self._run("DELETE FROM steersman_journal WHERE agent = ? AND revision < ?", before)

    def insert(self, rows: list[Row]) -> None:
        self._run_each(_INSERT, [(self.name, *row) for row in rows])

    def update(self, outcomes: Iterable[tuple[int, Any]]) -> None:
        """For each id."""
        rows = [(r, *map(int, counts), self.name, id) for id, (r, *counts) in outcomes]
        self._run_each(_UPDATE, rows)

    def row(self, id: int) -> Row | None:
        query = f"{self._select} AND id = ?"
        return next((Row(*row) for row in self._run(query, id)), None)

    def rows(self, since: Cut, awaited: bool = False) -> Iterator[Row]:
        """In ever larger pages, as the caller may want only the first."""
        query = (
            f"{self._select} AND id >= ? AND time >= ?"
            f"{' AND reward IS NULL' * awaited} ORDER BY id LIMIT ?"
        )
        first, size = since.id, 2
        while len(page := self._run(query, first, since.time, size)) == size:
            yield from map(Row._make, page)
            first, size = page[-1][0] + 1, min(4 * size, 10 * BATCH)
        yield from map(Row._make, page)

    def span(self, before: Cut) -> range:
        query = f"SELECT min(id), max(id) FROM steersman_decision WHERE agent = ? AND {_BEFORE}"
        [(first, last)] = self._run(query, *before)
        return range(first, last + 1) if first else range(0)

    def first_id(self) -> int | None:
        return self._run("SELECT min(id) FROM steersman_decision WHERE agent = ?")[0][0]  # type: ignore[no-any-return]

    def remove(self, ids: range, before: Cut, awaited: bool) -> int:
        query = (
            f"DELETE FROM steersman_decision WHERE agent = ? AND id >= ? AND id < ? AND {_BEFORE}"
            f"{' AND reward IS NOT NULL' * (not awaited)} RETURNING id"
        )
        return len(self._run(query, ids.start, ids.stop, *before))

    def delete(self) -> None:
        self._run("DELETE FROM steersman_agent WHERE name = ?")
        self._run("DELETE FROM steersman_journal WHERE agent = ?")
        self._run("DELETE FROM steersman_decision WHERE agent = ?")

    @property
    def _select(self) -> str:
        columns = _COLUMNS if self.db.is_current else _COLUMNS.replace("arm_learnt", "NULL")
        return f"SELECT {columns} FROM steersman_decision WHERE agent = ?"

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self.db.run(statement, self.name, *values)

    def _run_each(self, statement: str, rows: list[Any]) -> None:
        if len(rows) == 1:  # which PostgreSQL takes faster than a batch
            self.db.run(statement, *rows[0])
        elif rows:
            self.db.run_each(statement, rows)


def agent_names(db: Database) -> list[str]:
    return sorted(name for (name,) in db.run("SELECT name FROM steersman_agent"))
