"""Stages a batch of changes: the rules of creating, revising, retiring and superseding."""

from collections.abc import Sequence
from typing import Any

from .._lineage.retention import retain
from .._lineage.tokens import as_historical, with_drafted
from .._model.checks import to_json
from .._model.errors import AccessDenied, InvalidInput, RevisionConflict, SuccessorConflict
from .._model.revision import CORRECTS, RETIRED, SOURCE, SUPERSEDED, Revision, StoredLink
from .._storage.log import SUCCESSION
from .._storage.snapshot import Snapshot
from .citations import check_citations
from .intents import Intent, Target
from .stage import Stage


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

    def locate(target: Target) -> tuple[int, int]:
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
            rows.append(stage.revise(head, {**intent.values, "state": RETIRED}, intent.tag))
        else:
            retained = retain(stage.base, head, intent.plan, stage.now + intent.retain_for, manifest_limit)
            extra = to_json({**head.extra, "successor": locate(intent.successor)[0], "retained": retained})
            rows.append(stage.revise(head, {**intent.values, "state": SUPERSEDED, "extra_json": extra}, intent.tag))
        if intent.token is not None and intent.op in ("retire", "supersede"):
            stage.witnesses[intent.token.id] = intent.token
    for row in rows:
        if row.state == SUPERSEDED:
            _check_succession(stage.snapshot, row)
    return rows


def _claim(stage: Stage, intent: Intent) -> Revision:
    """The head that a change replaces."""
    seen = stage.snapshot.require(intent.ref)
    head = stage.snapshot.head(seen.root) or seen
    if stage.producer.actor == "agent" and head.origin == SOURCE:
        raise AccessDenied(f"An agent cannot {intent.op} a source. It can add a correction with `correct`.")
    if intent.op == "supersede" and (head.state == SUPERSEDED or head.root in stage.superseding):
        raise SuccessorConflict("This atom already has a successor. Supersede the end of its chain instead.")
    if head.root in stage.changed or head.seq >= stage.base.position:
        raise InvalidInput("One batch or draft changes each atom at most once. Join the two changes.")
    if head.seq != seen.seq:
        raise RevisionConflict(
            f"{intent.ref} has been revised since it was read; the latest is {head.ref}. Read that, and try again."
        )
    if head.state == SUPERSEDED:
        raise RevisionConflict(f"{intent.ref} has been superseded. Change its successor instead.")
    if intent.op == "supersede":
        if head.state == RETIRED:
            raise SuccessorConflict("A retired atom cannot be superseded. Revise it first to bring it back.")
        stage.superseding.add(head.root)
    if intent.op == "revise" and "blob" in head.extra:
        raise InvalidInput("A blob cannot be revised. Store the new one and supersede this one with it.")
    stage.changed.add(head.root)
    return head


def _stage_text(stage: Stage, intent: Intent, head: Revision | None, links: list[StoredLink] | None) -> Revision:
    values: dict[str, Any] = dict(intent.values)
    # A correction stays one until it is retired, whatever a revision does to its other links.
    corrections = [] if head is None else [link for link in head.links if link.kind == CORRECTS]
    if links is not None:
        kept = [link for link in links if link._replace(kind=CORRECTS) not in corrections] + corrections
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
    return stage.revise(head, {**values, "extra_json": None}, intent.tag)


def _check_succession(snapshot: Snapshot, old: Revision) -> None:
    successor = old.extra["successor"]
    if len(snapshot.pointing_at(SUCCESSION, [successor], limit=2)) > 1:
        raise SuccessorConflict("The new atom already succeeds another. One atom succeeds one atom.")
    visited = {old.root}
    row = snapshot.head(successor)
    if row is not None and row.state == RETIRED:
        raise SuccessorConflict("A retired atom cannot be a successor. To hide the old atom, retire it.")
    while row is not None and row.state == SUPERSEDED:
        if row.root in visited:
            raise SuccessorConflict("This succession would form a cycle. Write a new atom as the successor.")
        visited.add(row.root)
        row = snapshot.head(row.extra["successor"])
