"""Discord, as DiscordChatExporter writes it: one channel in each file."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import Field

from atom_memory import Message

from ..recognising import Candidate, Format
from ..state import ImportState, Record, Text


class Author(Record):
    id: Text = ""
    name: Text = ""
    nickname: Text = ""


class Reference(Record):
    message_id: Text = Field("", alias="messageId")


class Post(Record):
    id: Text
    type: str = "Default"
    timestamp: datetime
    edited: datetime | None = Field(None, alias="timestampEdited")
    content: Text = ""
    author: Author
    reference: Reference | None = None


def _recognises(candidate: Candidate) -> bool:
    if not candidate.is_json or "channel.id" not in candidate.json.header:
        return False
    # An empty channel has no records, and so no keys.
    return not candidate.keys or {"author", "content", "timestamp"} <= candidate.keys


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    file = candidate.json
    channel, guild = file.header["channel.id"], str(file.header.get("guild.id", "0"))

    def convert(post: Post) -> Iterator[Message]:
        if post.type not in ("Default", "Reply"):
            state.skip("system message")
            return
        yield Message(
            post.content,
            id=post.id,
            author=post.author.nickname or post.author.name,
            author_id=post.author.id,
            time=post.timestamp,
            edited_at=post.edited,
            thread=f"discord:{channel}",
            thread_name=str(file.header.get("channel.name", "")),
            reply_to=post.reference.message_id if post.reference else None,
            metadata={"url": f"https://discord.com/channels/{'@me' if guild == '0' else guild}/{channel}/{post.id}"},
        )

    return state.each(file.records(), Post, convert)


FORMAT = Format("Discord", _recognises, _read)
