"""Follows changes forwards to the generated atoms that they outdate.

This runs when a change commits, and leaves a mark on each outdated revision. Reading then costs one look at the mark,
however many inputs an atom had.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._model.inputs import Basis, Watch
from .._model.revision import ACTIVE, SOURCE, Revision
from .._storage.log import Log
from .._storage.records import Records

# Maps a revision, or whatever else was reached, to the seq of the latest change that reached it.
Causes = dict[int, int]


class Reach(NamedTuple):
    changed: Causes  # replaced, or outdated
    source_changed: Causes  # a replaced source, or generated from one at any remove
    outdated: Causes
    relations: dict[Watch, int]


def reach_of(log: Log, changes: Sequence[Revision]) -> Reach:
    """What these revisions, committed or about to be, do to the revisions that are stored."""
    records = Records(log.db, log.policy_id)
    latest = {row.root: row for row in changes if row.root != row.seq}
    history: dict[int, list[int]] = {}
    for root, seq in sorted(log.seqs_of(latest)) if latest else ():
        history.setdefault(root, []).append(seq)
    replaced = {seq: row.seq for root, row in latest.items() for seq in history[root] if seq < row.seq}
    sources = {
        seq: replaced[seq] for r, row in latest.items() if row.origin == SOURCE for seq in history[r] if seq in replaced
    }
    relations = _changed_relations(log, changes, history)

    source_changed = _latest(sources, _spread(records, sources, None))
    outdated = _outputs(records, _viewers(records, source_changed, Basis.SOURCES))
    if relations:
        watchers = records.watching({watch.root for watch in relations})
        pairs = [(record, relations[key]) for root, role, record in watchers if (key := Watch(root, role)) in relations]
        outdated = _latest(outdated, _outputs(records, _highest(pairs)))
    outdated = _latest(outdated, _spread(records, _latest(replaced, outdated), Basis.CURRENT))
    return Reach(_latest(replaced, outdated), source_changed, outdated, relations)


def _changed_relations(log: Log, changes: Sequence[Revision], history: Mapping[int, list[int]]) -> dict[Watch, int]:
    """The incoming links that were added or withdrawn, each under its role and under the role that means all."""
    before = {
        row.seq: history[row.root][bisect_left(history[row.root], row.seq) - 1]
        for row in changes
        if row.root != row.seq
    }
    stored = {row.seq: row for row in log.rows(before.values())} if before else {}
    relations = {}
    for row in changes:
        previous = stored.get(before.get(row.seq, -1))
        for root, role in _active_links(row) ^ _active_links(previous):
            relations[Watch(root, role)] = relations[Watch(root, "")] = row.seq
    return relations


def _active_links(row: Revision | None) -> set[tuple[int, str]]:
    return {(link.root, link.role) for link in row.links} if row is not None and row.state == ACTIVE else set()


def _spread(records: Records, start: Causes, basis: Basis | None) -> Causes:
    """The outputs of all that saw these revisions under this basis, and so on."""
    reached: Causes = {}
    frontier = start
    while frontier:
        outputs = _outputs(records, _viewers(records, frontier, basis))
        frontier = {seq: cause for seq, cause in outputs.items() if cause > reached.get(seq, -1)}
        reached.update(frontier)
    return reached


def _viewers(records: Records, revisions: Causes, basis: Basis | None) -> Causes:
    return _highest((record, revisions[seq]) for seq, record in records.viewing(revisions, basis)) if revisions else {}


def _outputs(records: Records, of: Causes) -> Causes:
    return {seq: of[record] for record, seq, _ in records.outputs(of)} if of else {}


def _highest(pairs: Iterable[tuple[int, int]]) -> Causes:
    return dict(sorted(pairs))


def _latest(first: Causes, second: Causes) -> Causes:
    return _highest([*first.items(), *second.items()])
