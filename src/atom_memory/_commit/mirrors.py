"""Keeps purged text out of later imports.

A chat message is blocked by its id. The text of a mirrored file, such as a document, moves about from one import to
the next, so a purge blocks each of its lines instead, wherever in that file they turn up.
"""

import json
from collections.abc import Container

from .._model.revision import Revision
from .._storage.tombstones import Identity


def is_mirrored(metadata_json: str | None) -> bool:
    return bool(metadata_json and '"mirrored"' in metadata_json and json.loads(metadata_json).get("mirrored") is True)


def _name(thread: str, line: str) -> Identity | None:
    """A line with no letter or digit, such as a rule, says nothing and is never blocked."""
    return (thread, "\n" + "".join(line.split())) if any(map(str.isalnum, line)) else None


def line_names(thread: str, text: str) -> set[Identity]:
    return {name for line in text.split("\n") if (name := _name(thread, line))}


def blocked_by_purge(row: Revision) -> set[Identity]:
    if not row.message_id:
        return set()
    return line_names(row.thread, row.text) if is_mirrored(row.metadata) else {(row.thread, row.message_id)}


def without_lines(thread: str, text: str, metadata_json: str, blocked: Container[Identity | None]) -> str:
    """The text without its blocked lines. Empty when it had some, and nothing but its heading would be left."""
    lines = text.split("\n")
    heading = lines[:1] if json.loads(metadata_json).get("heading") == lines[0] and len(lines) > 1 else []
    body = [line for line in lines[len(heading) :] if _name(thread, line) not in blocked]
    if len(heading) + len(body) == len(lines):
        return text
    return "\n".join(heading + body) if any(_name(thread, line) for line in body) else ""
