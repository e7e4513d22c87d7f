"""A connection to a store, and its tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from steersman.bandits.live.forks import Guarded, notice_fork
from steersman.bandits.live.storage.addresses import Address
from steersman.core.errors import InputError, StoreError

PATIENCE = 60  # seconds to wait for the other writers
#: The first two are all of format version 1, whose rows stay valid.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS steersman_agent (name TEXT PRIMARY KEY, version INTEGER NOT NULL,"
    " revision BIGINT NOT NULL, state TEXT NOT NULL, memory {bytes} NOT NULL)",
    "CREATE TABLE IF NOT EXISTS steersman_decision (agent TEXT NOT NULL, id BIGINT NOT NULL,"
    " time DOUBLE PRECISION NOT NULL, arm INTEGER NOT NULL, probability DOUBLE PRECISION NOT NULL,"
    " context TEXT, among TEXT NOT NULL, reward DOUBLE PRECISION, defaulted INTEGER NOT NULL,"
    " learnt BIGINT NOT NULL, PRIMARY KEY (agent, id)){keyed}",
    "CREATE TABLE IF NOT EXISTS steersman_journal (agent TEXT NOT NULL, revision BIGINT NOT NULL,"
    " changes TEXT NOT NULL, PRIMARY KEY (agent, revision)){keyed}",
)
_NEW_COLUMN = "ALTER TABLE steersman_decision ADD COLUMN arm_learnt BIGINT"
_SIGNS = {"memory", "arm_learnt", "changes"}  # a column of each table


class NoSuchAgentError(InputError):
    """The store, or the agent in it, does not exist."""


class Database(Guarded, ABC):
    """It connects when it must. Every use is within a `session`, and in a transaction of that."""

    _types: frozendict[str, str]  # to fill in the schema
    _failure: type[Exception]  # of the driver

    def __init__(self, address: Address, may_create: bool = False) -> None:
        self._connection: Any = None
        super().__init__()
        self.address, self.title, self.may_create = address, address.title, may_create
        self.is_current = False  # or its tables are those of version 1, until the first write

    @contextmanager
    def session(self) -> Iterator[None]:
        """Whatever it leaves uncommitted is rolled back."""
        notice_fork()
        with self.lock:
            try:
                yield
            except self._failure as error:
                self._disconnect()
                raise StoreError(f"{self.title} failed: {' '.join(str(error).split())}") from None
            finally:
                if self._connection is not None and self._in_transaction():
                    self._roll_back()

    def begin(self, agent: str | None = None) -> None:
        """A transaction that only reads or, given an agent, shuts out its other writers."""
        if self._connection is not None and self.is_current and self._resume(agent):
            return
        self._disconnect()
        self._connect()
        self._begin(None)
        columns = self._columns()
        self.is_current = columns >= _SIGNS
        if "memory" not in columns and not self.may_create:
            raise self.absent()
        if agent is not None:
            self.commit()
            if not self.is_current:
                self._make_tables()
            self.may_create = False
            self._begin(agent)

    def commit(self) -> None:
        self.run("COMMIT")

    def close(self) -> None:
        notice_fork()
        with self.lock:
            self._disconnect()

    def before_fork(self) -> None:
        self._disconnect()

    def __del__(self) -> None:
        if self._connection is not None:
            notice_fork()
            self._disconnect()

    def absent(self) -> InputError:
        cure = "an agent with a policy and arms makes one, as does `steersman live create`"
        return NoSuchAgentError(f"{self.title}: there is no such store; {cure}")

    @abstractmethod
    def run(self, statement: str, *values: object) -> list[Any]:
        """Its rows, with a ? for each value."""

    @abstractmethod
    def run_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None: ...

    def lock_agent(self, agent: str) -> None:
        """Shut out the writers of one more agent."""

    def lock_store(self) -> None:
        """Shut out changes of the schema too, and all writers of release 0.1."""

    def take_long(self) -> None:
        """Let this transaction be idle for as long as it needs."""

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _begin(self, agent: str | None) -> None: ...

    @abstractmethod
    def _resume(self, agent: str | None) -> bool:
        """`_begin` on a connection that has lain idle, unless it is no longer good."""

    @abstractmethod
    def _in_transaction(self) -> bool: ...

    @abstractmethod
    def _columns(self) -> set[str]:
        """Of all our tables."""

    def _make_tables(self) -> None:
        self._begin("")
        self.lock_store()
        for statement in _SCHEMA:
            self.run(statement.format(**self._types))
        if "arm_learnt" not in self._columns():
            self.run(_NEW_COLUMN)
        self.commit()
        self.is_current = True

    def _roll_back(self) -> None:
        try:
            self.run("ROLLBACK")
        except self._failure:
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(self._failure):
                connection.close()
