"""One connection to SQLite, with the locks and checks that keep it from writing to files that were lost or replaced."""

import os
import re
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from .._values.errors import StorageError
from .database import LOCK_WAIT, DuplicateKey, closed

# The bytes of the stamp's row (see `sqlite_stamp`): its size and id, a header for four texts, and those texts.
_CELL = re.compile(rb"\x45\x01\x05\x2d{4}" + rb"([0-9A-F]{16})" * 4)
_CELL_BYTES = 71
LOG_HEADER = 32

Identity = tuple[int, int] | None
# The byte ranges that we lock, as first byte and length. See https://www.sqlite.org/walformat.html#locks.
_FILE_IN_USE = (0x40000002, 510)  # SQLite's SHARED lock
_INDEX_IN_USE = (128, 1)  # in the -shm file; whoever finds it free empties that file
_WRITING = (1024, 1)  # in the -shm file, and ours alone

MEMORY = ":memory:"
PAUSE = 0.002

ADVICE: dict[type[apsw.Error], str] = {
    apsw.BusyError: "Another process holds its write lock. Try again when that has finished.",
    apsw.FullError: "Free some disk space and try again. Earlier writes are safe.",
    apsw.ReadOnlyError: "The file and its folder must be writable.",
    apsw.CantOpenError: "Check that it is a file and that its folder is writable.",
    apsw.NotADBError: "It is not an Atom Memory store. Choose another path.",
    apsw.CorruptError: "The file is damaged. Restore it from a backup.",
}
_STAMP_PAGE = "SELECT (rootpage - 1) * page_size, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'stamp'"


class Stamp(NamedTuple):
    store: str
    serial: str
    previous: str
    latest: str


def stamp_on(page: bytes) -> Stamp | None:
    start = len(page) - _CELL_BYTES
    # Accept only a table's leaf page whose single row starts there, so that stored text cannot pass for a stamp.
    if start < 0 or page[:7] != b"\x0d\0\0\0\1" + start.to_bytes(2) or not (cell := _CELL.fullmatch(page, start)):
        return None
    return Stamp(*(field.decode() for field in cell.groups()))


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def is_log_empty(path: bytes) -> bool:
    return not log_header(log_of(Path(os.fsdecode(path))))


def log_header(log: Path) -> bytes:
    try:
        with log.open("rb") as file:
            return file.read(LOG_HEADER)
    except FileNotFoundError:
        return b""


if sys.platform == "linux":
    import fcntl

    def _lock(descriptor: int, kind: str, span: tuple[int, int] = (0, 0)) -> None:
        kinds = {"shared": fcntl.F_RDLCK, "exclusive": fcntl.F_WRLCK, "none": fcntl.F_UNLCK}
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kinds[kind], os.SEEK_SET, *span, 0))
else:

    def _lock(descriptor: int, kind: str, span: tuple[int, int] = (0, 0)) -> None:
        raise NotImplementedError


def identity(path: str) -> Identity:
    try:
        found = os.stat(path.encode())  # noqa: PTH116 - the name is SQLite's, in UTF-8 under any locale
    except OSError:
        return None
    return found.st_dev, found.st_ino


def side_files(path: str) -> tuple[Identity, Identity]:
    return identity(f"{path}-wal"), identity(f"{path}-shm")


class Locks:
    """Locks on an open store that the rest of this process cannot drop by accident.

    SQLite's own are POSIX locks, and a process loses those when it closes any descriptor of the file, as `shutil.copy`
    or the `sqlite3` module does. The next connection to close then believes that it is the last, and deletes the log
    that we still write to. Linux has locks that belong to one descriptor, and we hold those beside SQLite's. Windows
    needs none. Elsewhere, the next write fails, since its log has gone.

    A process's connections to a file share one of these, since closing our descriptors drops SQLite's locks too.
    """

    def __init__(self, file: Identity) -> None:
        self.sides: tuple[Identity, Identity] | None = None  # known once the log is open
        self._file = file
        self._users = 0
        self._descriptors: list[int] = []
        self._locked: list[int] = []
        self._writer: object = None
        self._mutex = threading.RLock()

    @staticmethod
    def join(file: Identity) -> "Locks":
        while True:
            locks = _open.setdefault(file, Locks(file))
            with locks._mutex:
                if _open.get(file) is locks:
                    locks._users += 1
                    return locks

    def hold(self, path: str) -> None:
        """Call it while a connection has the log open."""
        with self._mutex:
            if self.sides is not None:
                return
            # A read-only store, or a file system without such locks, fares as it would on another system.
            with suppress(OSError):
                if sys.platform == "linux":
                    for name, span in ((path, _FILE_IN_USE), (f"{path}-shm", _INDEX_IN_USE)):
                        self._descriptors.append(descriptor := os.open(name.encode(), os.O_RDWR))
                        _lock(descriptor, "shared", span)
                        self._locked.append(descriptor)
            self.sides = side_files(path)

    def start_writing(self, writer: object) -> bool:
        """Keeps other writers out even when SQLite's lock is dropped in the middle of a transaction."""
        with self._mutex:
            if len(self._locked) < 2:
                return True
            if self._writer is not None:
                return False
            self._writer = writer
            try:
                _lock(self._locked[1], "exclusive", _WRITING)
            except (BlockingIOError, PermissionError):
                self._writer = None
            return self._writer is writer

    def stop_writing(self, writer: object) -> None:
        if self._writer is writer:
            with self._mutex:
                if self._locked:
                    _lock(self._locked[1], "none", _WRITING)
                self._writer = None

    def leave(self, close: Callable[[], None]) -> None:
        """The last connection checkpoints and removes the side files as it closes, which our locks would prevent."""
        with self._mutex:
            self._users -= 1
            try:
                while self._locked and not self._users:
                    _lock(self._locked.pop(), "none")
                close()
            finally:
                if not self._users:
                    self._forget()

    def _forget(self) -> None:
        self._locked.clear()
        while self._descriptors:
            os.close(self._descriptors.pop())
        if _open.get(self._file) is self:
            del _open[self._file]


_open: dict[Identity, Locks] = {}


def _after_fork_in_child() -> None:
    """The child shares the parent's locks. It must neither release them, nor keep them when the parent has died."""
    for locks in list(_open.values()):
        locks._mutex = threading.RLock()
        locks._forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


def translate(error: apsw.Error, path: object) -> StorageError:
    advice = ADVICE.get(type(error), "Check the file, its folder and the free space on its disk.")
    kind = DuplicateKey if isinstance(error, apsw.ConstraintError) else StorageError
    return kind(f"Cannot use the store {path}: {error}. {advice}")


@dataclass
class File:
    """What a pool knows of the file that it opened."""

    path: str
    identity: Identity
    stamp: Stamp | None = None  # as last seen in the file itself, which lags behind the log
    stamp_page: tuple[int, int] | None = None  # its offset and size
    closing: bool = False


class Connection:
    """One connection, used by one thread at a time, though any may close it. Driver errors end here."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.wait = LOCK_WAIT
        self.durable = True
        self.policy_id = 0
        self.closed = self._configured = False
        self._running = threading.RLock()
        try:
            # Without OPEN_CREATE, or a deleted file would come back empty and readable by everyone.
            self.raw = apsw.Connection(file.path, apsw.SQLITE_OPEN_READWRITE)
        except apsw.Error as error:
            raise (self._lost() if self._is_moved() else translate(error, file.path)) from error
        self.raw.set_busy_handler(self._pause)
        self._locks = None if file.path == MEMORY else Locks.join(file.identity)

    def prepare(self) -> None:
        if not self._configured:
            if self._is_moved() or self._has_lost_log():
                raise self._lost()
            # Temporary files would hold text where a purge cannot reach it.
            self.query(
                "PRAGMA secure_delete=ON; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA temp_store=MEMORY;"
                "PRAGMA cache_size=-32768; PRAGMA journal_size_limit=16777216"
            )
            self._configured = True
        # Reading opens the log, if the file has been given one by now.
        if (
            self._locks
            and not self._locks.sides
            and self.query("PRAGMA user_version; PRAGMA journal_mode")[1][0] == "wal"
        ):
            self._locks.hold(self.file.path)

    def _pause(self, attempts: int) -> bool:
        # SQLite's own handler backs off to 100 ms, which starves a waiter beside a busy writer and ignores Ctrl-C.
        time.sleep(PAUSE)
        return attempts * PAUSE < self.wait and not self.file.closing

    def _translate(self, error: apsw.Error) -> StorageError:
        cut_short = isinstance(error, apsw.BusyError | apsw.InterruptError | apsw.ConnectionClosedError)
        return closed() if cut_short and self.file.closing else translate(error, self.file.path)

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        try:
            with self._running:
                return self.raw.execute(sql, params).fetchall()
        except apsw.Error as error:
            raise self._translate(error) from error

    def run_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            with self._running:
                self.raw.executemany(sql, rows)
        except apsw.Error as error:
            raise self._translate(error) from error

    def start_writing(self) -> None:
        """Waits for our own write lock, and holds it until `reset`."""
        attempts = 0
        while self._locks and not self._locks.start_writing(self):
            if not self._pause(attempts := attempts + 1):
                error = apsw.BusyError("database is locked")
                raise self._translate(error) from error

    def reset(self) -> None:
        with self._running:
            if not self.closed and self.raw.in_transaction:
                self.query("ROLLBACK")
        if self._locks:
            self._locks.stop_writing(self)

    def check_files(self) -> None:
        """SQLite goes on writing to a file that has lost its name, where nobody will find the writes again."""
        if self._is_moved() or self._has_lost_log() or self.is_overwritten():
            raise self._lost()

    def _lost(self) -> StorageError:
        return StorageError(
            f"The store {self.file.path}, or its -wal or -shm file, was deleted, moved or replaced while it was open. "
            "This call stored nothing. Close the store and open it again."
        )

    def _is_moved(self) -> bool:
        return self.file.path != MEMORY and identity(self.file.path) != self.file.identity

    def _has_lost_log(self) -> bool:
        return bool(self._locks and self._locks.sides and self._locks.sides != side_files(self.file.path))

    def is_overwritten(self) -> bool:
        """`cp` onto the file leaves its identity as it was, but brings another store's stamp, or an earlier one."""
        file, known = self.file, self.file.stamp
        if file.path == MEMORY:
            return False
        if not (found := self._stamp_in_file()):
            # A VACUUM moves the page.
            file.stamp_page = next(iter(self.query(_STAMP_PAGE)), None)
            found = self._stamp_in_file()
        if known and not (found and found.store == known.store and found.serial >= known.serial):
            return True
        file.stamp = found
        return False

    def _stamp_in_file(self) -> Stamp | None:
        try:
            with self._running:
                return self.file.stamp_page and stamp_on(self.raw.read("main", 0, *self.file.stamp_page)[1])
        except apsw.Error as error:
            raise self._translate(error) from error

    def _may_checkpoint(self) -> bool:
        """Whether closing may merge the write-ahead log into the file. It must not if the file was replaced.

        A log that was deleted is still merged, unless another process has written to the store without it.
        """
        try:
            known = self.file.stamp
            if self._is_moved() or (known and self.is_overwritten()):
                return False
            if not self._locks or not self._locks.sides or not self._has_lost_log():
                return True
            is_ours_or_empty = side_files(path := self.file.path)[0] == self._locks.sides[0] or is_log_empty(
                path.encode()
            )
            return is_ours_or_empty and self.file.stamp == known
        except (StorageError, OSError):
            return False

    def close(self) -> None:
        """Closes the connection, and interrupts any statement that another thread is running on it."""
        while not self._running.acquire(timeout=PAUSE):
            with suppress(apsw.ConnectionClosedError):
                self.raw.interrupt()
        try:
            if self.closed:
                return
            self.raw.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(not self._may_checkpoint()))
            self.closed = True
            if self._locks:
                self._locks.leave(self.raw.close)
                self._locks.stop_writing(self)
            else:
                self.raw.close()
        finally:
            self._running.release()
