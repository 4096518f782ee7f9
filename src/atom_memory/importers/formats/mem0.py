"""mem0: the results of `get_all`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from atom_memory import InvalidInput, Message

from ..recognising import Candidate, Format
from ..state import ImportState, Record, Text


class Remembered(Record):
    id: Text
    memory: Text
    user_id: Text = ""
    agent_id: Text = ""
    created_at: datetime | None = None
    updated_at: datetime | None = None
    metadata: dict[str, Any] | None = None


def _recognises(candidate: Candidate) -> bool:
    return {"memory", "id"} <= candidate.keys


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    """Each user becomes a thread. Several users' memories are mixed only if the caller chose their threads."""
    for message in state.each(candidate.json.records(), Remembered, _message):
        if message.author_id:
            state.users[message.author_id] = None
        if len(state.users) > 1 and not state.threads_were_chosen:
            first, second = list(state.users)
            raise InvalidInput(
                f"{candidate.file.label} holds the memories of several users, such as {first!r} and {second!r}. "
                "Import each into a policy of its own with --only-thread USER --policy USER, or name several to merge."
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


FORMAT = Format("mem0", _recognises, _read, telling_keys=("memory",))
