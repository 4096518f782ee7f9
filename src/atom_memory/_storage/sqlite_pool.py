"""Connections to one SQLite file, and what becomes of them when the process forks."""

import threading
import weakref

from .._model.errors import StorageError
from .._model.forks import ForkAware
from .database import closed
from .sqlite_connection import MEMORY, Connection, File
from .sqlite_locks import identity

FORK_WAIT = 10.0
CLOSE_WAIT = 2.0
_inherited: set[str] = set()  # the files of which this process has a parent's connection


def _close_all(connections: list[Connection]) -> None:
    while connections:
        connection = connections.pop()
        if connection.file.path not in _inherited:
            try:
                connection.close()
            except KeyboardInterrupt:
                # One that stayed open would keep the log from reaching the file.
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
            # Kept, it might be the last to close, and without the log open it would not checkpoint.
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
        """Other threads get a moment to finish. Then their calls fail, since only the last close leaves one file."""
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
