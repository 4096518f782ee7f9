"""The PostgreSQL back end: its URL, its connections and its transactions."""

import os
import secrets
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from .._values.errors import InvalidInput, StorageError
from .._values.forks import ForkAware
from . import schema
from .copying import copy_store
from .database import LOCK_WAIT, DuplicateKey, closed
from .postgres_dialect import NAMESPACE, as_copy, creation, translate, unmeasured
from .schema import APPLICATION_ID, Schema, upgrades
from .sqlite import SQLite

_DEFAULTS = {
    "connect_timeout": 10,
    "fallback_application_name": "atom-memory",
    # A standby can be behind, and would serve text that has been purged.
    "target_session_attrs": "primary",
    # Without these, a call to a machine that has vanished waits for hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}

_FEWEST_COPIED = 4
ADVICE: dict[type[psycopg.Error], str] = {
    psycopg.errors.LockNotAvailable: "Another process holds this policy's lock. Try again when that has finished.",
    psycopg.errors.DiskFull: "Free some disk space on the server and try again. Earlier writes are safe.",
    psycopg.errors.InsufficientPrivilege: f"The role must be able to create the schema {NAMESPACE}, or use its tables.",
    psycopg.errors.ReadOnlySqlTransaction: "Connect to the primary, with a role that may write.",
}

RECONNECT_WAIT = 30.0
_MINUTES_KEPT = 60
_CONNECTING = {
    "autocommit": True,
    "cursor_factory": psycopg.RawCursor,
    # A plan that was kept from when a table was small would read all of it once it has grown.
    "prepare_threshold": None,
}
_BEGIN = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = {LOCK_WAIT * 1000:.0f}; SET LOCAL idle_in_transaction_session_timeout = '5min';
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
SELECT extract(epoch FROM now())::bigint / 60"""
# Each commit stores a record of itself, which settles its fate if the answer is lost, and drops the policy's old ones.
_COMMIT = f"""INSERT INTO {NAMESPACE}.commits VALUES (%(policy)d, %(minute)d, %(id)d, true);
DELETE FROM {NAMESPACE}.commits WHERE policy = %(policy)d AND ctid = ANY(ARRAY(
    SELECT ctid FROM {NAMESPACE}.commits WHERE policy = %(policy)d AND minute < %(minute)d - {_MINUTES_KEPT}
    LIMIT 100 FOR UPDATE SKIP LOCKED));
COMMIT"""
# Finds out whether a commit took effect. It waits for one that is under way, and makes one that has yet to arrive fail
# on the duplicate key.
# Being a write, it is answered only when the synchronous standbys have all that came before it.
_SETTLE = (
    "INSERT INTO commits AS c VALUES (?, ?, ?, false)"
    " ON CONFLICT (policy, minute, id) DO UPDATE SET committed = c.committed RETURNING committed"
)


def parse_url(url: str) -> tuple[dict[str, Any], str]:
    """The connection parameters, and the URL without its password and options."""
    invalid = InvalidInput(
        "The PostgreSQL URL is not valid. Write postgresql://user:password@host:port/database, with @ / ? & and % "
        "in a password or an option as %40 %2F %3F %26 and %25."
    )
    # libpq would take the rest of such a password for a host or a port, and print it in its errors.
    if not url.isprintable() or any(mark in url.partition("://")[2].rpartition("@")[0] for mark in "@/?"):
        raise invalid
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise invalid from None
    # Here "user:password" has lost its "@host".
    if str(given.get("port", "")).strip("0123456789,"):
        raise invalid
    if any("password=" in str(value) for name, value in given.items() if name != "password"):
        raise invalid
    user, port = given.get("user"), given.get("port")
    address = f"{f'{user}@' if user else ''}{given.get('host', '')}{f':{port}' if port else ''}"
    return {**_DEFAULTS, **given, "client_encoding": "utf8"}, f"postgresql://{address}/{given.get('dbname', '')}"


class ConnectionLost(StorageError):
    """Whatever transaction was open has been rolled back, unless it was committing."""


def failure(error: psycopg.Error, location: str, *, lost: bool = False) -> StorageError:
    # The detail of a server's error can quote a row.
    cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
    if lost:
        return ConnectionLost(f"Lost the connection to {location}: {cause}. The step in hand was undone. Try again.")
    kind = DuplicateKey if isinstance(error, psycopg.errors.UniqueViolation) else StorageError
    return kind(f"Cannot use the store {location}: {cause}. {ADVICE.get(type(error), 'Check the URL and the server.')}")


class Connection:
    """Used by one thread at a time."""

    def __init__(self, raw: psycopg.Connection[Any], location: str) -> None:
        self.raw = raw
        self.location = location
        self.policy_id = 0

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        return self.send(translate(sql), params)

    def send(self, statements: bytes, params: Sequence[Any] = ()) -> list[Any]:
        """Without parameters, several statements share one round trip. Returns the rows of the last."""
        try:
            cursor = self.raw.execute(statements, params or None, binary=bool(params))
            while cursor.nextset():
                pass
            return [] if cursor.rownumber is None else cursor.fetchall()
        except psycopg.Error as error:
            raise failure(error, self.location, lost=self.raw.closed) from error

    def run_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rest = iter(rows)
        first = list(islice(rest, _FEWEST_COPIED))
        try:
            if len(first) < _FEWEST_COPIED:
                for row in first:
                    self.query(sql, row)
            elif statement := as_copy(sql):
                with self.raw.cursor().copy(statement) as copy:
                    for row in chain(first, rest):
                        copy.write_row(row)
            else:
                self.raw.cursor().executemany(translate(sql), chain(first, rest))
        except psycopg.Error as error:
            raise failure(error, self.location, lost=self.raw.closed) from error


class Postgres(ForkAware):
    """The PostgreSQL back end. It ignores `durable=False`: a lost commit would undo a serial that others have seen."""

    def __init__(self, url: str, connections: int, tables: Schema) -> None:
        self.schema, self.is_newly_prepared = tables, False
        parameters, self.location = parse_url(url)
        self._parameters, self._connections = {**parameters, **_CONNECTING}, connections
        self._pools: dict[int, ConnectionPool[Any]] = {}
        self._finalizer = weakref.finalize(self, _close_pool, self._pools)
        self.after_fork_in_child()
        super().__init__()
        self._connect_directly()

    def after_fork_in_child(self) -> None:
        self._queuing = threading.Lock()
        self._borrowers = 0
        self._turns: weakref.WeakValueDictionary[str, threading.Semaphore] = weakref.WeakValueDictionary()

    def _connect_directly(self) -> None:
        """Connects without the pool, whose retries would hide a wrong password or address, and prepares the tables."""
        try:
            with psycopg.connect(**self._parameters) as raw:
                self._prepare(Connection(raw, self.location))
        except psycopg.Error as error:
            raise failure(error, self.location) from None

    def _prepare(self, connection: Connection) -> None:
        if (encoding := connection.raw.info.parameter_status("server_encoding")) != "UTF8":
            raise StorageError(f"{self.location} has the encoding {encoding}. Create a database with ENCODING 'UTF8'.")
        if self._preparation(connection):
            connection.query(f"{_BEGIN}; SELECT pg_advisory_xact_lock({APPLICATION_ID})")
            if statements := self._preparation(connection):
                # IF NOT EXISTS would need the right to create it even where an administrator has done so.
                if not connection.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", (NAMESPACE,)):
                    connection.query(f"CREATE SCHEMA {NAMESPACE}")
                connection.query(f"{statements}; UPDATE format SET version = {schema.FORMAT_VERSION}")
                self.is_newly_prepared = True
            connection.query("COMMIT")

    def _preparation(self, connection: Connection) -> str:
        """The statements that make the database current."""
        tables = connection.query("SELECT tablename FROM pg_tables WHERE schemaname = ?", (NAMESPACE,))
        if not tables:
            return creation(self.schema)
        if ("format",) not in tables:
            raise StorageError(f"The schema {NAMESPACE} of {self.location} is another program's. Use another database.")
        steps = upgrades(connection.query("SELECT coalesce(max(version), 0) FROM format")[0][0], self.location)
        return steps and f"{steps}; {unmeasured(self.schema)}"

    def _pool(self) -> ConnectionPool[Any]:
        """Returns this process's pool. Each has its own, since a forked child must leave its parent's sockets alone."""
        if not self._finalizer.alive:
            raise closed()
        if (pool := self._pools.get(os.getpid())) is None:
            # Giving up early keeps the pool's back-off from outlasting an outage. The next call starts it again.
            new: ConnectionPool[Any] = ConnectionPool(
                kwargs=self._parameters, min_size=1, max_size=1, reconnect_timeout=0.2, open=False
            )
            pool = self._pools.setdefault(os.getpid(), new)
        pool.open()
        return pool

    @contextmanager
    def _sized_pool(self) -> Iterator[ConnectionPool[Any]]:
        """Grows the pool to the number of threads using it. Left to itself, it would grow at each wait in an outage."""
        pool = self._pool()
        with self._queuing:
            self._borrowers += 1
            if pool.max_size < min(self._borrowers, self._connections):
                pool.resize(1, pool.max_size + 1)
        try:
            yield pool
        finally:
            with self._queuing:
                self._borrowers -= 1

    @contextmanager
    def _borrowed(self, pool: ConnectionPool[Any]) -> Iterator[Connection]:
        raw = pool.getconn(timeout=0.5)
        try:
            yield Connection(raw, self.location)
        finally:
            if raw.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                # A connection that cannot roll back is dead, which has the same effect, and the pool discards it.
                with suppress(psycopg.OperationalError):
                    raw.rollback()
            pool.putconn(raw)

    def _start(self, stack: ExitStack, sql: bytes, params: Sequence[Any] = ()) -> tuple[Connection, list[Any]]:
        """Send something that is safe to repeat, over as many connections as it takes. `stack` gets the live one."""
        deadline = time.monotonic() + RECONNECT_WAIT
        while True:
            try:
                with ExitStack() as attempt:
                    connection = attempt.enter_context(self._borrowed(attempt.enter_context(self._sized_pool())))
                    rows = connection.send(sql, params)
                    stack.push(attempt.pop_all())
                    return connection, rows
            except PoolClosed:
                raise closed() from None
            except (ConnectionLost, PoolTimeout) as error:
                if time.monotonic() > deadline:
                    self._connect_directly()
                    raise StorageError(
                        f"No connection to {self.location} came free for {RECONNECT_WAIT:.0f} seconds. Try again, or "
                        "raise Limits.connections."
                    ) from error

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        with ExitStack() as stack:
            return self._start(stack, translate(sql), params)[1]

    @contextmanager
    def write(self, policy: str = "", *, durable: bool = True, erasing: bool = False) -> Iterator[Connection]:
        with self._turn(policy) if policy else nullcontext(), ExitStack() as stack:
            connection, [(minute,)] = self._start(stack, _BEGIN.encode())
            yield connection
            record = {"policy": connection.policy_id, "minute": minute, "id": secrets.randbits(63)}
            try:
                connection.send((_COMMIT % record).encode())
            except ConnectionLost:
                stack.close()
                if not self._has_committed(record):
                    raise

    @contextmanager
    def _turn(self, policy: str) -> Iterator[None]:
        """A policy's writers queue here and not on the server, where they would use up the connections."""
        with self._queuing:
            turn = self._turns.setdefault(policy, threading.Semaphore())
        if not turn.acquire(timeout=LOCK_WAIT):
            raise StorageError(f"Cannot use the store {self.location}. {ADVICE[psycopg.errors.LockNotAvailable]}")
        try:
            yield
        finally:
            turn.release()

    def _has_committed(self, record: dict[str, int]) -> bool:
        try:
            return bool(self.query(_SETTLE, list(record.values()))[0][0])
        except StorageError as error:
            raise StorageError(
                f"The answer to a commit was lost, so it may or may not have taken effect. {error} It is safe to "
                "repeat a purge, a write with an idempotency key, or messages with ids."
            ) from error

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with ExitStack() as stack:
            yield self._start(stack, b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")[0]

    def copy_to(self, path: Path) -> None:
        with closing(SQLite(str(path), self.schema)) as target:
            copy_store(self, target, None)

    def damage(self) -> list[str]:
        """The server checks its own files."""
        return []

    def flush(self) -> None:
        self._pool()

    def scrub(self, *, wait: bool) -> bool:
        """There is nothing to do: a client cannot reach deleted rows on disk, nor the server's write-ahead log."""
        return True

    def close(self) -> None:
        self._finalizer()


def _close_pool(pools: dict[int, ConnectionPool[Any]]) -> None:
    if (pool := pools.get(os.getpid())) is not None:
        pool.close()
