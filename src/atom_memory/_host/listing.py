"""`list` and `get`: atoms without a query."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import numpy as np

from .._db.log import Snapshot
from .._db.records import Records
from .._index.arrays import NONE
from .._index.filters import matching
from .._index.loader import PolicyIndex
from .._rules import standing
from .._rules.standing import derived_state, present, present_all
from .._values.atoms import Atom, Revision
from .._values.checks import check_choice, check_count, check_optional
from .._values.inputs import Shown
from .._values.results import Diagnostics, Page
from .._values.where import Where
from .cursors import read_cursor, write_cursor
from .reading import receipt_for
from .rights import View

ListedState = standing.ListedState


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
    check_choice(state, "state", standing.LISTED)
    identity, width = ("list", view.names, where, state, as_of, newest_first), len(view.policies)
    *positions, first_place, first = [0, 0] if cursor is None else read_cursor(identity, cursor, width + 2)
    check_optional(where, "where", Where)
    with view.held(view.indexes(vectors=False), as_of, positions or None) as held:
        heads = [
            _heads(
                view, *one, where, state, newest_first, first if cursor and place == first_place else None, limit + 1
            )
            for place, one in enumerate(held)
        ]
    snapshots = [snapshot for _, snapshot in held]
    items: list[Atom] = []
    shown: list[tuple[int, Revision]] = []
    stale: list[str] = []
    room, next_cursor = limit, None
    for place in range(first_place, width):
        snapshot = snapshots[place]
        rows = list(snapshot.rows([seq for _, seq in heads[place][:room]]).values())
        stale += [row.ref for row in rows if standing.is_stale(snapshot, row)]
        rows = [row for row in rows if standing.is_stale(snapshot, row) == (state == "stale")]
        items += present_all(snapshot, rows, view.store.calendar)
        shown += [(place, row) for row in rows]
        if len(heads[place]) > room:
            next_cursor = write_cursor(identity, [*(s.position for s in snapshots), place, heads[place][room][0]])
            break
        room -= len(heads[place])
    receipt = receipt_for(view, snapshots, [(place, row.seq) for place, row in shown])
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
    """Makes a page of exactly these revisions. Stale ones are included, and marked as stale."""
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
    view: View,
    index: PolicyIndex,
    snapshot: Snapshot,
    where: Where | None,
    state: ListedState,
    newest_first: bool,
    first: int | None,
    count: int,
) -> list[tuple[int, int]]:
    """Returns the next `count` heads, each as a pair: the seq that a cursor would resume from, and its own seq.

    Atoms are listed under their roots from `first` upwards or, when newest first, under their heads downwards.
    """
    live_set, columns, seqs = index.live_set_at(snapshot.end), index.columns, index.slots.seqs
    if newest_first:
        ahead = range(live_set.size if first is None else min(index.slots.before(first + 1), live_set.size))[::-1]
    else:
        ahead = range(index.slots.before(first or 0), live_set.size)
    found: list[tuple[int, int]] = []
    # Looks at ever longer stretches, so that a page costs what it passes over and not the whole policy.
    length = 4 * count
    while ahead and len(found) < count:
        places = np.arange(ahead.start, ahead.start + ahead.step * min(length, len(ahead)), ahead.step)
        ahead, length = ahead[length:], length * 8
        heads = live_set.head[columns["root"][places] if newest_first else places]
        kept = (heads == places if newest_first else heads != NONE) & standing.are_listed_as(state, columns, heads)
        places, heads = places[kept], heads[kept]
        kept = matching(index, snapshot, where or Where(), view.store.calendar, heads)
        if state == "stale":
            records = Records(snapshot.log.db, snapshot.policy.id)
            kept &= np.isin(seqs[heads], records.marked_stale(seqs[heads[kept]].tolist(), snapshot.position))
        found += zip(seqs[places[kept][:count]].tolist(), seqs[heads[kept][:count]].tolist(), strict=True)
    return found[:count]
