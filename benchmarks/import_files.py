"""Writes made-up files of any size in each format that can be imported."""

from __future__ import annotations

import json
import random
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

_START = datetime(2020, 1, 1, tzinfo=UTC)
_TURNS = 40


class Said(NamedTuple):
    id: str
    role: str
    time: datetime
    text: str


def messages(sentences: Sequence[str], count: int, answer_sentences: int = 2) -> Iterator[Said]:
    chance = random.Random(0)
    for n in range(count):
        text = " ".join(chance.choices(sentences, k=answer_sentences if n % 2 else 2))
        yield Said(f"{chance.getrandbits(128):032x}", ("user", "assistant")[n % 2], _START + timedelta(minutes=n), text)


def _groups(said: Iterator[Said], size: int = _TURNS) -> Iterator[list[Said]]:
    while group := list(islice(said, size)):
        yield group


def _write(path: Path, pieces: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(pieces)
    return path


def _array(records: Iterable[Any], before: str = "", after: str = "") -> Iterator[str]:
    yield f"{before}["
    yield from (", " * bool(n) + json.dumps(record) for n, record in enumerate(records))
    yield f"]{after}"


def _plain(message: Said) -> dict[str, str]:
    return {"id": message.id, "author": message.role, "time": message.time.isoformat(), "text": message.text}


def _jsonl(folder: Path, said: Iterator[Said]) -> Path:
    return _write(folder / "chat.jsonl", (json.dumps(_plain(message)) + "\n" for message in said))


def _json(folder: Path, said: Iterator[Said]) -> Path:
    return _write(folder / "chat.json", _array(map(_plain, said)))


def _csv(folder: Path, said: Iterator[Said]) -> Path:
    rows = ('{},{:%Y/%m/%d %H:%M},"{}"\n'.format(m.role, m.time, m.text.replace('"', '""')) for m in said)
    return _write(folder / "chat.csv", (piece for pieces in (["author,time,text\n"], rows) for piece in pieces))


def _markdown(folder: Path, said: Iterator[Said]) -> Path:
    for n, group in enumerate(_groups(said)):
        _write(folder / f"{n}.md", (f"## {message.id[:8]}\n\n{message.text}\n\n" for message in group))
    return folder


def _chatgpt(folder: Path, said: Iterator[Said]) -> Path:
    def conversation(turns: list[Said]) -> dict[str, Any]:
        mapping = {}
        for parent, turn in zip([None, *(turn.id for turn in turns)], turns, strict=False):
            message = {
                "id": turn.id,
                "author": {"role": turn.role, "name": None, "metadata": {}},
                "create_time": turn.time.timestamp(),
                "content": {"content_type": "text", "parts": [turn.text]},
                "status": "finished_successfully",
                "weight": 1.0,
                "metadata": {"request_id": turn.id, "citations": [], "finish_details": {"type": "stop"}},
                "recipient": "all",
            }
            mapping[turn.id] = {"id": turn.id, "message": message, "parent": parent, "children": []}
        return {"id": turns[0].id, "title": turns[0].text[:30], "mapping": mapping, "current_node": turns[-1].id}

    return _write(folder / "conversations.json", _array(map(conversation, _groups(said))))


def _claude(folder: Path, said: Iterator[Said]) -> Path:
    def turn(m: Said) -> dict[str, Any]:
        return {"uuid": m.id, "sender": m.role, "created_at": m.time.isoformat(), "content": [{"text": m.text}]}

    conversations = ({"uuid": turns[0].id, "chat_messages": list(map(turn, turns))} for turns in _groups(said))
    return _write(folder / "conversations.json", _array(conversations))


def _slack(folder: Path, said: Iterator[Said]) -> Path:
    with zipfile.ZipFile(folder / "slack.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("channels.json", json.dumps([{"id": "C1", "name": "general"}]))
        for n, day in enumerate(_groups(said)):
            posts = [
                {"type": "message", "user": m.role, "ts": f"{m.time.timestamp():.6f}", "text": m.text} for m in day
            ]
            archive.writestr(f"general/{_START + timedelta(days=n):%Y-%m-%d}.json", json.dumps(posts))
    return folder / "slack.zip"


def _discord(folder: Path, said: Iterator[Said]) -> Path:
    posts = ({"id": m.id, "timestamp": m.time.isoformat(), "content": m.text, "author": {"name": m.role}} for m in said)
    return _write(folder / "channel.json", _array(posts, '{"channel": {"id": "1"}, "messages": ', "}"))


def _line(folder: Path, said: Iterator[Said]) -> Path:
    def lines() -> Iterator[str]:
        yield "[LINE] Chat history with assistant\n"
        for day in _groups(said, 24 * 60):
            yield f"\n{day[0].time:%Y/%m/%d}({'月火水木金土日'[day[0].time.weekday()]})\n"
            yield from ("{:%H:%M}\t{}\t{}\n".format(m.time, m.role, m.text.replace('"', "")) for m in day)

    return _write(folder / "talk.txt", lines())


def _knowledge_graph(folder: Path, said: Iterator[Said]) -> Path:
    entities = (
        {"type": "entity", "name": first.id[:12], "entityType": "topic", "observations": [m.text for m in rest]}
        for first, *rest in _groups(said, 10)
    )
    return _write(folder / "memory.jsonl", (json.dumps(entity) + "\n" for entity in entities))


def _mem0(folder: Path, said: Iterator[Said]) -> Path:
    records = ({"id": m.id, "memory": m.text, "user_id": "user", "created_at": m.time.isoformat()} for m in said)
    return _write(folder / "mem0.json", _array(records, '{"results": ', "}"))


WRITERS: dict[str, Callable[[Path, Iterator[Said]], Path]] = {
    "JSONL": _jsonl,
    "JSON": _json,
    "CSV": _csv,
    "Markdown": _markdown,
    "ChatGPT": _chatgpt,
    "Claude": _claude,
    "Slack": _slack,
    "Discord": _discord,
    "LINE": _line,
    "MCP memory": _knowledge_graph,
    "mem0": _mem0,
}
