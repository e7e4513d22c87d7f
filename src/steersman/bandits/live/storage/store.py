"""The upkeep of a whole store, which needs none of its agents' policies."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import batched
from pathlib import Path

from steersman.bandits.live.ledger import BATCH
from steersman.bandits.live.storage.addresses import Address, address_of
from steersman.bandits.live.storage.database import Database
from steersman.bandits.live.storage.records import Records, agent_names, database, first_revision
from steersman.bandits.live.storage.snapshot import refusing_damage
from steersman.bandits.live.storage.sqlite import SQLite
from steersman.bandits.live.times import Cut
from steersman.core.errors import InputError, quoted
from steersman.core.files import replacing


class Store:
    """All the agents in a file or a PostgreSQL database. They may go on serving meanwhile.

    Args:
        place: As `store=` of an `Agent`.

    >>> from steersman import bandits as b
    >>> b.Agent(b.UCB(), ["red", "blue"], store="today.db", name="buttons").close()
    >>> b.Store("today.db").backup("backup.db")
    >>> b.Store("tomorrow.db").restore("backup.db")
    ['buttons']
    """

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._address = address_of(place)

    def agents(self) -> dict[str, str]:
        """The name of each agent, with its policy in words."""
        with _transaction(database(self._address, brief=True)) as db:
            rows = sorted(db.run("SELECT name, state FROM steersman_agent"))
        with refusing_damage(f"{db.title} is damaged"):
            policies = {name: json.loads(header)["policy"] for name, header in rows}
            return {name: x if isinstance(x, str) else x["text"] for name, x in policies.items()}

    def delete(self, name: str) -> None:
        """Remove an agent and its decisions for good. Its next call, anywhere, is an error."""
        with _transaction(database(self._address), name) as db:
            if not (records := Records(db, name)).exists():
                raise records.missing()
            records.delete()
            db.commit()

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write every agent, as of one moment, to a SQLite file. It may replace an older backup."""
        target = address_of(path)
        if target.is_remote or target.text == self._address.text or not _is_free(Path(target.text)):
            raise InputError(f"a backup may replace only an older one, which {target.title} is not")
        with replacing(Path(target.text)) as draft:
            copy = SQLite(Address(draft.name, False, target.title), may_create=True)
            _copy(database(self._address, brief=True), copy, None, None)
            with _transaction(copy):
                copy.commit()
                copy.make_portable()

    def restore(
        self, backup: str | os.PathLike[str], name: str | None = None, *, rename: str | None = None
    ) -> list[str]:
        """Copy agents in from a backup or from another store: all of them, or none.

        Args:
            backup: A file that `backup` wrote, or any store.
            name: One agent to restore, in place of all.
            rename: Another name for it. An agent that this store has is never replaced.

        Returns:
            The names of the agents that were added.
        """
        if rename is not None and name is None:
            raise InputError("to rename an agent, say which with name= (--name)")
        source = database(address_of(backup), brief=True)
        return _copy(source, database(self._address, may_create=True), name, rename)


@contextmanager
def _transaction(db: Database, agent: str | None = None) -> Iterator[Database]:
    with closing(db), db.session():
        db.begin(agent)
        yield db


def _copy(source: Database, target: Database, name: str | None, rename: str | None) -> list[str]:
    with _transaction(source):
        sources = [Records(source, x) for x in (agent_names(source) if name is None else [name])]
        for records in sources:
            if not records.exists():
                raise records.missing()
        with _transaction(target, rename or name or ""):
            target.take_long()
            for records in sources:
                _copy_agent(records, Records(target, rename or records.name))
            target.commit()
    return [rename or records.name for records in sources]


def _copy_agent(source: Records, target: Records) -> None:
    target.db.lock_agent(target.name)
    if target.exists():
        cure = "delete it first, or restore under another name"
        raise InputError(f"{target.db.title} already has an agent {quoted(target.name)}; {cure}")
    target.delete()  # what is left of one whose own row was deleted by hand
    version, revision, header, arrays = source.snapshot()
    target.put_snapshot(version, first := first_revision(), header, arrays)
    for later, changes in source.head(revision).journal:
        target.append(first + later - revision, changes or "[]")
    for rows in batched(source.rows(Cut()), BATCH, strict=False):
        target.insert(list(rows))


def _is_free(path: Path) -> bool:
    """Whether it is absent, empty or a backup. A store that has served is in write-ahead mode."""
    if not (path.exists() and path.stat().st_size):
        return True
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ours = all(name.startswith("steersman_") for (name,) in tables)
        return ours and connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal"
    return False
