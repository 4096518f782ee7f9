"""Some files are a present state and no history. What has gone from them is retired when they are imported again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from atom_memory import Memory, Message, Where

from .files import File
from .reading import Reading

_MARK = {"mirrored": True}
_PAGE = 5000
Identity = tuple[str | None, str | None]


def mirrored(file: File, reading: Reading, messages: Iterable[Message]) -> Iterator[Message]:
    """The file's time counts as the time of an edit, so that going back to earlier text is an edit too."""
    thread, edited_at = str(file.path), datetime.fromtimestamp(file.modified, UTC)
    reading.mirrored.add(thread)
    for message in messages:
        yield replace(message, thread=thread, thread_name=file.path.name, edited_at=edited_at, metadata=_MARK)


def with_deletions(
    memory: Memory, roots: Sequence[PurePosixPath], messages: Iterable[Message], read: set[str]
) -> Iterator[Message]:
    """Adds a deletion for each stored passage below `roots` whose file was `read` without it, or is gone."""
    now, stored = datetime.now(UTC), _stored(memory, roots)
    left = dict(stored)
    for message in messages:
        identity = (message.thread, message.id)
        left.pop(identity, None)
        # One that was deleted comes back, however old its file is.
        yield replace(message, edited_at=now) if message.thread in read and identity not in stored else message
    for (thread, id), name in left.items():
        if thread in read or not Path(thread or "").exists():
            yield Message("", id, thread=thread, thread_name=name, edited_at=now, deleted=True)


def _stored(memory: Memory, roots: Sequence[PurePosixPath]) -> dict[Identity, str | None]:
    stored: dict[Identity, str | None] = {}
    where, cursor = Where(metadata=_MARK, policy=memory.write_policy), None
    while True:
        page = memory.list(where, limit=_PAGE, cursor=cursor)
        below = (
            atom for atom in page.items if atom.thread and any(map(PurePosixPath(atom.thread).is_relative_to, roots))
        )
        stored.update({(atom.thread, atom.message_id): atom.thread_name for atom in below})
        if (cursor := page.cursor) is None:
            return stored
