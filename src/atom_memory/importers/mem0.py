"""mem0: the results of `get_all`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from atom_memory import InvalidInput, Message

from .jsonfile import JsonFile
from .reading import ImportState, Record, Text


class Remembered(Record):
    id: Text
    memory: Text
    user_id: Text = ""
    agent_id: Text = ""
    created_at: datetime | None = None
    updated_at: datetime | None = None
    metadata: dict[str, Any] | None = None


def read(file: JsonFile, reading: ImportState) -> Iterator[Message]:
    """Each user is a thread, so choosing threads is how to take one user, or to ask for several."""
    for message in reading.each(file.records(), Remembered, _message):
        if message.author_id:
            reading.users[message.author_id] = None
        if len(reading.users) > 1 and not reading.threads_were_chosen:
            first, second = list(reading.users)
            raise InvalidInput(
                f"{file.file.label} holds the memories of several users, such as {first!r} and {second!r}. Import each "
                "into a policy of its own with --only-thread USER --policy USER, or name several to merge."
            )
        yield message


def _message(record: Remembered) -> Iterator[Message]:
    owner = record.user_id or record.agent_id
    yield Message(
        record.memory,
        id=record.id,
        author_id=record.user_id,
        time=record.created_at,
        edited_at=record.updated_at,
        thread=f"mem0:{owner}",
        thread_name=owner,
        metadata=record.metadata,
    )
