"""Imports files in two passes: one that checks everything, and one that stores it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from atom_memory import IngestReport, InvalidInput, Memory, Message

from . import jsonl
from .source import FilePath, Located, Source
from .times import DateOrder

Progress = Callable[[int], None]
_REPORT_EVERY = 1000


def _read(source: Source) -> Iterator[Located]:
    """The one place that chooses a format's reader."""
    if source.date_order not in (None, "dmy", "mdy"):
        raise InvalidInput(f"date_order is 'dmy' or 'mdy', not {source.date_order!r}.")
    has_text = False
    for located in jsonl.read(source):
        has_text = has_text or bool(located.message.text.strip())
        yield located
    if not has_text:
        raise InvalidInput(f'{source.path} has no messages with text. Each line needs one, as in {{"text": "Hello"}}.')


def read_messages(
    path: FilePath, *, thread: str | None = None, date_order: DateOrder | None = None
) -> Iterator[Message]:
    """Stream a file's messages in its own order. `thread` stands for the file in place of its path."""
    return (message for _, message in _read(Source(path, thread, date_order)))


@dataclass(frozen=True)
class CheckedFiles:
    """Files in which `check_files` found no fault, each with its number of messages."""

    _files: Sequence[tuple[Source, int]]

    @property
    def count(self) -> int:
        return sum(count for _, count in self._files)

    @property
    def ignored_fields(self) -> list[str]:
        """The names of the fields that no message will keep."""
        return sorted({name for source, _ in self._files for name in source.ignored_fields})

    def ingest(self, memory: Memory, *, embed: bool = True, progress: Progress | None = None) -> IngestReport:
        """Read the files again and store them. `progress` is called with the number of messages read."""
        # A log may have grown since the check, and its last line may be half written.
        located = chain.from_iterable(islice(_read(source.again()), count) for source, count in self._files)
        report = memory.ingest((message for _, message in _counted(located, progress)), embed=embed)
        reasons = sum((source.skipped for source, _ in self._files), Counter(report.reasons))
        return replace(report, skipped=reasons.total(), reasons=dict(reasons))


def check_files(
    memory: Memory,
    *paths: FilePath,
    thread: str | None = None,
    date_order: DateOrder | None = None,
    progress: Progress | None = None,
) -> CheckedFiles:
    """Raise for the first message that `memory` would refuse, naming its file and line. Stores nothing."""
    if thread and len(paths) > 1:
        raise InvalidInput("A thread stands for one file. Import the files one by one, each with its own thread.")
    files: list[tuple[Source, int]] = []
    for path in paths:
        source, count = Source(path, thread, date_order), 0
        seen: dict[tuple[str | None, str | None], tuple[int, str]] = {}
        for place, message in _counted(_read(source), progress, sum(count for _, count in files)):
            try:
                memory.check_message(message)
                digest, first = seen.setdefault((message.thread, message.id), (hash(message.text), place))
                if digest != hash(message.text) and message.edited_at is None:
                    raise InvalidInput(
                        f"The id {message.id!r} is on {first} too, with other text, which this would replace. "
                        "Give it another id or thread, or an edited_at if it is an edit."
                    )
            except InvalidInput as error:
                raise source.blame(place, error) from None
            count += 1
        files.append((source, count))
    return CheckedFiles(files)


def import_files(
    memory: Memory, *paths: FilePath, thread: str | None = None, date_order: DateOrder | None = None, embed: bool = True
) -> IngestReport:
    """Store the messages of these files, or nothing if any line is bad. Importing them again adds nothing."""
    return check_files(memory, *paths, thread=thread, date_order=date_order).ingest(memory, embed=embed)


def _counted(items: Iterator[Located], progress: Progress | None, done: int = 0) -> Iterator[Located]:
    for count, item in enumerate(items, done + 1):
        yield item
        if progress is not None and count % _REPORT_EVERY == 0:
            progress(count)
