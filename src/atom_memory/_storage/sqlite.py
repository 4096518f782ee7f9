"""The SQLite back end."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import apsw

from .._model.errors import StorageError
from .database import LOCK_WAIT, DuplicateKey, closed
from .schema import APPLICATION_ID, CREDENTIALS, FORMAT_VERSION, SCHEMA, check_version

MEMORY = ":memory:"
SCRUB_WAIT = 5.0
_PAUSE = 0.002
# A row for each purge whose bytes may still be in the write-ahead log.
_UNSCRUBBED = "CREATE TABLE unscrubbed (purge BIGINT NOT NULL)"

_ADVICE: dict[type[apsw.Error], str] = {
    apsw.BusyError: "Another process holds its write lock. Try again when that has finished.",
    apsw.FullError: "Free some disk space and try again. Earlier writes are safe.",
    apsw.ReadOnlyError: "The file and its folder must be writable.",
    apsw.CantOpenError: "Check that it is a file and that its folder is writable.",
    apsw.NotADBError: "It is not an Atom Memory store. Choose another path.",
    apsw.CorruptError: "The file is damaged. Restore it from a backup.",
}


class _Connection:
    """One connection, used by one thread at a time. Driver errors end here."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.wait = LOCK_WAIT
        self.durable = True
        self.policy_id = 0
        try:
            self.raw = apsw.Connection(path)
        except apsw.Error as error:
            raise self._translate(error) from error
        self.raw.set_busy_handler(self._pause)

    def _pause(self, attempts: int) -> bool:
        # SQLite's own handler backs off to 100 ms, which starves a waiter beside a busy writer and ignores Ctrl-C.
        time.sleep(_PAUSE)
        return attempts * _PAUSE < self.wait

    def _translate(self, error: apsw.Error) -> StorageError:
        advice = _ADVICE.get(type(error), "Check the file, its folder and the free space on its disk.")
        kind = DuplicateKey if isinstance(error, apsw.ConstraintError) else StorageError
        return kind(f"Cannot use the store {self.path}: {error}. {advice}")

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        try:
            return self.raw.execute(sql, params).fetchall()
        except apsw.Error as error:
            raise self._translate(error) from error

    def run_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            self.raw.executemany(sql, rows)
        except apsw.Error as error:
            raise self._translate(error) from error


class SQLite:
    """A file in write-ahead mode behind a pool of connections, or one connection to memory."""

    def __init__(self, target: str) -> None:
        self.location = target if target == MEMORY else _create_private(Path(target))
        self._writing = threading.RLock()
        self._reading = self._writing if target == MEMORY else nullcontext()
        self._idle: list[_Connection] = []
        self._closed = False
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        if not self._is_ours(self):
            self._use_write_ahead_log()
            with self._transaction(durable=True) as transaction:
                if not self._is_ours(transaction):
                    transaction.query(
                        f"{SCHEMA} {CREDENTIALS}; {_UNSCRUBBED};"
                        f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION}"
                    )
        self._use_write_ahead_log()
        self.scrub(wait=False)

    def _is_ours(self, executor: "SQLite | _Connection") -> bool:
        """False for an empty database. Anything else that we cannot use is refused before a byte is written."""
        [(application, version, tables)] = executor.query(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if (application, version, tables) == (0, 0, 0):
            return False
        if application != APPLICATION_ID:
            raise StorageError(f"{self.location} is a database of another program. Choose another path.")
        check_version(version, self.location)
        return True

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
                time.sleep(_PAUSE)

    def _borrow(self) -> _Connection:
        if self._closed:
            raise closed()
        with suppress(IndexError):
            return self._idle.pop()
        connection = _Connection(self.location)
        try:
            # Temporary files would hold text where a purge cannot reach it.
            connection.query(
                "PRAGMA secure_delete=ON; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA temp_store=MEMORY;"
                "PRAGMA cache_size=-32768; PRAGMA journal_size_limit=16777216"
            )
        except BaseException:
            connection.raw.close()
            raise
        return connection

    def _give_back(self, connection: _Connection) -> None:
        if connection.raw.in_transaction:
            connection.query("ROLLBACK")
        self._idle.append(connection)
        if self._closed:
            self.close()

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        with self._reading:
            connection = self._borrow()
            try:
                return connection.query(sql, params)
            finally:
                self._give_back(connection)

    @contextmanager
    def write(self, *, durable: bool = True, erasing: bool = False) -> Iterator[_Connection]:
        if durable and not erasing:
            self.scrub(wait=False)
        with self._transaction(durable=durable) as transaction:
            if erasing:
                transaction.query("INSERT INTO unscrubbed VALUES (random())")
            yield transaction

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[_Connection]:
        with self._writing:
            connection = self._borrow()
            try:
                if connection.durable != durable:
                    connection.query("PRAGMA synchronous=FULL" if durable else "PRAGMA synchronous=NORMAL")
                    connection.durable = durable
                connection.query("BEGIN IMMEDIATE")
                yield connection
                connection.query("COMMIT")
            finally:
                self._give_back(connection)

    @contextmanager
    def read(self) -> Iterator[_Connection]:
        with self._reading:
            connection = self._borrow()
            try:
                connection.query("BEGIN")
                yield connection
            finally:
                self._give_back(connection)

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
            with self._writing:
                connection = self._borrow()
                # A waiting checkpoint blocks writers, so it waits in short turns.
                connection.wait = 0.05 if wait else 0
                try:
                    [(busy, _, _)] = connection.query("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    connection.wait = LOCK_WAIT
                    self._give_back(connection)
            if not busy or time.monotonic() >= deadline:
                return not busy
            time.sleep(10 * _PAUSE)

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().raw.close()


def _create_private(path: Path) -> str:
    """Create the file for its owner alone, unless it exists. SQLite gives its side files the same mode."""
    try:
        path = path.expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        # SQLite takes a file of one byte for an empty one, and would overwrite it.
        if path.stat().st_size == 1:
            raise StorageError(f"Cannot use the store {path}. {_ADVICE[apsw.NotADBError]}")
        return _name(path)
    except (OSError, ValueError, RuntimeError) as error:
        raise StorageError(f"Cannot create the store {path}: {error}. Choose a writable folder.") from error


def _name(path: Path) -> str:
    """SQLite takes UTF-8, whatever locale Python decoded the path with."""
    return os.fsencode(path).decode()
