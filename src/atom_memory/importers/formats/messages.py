"""Plain messages, from JSONL, JSON or CSV records."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from atom_memory import InvalidInput, Message

from ..fields import TEXT_NAMES, fields_of, has_messages
from ..files import File
from ..recognising import Candidate, Format, Unrecognised
from ..state import ImportState
from ..times import Times

Records = Callable[[], Iterable[tuple[str, Any]]]
_UNSPOKEN = ("system", "developer", "tool", "function")


def _read_json(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    if not has_messages(candidate.keys):
        raise Unrecognised(f"{candidate.file.label} has no messages: no record has a field named {TEXT_NAMES}.")
    return read_records(candidate.file, candidate.json.records, state)


def read_records(file: File, records: Records, state: ImportState) -> Iterator[Message]:
    """`records` may be called twice: a date such as 01/02/2025 is settled by looking at all the others."""
    times = Times(state.zone, state.date_order, lambda: (_time(fields) for _, fields in _flat(file, records)))
    occurrences: Counter[tuple[str, str]] = Counter()
    for state.place, fields in _flat(file, records):
        state.ignored_fields.update(dict.fromkeys(fields["ignored"]))
        try:
            role = _label(fields, "role").lower()
            if role in _UNSPOKEN:
                state.skip("system or tool message")
                continue
            author, author_id = _author(fields)
            time, thread = times.parse(_time(fields)), _label(fields, "thread") or state.thread or ""
            if not (id := _label(fields, "id")):
                # An undated row is known by its number. Several files may name one thread, so the path is added.
                position = f"{times.stamp} {author}" if time else str(file.path) if fields.get("thread") else ""
                occurrences[thread, position] += 1
                id = f"{position} #{occurrences[thread, position]}".lstrip()
            text, edited_at = _text(fields["text"]), times.parse(fields.get("edited_at") or None)
            identity = hash((thread or file.path, id))
            if state.texts.setdefault(identity, hash(text)) != hash(text) and edited_at is None:
                raise InvalidInput(
                    f"an earlier message of this thread has the id {id!r} too. Give it another, or an edited_at."
                )
            yield Message(
                text,
                id=id,
                author="user" if author.lower() == role and role in ("human", "user") else author,
                author_id=author_id,
                time=time,
                edited_at=edited_at,
                thread=thread or str(file.path),
                thread_name=_label(fields, "thread_name") or ("" if thread else file.path.name),
                reply_to=_label(fields, "reply_to"),
                metadata=_metadata(fields),
            )
        except InvalidInput as error:
            raise type(error)(f"{state.place}: {error}") from None


def _flat(file: File, records: Records) -> Iterator[tuple[str, dict[str, Any]]]:
    """A record with `messages` is a conversation, as in OpenAI's files."""
    for number, (place, record) in enumerate(records(), 1):
        fields = _fields(place, record)
        if "text" in fields and not isinstance(fields.get("messages"), list):
            yield place, fields
            continue
        if not isinstance(fields.get("messages"), list):
            raise InvalidInput(f"{place}: there is no field named {TEXT_NAMES}, and no list of messages.")
        conversation = {
            "thread": fields.get("thread") or f"{file.path}#{fields.get('id') or number}",
            "thread_name": fields.get("thread_name") or fields.get("thread") or f"{file.path.name} #{number}",
            "time": _time(fields),
            "metadata": fields.get("metadata"),
        }
        for inner in fields["messages"]:
            own = {name: value for name, value in _fields(place, inner).items() if value is not None}
            yield place, {"text": None, **conversation, **own}


def _fields(place: str, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InvalidInput(f"{place}: a message must be an object with a field named {TEXT_NAMES}.")
    return fields_of(record)


def _text(value: Any) -> str:
    if isinstance(value, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in value)
        return "\n".join(part for part in parts if isinstance(part, str))
    if isinstance(value, dict | bool):
        raise InvalidInput("the text must be a string or a list of parts.")
    return "" if value is None else str(value)


def _label(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, dict | list):
        raise InvalidInput(f"{name} must be a string or a number.")
    if isinstance(value, float) and value % 1 == 0:
        value = int(value)
    return "" if value is None else str(value).strip()


def _author(fields: dict[str, Any]) -> tuple[str, str]:
    if isinstance(fields.get("author"), dict):
        person = fields_of(fields["author"])
        return _label(person, "author"), _label(person, "id") or _label(fields, "author_id")
    return _label(fields, "author"), _label(fields, "author_id")


def _time(fields: dict[str, Any]) -> Any:
    """Spreadsheets keep the day and the time of day in two columns."""
    day, time = fields.get("date"), fields.get("time")
    is_time_of_day = isinstance(time, str) and len(time.strip()) <= len("10:30:00.000 AM") and ":" in time[:6]
    return f"{day} {time}" if day and is_time_of_day else time if time is not None else day


def _metadata(fields: dict[str, Any]) -> dict[str, Any]:
    metadata = fields.get("metadata") or {}
    if isinstance(metadata, str):
        try:
            metadata = json.loads(metadata)
        except (ValueError, RecursionError):
            raise InvalidInput("metadata must be a JSON object.") from None
    if not isinstance(metadata, dict):
        raise InvalidInput("metadata must be a JSON object.")
    return {**metadata, "url": fields["url"]} if fields.get("url") else metadata


FORMAT = Format("messages", lambda candidate: candidate.is_json, _read_json)
