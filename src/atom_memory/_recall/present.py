"""Stored revisions as the `Atom` values that callers see."""

import json

from .._model.atoms import Atom, AtomLink, Cite, State
from .._model.revision import ORIGINS, REQUIRED, Revision
from .._model.times import Calendar
from .._storage.snapshot import Snapshot

_STATES: tuple[State, ...] = ("active", "retired", "superseded")


def present(
    snapshot: Snapshot, row: Revision, calendar: Calendar, score: float | None = None, similarity: float | None = None
) -> Atom:
    """Call `snapshot.preload_targets` first when presenting many."""
    successor = media_type = None
    if row.extra_json:
        extra = row.extra
        successor = _ref(snapshot.head(extra["successor"])) if "successor" in extra else None
        media_type = extra["blob"][0] if "blob" in extra else None
    return Atom(
        row.ref,
        snapshot.policy.name,
        row.text,
        _links(snapshot, row) if row.links_json else (),
        _sources(snapshot, row) if row.cites_json else (),
        ORIGINS[row.origin],
        row.producer,
        "stale" if snapshot.is_stale(row) else _STATES[row.state],
        row.author or None,
        row.author_id or None,
        None if row.utc_offset is None else calendar.decode(row.time, row.utc_offset),
        row.thread or None,
        row.thread_name or None,
        row.message_id or None,
        json.loads(row.metadata) if row.metadata else {},
        successor,
        media_type,
        score,
        similarity if similarity == similarity else None,  # NaN stands for no vector
    )


def present_all(snapshot: Snapshot, rows: list[Revision], calendar: Calendar) -> list[Atom]:
    snapshot.preload_targets(rows)
    return [present(snapshot, row, calendar) for row in rows]


def _ref(row: Revision | None) -> str | None:
    return None if row is None else row.ref


def _links(snapshot: Snapshot, row: Revision) -> tuple[AtomLink, ...]:
    return tuple(
        AtomLink(role, _ref(snapshot.head(root)), kind == REQUIRED)
        if pinned is None
        else AtomLink(role, _ref(snapshot.row(pinned)), kind == REQUIRED, "observed")
        for role, root, pinned, kind in row.links
    )


def _sources(snapshot: Snapshot, row: Revision) -> tuple[Cite, ...]:
    return tuple(Cite(cited.ref, cite.start, cite.end) for cite in row.cites if (cited := snapshot.row(cite.seq)))
