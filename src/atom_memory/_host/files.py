"""Writes exports and backups so that only their owner can read them, and a crash leaves no half-written one."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .._db.opening import Target
from .._values.checks import check_text, is_address
from .._values.errors import InvalidInput, StorageError


def file_path(path: Target) -> Path:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    # A name that is not UTF-8 is a path all the same.
    check_text(os.fsencode(name).decode(errors="replace") if isinstance(name, str) else name, "The path", None)
    if is_address(name):
        raise InvalidInput("This takes the path of a file. To reach another store, use copy.")
    return Path(name)


@contextmanager
def new_file(path: Target, *, nameless: bool = False) -> Iterator[Path]:
    """A temporary file that takes the name `path` only when it is whole.

    Where the system allows it, a `nameless` one is in no folder until then, so that even a kill leaves nothing.
    SQLite cannot write to such a file.
    """
    target = file_path(path)
    taken = InvalidInput(f"{target} exists, and is never overwritten. Remove it or choose another path.")
    try:
        if target.exists():
            raise taken
        with ExitStack() as stack:
            _remove_partials(target)
            descriptor = _open_nameless(target.parent) if nameless else None
            if descriptor is None:
                temporary = stack.enter_context(partial_file(target))
            else:
                stack.callback(os.close, descriptor)
                temporary = Path(f"/proc/self/fd/{descriptor}")
            yield temporary
            with temporary.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                raise taken
            if descriptor is None:
                temporary.replace(target)
            else:
                # Python follows the link in /proc only when it is given some descriptor.
                os.link(temporary, target, src_dir_fd=descriptor)
    except OSError as error:
        raise StorageError(f"Cannot write {target}: {error.strerror}. Check its folder and the free space.") from error


def _open_nameless(folder: Path) -> int | None:
    if (flag := getattr(os, "O_TMPFILE", None)) and Path("/proc/self/fd").is_dir():
        # Not every file system has them. Any other cause shows again when a named file is tried.
        with suppress(OSError):
            return os.open(folder, flag | os.O_WRONLY, 0o600)
    return None


@contextmanager
def partial_file(target: Path) -> Iterator[Path]:
    """An empty, hidden file beside `target`. Those that a killed process left for the same target are removed."""
    _remove_partials(target)
    # The name is known before the file exists, so that no interruption can come between making and removing it.
    partial = target.absolute().with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch(0o600, exist_ok=False)
        yield partial
    finally:
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{partial}{suffix}").unlink(missing_ok=True)


def _remove_partials(target: Path) -> None:
    partial = re.compile(rf"\.{re.escape(target.name)}\.\w{{8}}\.partial(-wal|-shm|-journal)?")
    # A folder may allow writing but no listing, and a shared one may hold another user's files.
    with suppress(PermissionError):
        for file in target.parent.iterdir():
            if partial.fullmatch(file.name):
                file.unlink(missing_ok=True)
