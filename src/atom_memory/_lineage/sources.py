"""Walks from a generated atom back to what it was made from."""

from collections.abc import Container

from .._model.revision import SOURCE, Revision
from .._storage.records import Records
from .._storage.snapshot import Snapshot

_MOST_STAND_INS = 1000


def cited_behind(snapshot: Snapshot, row: Revision, known: Container[int] = ()) -> list[Revision]:
    """The revisions that it cites, and those that they cite in turn. The walk stops at the `known` seqs."""
    found: dict[int, Revision] = {}
    citing = [row]
    while seqs := [seq for row in citing for seq, *_ in row.cites if seq not in found and seq not in known]:
        cited = snapshot.rows(seqs)
        found.update(cited)
        citing = list(cited.values())
    return list(found.values())


def cited_sources(snapshot: Snapshot, row: Revision) -> list[Revision]:
    """The source revisions that it cites, directly or through generated atoms."""
    return [cited for cited in cited_behind(snapshot, row) if cited.origin == SOURCE]


def inputs_of(snapshot: Snapshot, rows: list[Revision]) -> list[Revision]:
    records = Records(snapshot.log.db, snapshot.policy.id).read({row.record for row in rows if row.record is not None})
    return list(snapshot.rows([seq for record in records for seq, _ in record.inputs]).values())


def stale_cause(snapshot: Snapshot, row: Revision) -> Revision | None:
    cause = Records(snapshot.log.db, snapshot.policy.id).stale_cause(row.seq) if snapshot.is_stale(row) else None
    return None if cause is None else snapshot.row(cause)


def current_sources(snapshot: Snapshot, stale: Revision, seen: set[int]) -> list[Revision]:
    """What can stand in for a stale atom: the change that outdated it, then what it cites or, failing that, saw.

    It passes over the seqs that are in `seen`, and adds those that it visits.
    """
    cause = stale_cause(snapshot, stale)
    behind = ([] if cause is None else [cause]) + _made_from(snapshot, [stale])
    seen.add(stale.seq)
    found: dict[int, Revision] = {}
    while behind and len(found) < _MOST_STAND_INS:
        heads = snapshot.heads([row.root for row in behind])
        outdated = []
        for row in behind:
            current = snapshot.current(heads.get(row.root))
            # Its own earlier revisions and its predecessors are never shown, but lead on to their sources.
            if its_own := current is not None and current.root == stale.root:
                current = row
            if current is None or current.seq in seen:
                continue
            seen.add(current.seq)
            if its_own or snapshot.is_stale(current):
                outdated.append(current)
            else:
                found[current.seq] = current
        behind = _made_from(snapshot, outdated)
    return list(found.values())


def _made_from(snapshot: Snapshot, rows: list[Revision]) -> list[Revision]:
    cited = snapshot.rows([cite.seq for row in rows for cite in row.cites])
    uncited = [row for row in rows if not row.cites_json]
    return [*cited.values(), *(inputs_of(snapshot, uncited) if uncited else ())]
