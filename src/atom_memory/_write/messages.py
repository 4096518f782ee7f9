"""Stages chat messages: new ones are added, edited ones revised, and known ones left alone."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

from .._db.tombstones import Identity, blocked
from .._rules import standing
from .._rules.forgetting import is_mirrored, line_names, without_lines
from .._values.atoms import LABELS, LinkKind, Revision, State, StoredLink
from .._values.checks import Calendar, check_count, check_label, check_name, check_string, to_json
from .._values.errors import InvalidInput
from .._values.passages import PASSAGE_CHARACTERS, passages_of
from .._values.settings import Limits
from .changes import check_values, digest_of
from .commit import Stage

REPLY_ROLE = "reply_to"
# When an edit adds a passage, it takes these fields from the first passage. The thread comes from the message.
_SHARED = ("time", "utc_offset", "metadata", *(label for label in LABELS if label != "thread"))


@dataclass(frozen=True, slots=True)
class Message:
    """A chat message. `thread` and `id` identify it.

    `reply_to`, and each value of `links` under its role, is the id of a message in the same thread. One that is not
    there when this message is added gives no link.

    `deleted` says that it is gone where it came from. That retires it until it is ingested with other text or a newer
    `edited_at`.
    `former_id` is an id that earlier imports knew it by. If that was purged, this stays away too.
    """

    text: str
    id: str | None = None
    author: str | None = None
    author_id: str | None = None
    time: datetime | None = None
    edited_at: datetime | None = None
    thread: str | None = None
    thread_name: str | None = None
    reply_to: str | None = None
    metadata: Mapping[str, Any] | None = None
    links: Mapping[str, str] | None = None
    deleted: bool = False
    former_id: str | None = None


class Incoming(NamedTuple):
    """A checked message. `passages` are cut before the write lock is taken, by `with_passages`."""

    text: str
    identity: Identity
    links: Sequence[tuple[str, str]]  # role and id
    values: dict[str, Any]
    deleted: bool
    former_id: str
    passages: Sequence[str] = ()


def with_passages(message: Incoming) -> Incoming:
    return message._replace(passages=passages_of(message.text)) if len(message.text) > PASSAGE_CHARACTERS else message


class Known:
    """What is stored or staged for one message."""

    __slots__ = ("active", "digests", "heads", "hidden", "last_edit")

    def __init__(self) -> None:
        self.heads: dict[int, Revision] = {}  # by the passage's number
        self.active: set[int] = set()
        self.hidden: set[int] = set()  # retired or superseded by a caller, and not by an edit at the source
        self.digests: set[int | None] = set()
        self.last_edit: int | None = None

    def note(self, row: Revision) -> None:
        """Takes in one revision of a passage. Each passage's revisions must come in the order of the log."""
        part = row.part or 0
        self.heads[part] = row
        self.digests.add(row.digest)
        if row.edited is not None:
            self.last_edit = row.edited if self.last_edit is None else max(row.edited, self.last_edit)
        self.active.discard(part)
        self.hidden.discard(part)
        if standing.is_active(row):
            self.active.add(part)
        elif "surplus" not in row.extra:
            self.hidden.add(part)

    @property
    def text(self) -> str:
        return "".join(self.heads[part].text for part in sorted(self.active))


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
    former_id = "" if message.former_id is None else _id(message.former_id, "former_id")
    return Incoming("" if message.deleted else text, identity, links or (), values, bool(message.deleted), former_id)


def _id(value: object, what: str) -> str:
    return check_label(str(value) if type(value) is int else value, what)


def stage_messages(stage: Stage, messages: Sequence[Incoming]) -> Counter[str]:
    """Counts each message as added, revised, deleted or unchanged, or under the reason why it was skipped."""
    stored, purged = _stored(stage, messages), _purged(stage, messages)
    outcomes: Counter[str] = Counter()
    linking, nothing = [], Known()
    added: dict[Identity, range] = {}  # the seqs of each new message, of which few are looked at again

    def find(identity: Identity) -> Known:
        if identity in added:
            stored[identity] = Known()
            for row in stage.snapshot.rows(added.pop(identity)).values():
                stored[identity].note(row)
        return stored.get(identity, nothing)

    for message in messages:
        known = find(message.identity)
        if message.deleted and known.heads:
            outcome = _delete(stage, message, known)
        elif not message.text or message.text.isspace():
            outcome = "empty"
        elif (unpurged := _unpurged(message, known, purged) if purged else message) is None:
            outcome = "purged"
            # The passage now holds nothing but purged lines, so what was stored for it has left the file.
            if known.active and is_mirrored(message.values.get("metadata")):
                _stage_passages(stage, message, [], known)
        elif known.heads:
            outcome = _edit(stage, unpurged, known)
        else:
            outcome = "added"
            seqs = _add(stage, unpurged)
            if message.identity[1]:
                added[message.identity] = seqs
            if message.links:
                linking.append((seqs.start, message))
        outcomes[outcome] += 1
    # Links are made last, since an export that runs from new to old has a reply before the message that it answers.
    for root, message in linking:
        targets = [(role, find((message.identity[0], id))) for role, id in message.links]
        roots = [(role, target.heads[0].root) for role, target in targets if target.heads]
        links = [StoredLink(role, target, None, LinkKind.PLAIN) for role, target in roots if target != root]
        if links and (head := stage.snapshot.head(root)) is not None:
            stage.snapshot.stage(head._replace(links_json=to_json(links)))
    return outcomes


def _stored(stage: Stage, messages: Sequence[Incoming]) -> dict[Identity, Known]:
    """Fetches what is stored for these messages, and for those that they link to."""
    threads: dict[str, set[str]] = {}
    for message in messages:
        thread, id = message.identity
        threads.setdefault(thread, set()).add(id)
        if message.links:
            threads[thread].update(target for _, target in message.links)
    rows = [row for thread, ids in threads.items() for row in sorted(stage.base.log.of_messages(thread, ids))]
    stored: dict[Identity, Known] = defaultdict(Known)
    for row in rows:
        stored[row.thread, row.message_id].note(row)
    # A revision by hand may have moved a passage to another thread, where the look-up above does not see it.
    heads = stage.snapshot.heads({row.root for row in rows})
    for known in stored.values():
        for last in list(known.heads.values()):
            if heads.get(last.root, last).seq != last.seq:
                known.note(heads[last.root])
    # A later passage that was moved here by hand is not the message of this thread.
    return {identity: known for identity, known in stored.items() if 0 in known.heads}


def _purged(stage: Stage, messages: Sequence[Incoming]) -> set[Identity]:
    """The ids and lines of these messages that a purge has blocked."""
    snapshot, names = stage.snapshot, set[Identity]()
    for message in messages if snapshot.policy.purges else ():
        thread, id = message.identity
        names.update((thread, name) for name in (id, message.former_id) if name)
        if is_mirrored(message.values.get("metadata")):
            names |= line_names(thread, message.text)
    purged = blocked(snapshot.log.db, snapshot.policy, names)
    # Format version 1 blocked part of a mirrored file by its place, which is now its `former_id`. We swap such a
    # tombstone for one on each line that stands in that place now.
    for message in messages if purged else ():
        thread = message.identity[0]
        if (thread, message.former_id) in purged and is_mirrored(message.values.get("metadata")):
            stage.unblocking.add((thread, message.former_id))
            stage.blocking |= line_names(thread, message.text)
    return purged | stage.blocking


def _unpurged(message: Incoming, known: Known, purged: set[Identity]) -> Incoming | None:
    """Returns the message without its purged lines, or None when none of it may be stored."""
    thread = message.identity[0]
    if message.identity in purged or (thread, message.former_id) in purged:
        return None
    if not is_mirrored(metadata := message.values.get("metadata")):
        return message
    # A line that this passage has already is its own, even if a purged passage had the same.
    lines = (line_names(thread, message.text) & purged) - line_names(thread, known.text)
    if (text := without_lines(thread, message.text, metadata or "", lines)) == message.text:
        return message
    return with_passages(message._replace(text=text, passages=())) if text else None


def _columns(message: Incoming) -> dict[str, Any]:
    return {**message.values, "digest": digest_of(message.text) if message.identity[1] else None}


def _add(stage: Stage, message: Incoming) -> range:
    """Stages a new message, and returns the seqs of its passages."""
    first, values, passages = stage.snapshot.end, _columns(message), message.passages or (message.text,)
    values.setdefault("time", stage.now)
    if len(passages) > 1:
        values["message"] = first
    for part, text in enumerate(passages):
        values["part"], values["text"] = part, text
        stage.create(values)
    return range(first, first + len(passages))


def _delete(stage: Stage, message: Incoming, known: Known) -> str:
    """Retires a message that was deleted at its source, unless the deletion is dated before the last edit."""
    edited = message.values.get("edited")
    if not known.active:
        return "retired" if known.hidden else "unchanged"
    if edited is not None and known.last_edit is not None and edited < known.last_edit:
        return "unchanged"
    _stage_passages(stage, message, [], known)
    return "deleted"


def _edit(stage: Stage, message: Incoming, known: Known) -> str:
    if known.hidden and not known.active:
        return "retired"
    edited, last_edit = message.values.get("edited"), known.last_edit
    is_newer = edited is not None and (last_edit is None or edited > last_edit)
    is_older = last_edit is not None and (edited is None or edited < last_edit)
    if is_older or (not is_newer and digest_of(message.text) in known.digests):
        return "unchanged"
    text, passages = message.text, message.passages or [message.text]
    if known.hidden:
        text = _without_hidden(text, known)
        passages = passages_of(text) if text.strip() else []
    if text == known.text:
        if is_newer:
            _note_edit(stage, known, message.values["edited"])
        return "unchanged"
    _stage_passages(stage, message, passages, known)
    return "revised"


def _without_hidden(text: str, known: Known) -> str:
    """A passage that somebody hid stays out of an edited message, wherever in it the same words now stand."""
    pieces, start = [], 0
    for part in sorted(known.hidden):
        hidden = known.heads[part].text
        for form in (hidden, hidden.strip()):
            if (at := text.find(form, start)) >= 0:
                pieces.append(text[start:at])
                start = at + len(form)
                break
    return "".join([*pieces, text[start:]])


def _note_edit(stage: Stage, known: Known, edited: int) -> None:
    """Records the time of an edit that changed no text, without a new revision.

    Otherwise the edit would seem new at every import, and would undo any change made here since.
    """
    known.note(head := known.heads[0]._replace(edited=edited))
    if head.seq < stage.base.position:
        stage.edits[head.seq] = edited
    else:
        stage.snapshot.stage(head)


def _stage_passages(stage: Stage, message: Incoming, passages: Sequence[str], known: Known) -> None:
    """Stages the passages that are new or changed, and retires those that the message no longer has.

    The first one given gets a revision even if its text is the same, to hold the new digest of the whole message.
    """
    heads, surplus = known.heads, set(known.active)
    values, shared = _columns(message), {name: getattr(heads[0], name) for name in _SHARED}
    if len(passages) > 1:
        values["message"] = heads[0].root
    parts = (part for part in count() if part not in known.hidden)
    for number, (text, part) in enumerate(zip(passages, parts, strict=False)):
        values["text"], values["part"] = text, part
        surplus.discard(part)
        if part not in heads:
            known.note(stage.create({**shared, **values}))
        elif number == 0 or heads[part].text != text or part not in known.active:
            known.note(stage.revise(heads[part], {**values, "cites_json": None, "extra_json": None}))
    for part in sorted(surplus):
        retired = {"state": State.RETIRED, "edited": values.get("edited"), "extra_json": to_json({"surplus": True})}
        known.note(stage.revise(heads[part], retired))
