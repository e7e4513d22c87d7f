"""A store on a PostgreSQL server, which many hosts share.

Nothing here outlives a transaction, not even a prepared statement, so a pooler may hand each one
to another connection.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

lazy import psycopg

from steersman.bandits.live.storage.addresses import Address
from steersman.bandits.live.storage.database import PATIENCE, Database
from steersman.core.errors import InputError, StoreError

IDLE = 5  # seconds for which a frozen client can hold up its agent
_STORE_LOCK = 0x5354454552  # which release 0.1 took for every call
#: So that a call to a server that has vanished ends. The user's own values come first.
_TIMEOUTS = frozendict(connect_timeout=10, keepalives_idle=30, tcp_user_timeout=30_000)
_inherited: list[Any] = []


class PostgreSQL(Database):
    _types = frozendict(bytes="BYTEA", keyed="")

    def __init__(self, address: Address, may_create: bool = False) -> None:
        super().__init__(address, may_create)
        try:
            self._failure = psycopg.Error
        except ImportError:
            raise InputError(
                "a PostgreSQL store needs psycopg: pip install 'psycopg[binary]'"
            ) from None

    def run(self, statement: str, *values: object) -> list[Any]:
        cursor = self._connection.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def run_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(statement.replace("?", "%s"), rows)

    def lock_agent(self, agent: str) -> None:
        self.run(_locking(agent))

    def lock_store(self) -> None:
        self.run(f"SELECT pg_advisory_xact_lock({_STORE_LOCK})")

    def take_long(self) -> None:
        self.run("SET LOCAL idle_in_transaction_session_timeout = '1h'")

    def after_fork(self) -> None:
        """To close it would end the parent's use of it."""
        _inherited.append(self._connection)
        self._connection = None

    def _connect(self) -> None:
        options: dict[str, Any] = {**_TIMEOUTS, **self._parsed()}
        self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)

    def _parsed(self) -> dict[str, Any]:
        """The driver's messages would quote an address that it misreads, password and all."""
        try:
            options = psycopg.conninfo.conninfo_to_dict(self.address.text)
        except psycopg.Error, ValueError:
            options = None
        if options is None or any("@" in str(options.get(k)) for k in ("host", "port", "dbname")):
            raise StoreError(
                f"the address of {self.title} cannot be read; in a URL, write a password's"
                " @, /, % and spaces as %40, %2F, %25 and %20"
            )
        return options

    def _begin(self, agent: str | None) -> None:
        if agent is None:
            self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            return
        self.run(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;"
            f" SET LOCAL idle_in_transaction_session_timeout = '{IDLE}s';"
            f" SET LOCAL lock_timeout = '{PATIENCE}s'; {_locking(agent)}"
        )

    def _resume(self, agent: str | None) -> bool:
        try:
            self._begin(agent)
        except psycopg.Error:
            if not self._connection.closed:
                raise
            return False
        return True

    def _in_transaction(self) -> bool:
        return bool(self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE)

    def _columns(self) -> set[str]:
        query = (
            "SELECT attname FROM pg_attribute JOIN pg_class t ON t.oid = attrelid"
            " WHERE relname LIKE ? AND pg_table_is_visible(t.oid)"
        )
        return {name for (name,) in self.run(query, "steersman\\_%")}


def _locking(agent: str) -> str:
    key = int.from_bytes(hashlib.sha256(agent.encode()).digest()[:7])
    return f"SELECT pg_advisory_xact_lock({key})"
