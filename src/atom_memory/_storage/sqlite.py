"""The SQLite back end."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import apsw

from .._model.errors import StorageError
from . import schema
from .database import LOCK_WAIT
from .schema import APPLICATION_ID, CREDENTIALS, SCHEMA, upgrades
from .sqlite_pool import ADVICE, MEMORY, PAUSE, Connection, Pool

SCRUB_WAIT = 5.0
# A row for each purge whose bytes may still be in the write-ahead log.
_UNSCRUBBED = "CREATE TABLE unscrubbed (purge BIGINT NOT NULL)"


class SQLite:
    """A file in write-ahead mode behind a pool of connections, or one connection to memory."""

    def __init__(self, target: str) -> None:
        self.location = target if target == MEMORY else _create_private(Path(target))
        self._pool = Pool(self.location)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        outdated = self._preparation(self)
        self._use_write_ahead_log()
        if outdated:
            with self._transaction(durable=True) as transaction:
                if statements := self._preparation(transaction):
                    transaction.query(f"{statements}; PRAGMA user_version={schema.FORMAT_VERSION}")
        self.scrub(wait=False)

    def _preparation(self, executor: "SQLite | Connection") -> str:
        """The statements that make the database current. One that we cannot use is refused before a byte is written."""
        [(application, version, tables)] = executor.query(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if (application, version, tables) == (0, 0, 0):
            return f"{SCHEMA} {CREDENTIALS}; {_UNSCRUBBED}; PRAGMA application_id={APPLICATION_ID}"
        if application != APPLICATION_ID:
            raise StorageError(f"{self.location} is a database of another program. Choose another path.")
        return upgrades(version, self.location)

    def _use_write_ahead_log(self) -> None:
        # When two processes change the mode at once, SQLite fails one of them without asking the busy handler.
        deadline = time.monotonic() + LOCK_WAIT
        while True:
            try:
                self.query("PRAGMA journal_mode=WAL")
                return
            except StorageError as error:
                if not isinstance(error.__cause__, apsw.BusyError) or time.monotonic() > deadline:
                    raise
                time.sleep(PAUSE)

    def _reading(self) -> AbstractContextManager[object]:
        return self._pool.writing if self.location == MEMORY else nullcontext()

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        with self._reading():
            connection = self._pool.borrow()
            try:
                return connection.query(sql, params)
            finally:
                self._pool.give_back(connection)

    @contextmanager
    def write(self, policy: str = "", *, durable: bool = True, erasing: bool = False) -> Iterator[Connection]:
        if durable and not erasing:
            self.scrub(wait=False)
        with self._transaction(durable=durable) as transaction:
            if erasing:
                transaction.query("INSERT INTO unscrubbed VALUES (random())")
            yield transaction

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[Connection]:
        with self._pool.writing:
            connection = self._pool.borrow()
            try:
                if connection.durable != durable:
                    connection.query("PRAGMA synchronous=FULL" if durable else "PRAGMA synchronous=NORMAL")
                    connection.durable = durable
                connection.query("BEGIN IMMEDIATE")
                yield connection
                connection.query("COMMIT")
            finally:
                self._pool.give_back(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._reading():
            connection = self._pool.borrow()
            try:
                connection.query("BEGIN")
                yield connection
            finally:
                self._pool.give_back(connection)

    def copy_to(self, path: Path) -> None:
        self.query("VACUUM INTO ?", (_name(path),))

    def damage(self) -> list[str]:
        try:
            return [finding for (finding,) in self.query("PRAGMA integrity_check") if finding != "ok"]
        except StorageError as error:
            if not isinstance(error.__cause__, apsw.CorruptError):
                raise
            return [str(error)]

    def flush(self) -> None:
        # A durable commit syncs the whole log, and this is the smallest one that writes a page.
        with self.write() as transaction:
            transaction.query(f"PRAGMA application_id={APPLICATION_ID}")

    def scrub(self, *, wait: bool) -> bool:
        """Deleted rows are zeroed in new pages, but the log holds the old pages until it is truncated."""
        if not (purges := self.query("SELECT purge FROM unscrubbed")):
            return True
        if not self._truncate_log(wait):
            return False
        with self._transaction(durable=False) as transaction:
            transaction.run_each("DELETE FROM unscrubbed WHERE purge = ?", purges)
        return True

    def _truncate_log(self, wait: bool) -> bool:
        deadline = time.monotonic() + (SCRUB_WAIT if wait else 0)
        while True:
            with self._pool.writing:
                connection = self._pool.borrow()
                # A waiting checkpoint blocks writers, so it waits in short turns.
                connection.wait = 0.05 if wait else 0
                try:
                    [(busy, _, _)] = connection.query("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    connection.wait = LOCK_WAIT
                    self._pool.give_back(connection)
            if not busy or time.monotonic() >= deadline:
                return not busy
            time.sleep(10 * PAUSE)

    def close(self) -> None:
        self._pool.close()


def _create_private(path: Path) -> str:
    """Create the file for its owner alone, unless it exists. SQLite gives its side files the same mode."""
    try:
        path = path.expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        # SQLite takes a file of one byte for an empty one, and would overwrite it.
        if path.stat().st_size == 1:
            raise StorageError(f"Cannot use the store {path}. {ADVICE[apsw.NotADBError]}")
        return _name(path)
    except (OSError, ValueError, RuntimeError) as error:
        raise StorageError(f"Cannot create the store {path}: {error}. Choose a writable folder.") from error


def _name(path: Path) -> str:
    """SQLite takes UTF-8, whatever locale Python decoded the path with."""
    return os.fsencode(path).decode()
