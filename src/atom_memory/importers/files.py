"""One file, a folder or a zip, as a list of files that can be opened."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, TextIO

from atom_memory import InvalidInput, LimitExceeded

RECORD_CHARACTERS = 64 << 20
ZIP_BYTES = 32 << 30
# Text shrinks about tenfold. Far more than that, in a large file, is a zip bomb.
ZIP_RATIO = 200
_SMALL_ZIP = 64 << 20


@dataclass(frozen=True)
class File:
    """`path` is absolute and goes through the zip, if there is one. It names the thread of a file that has none."""

    path: PurePosixPath
    label: str
    modified: float
    encoding: str | None
    _open: Callable[[], IO[bytes]]

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(self._open(), self.encoding or "utf-8") as stream:
                if stream.read(1) != "\ufeff":
                    stream.seek(0)
                yield stream
        except UnicodeError:
            raise InvalidInput(
                f"{self.label} is not {self.encoding or 'UTF-8'} text. Name its encoding with --encoding, such as "
                "cp932, cp1252 or utf-16."
            ) from None
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InvalidInput(f"Cannot read {self.label}: {error}.") from error

    def lines(self) -> Iterator[str]:
        with self.text() as stream:
            for number, line in enumerate(iter(partial(stream.readline, RECORD_CHARACTERS + 1), ""), 1):
                check_length(len(line), f"{self.label}, line {number},")
                yield line

    def whole(self) -> str:
        with self.text() as stream:
            text = stream.read(RECORD_CHARACTERS + 1)
        check_length(len(text), self.label)
        return text


def check_length(length: int, place: str) -> None:
    if length > RECORD_CHARACTERS:
        raise LimitExceeded(f"{place} is longer than {RECORD_CHARACTERS:,} characters, which is the limit. Split it.")


def thread_of(path: Path) -> PurePosixPath:
    # Bytes of a file's name that are not UTF-8 become escapes, so that the name can be stored.
    return PurePosixPath(os.fsencode(path.resolve().as_posix()).decode(errors="backslashreplace"))


@contextmanager
def open_files(path: Path, encoding: str | None) -> Iterator[tuple[list[File], bool]]:
    """The files in order of name, and whether they came in a folder or zip. Hidden ones are left out."""
    try:
        if path.is_dir():
            files, archive = [_on_disk(file, encoding) for file in _walk(path)], None
        elif not path.is_file():
            cause = "is not a regular file. Save it as one first" if path.exists() else "does not exist"
            raise InvalidInput(f"{path} {cause}.")
        elif (archive := _open_zip(path)) is None:
            files = [_on_disk(path, encoding)]
        else:
            files = list(_members(archive, _on_disk(path, encoding)))
    except OSError as error:
        raise InvalidInput(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    try:
        yield sorted(files, key=lambda file: _natural(str(file.path))), archive is not None or path.is_dir()
    finally:
        if archive is not None:
            archive.close()


def _natural(name: str) -> list[str]:
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "node_modules")


def _walk(folder: Path) -> Iterator[Path]:
    """Links are not followed, so nothing from outside the folder comes in."""
    for entry in folder.iterdir():
        if not _is_hidden(entry.name) and not entry.is_symlink():
            yield from _walk(entry) if entry.is_dir() else filter(Path.is_file, [entry])


def _on_disk(path: Path, encoding: str | None) -> File:
    status = path.stat()
    # A file that is moved into place keeps its old modification time, but gets a new ctime.
    return File(thread_of(path), str(path), max(status.st_mtime, status.st_ctime), encoding, lambda: path.open("rb"))


def _open_zip(path: Path) -> zipfile.ZipFile | None:
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return None
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InvalidInput(f"{path} is a damaged or unfinished zip ({error}). Download it again.") from error


def _members(archive: zipfile.ZipFile, outer: File) -> Iterator[File]:
    members = [member for member in archive.infolist() if member.filename and not member.is_dir()]
    size, packed = sum(member.file_size for member in members), Path(archive.filename or "").stat().st_size
    if size > min(ZIP_BYTES, max(_SMALL_ZIP, ZIP_RATIO * packed)):
        raise LimitExceeded(
            f"{outer.label} expands to {size:,} bytes. The limit is {ZIP_BYTES >> 30} GiB, and {ZIP_RATIO} times the "
            "zip's own size. If you trust it, unpack it and import the folder."
        )
    for member in members:
        # Slack writes UTF-8 names without the flag that says so, and zipfile then reads them as cp437.
        flagged = member.flag_bits & 0x800
        name = (
            member.filename if flagged else member.filename.encode("cp437", "replace").decode(errors="backslashreplace")
        )
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if not any(map(_is_hidden, parts)):
            opener = partial(_open_member, archive, member)
            yield File(outer.path.joinpath(*parts), f"{outer.label}/{name}", outer.modified, outer.encoding, opener)


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidInput(f"{archive.filename} is encrypted or packed unusually. Unpack it and import the folder.")
    try:
        return archive.open(member)
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from error
