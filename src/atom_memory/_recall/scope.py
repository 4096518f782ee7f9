"""The part of one policy that a query may return."""

from dataclasses import dataclass

import numpy as np

from .._index.arrays import NONE, Array
from .._index.filters import matching
from .._index.frame import Frame
from .._index.policy import PolicyIndex
from .._index.slots import Slots
from .._model.revision import Revision
from .._model.times import Calendar
from .._model.where import Where
from .._storage.snapshot import Snapshot


@dataclass(frozen=True)
class Scope:
    """`allowed` is by slot: live, within `where` and not excluded. The index and the frame need the index's lock."""

    index: PolicyIndex
    snapshot: Snapshot
    frame: Frame
    allowed: Array
    count: int
    slots: Slots

    @classmethod
    def of(
        cls, index: PolicyIndex, snapshot: Snapshot, calendar: Calendar, where: Where | None, exclude: Where | None
    ) -> "Scope":
        frame = index.frame_at(snapshot.end)
        # One spare False at the end answers for the NONE of a missing atom.
        allowed = frame.live[: frame.size + 1].copy()
        if where is not None:
            allowed[:-1] &= matching(index, snapshot, where, calendar)
        if exclude is not None and not exclude.empty:
            allowed[:-1] &= ~matching(index, snapshot, exclude, calendar)
        count = frame.count if where is None and exclude is None else int(np.count_nonzero(allowed))
        return cls(index, snapshot, frame, allowed, count, index.slots)

    def allows(self, row: Revision) -> bool:
        slot = self.slots.before(row.seq)
        return bool(self.allowed[min(slot, len(self.allowed) - 1)] and self.slots.room[slot] == row.seq)

    def fetch(self, seqs: list[int]) -> dict[int, Revision]:
        """These revisions and, in the same query, the heads of what they link to."""
        if not self.index.graph.size or not seqs:
            return self.snapshot.rows(seqs)
        with self.index.lock:
            roots = self.index.graph.of_revisions(self.slots.of(seqs))["target"]
            heads = self.frame.head.take(roots[roots >= 0], mode="clip")
        # The frame may have moved on since the snapshot. A head that is older than the snapshot was its head too.
        targets = self.slots.seqs[heads[(heads != NONE) & (heads < self.slots.before(self.snapshot.position))]].tolist()
        rows = self.snapshot.rows([*seqs, *targets])
        self.snapshot.know_heads(targets)
        return rows

    def roots(self, slots: Array) -> Array:
        roots: Array = self.index.columns["root"][slots]
        return roots
