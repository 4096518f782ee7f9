"""Connections to one SQLite file, and what becomes of them when the process forks."""

import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

import apsw

from .._model.errors import StorageError
from .._model.forks import ForkAware
from .database import LOCK_WAIT, DuplicateKey, closed

MEMORY = ":memory:"
PAUSE = 0.002
FORK_WAIT = 10.0
_inherited: set[str] = set()  # the files of which this process has a parent's connection

ADVICE: dict[type[apsw.Error], str] = {
    apsw.BusyError: "Another process holds its write lock. Try again when that has finished.",
    apsw.FullError: "Free some disk space and try again. Earlier writes are safe.",
    apsw.ReadOnlyError: "The file and its folder must be writable.",
    apsw.CantOpenError: "Check that it is a file and that its folder is writable.",
    apsw.NotADBError: "It is not an Atom Memory store. Choose another path.",
    apsw.CorruptError: "The file is damaged. Restore it from a backup.",
}


class Connection:
    """One connection, used by one thread at a time. Driver errors end here."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.wait = LOCK_WAIT
        self.durable = True
        self.configured = False
        self.policy_id = 0
        try:
            self.raw = apsw.Connection(path)
        except apsw.Error as error:
            raise self._translate(error) from error
        self.raw.set_busy_handler(self._pause)

    def _pause(self, attempts: int) -> bool:
        # SQLite's own handler backs off to 100 ms, which starves a waiter beside a busy writer and ignores Ctrl-C.
        time.sleep(PAUSE)
        return attempts * PAUSE < self.wait

    def _translate(self, error: apsw.Error) -> StorageError:
        advice = ADVICE.get(type(error), "Check the file, its folder and the free space on its disk.")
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


class Pool(ForkAware):
    """Hold `writing` around a transaction, and around every use of a database in memory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.writing = threading.RLock()
        self._state = threading.Condition(threading.Lock())
        self._idle: list[Connection] = []
        self._borrowed = 0
        self._closed = self._forking = False
        super().__init__()

    def borrow(self) -> Connection:
        with self._state:
            while self._forking:
                self._state.wait()
            if self._closed:
                raise closed()
            if self.path in _inherited:
                raise StorageError(
                    f"This process was forked in the middle of a call to {self.path}, so using that file here could "
                    "damage it. Fork between calls, or spawn the process."
                )
            connection = self._idle.pop() if self._idle else Connection(self.path)
            self._borrowed += 1
        try:
            if not connection.configured:
                # Temporary files would hold text where a purge cannot reach it.
                connection.query(
                    "PRAGMA secure_delete=ON; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA temp_store=MEMORY;"
                    "PRAGMA cache_size=-32768; PRAGMA journal_size_limit=16777216"
                )
                connection.configured = True
        except BaseException:
            self.give_back(connection)
            raise
        return connection

    def give_back(self, connection: Connection) -> None:
        if self.path in _inherited:
            return
        try:
            if connection.raw.in_transaction:
                connection.query("ROLLBACK")
        finally:
            with self._state:
                self._borrowed -= 1
                if self._closed or connection.raw.in_transaction:
                    connection.raw.close()
                else:
                    self._idle.append(connection)
                if self._forking:
                    self._state.notify_all()

    def close(self) -> None:
        with self._state:
            self._closed = True
            self._close_idle()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().raw.close()

    def before_fork(self) -> None:
        """A child inherits SQLite's record of its file locks, but not the locks. So it must inherit no connection."""
        with self._state:
            self._forking = True
            self._state.wait_for(lambda: not self._borrowed, FORK_WAIT)
            if self.path != MEMORY:
                self._close_idle()

    def after_fork_in_parent(self) -> None:
        with self._state:
            self._forking = False
            self._state.notify_all()

    def after_fork_in_child(self) -> None:
        self.writing, self._state, self._forking = threading.RLock(), threading.Condition(threading.Lock()), False
        if self._borrowed and self.path == MEMORY:
            self._closed = True
        elif self.path != MEMORY and (self._borrowed or self._idle):
            _inherited.add(self.path)
