"""Locks on an open store that the rest of this process cannot drop by accident.

SQLite's own are POSIX locks, and a process loses those when it closes any descriptor of the file, as `shutil.copy` or
the `sqlite3` module does. The next connection to close then believes that it is the last, and deletes the log that we
still write to. Linux has locks that belong to one descriptor, and we hold those beside SQLite's. Windows needs none.
Elsewhere, the next write fails, since its log has gone.
"""

import os
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

Identity = tuple[int, int] | None
# First byte and length. See https://www.sqlite.org/walformat.html#locks.
_FILE_IN_USE = (0x40000002, 510)  # SQLite's SHARED lock
_INDEX_IN_USE = (128, 1)  # in the -shm file; whoever finds it free empties that file
_WRITING = (1024, 1)  # in the -shm file, and ours alone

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
    """One for all connections of this process to a file, since closing our descriptors drops SQLite's locks too."""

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
