"""What a purge takes with it, and what it keeps out of later imports.

A chat message is blocked by its id. The text of a mirrored file, such as a document, moves about from one import to
the next, so a purge blocks each of its lines instead, wherever in that file they turn up.
"""

import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby, zip_longest

from .._db.log import Log
from .._db.records import Records
from .._db.tombstones import Identity
from .._values.atoms import Revision

_MESSAGES_AT_ONCE = 256
_FENCE = re.compile(r"(?:```|~~~)[a-z]{0,12}")


def doomed(log: Log, roots: Iterable[int]) -> list[Revision]:
    """Every revision of these atoms, of their messages' other passages, and of all that cites or saw any of them.

    They come without their texts.
    """
    records = Records(log.db, log.policy_id)
    found: list[Revision] = []
    frontier = set(roots)
    atoms, viewers = set(frontier), set[int]()
    while frontier:
        rows = log.outlines(seq for _, seq in log.seqs_of(frontier))
        found += rows
        new_viewers = {record for _, record in records.viewing(row.seq for row in rows)} - viewers
        viewers |= new_viewers
        reached = {root for _, _, root in records.outputs(new_viewers)}
        reached.update(log.ever_citing(frontier))
        reached.update(row.root for row in log.passages({row.message for row in rows if row.message is not None}))
        frontier = reached - atoms
        atoms |= frontier
    return sorted(found)


def spanning(log: Log, messages: Sequence[int], text: str) -> Iterator[int]:
    """Yields the long messages that have ever held the text, even across the cut between two passages."""
    for start in range(0, len(messages), _MESSAGES_AT_ONCE):
        some = messages[start : start + _MESSAGES_AT_ONCE]
        rows = sorted(log.passages(some), key=lambda row: (row.message, row.seq))
        for message, revisions in groupby(rows, lambda row: row.message or 0):
            if any(text in version for version in _versions(list(revisions))):
                yield message


def _versions(rows: Sequence[Revision]) -> Iterator[str]:
    """Yields each text that a message has had, given the revisions of its passages in the order of the log.

    An edit revises passages in ascending order, so a new version starts where the passage number stops rising.
    """
    passages: dict[int, str] = {}
    for row, following in zip_longest(rows, rows[1:]):
        passages[row.part or 0] = "" if "surplus" in row.extra else row.text
        if following is None or (following.part or 0) <= (row.part or 0):
            yield "".join(passages[part] for part in sorted(passages))


def is_mirrored(metadata_json: str | None) -> bool:
    return bool(metadata_json and '"mirrored"' in metadata_json and json.loads(metadata_json).get("mirrored") is True)


def _name(thread: str, line: str) -> Identity | None:
    """The identity under which a line is blocked. None for a code fence, or a line with no letter or digit."""
    says_something = any(map(str.isalnum, line)) and not _FENCE.fullmatch(line.strip())
    return (thread, "\n" + "".join(line.split())) if says_something else None


def line_names(thread: str, text: str) -> set[Identity]:
    return {name for line in text.split("\n") if (name := _name(thread, line))}


def blocked_by_purge(log: Log, rows: Sequence[Revision]) -> set[Identity]:
    """What needs a tombstone when these revisions are purged: the ids of messages, and the lines of mirrored files."""
    messages = [row for row in rows if row.message_id]
    mirrored = {row.seq for row in messages if is_mirrored(row.metadata)}
    names = {(row.thread, row.message_id) for row in messages if row.seq not in mirrored}
    # The cut between two passages may split a line, so each version of a message is put together first.
    texts = sorted(log.rows(mirrored) if mirrored else (), key=lambda row: (row.message_root, row.seq))
    for _, group in groupby(texts, lambda row: row.message_root):
        revisions = list(group)
        names.update(*(line_names(revisions[0].thread, version) for version in _versions(revisions)))
    return names


def without_lines(thread: str, text: str, metadata_json: str, blocked: Container[Identity | None]) -> str:
    """The text without its blocked lines. Empty when it had some, and nothing but its heading would be left."""
    lines = text.split("\n")
    heading = lines[:1] if json.loads(metadata_json).get("heading") == lines[0] and len(lines) > 1 else []
    body = [line for line in lines[len(heading) :] if _name(thread, line) not in blocked]
    if len(heading) + len(body) == len(lines):
        return text
    return "\n".join(heading + body) if any(_name(thread, line) for line in body) else ""
