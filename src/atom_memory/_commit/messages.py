"""Stages chat messages: new ones are added, edited ones revised, and known ones left alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from .._model.changes import Message
from .._model.checks import check_count, check_label, check_name, check_string, to_json
from .._model.errors import InvalidInput
from .._model.revision import ACTIVE, PLAIN, RETIRED, Revision, StoredLink
from .._model.settings import Limits
from .._model.times import Calendar
from .._storage.tombstones import blocked
from .intents import check_values, digest_of
from .stage import Stage

if TYPE_CHECKING:
    from semantic_text_splitter import TextSplitter

PASSAGE_CHARACTERS = 800
REPLY_ROLE = "reply_to"
_SHARED = ("time", "utc_offset", "author", "author_id", "thread_name", "metadata")
Identity = tuple[str, str]  # thread and id


class Incoming(NamedTuple):
    text: str
    identity: Identity
    links: Sequence[tuple[str, str]]  # role and id
    values: dict[str, Any]
    deleted: bool


def check_message(message: object, limits: Limits, calendar: Calendar) -> Incoming:
    if not isinstance(message, Message):
        raise InvalidInput(f"ingest takes Message values, not {type(message).__name__}.")
    text = check_string(message.text, "text", limits.message_bytes)
    values = check_values(message, limits, calendar)
    values["message_id"] = _id(message.id, "id")
    if message.edited_at is not None:
        values["edited"] = calendar.encode(message.edited_at, "edited_at")[0]
    links = [(REPLY_ROLE, reply_to)] if (reply_to := _id(message.reply_to, "reply_to")) else []
    if message.links is not None:
        if not isinstance(message.links, Mapping):
            raise InvalidInput("A message's links are a mapping from role to the id of a message in its thread.")
        check_count(len(message.links), "The number of links", 0, limits.links)
        links += [(check_name(role, "A link's role"), _id(id, "A link's id")) for role, id in message.links.items()]
    identity = (values.get("thread", ""), values["message_id"])
    return Incoming("" if message.deleted else text, identity, links or (), values, bool(message.deleted))


def _id(value: object, what: str) -> str:
    return check_label(str(value) if type(value) is int else value, what)


@cache
def _splitter() -> "TextSplitter":
    from semantic_text_splitter import TextSplitter

    return TextSplitter(PASSAGE_CHARACTERS, trim=False)


def passages_of(text: str) -> list[str]:
    """They join to the whole text, and none is blank."""
    if len(text) <= PASSAGE_CHARACTERS:
        return [text]
    pieces: list[list[str]] = [[]]
    has_text = False
    for chunk in _splitter().chunks(text):
        if has_text and not chunk.isspace():
            pieces.append([])
        pieces[-1].append(chunk)
        has_text = has_text or not chunk.isspace()
    return ["".join(piece) for piece in pieces]


def stage_messages(stage: Stage, messages: Sequence[Incoming]) -> Counter[str]:
    """Counts each message as added, revised, deleted or unchanged, or under the reason why it was skipped."""
    known = _stored(stage, messages)
    snapshot = stage.snapshot
    purged = blocked(snapshot.log.db, snapshot.policy, [m.identity for m in messages if m.identity[1]])
    outcomes: Counter[str] = Counter()
    linking = []
    for message in messages:
        rows = known.setdefault(message.identity, []) if message.identity[1] else []
        if message.deleted and rows:
            outcome = _update(stage, message, rows)
        elif not message.text or message.text.isspace():
            outcome = "empty"
        elif message.identity in purged:
            outcome = "purged"
        elif rows:
            outcome = _update(stage, message, rows)
        else:
            outcome = "added"
            _stage_passages(stage, message, {}, rows)
            if message.links:
                linking.append((rows[0].root, message))
        outcomes[outcome] += 1

    # Last of all, since an export that runs from new to old has the reply first.
    for root, message in linking:
        targets = [(role, known.get((message.identity[0], id))) for role, id in message.links]
        links = [StoredLink(role, rows[0].root, None, PLAIN) for role, rows in targets if rows and rows[0].root != root]
        if links and (head := snapshot.head(root)) is not None:
            snapshot.stage(head._replace(links_json=to_json(links)))
    return outcomes


def _stored(stage: Stage, messages: Sequence[Incoming]) -> dict[Identity, list[Revision]]:
    """Every revision of the messages that these are or link to, in order."""
    threads: dict[str, set[str]] = {}
    for message in messages:
        thread, id = message.identity
        threads.setdefault(thread, set()).add(id)
        if message.links:
            threads[thread].update(target for _, target in message.links)
    known: dict[Identity, list[Revision]] = {}
    for thread, ids in threads.items():
        for row in sorted(stage.base.log.of_messages(thread, ids)):
            known.setdefault((thread, row.message_id), []).append(row)
    return known


def _update(stage: Stage, message: Incoming, rows: list[Revision]) -> str:
    heads = {head.part or 0: head for head in stage.snapshot.heads({row.root for row in rows}).values()}
    if any(head.state != ACTIVE and "surplus" not in head.extra for head in heads.values()):
        return "retired"
    edited = message.values.get("edited")
    last_edit = max((row.edited for row in rows if row.edited is not None), default=None)
    is_newer = edited is not None and (last_edit is None or edited > last_edit)
    is_older = last_edit is not None and (edited is None or edited < last_edit)
    digest = digest_of(message.text)
    if is_older or (not is_newer and any(row.digest == digest for row in rows)):
        return "unchanged"
    if message.text == "".join(heads[part].text for part in sorted(heads) if heads[part].state == ACTIVE):
        if is_newer:
            rows.append(_note_edit(stage, heads[0], message.values["edited"]))
        return "unchanged"
    _stage_passages(stage, message, heads, rows)
    return "deleted" if message.deleted else "revised"


def _note_edit(stage: Stage, head: Revision, edited: int) -> Revision:
    """An edit that changed no text is no revision. Unrecorded, it would seem new at every import, and undo changes."""
    head = head._replace(edited=edited)
    if head.seq < stage.base.position:
        stage.edits[head.seq] = edited
    else:
        stage.snapshot.stage(head)
    return head


def _stage_passages(stage: Stage, message: Incoming, heads: dict[int, Revision], rows: list[Revision]) -> None:
    """Appends the new revisions to `rows`. The first passage always gets one, since it holds the message's digest."""
    passages = [] if message.deleted else passages_of(message.text)
    values = {**message.values, "digest": digest_of(message.text) if message.identity[1] else None}
    if len(passages) > 1:
        values["message"] = heads[0].root if heads else stage.snapshot.end
    for part, text in enumerate(passages):
        values["text"], values["part"] = text, part
        if part not in heads:
            shared = {name: getattr(heads[0], name) for name in _SHARED} if heads else {"time": stage.now}
            rows.append(stage.create({**shared, **values}))
        elif part == 0 or (heads[part].text, heads[part].state) != (text, ACTIVE):
            rows.append(stage.revise(heads[part], {**values, "cites_json": None, "extra_json": None}))
    for part, head in heads.items():
        if part >= len(passages) and head.state == ACTIVE:
            surplus = {"state": RETIRED, "edited": values.get("edited"), "extra_json": to_json({"surplus": True})}
            rows.append(stage.revise(head, surplus))
