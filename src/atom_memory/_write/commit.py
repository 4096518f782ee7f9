"""The one way into the log: changes are staged as revisions over a snapshot, and then committed together."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from .._db import records, tombstones
from .._db.blobs import Contents
from .._db.database import Transaction
from .._db.log import LogHead, Pointer, Snapshot, append_revisions, note_edit, save_policy, weight_of
from .._db.records import Records
from .._db.tombstones import Identity
from .._followers import FOLLOWERS
from .._rules import standing
from .._rules.lineage import as_historical, reach_of, verify, with_drafted
from .._rules.succession import retain
from .._values.atoms import (
    Cite,
    LinkKind,
    OriginCode,
    Revision,
    State,
    StoredCite,
    StoredLink,
    new_tag,
    new_uid,
    next_tag,
    next_uid,
)
from .._values.checks import to_json
from .._values.errors import (
    AccessDenied,
    IdempotencyConflict,
    InvalidInput,
    ReplayPurged,
    RevisionConflict,
    SuccessorConflict,
)
from .._values.inputs import Basis, InputToken
from .changes import Intent, LinkTarget

Actor = Literal["human", "input-adapter", "agent"]


class Producer(NamedTuple):
    """Who is writing. It comes from the connection, and never from a change."""

    subject: str
    actor: Actor
    origin: int


class Stage:
    """The revisions that are about to be committed. `base` is the policy without them, and `snapshot` with them."""

    def __init__(self, base: Snapshot, producer: Producer, now: tuple[int, int]) -> None:
        self.base = base
        self.snapshot = Snapshot(base.log.db, base.policy, base.position)
        self.producer = producer
        self.now, self.utc_offset = now
        self.changed: set[int] = set()
        self.edits: dict[int, int] = {}  # times of edits that changed no text, by seq
        self.blocking: set[Identity] = set()
        self.unblocking: set[Identity] = set()
        self.superseding: set[int] = set()
        self.witnesses: dict[int, InputToken] = {}  # by id: tokens of retires and supersedes, verified but not stored
        self.tokens: dict[int, InputToken] = {}  # by record
        self.outputs: dict[int, list[int]] = {}  # by record
        self._records: dict[int, int] = {}  # by token id
        self._uid = new_uid()

    def create(self, values: Mapping[str, Any], uid: int | None = None, tag: int | None = None) -> Revision:
        """`values` needs `text` and `time`."""
        seq = self.snapshot.end
        self._uid = next_uid(self._uid) if uid is None else uid
        tag = new_tag() if tag is None else tag
        row = Revision(seq, seq, self._uid, tag, self.now, self.producer.origin, self.producer.subject, **values)
        self.snapshot.stage(row)
        return row

    def revise(self, head: Revision, values: Mapping[str, Any], tag: int | None = None) -> Revision:
        """Whatever `values` does not mention carries over."""
        row = head._replace(
            **{
                "seq": self.snapshot.end,
                "tag": next_tag(head.tag) if tag is None else tag,
                "committed": self.now,
                "producer": self.producer.subject,
                "state": State.ACTIVE,
                "digest": None,
                **values,
            }
        )
        self.snapshot.stage(row)
        return row

    def record_for_next(self, token: InputToken) -> int:
        """Returns the id of the token's `InputRecord`: the seq of its first output, even from an earlier commit."""
        if token.id not in self._records:
            stored = Records(self.base.log.db, self.base.policy.id).of_token(token)
            self._records[token.id] = self.snapshot.end if stored is None else stored
        record = self._records[token.id]
        self.tokens[record] = token
        self.outputs.setdefault(record, []).append(self.snapshot.end)
        return record


def check_citations(snapshot: Snapshot, cites: Sequence[Cite], text: str, token: InputToken | None) -> list[StoredCite]:
    stored = []
    quoted = text.encode() if cites else b""
    for cite in cites:
        source = snapshot.require(cite.ref)
        if token is not None and not any((source.seq, basis) in token.inputs for basis in Basis):
            raise InvalidInput(f"{cite.ref} is cited but is not among the token's inputs. Cite only what was shown.")
        contents = Contents(snapshot, source)
        start, end = cite.start or 0, contents.size if cite.end is None else cite.end
        if not start < end <= contents.size:
            raise InvalidInput(f"Bytes {start} to {end} are no span of {cite.ref}, which has {contents.size} bytes.")
        if contents.boundary(start) != start or contents.boundary(end) != end:
            raise InvalidInput(f"Bytes {start} to {end} of {cite.ref} split a character. Count in UTF-8 bytes.")
        verbatim = not contents.is_blob and end - start == len(quoted) and contents.read(start, end) == quoted
        whole = cite.start is None and cite.end is None
        stored.append(StoredCite(source.seq, source.root, None if whole else start, None if whole else end, verbatim))
    return stored


def change_ids(intents: Sequence[Intent]) -> list[str]:
    ids = [str(place) if intent.id is None else intent.id for place, intent in enumerate(intents)]
    if len(set(ids)) < len(ids):
        raise InvalidInput("Two changes of this batch have the same id. Give each its own.")
    return ids


def stage_batch(stage: Stage, intents: Sequence[Intent], manifest_limit: int | None) -> list[Revision]:
    """Each change becomes one revision, in order."""
    if named := stage.snapshot.preload_refs(ref for intent in intents for ref in intent.refs()):
        stage.snapshot.heads([row.root for row in named])
    heads = [None if intent.op == "create" else _claim(stage, intent) for intent in intents]
    places = {
        intent.id: (seq if head is None else head.root, seq)
        for seq, (intent, head) in enumerate(zip(intents, heads, strict=True), stage.snapshot.end)
        if intent.id is not None
    }

    def locate(target: LinkTarget) -> tuple[int, int]:
        if not target.local:
            row = stage.snapshot.require(target.name)
            return row.root, row.seq
        if target.name not in places:
            raise InvalidInput(f"Local({target.name!r}) names no change of this batch. Give the change that `id`.")
        return places[target.name]

    rows = []
    for intent, head in zip(intents, heads, strict=True):
        if stage.producer.actor == "agent" and intent.token is None:
            raise AccessDenied("An agent's change needs `input`: the token that `observe` gave before the model call.")
        if head is None or intent.op == "revise":
            links = None
            if intent.links is not None:
                located = [(link, *locate(link.target)) for link in intent.links]
                links = [StoredLink(n.role, root, seq if n.pinned else None, n.kind) for n, root, seq in located]
            rows.append(_stage_text(stage, intent, head, links))
        elif intent.successor is None:
            values = {"state": State.RETIRED, "extra_json": _extra(stage, head, head.extra)}
            rows.append(stage.revise(head, {**intent.values, **values}, intent.tag))
        else:
            retained = retain(stage.base, head, intent.plan, stage.now + intent.retain_for, manifest_limit)
            extra = _extra(stage, head, {**head.extra, "successor": locate(intent.successor)[0], "retained": retained})
            rows.append(
                stage.revise(head, {**intent.values, "state": State.SUPERSEDED, "extra_json": extra}, intent.tag)
            )
        if intent.token is not None and intent.op in ("retire", "supersede"):
            stage.witnesses[intent.token.id] = intent.token
    for row in rows:
        if standing.successor_of(row) is not None:
            _check_succession(stage.snapshot, row)
    return rows


def _extra(stage: Stage, head: Revision, extra: dict[str, Any]) -> str | None:
    """A generated atom keeps its origin when a person changes it, so the revision itself says who did."""
    extra.pop("by_hand", None)
    if stage.producer.actor != "agent" and head.origin != OriginCode.SOURCE:
        extra["by_hand"] = True
    return to_json(extra) if extra else None


def _claim(stage: Stage, intent: Intent) -> Revision:
    """Checks that this change may replace the atom's head, and returns that head."""
    seen = stage.snapshot.require(intent.ref)
    head = stage.snapshot.head(seen.root) or seen
    if stage.producer.actor == "agent" and head.origin == OriginCode.SOURCE:
        raise AccessDenied(f"An agent cannot {intent.op} a source. It can add a correction with `correct`.")
    if intent.op == "supersede" and (standing.successor_of(head) is not None or head.root in stage.superseding):
        raise SuccessorConflict("This atom already has a successor. Supersede the end of its chain instead.")
    if head.root in stage.changed or head.seq >= stage.base.position:
        raise InvalidInput("One batch or draft changes each atom at most once. Join the two changes.")
    if head.seq != seen.seq:
        raise RevisionConflict(
            f"{intent.ref} has been revised since it was read; the latest is {head.ref}. Read that, and try again."
        )
    if standing.successor_of(head) is not None:
        raise RevisionConflict(f"{intent.ref} has been superseded. Change its successor instead.")
    if intent.op == "supersede":
        if not standing.is_findable(head):
            raise SuccessorConflict("A retired atom cannot be superseded. Revise it first to bring it back.")
        stage.superseding.add(head.root)
    if intent.op == "revise" and "blob" in head.extra:
        raise InvalidInput("A blob cannot be revised. Store the new one and supersede this one with it.")
    stage.changed.add(head.root)
    return head


def _stage_text(stage: Stage, intent: Intent, head: Revision | None, links: list[StoredLink] | None) -> Revision:
    values: dict[str, Any] = dict(intent.values)
    # A correction stays one until it is retired, whatever a revision does to its other links.
    corrections = [] if head is None else [link for link in head.links if link.kind == LinkKind.CORRECTS]
    if links is not None:
        kept = [link for link in links if link._replace(kind=LinkKind.CORRECTS) not in corrections] + corrections
        values["links_json"] = to_json(kept) if kept else None
    token = intent.token
    if token is not None:
        token = with_drafted(stage.snapshot, token)
        token = as_historical(token) if corrections or intent.corrects else token
        values.update(record=stage.record_for_next(token), stale_at=None)
    cites = check_citations(stage.snapshot, intent.cites, values["text"], token)
    values["cites_json"] = to_json(cites) if cites else None
    if head is None:
        return stage.create({"time": stage.now, "utc_offset": stage.utc_offset, **values}, intent.uid, intent.tag)
    if stage.producer.actor == "agent":
        values["origin"] = stage.producer.origin
    return stage.revise(head, {**values, "extra_json": _extra(stage, head, {})}, intent.tag)


def _check_succession(snapshot: Snapshot, old: Revision) -> None:
    successor = old.extra["successor"]
    if len(snapshot.pointing_at(Pointer.SUCCESSION, [successor], limit=2)) > 1:
        raise SuccessorConflict("The new atom already succeeds another. One atom succeeds one atom.")
    visited = {old.root}
    row = snapshot.head(successor)
    if row is not None and not standing.is_findable(row):
        raise SuccessorConflict("A retired atom cannot be a successor. To hide the old atom, retire it.")
    while row is not None and (following := standing.successor_of(row)) is not None:
        if row.root in visited:
            raise SuccessorConflict("This succession would form a cycle. Write a new atom as the successor.")
        visited.add(row.root)
        row = snapshot.head(following)


def commit(transaction: Transaction, stage: Stage) -> LogHead:
    """Stores the staged revisions, marks what they outdate and tells the followers. Returns the new `LogHead`."""
    base, rows = stage.base, stage.snapshot.staged
    policy = base.policy
    for seq, edited in stage.edits.items():
        note_edit(transaction, policy.id, seq, edited)
    if stage.unblocking:
        tombstones.unblock(transaction, policy.id, stage.unblocking)
        tombstones.block(transaction, policy.id, stage.blocking)
    if not rows:
        return policy
    for token in stage.witnesses.values():
        verify(base, token, stage.changed)
    causes = _inherited_staleness(stage)
    # Before the new rows are stored, so that no atom is outdated by its own commit.
    if changes := [row for row in rows if row.root != row.seq or row.links_json]:
        causes.update(reach_of(base.log, changes).outdated)

    append_revisions(transaction, policy.id, rows)
    for record, token in stage.tokens.items():
        if record >= base.position:
            records.save_record(transaction, policy.id, records.InputRecord.of(record, token), token.id)
    if causes:
        records.mark_stale(transaction, policy.id, base.position, causes)
    if (revised := [row for row in changes if row.root != row.seq]) or causes:
        for follower in FOLLOWERS:
            follower.on_commit(transaction, policy.id, revised, causes)
    weight = policy.weight + sum(map(weight_of, rows))
    policy = policy._replace(position=stage.snapshot.end, committed=stage.now, weight=weight)
    save_policy(transaction, policy)
    return policy


def _inherited_staleness(stage: Stage) -> dict[int, int]:
    """The new revisions that are stale from the start: they saw a stale atom, or keep a stale atom's record."""
    base, causes = stage.base, {}
    for record, token in stage.tokens.items():
        if (stale_input := verify(base, token, stage.changed)) is not None:
            for seq, row in stage.snapshot.rows(stage.outputs[record]).items():
                causes[seq] = stale_input
                stage.snapshot.stage(row._replace(stale_at=base.position))
    base.heads(stage.changed)
    for root in stage.changed:
        head, previous = stage.snapshot.head(root), base.head(root)
        if head and previous and standing.keeps_stale_mark(head) and head.seq not in causes:
            cause = records.Records(base.log.db, base.policy.id).stale_cause(previous.seq)
            causes[head.seq] = previous.seq if cause is None else cause
    return causes


def operation_key(subject: str, key: str) -> bytes:
    return blake2b(f"{subject}\0{key}".encode(), digest_size=16).digest()


def replay(snapshot: Snapshot, key: bytes, digests: Sequence[int]) -> list[Revision] | None:
    """Returns what was committed under this idempotency key before, or None if the key is new.

    The digests to compare are stored in the revisions themselves, so that a purge leaves none behind.
    """
    seqs = snapshot.log.operation(key)
    if seqs is None:
        return None
    rows = list(snapshot.rows(seqs).values())
    if len(rows) < len(seqs):
        raise ReplayPurged(
            "What was written under this idempotency key has been purged. Use a new key to write it again."
        )
    if [row.digest for row in rows] != list(digests):
        raise IdempotencyConflict("This idempotency key was used for other content. Use a new key for a new write.")
    return rows
