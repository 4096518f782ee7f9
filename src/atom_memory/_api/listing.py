"""`list` and `get`: atoms without a query."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import numpy as np

from .._index.arrays import Array
from .._index.filters import matching
from .._model.atoms import Atom
from .._model.checks import check_choice, check_count
from .._model.inputs import Shown
from .._model.results import Diagnostics, Page
from .._model.revision import ACTIVE, RETIRED, SUPERSEDED, Revision
from .._model.where import Where
from .._recall.hits import derived_state
from .._recall.present import present, present_all
from .._recall.scope import Scope
from .._storage.snapshot import Snapshot
from .cursors import read_cursor, write_cursor
from .searching import receipt_for
from .view import View

ListedState = Literal["active", "stale", "retired", "superseded"]
_STORED = {"active": ACTIVE, "stale": ACTIVE, "retired": RETIRED, "superseded": SUPERSEDED}


def list_atoms(
    view: View,
    where: Where | None,
    limit: int,
    cursor: str | None,
    state: ListedState,
    as_of: datetime | None,
    newest_first: bool,
) -> Page:
    check_count(limit, "limit", 1, view.store.limits.page)
    check_choice(state, "state", _STORED)
    identity, width = ("list", view.names, where, state, as_of, newest_first), len(view.policies)
    *positions, first_place, first = [0, 0] if cursor is None else read_cursor(identity, cursor, width + 2)
    with view.scopes(view.indexes(vectors=False), where, None, as_of, positions or None) as scopes:
        heads = [
            _heads(view, scope, where, state, newest_first, first if cursor and place == first_place else None)[
                : limit + 1
            ].tolist()
            for place, scope in enumerate(scopes)
        ]

    items: list[Atom] = []
    shown: list[tuple[int, Revision]] = []
    stale: list[str] = []
    room, next_cursor = limit, None
    for place in range(first_place, width):
        snapshot, seqs = scopes[place].snapshot, heads[place]
        rows = list(snapshot.rows(seqs[:room]).values())
        stale += [row.ref for row in rows if snapshot.is_stale(row)]
        rows = [row for row in rows if snapshot.is_stale(row) == (state == "stale")]
        items += present_all(snapshot, rows, view.store.calendar)
        shown += [(place, row) for row in rows]
        if len(seqs) > room:
            following = seqs[room] if newest_first else int(scopes[place].index.columns["root"][seqs[room]])
            next_cursor = write_cursor(identity, [*(scope.snapshot.position for scope in scopes), place, following])
            break
        room -= len(seqs)
    receipt = receipt_for(view, scopes, [(place, row.seq) for place, row in shown])
    diagnostics = Diagnostics("off", derived_state([row for _, row in shown], len(stale)))
    return Page(items, stale, next_cursor, receipt, diagnostics)


def get_atoms(view: View, refs: Sequence[str], version: Literal["observed", "latest"]) -> Page:
    check_count(len(refs), "The number of refs", 0, view.store.limits.page)
    found = view.find_all(refs)
    if check_choice(version, "version", ("observed", "latest")) == "latest":
        for snapshot, rows in _by_snapshot(found).items():
            snapshot.heads([row.root for row in rows])
        found = [(snapshot, snapshot.head(row.root) or row) for snapshot, row in found]
    return page_of(view, found)


def page_of(view: View, found: Sequence[tuple[Snapshot, Revision]]) -> Page:
    """Exactly these revisions. Stale ones are shown, marked."""
    shown = []
    for snapshot, rows in _by_snapshot(found).items():
        snapshot.preload_targets(rows)
        shown.append(Shown(snapshot.policy.id, snapshot.position, tuple(row.seq for row in rows)))
    items = [present(snapshot, row, view.store.calendar) for snapshot, row in found]
    stale = [atom.ref for atom in items if atom.stale]
    diagnostics = Diagnostics("off", derived_state([row for _, row in found], len(stale)))
    return Page(items, stale, None, view.receipt(shown), diagnostics)


def _by_snapshot(found: Sequence[tuple[Snapshot, Revision]]) -> dict[Snapshot, list[Revision]]:
    groups: dict[Snapshot, list[Revision]] = {}
    for snapshot, row in found:
        groups.setdefault(snapshot, []).append(row)
    return groups


def _heads(
    view: View, scope: Scope, where: Where | None, state: ListedState, newest_first: bool, first: int | None
) -> Array:
    """From the root `first` upwards or, when newest first, from that seq downwards."""
    snapshot, columns = scope.snapshot, scope.index.columns
    allowed = scope.allowed
    if state == "retired":
        allowed = matching(scope.index, snapshot, where or Where(), view.store.calendar)
    seqs = np.flatnonzero(allowed)
    roots = columns["root"][seqs]
    kept = (scope.frame.head[roots] == seqs) & (columns["state"][seqs] == _STORED[state])
    if state == "stale":
        kept &= np.isin(seqs, snapshot.log.stale_heads(snapshot.position))
    if first is not None:
        kept &= seqs <= first if newest_first else roots >= first
    listed: Array = seqs[kept][::-1] if newest_first else seqs[kept][roots[kept].argsort(kind="stable")]
    return listed
