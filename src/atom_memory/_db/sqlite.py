"""The SQLite back end, and its pool of connections."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import apsw

from .._values.errors import StorageError
from .._values.forks import ForkAware
from . import schema, sqlite_stamp
from .database import LOCK_WAIT, closed
from .schema import APPLICATION_ID, CREDENTIALS, Schema, upgrades
from .sqlite_connection import ADVICE, MEMORY, PAUSE, Connection, File, identity, is_log_empty, translate

FORK_WAIT = 10.0
CLOSE_WAIT = 2.0
_inherited: set[str] = set()  # files that were in use when this process was forked, and are unsafe here

SCRUB_WAIT = 5.0
# Rewriting a file takes as much memory as its contents, and other writers wait meanwhile.
REWRITE_BYTES = 64 << 20
# This pragma lets a file give free pages back. It takes effect in an empty file, or with the next VACUUM.
_SHRINKABLE = "PRAGMA auto_vacuum=INCREMENTAL"
_log = logging.getLogger("atom_memory")
# A row for each purge whose bytes may still be in the write-ahead log.
_UNSCRUBBED = "CREATE TABLE unscrubbed (purge BIGINT NOT NULL)"


def _close_all(connections: list[Connection]) -> None:
    while connections:
        connection = connections.pop()
        if connection.file.path not in _inherited:
            try:
                connection.close()
            except KeyboardInterrupt:
                # Close the rest first: while any connection is open, the write-ahead log is not merged into the file.
                _close_all([connection, *connections])
                raise


class Pool(ForkAware):
    """Hold `writing` around a transaction, and around every use of a database in memory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.writing = threading.RLock()
        self._state = threading.Condition(threading.Lock())
        self._idle: list[Connection] = []
        self._borrowed: dict[Connection, int] = {}  # each with its thread
        self._file = File(path, None if path == MEMORY else identity(path))
        self._forking = False
        if path != MEMORY:
            # A program that never closes its store leaves one whole file too.
            weakref.finalize(self, _close_all, self._idle)
        super().__init__()

    def borrow(self) -> Connection:
        with self._state:
            while self._forking:
                self._state.wait()
            if self._file.closing:
                raise closed()
            if self.path in _inherited:
                raise StorageError(
                    f"This process was forked in the middle of a call to {self.path}, so using that file here could "
                    "damage it. Fork between calls, or spawn the process."
                )
            connection = self._idle.pop() if self._idle else Connection(self._file)
            self._borrowed[connection] = threading.get_ident()
        try:
            connection.prepare()
        except BaseException:
            # Don't keep it. If it were the last to close, it would not checkpoint, never having opened the log.
            connection.close()
            self.give_back(connection)
            raise
        return connection

    def give_back(self, connection: Connection) -> None:
        if self.path in _inherited:
            return
        try:
            connection.reset()
        except BaseException:
            connection.close()
            raise
        finally:
            with self._state:
                if self._file.closing:
                    connection.close()
                elif not connection.closed:
                    self._idle.append(connection)
                self._borrowed.pop(connection, None)
                if self._forking or self._file.closing:
                    self._state.notify_all()

    def close(self) -> None:
        """Waits briefly for other threads, then cuts their calls off: the log is only merged when all have closed."""
        with self._state:
            self._file.closing = True
            try:
                if self.path not in _inherited:
                    self._state.wait_for(lambda: set(self._borrowed.values()) <= {threading.get_ident()}, CLOSE_WAIT)
            finally:
                self._idle += self._borrowed
                self._borrowed.clear()
                _close_all(self._idle)

    def before_fork(self) -> None:
        """A child inherits SQLite's record of its file locks, but not the locks. So it must inherit no connection."""
        with self._state:
            self._forking = True
            self._state.wait_for(lambda: not self._borrowed, FORK_WAIT)
            if self.path != MEMORY:
                _close_all(self._idle)

    def after_fork_in_parent(self) -> None:
        with self._state:
            self._forking = False
            self._state.notify_all()

    def after_fork_in_child(self) -> None:
        self.writing, self._state, self._forking = threading.RLock(), threading.Condition(threading.Lock()), False
        if self._borrowed and self.path == MEMORY:
            self._file.closing = True
            self._borrowed.clear()
        elif self.path != MEMORY and (self._borrowed or self._idle):
            _inherited.add(self.path)


class SQLite:
    """A file in write-ahead mode behind a pool of connections, or one connection to memory."""

    def __init__(self, target: str, tables: Schema) -> None:
        self.schema, self.is_newly_prepared = tables, False
        self.location = target if target == MEMORY else _create_private(Path(target))
        self._pool = Pool(self.location)
        self._has_written = target == MEMORY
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
                    self.is_newly_prepared = True
            # Checkpoint, so that the file itself has a stamp to match write-ahead logs against (see `sqlite_stamp`).
            self._has_written = self._truncate_log(wait=False)
        with self._connection() as connection:
            connection.check_files()
        self.scrub(wait=False)

    def _preparation(self, executor: "SQLite | Connection") -> str:
        """The statements that make the database current. One that we cannot use is refused before a byte is written."""
        [(application, version, tables, stamped)] = executor.query(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema),"
            " (SELECT count(*) FROM sqlite_schema WHERE name = 'stamp') FROM pragma_application_id, pragma_user_version"
        )
        if (application, version, tables) == (0, 0, 0):
            statements = (
                f"{self.schema.statements} {CREDENTIALS}; {_UNSCRUBBED}; PRAGMA application_id={APPLICATION_ID}"
            )
        elif application != APPLICATION_ID:
            raise StorageError(f"{self.location} is a database of another program. Choose another path.")
        else:
            statements = upgrades(version, self.location)
        return statements if stamped else f"{sqlite_stamp.CREATE}; {statements}"

    def _use_write_ahead_log(self) -> None:
        # When two processes change the mode at once, SQLite fails one of them without asking the busy handler.
        deadline = time.monotonic() + LOCK_WAIT
        while True:
            try:
                is_empty = self.query("PRAGMA page_count") == [(0,)]
                self.query(f"{_SHRINKABLE if is_empty else ''}; PRAGMA journal_mode=WAL")
                return
            except StorageError as error:
                if not isinstance(error.__cause__, apsw.BusyError) or time.monotonic() > deadline:
                    raise
                time.sleep(PAUSE)

    def _reading(self) -> AbstractContextManager[object]:
        return self._pool.writing if self.location == MEMORY else nullcontext()

    @contextmanager
    def _connection(self, *, writing: bool = False, wait: float = LOCK_WAIT) -> Iterator[Connection]:
        with self._pool.writing if writing else self._reading():
            connection = self._pool.borrow()
            try:
                connection.wait = wait
                if writing:
                    connection.start_writing()
                yield connection
            finally:
                connection.wait = LOCK_WAIT
                self._pool.give_back(connection)

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        # Every read comes here, so it does without the cost of `_connection`.
        with self._reading():
            connection = self._pool.borrow()
            try:
                return connection.query(sql, params)
            finally:
                self._pool.give_back(connection)

    @contextmanager
    def write(self, policy: str = "", *, durable: bool = True, erasing: bool = False) -> Iterator[Connection]:
        if not self._has_written:
            self._set_apart_from_copies()
        if durable and not erasing:
            self.scrub(wait=False)
        with self._transaction(durable=durable) as transaction:
            if erasing:
                transaction.query("INSERT INTO unscrubbed VALUES (random())")
            yield transaction
            if erasing:
                transaction.query("PRAGMA incremental_vacuum")

    def _set_apart_from_copies(self) -> None:
        """Gives the file a new stamp before our first write, so that an earlier copy of it cannot accept our log."""
        if is_log_empty(self.location.encode()):
            with self._transaction(durable=False):
                pass
            self._truncate_log(wait=False)
        self._has_written = True

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[Connection]:
        with self._connection(writing=True) as connection:
            if connection.durable != durable:
                connection.query("PRAGMA synchronous=FULL" if durable else "PRAGMA synchronous=NORMAL")
                connection.durable = durable
            connection.query("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.query(sqlite_stamp.ADVANCE)
            except StorageError:
                # A file that was replaced looks damaged, and the message should name the real cause.
                connection.check_files()
                raise
            connection.check_files()
            connection.query("COMMIT")
            # The commit may have checkpointed, so the file's stamp is noted again. The next write reports any fault.
            with suppress(StorageError):
                connection.is_overwritten()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._connection() as connection:
            connection.query("BEGIN")
            yield connection

    def copy_to(self, path: Path) -> None:
        with self._connection() as connection:
            _vacuum_into(connection.query, path)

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
        if wait:
            self._make_shrinkable()
        if not self._truncate_log(wait):
            return False
        with self._transaction(durable=False) as transaction:
            transaction.run_each("DELETE FROM unscrubbed WHERE purge = ?", purges)
        return True

    def _make_shrinkable(self) -> None:
        """A file of format version 1 only reuses its free pages, until it holds little enough to be rewritten."""
        [(shrinkable, used)] = self.query(
            "SELECT auto_vacuum, (page_count - freelist_count) * page_size"
            " FROM pragma_auto_vacuum, pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        if not shrinkable and used <= REWRITE_BYTES:
            try:
                with self._connection(writing=True, wait=SCRUB_WAIT) as connection:
                    connection.check_files()
                    connection.query(f"{_SHRINKABLE}; VACUUM")
            except StorageError as error:
                _log.warning("The purge is done, but the file keeps its size until the next one. %s", error)

    def _truncate_log(self, wait: bool) -> bool:
        deadline = time.monotonic() + (SCRUB_WAIT if wait else 0)
        while True:
            try:
                # A waiting checkpoint blocks writers, so it waits in short turns.
                with self._connection(writing=True, wait=0.05 if wait else 0) as connection:
                    connection.check_files()
                    [(busy, _, _)] = connection.query("PRAGMA wal_checkpoint(TRUNCATE)")
            except StorageError as error:
                if not (busy := isinstance(error.__cause__, apsw.BusyError)):
                    raise
            if not busy or time.monotonic() >= deadline:
                return not busy
            time.sleep(10 * PAUSE)

    def close(self) -> None:
        self._pool.close()


def copy_backup(backup: Path, path: Path) -> None:
    """Copies a backup into the empty file at `path`. The backup is only read, and gets no -wal or -shm file."""
    try:
        with closing(sqlite_stamp.without_log(backup)) as source:
            if source.pragma("application_id") != APPLICATION_ID:
                raise StorageError(f"{backup} is not a backup of an Atom Memory store. Check the path.")
            source.pragma("temp_store", "MEMORY")
            _vacuum_into(lambda sql, params: source.execute(sql, params).fetchall(), path)
    except apsw.Error as error:
        raise StorageError(f"Cannot copy the backup {backup}: {error}. Check it and the free space.") from error


def _vacuum_into(query: Callable[[str, Sequence[Any]], list[Any]], path: Path) -> None:
    # On a file that is shrinkable already, the pragma would be a write.
    if query("PRAGMA auto_vacuum", ()) == [(0,)]:
        query(_SHRINKABLE, ())
    query("VACUUM INTO ?", (_name(path),))
    try:
        with closing(apsw.Connection(_name(path), apsw.SQLITE_OPEN_READWRITE)) as copy:
            # The copy's pages are laid out anew, so it gets a new stamp: the original's log would damage it.
            if copy.table_exists("main", "stamp"):
                copy.execute(f"PRAGMA journal_mode=OFF; {sqlite_stamp.RENEW}").fetchall()
    except apsw.Error as error:
        raise translate(error, path) from error


def create_folder(folder: Path) -> None:
    """Creates the folder, and each missing one above it, so that only their owner can open them."""
    for missing in reversed([above for above in (folder, *folder.parents) if not above.is_dir()]):
        missing.mkdir(0o700, exist_ok=True)


def _create_private(path: Path) -> str:
    """Create the file for its owner alone, unless it exists. SQLite gives its side files the same mode."""
    try:
        path = path.expanduser().resolve()
        create_folder(path.parent)
        sqlite_stamp.refuse_foreign_log(path)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        # SQLite takes a file of one byte for an empty one, and would overwrite it.
        if path.stat().st_size == 1:
            raise StorageError(f"Cannot use the store {path}. {ADVICE[apsw.NotADBError]}")
        return _name(path)
    except apsw.Error as error:
        raise translate(error, path) from error
    except (OSError, ValueError, RuntimeError) as error:
        raise StorageError(f"Cannot create the store {path}: {error}. Choose a writable folder.") from error


def _name(path: Path) -> str:
    """The path as SQLite wants it: in UTF-8, whatever locale Python decoded it with."""
    return os.fsencode(path).decode()
