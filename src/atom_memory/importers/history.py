"""Files, folders and zips as a stream of messages."""

import os
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from pathlib import Path

from atom_memory import InvalidInput, Message
from atom_memory._values.checks import check_zone

from .detection import read_files
from .files import open_files
from .state import ImportState
from .times import DateOrder


class History:
    """Iterating reads the files anew, and `reading` then tells what that pass found and skipped.

    `timezone` is for times that have no offset of their own. `thread` is for plain messages that name none, in
    place of their file's path. `only_threads` and `skip_threads` go by id or name.
    """

    def __init__(
        self,
        *paths: str | os.PathLike[str],
        timezone: str | tzinfo | None = None,
        encoding: str | None = None,
        date_order: DateOrder | None = None,
        thread: str | None = None,
        only_threads: Iterable[str] = (),
        skip_threads: Iterable[str] = (),
    ) -> None:
        if any(not os.fspath(path).strip() for path in paths):
            raise InvalidInput("A path is blank. For the current folder, write a dot.")
        self.paths = [Path(path) for path in paths]
        self._zone = check_zone(timezone)
        try:
            "text".encode(encoding or "utf-8")
        except LookupError:
            raise InvalidInput(f"{encoding!r} is not a text encoding. Use a name such as 'cp932'.") from None
        if date_order not in (None, "dmy", "mdy"):
            raise InvalidInput(f"The date order is 'dmy' or 'mdy', not {date_order!r}.")
        self._encoding, self._date_order, self._thread = encoding, date_order, thread
        self._only, self._skip = _names(only_threads), _names(skip_threads)
        self.reading = self._new_state()

    def _new_state(self) -> ImportState:
        return ImportState(self._zone, self._date_order, self._thread, bool(self._only))

    def takes(self, message: Message) -> bool:
        names = (message.thread, message.thread_name)
        return self._skip.isdisjoint(names) and not (self._only and self._only.isdisjoint(names))

    def __iter__(self) -> Iterator[Message]:
        self.reading = state = self._new_state()
        unmatched = self._only | self._skip
        for path in self.paths:
            has_text = False
            with open_files(path, self._encoding) as (files, together):
                for message in read_files(files, together, state):
                    has_text = has_text or bool(message.text.strip())
                    unmatched.difference_update((message.thread, message.thread_name))
                    if self.takes(message):
                        yield message
                    else:
                        state.skip("thread not chosen")
            if not has_text:
                skipped = ", ".join(f"{reason}: {number}" for reason, number in state.skipped.items())
                details = [f"Skipped: {skipped}."] * bool(skipped) + state.problems[:1]
                raise InvalidInput(" ".join([f"{path} holds no messages.", *details]))
        # Ignoring a mistyped name in `skip_threads` would import the private channel that it was meant to keep out.
        if unmatched:
            raise InvalidInput(
                f"There is no thread {min(unmatched)!r} to choose. A dry run lists those that there are."
            )


def _names(threads: Iterable[str]) -> set[str]:
    return {threads} if isinstance(threads, str) else set(threads)
