"""Brings a history into a memory: first checked whole, then stored in batches."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import islice

from atom_memory import IngestReport, InvalidInput, Memory, Message

from .files import thread_of
from .history import History
from .mirror import against_store
from .state import ImportState

# Called with the messages done and their total, which is None while they are being checked.
Progress = Callable[[int, int | None], None]
_PROGRESS_EVERY = 500


@dataclass(frozen=True, slots=True)
class ImportReport(IngestReport):
    """`threads` counts the messages under each thread's name. `problems` names the first unreadable records."""

    formats: list[str] = field(default_factory=list)
    threads: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    ignored_fields: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CheckedHistory:
    """A history that has been read once from end to end without a fault."""

    history: History
    found: ImportState
    threads: Counter[str]

    def store(
        self, memory: Memory, *, dry_run: bool = False, embed: bool = True, progress: Progress | None = None
    ) -> ImportReport:
        """An import that is interrupted finishes when it is run again."""
        history, found = self.history, self.found
        # Stop at the number that was checked: a file that is being appended to may end in half a line by now.
        messages: Iterable[Message] = _counted(islice(history, self.threads.total()), self.threads.total(), progress)
        if found.mirrored:
            roots = [thread_of(path) for path in history.paths]
            # After an unreadable record nothing is retired, since that record would be taken for a deleted one.
            messages = filter(history.takes, against_store(memory, roots, messages, found.mirrored, not found.problems))
        stored = memory.ingest(messages, embed=embed, dry_run=dry_run)
        reasons = found.skipped + Counter(stored.reasons)
        return ImportReport(
            **asdict(replace(stored, skipped=reasons.total(), reasons=dict(reasons))),
            formats=list(found.formats),
            threads=dict(self.threads),
            problems=found.problems,
            ignored_fields=list(found.ignored_fields),
        )


def check_history(memory: Memory, history: History, *, progress: Progress | None = None) -> CheckedHistory:
    """Raise what storing it would raise, with the file and the line. `memory` only lends its limits."""
    threads: Counter[str] = Counter()
    for message in _counted(history, None, progress):
        try:
            memory.check_message(message)
        except InvalidInput as error:
            raise type(error)(f"{history.reading.place}: {error}") from None
        threads[message.thread_name or message.thread or ""] += 1
    return CheckedHistory(history, history.reading, threads)


def import_history(
    memory: Memory, history: History | str | os.PathLike[str], *, dry_run: bool = False, embed: bool = True
) -> ImportReport:
    """Check the files whole, so that a fault in them stores nothing, and then store them."""
    checked = check_history(memory, history if isinstance(history, History) else History(history))
    return checked.store(memory, dry_run=dry_run, embed=embed)


def _counted(messages: Iterable[Message], total: int | None, progress: Progress | None) -> Iterator[Message]:
    for done, message in enumerate(messages):
        if progress is not None and done % _PROGRESS_EVERY == 0:
            progress(done, total)
        yield message
