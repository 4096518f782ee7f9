"""Tells whether a write-ahead log belongs to the file beside it. SQLite applies any log that has the right name.

Every transaction replaces the store's one stamp, and the new stamp names the old one. A log therefore lists each stamp
that its own file can have, from before the first checkpoint to after the last.
The layout of pages and logs is that of https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

from .._values.errors import StorageError
from .sqlite_connection import LOG_HEADER, log_header, log_of, stamp_on

_NONE = "0" * 16
_RANDOM = "hex(randomblob(8))"
# All fields have a fixed width, so the row is overwritten where it stands, at the end of its page.
CREATE = (
    "CREATE TABLE stamp (store TEXT NOT NULL, serial TEXT NOT NULL, previous TEXT NOT NULL, latest TEXT NOT NULL);"
    f"INSERT INTO stamp VALUES ({_RANDOM}, '{_NONE}', '{_NONE}', {_RANDOM})"
)
ADVANCE = f"UPDATE stamp SET serial = printf('%016d', serial + 1), previous = latest, latest = {_RANDOM}"
RENEW = f"UPDATE stamp SET store = {_RANDOM}, previous = {_RANDOM}, latest = {_RANDOM}"
_FRAME_HEADER = 24
_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}


class ForeignLog(StorageError):
    """The log was written for a file that is no longer in its place."""


def without_log(path: Path) -> apsw.Connection:
    """Opens the file without its log, and makes no side file. Python's `open` would drop our locks on closing."""
    return apsw.Connection(f"{path.as_uri()}?immutable=1", apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)


def refuse_foreign_log(path: Path) -> None:
    log = log_of(path)
    # Another process may checkpoint or restart the log as we look, so we refuse only if two looks agree.
    header = log_header(log)
    if all(_is_foreign(path, log) and log_header(log) == header for _ in range(2)):
        raise ForeignLog(
            f"{log} holds the latest writes of a store that is no longer at {path}: that file was deleted, moved or "
            "replaced. Nothing was changed. To keep those writes, put that file back. To give them up, stop all that "
            f"uses the store, and delete {log.name} and {path.name}-shm."
        )


def _is_foreign(path: Path, log: Path) -> bool:
    if not _has_commit(log):
        return False
    if not path.exists():
        return True
    with closing(without_log(path)) as file:
        # These header bytes mean write-ahead mode, and are set before a file gets its first log. A backup lacks them.
        if file.read("main", 0, 0, 20)[1][18:] != b"\2\2":
            return True
        own = _rows(file, "SELECT latest FROM stamp")
        pages = (frame[_FRAME_HEADER:] for frame in _frames(log))
        known = {mark for stamp in map(stamp_on, pages) if stamp for mark in (stamp.previous, stamp.latest)}
        if own and known:
            return own[0][0] not in known
        # A file that was left in the middle of a checkpoint is not sound, and needs its log.
        return (bool(known and _NONE not in known) or not _fits(path, file)) and _is_sound(file)


def _fits(path: Path, file: apsw.Connection) -> bool:
    """Whether applying the log gives a sound store that has lost nothing. This judges logs that have no stamps."""
    before = _positions(file)
    with closing(apsw.Connection(f"{path.as_uri()}?mode=ro", apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)) as both:
        both.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        both.set_busy_timeout(60_000)
        if not _is_sound(both):
            return False
        after = dict(_positions(both))
        # Only a purge takes a policy away, and it stays on record until it has reached the file.
        purging = _rows(both, "SELECT purge FROM unscrubbed")
        return bool(purging) or all(after.get(policy, -1) >= position for policy, position in before)


def _positions(connection: apsw.Connection) -> list[tuple[int, int]]:
    """Returns each policy's id and position. Format version 1 has them in the table `policies`."""
    select = "SELECT policy, position FROM"
    return _rows(connection, f"{select} log_heads") or _rows(connection, f"{select} policies") or []


def _is_sound(connection: apsw.Connection) -> bool:
    return _rows(connection, "PRAGMA integrity_check(1)") == [("ok",)]


def _rows(connection: apsw.Connection, sql: str) -> list[Any] | None:
    """None when the table is missing or damaged."""
    try:
        return connection.execute(sql).fetchall()
    except (apsw.SQLError, apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError):
        return None


def _frames(log: Path) -> Iterator[bytes]:
    """Yields the log's frames, each with one page. Those whose salts differ from the header's are left-overs."""
    try:
        file = log.open("rb")
    except FileNotFoundError:
        return
    with file:
        header = file.read(LOG_HEADER)
        if 512 <= (page := int.from_bytes(header[8:12])) <= 65536:
            size = _FRAME_HEADER + page
            while len(frame := file.read(size)) == size and frame[8:16] == header[16:24]:
                yield frame


def _has_commit(log: Path) -> bool:
    """SQLite ignores a log whose first transaction is unfinished or torn."""
    header = log_header(log)
    if len(header) < LOG_HEADER or (order := _BYTE_ORDERS.get(header[:4])) is None:
        return False
    first, second = struct.unpack(">II", header[24:])
    for frame in _frames(log):
        for even, odd in struct.iter_unpack(f"{order}II", frame[:8] + frame[_FRAME_HEADER:]):
            first = (first + even + second) & 0xFFFFFFFF
            second = (second + odd + first) & 0xFFFFFFFF
        if (first, second) != struct.unpack(">II", frame[16:24]):
            return False
        if any(frame[4:8]):
            return True
    return False
