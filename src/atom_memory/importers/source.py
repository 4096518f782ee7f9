"""One pass over one file: its identity, its bytes, and what was left out of it."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from atom_memory import InvalidInput, Message

from .times import DateOrder

FilePath = str | os.PathLike[str]


class Located(NamedTuple):
    place: str  # such as "line 3"
    message: Message


class Source:
    def __init__(self, path: FilePath, thread: str | None = None, date_order: DateOrder | None = None) -> None:
        self.path = Path(path)
        self.date_order = date_order
        self._given_thread = thread
        # The whole path keeps two folders' files of one name apart.
        self.thread = thread or _in_any_locale(os.path.realpath(path))
        self.thread_name = thread or _in_any_locale(self.path.stem)
        self.skipped: Counter[str] = Counter()
        self.ignored_fields: set[str] = set()

    def again(self) -> "Source":
        return Source(self.path, self._given_thread, self.date_order)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            # A pipe would be empty on the second pass, and the import would pass for a success.
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise InvalidInput(f"{self.path} is not a regular file. Save the messages to a file and name that.")
            with self.path.open("rb") as stream:
                yield stream
        except OSError as error:
            raise InvalidInput(f"Cannot read {self.path}: {error.strerror}. Check the path and its rights.") from error

    def blame(self, place: str, error: InvalidInput) -> InvalidInput:
        return type(error)(f"{self.path}, {place}: {error}")


def _in_any_locale(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
