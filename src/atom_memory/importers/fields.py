"""From a record with the usual field names to a `Message`, for every format that is made of such records."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from atom_memory import InvalidInput, Message

from .source import Source
from .times import parse_time

# In order of preference. Names are compared without letter case, spaces, hyphens and underscores.
SYNONYMS = {
    "text": ("text", "content", "message", "body", "msg", "value"),
    "id": ("id", "message_id", "msg_id", "uuid"),
    "author": ("author", "author_name", "speaker", "sender", "sender_name", "username", "user", "from", "name", "role"),
    "author_id": ("author_id", "user_id", "sender_id"),
    "time": ("time", "timestamp", "created_at", "create_time", "sent_at", "datetime", "created", "ts", "date"),
    "edited_at": ("edited_at", "updated_at", "edited_timestamp"),
    "thread": ("thread", "thread_id", "conversation_id", "conversation", "session_id", "session", "chat_id",
               "channel_id", "channel"),
    "thread_name": ("thread_name", "channel_name", "title"),
    "reply_to": ("reply_to", "reply_to_id", "in_reply_to", "parent_id"),
    "metadata": ("metadata", "meta"),
    "url": ("url", "permalink"),
}  # fmt: skip
_CLOCK_ALONE = re.compile(r"\s*(午[前後])?\d\d?[:時]")


@lru_cache(1024)
def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


_FIELD_OF = {_plain(name): (field, rank) for field, names in SYNONYMS.items() for rank, name in enumerate(names)}


class Record:
    """A mapping whose keys may be spelled in any of the usual ways."""

    def __init__(self, data: object) -> None:
        if not isinstance(data, Mapping):
            raise InvalidInput(f'Expected an object such as {{"text": "Hello"}}, and found {reprlib.repr(data)}.')
        self.data: Mapping[str, Any] = data
        self.fields: dict[str, Any] = {}
        self.unknown: list[str] = []
        ranks: dict[str, tuple[bool, int]] = {}
        for key, value in data.items():
            if (known := _FIELD_OF.get(_plain(key))) is None:
                self.unknown.append(key)
                continue
            field, rank = known[0], (value in (None, ""), known[1])
            if field not in ranks or rank < ranks[field]:
                ranks[field], self.fields[field] = rank, None if rank[0] else value

    def named(self, name: str) -> Any:
        return next((value for key, value in self.data.items() if _plain(key) == name), None)

    def label(self, field: str) -> str | None:
        value = self.fields.get(field)
        return None if value is None else _string(value, field).strip() or None


class Mapper:
    """Maps the records of one source in order, since missing ids and threads come from position."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._file = blake2b(source.thread.encode(errors="surrogatepass"), digest_size=6).hexdigest()
        self._occurrences: Counter[tuple[str, str]] = Counter()
        self._conversations = 0

    def messages(self, data: object) -> Iterator[Message]:
        """One message, or each turn of a conversation of the form `{"messages": [...]}`."""
        record = Record(data)
        if (turns := record.named("messages")) is not None and "text" not in record.fields:
            yield from self._conversation(record, turns)
        else:
            yield self._message(record, self._source.thread, self._source.thread_name)

    def _conversation(self, record: Record, turns: object) -> Iterator[Message]:
        if not isinstance(turns, list):
            raise InvalidInput(f"messages must be a list, not {reprlib.repr(turns)}.")
        source = self._source
        source.ignored_fields.update(key for key in record.unknown if _plain(key) != "messages")
        self._conversations += 1
        # A line's own id is often just a row number, so it counts only within its file.
        number = record.label("id") or self._conversations
        thread = record.label("thread") or f"{source.thread}#{number}"
        name = record.label("thread_name") or record.label("thread") or f"{source.thread_name} {number}"
        time, metadata = self._time(record, "time"), _metadata(record)
        for place, data in enumerate(turns, 1):
            try:
                turn = Record(data)
                role = str(turn.named("role")).lower()
                if role in ("system", "developer", "tool", "function"):
                    source.skipped["tool" if role in ("tool", "function") else "system"] += 1
                    continue
                if turn.named("toolcalls") or turn.named("functioncall"):
                    turn.fields.setdefault("text", None)
                yield self._message(turn, thread, name, time, metadata)
            except InvalidInput as error:
                raise type(error)(f"Message {place}: {error}") from None

    def _message(
        self,
        record: Record,
        thread: str,
        thread_name: str | None,
        time: datetime | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Message:
        if "text" not in record.fields:
            raise InvalidInput(
                f"No text among the fields {reprlib.repr(list(record.data))}. Put it in a field named text or content."
            )
        self._source.ignored_fields.update(record.unknown)
        if own_thread := record.label("thread"):
            thread, thread_name = own_thread, None
        author, author_id = _author(record)
        own_time = self._time(record, "time")
        return Message(
            _text(record.fields["text"]),
            id=record.label("id") or self._id_from_position(thread, own_time, author),
            author=author,
            author_id=author_id,
            time=own_time or time,
            edited_at=self._time(record, "edited_at"),
            thread=thread,
            thread_name=record.label("thread_name") or thread_name,
            reply_to=record.label("reply_to"),
            metadata={**(metadata or {}), **_metadata(record)} or None,
        )

    def _time(self, record: Record, field: str) -> datetime | None:
        if (value := record.label(field)) is None:
            return None
        if field == "time" and _CLOCK_ALONE.match(value) and (day := record.named("date")):
            value = f"{day} {value}"
        return parse_time(value, self._source.date_order)

    def _id_from_position(self, thread: str, time: datetime | None, author: str | None) -> str:
        """Time and author hold in any export of a thread. A row number means something only in its own file."""
        anchor = self._file if time is None else f"{time.isoformat()}/{author or ''}"
        self._occurrences[thread, anchor] += 1
        return f"{anchor}/{self._occurrences[thread, anchor]}"


def _string(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"{what} must be a string or a number, not {reprlib.repr(value)}.")
    # A table with gaps turns the id 7 into 7.0 on its way through a data frame.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _text(value: object) -> str:
    """Of a list of parts, those that are text."""
    if not isinstance(value, list):
        return "" if value is None else _string(value, "text")
    parts = [Record(part).named("text") if isinstance(part, Mapping) else part for part in value]
    return "\n".join(_string(part, "A part of the text") for part in parts if part is not None)


def _author(record: Record) -> tuple[str | None, str | None]:
    author_id = record.label("author_id")
    if isinstance(person := record.fields.get("author"), Mapping):
        record = Record(person)
        author_id = author_id or record.label("id")
    author = record.label("author")
    return "user" if author and author.lower() in ("user", "human") else author, author_id


def _metadata(record: Record) -> dict[str, Any]:
    metadata = record.fields.get("metadata") or {}
    if not isinstance(metadata, Mapping):
        raise InvalidInput(f"metadata must be an object, not {reprlib.repr(metadata)}.")
    return {"url": url, **metadata} if (url := record.label("url")) else dict(metadata)
