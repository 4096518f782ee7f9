"""The links of every revision, as edges that can be walked from either end."""

import numpy as np

from .arrays import Array, grown, run_starts, spans

_EDGE = np.dtype([("slot", np.int32), ("source", np.int32), ("target", np.int32), ("weight", np.float32)])
_UNSORTED = 2048
# A hub passes next to nothing along each of its links, so only the latest are worth walking.
_WALKED = 512


class Graph:
    """Edges are in order of slot. Which of them hold at a position is for the `Frame` to say.

    The target of an edge is negative when it was purged before the index was loaded.
    """

    def __init__(self) -> None:
        self._edges: Array = np.zeros(1, _EDGE)
        self._slots: Array = np.zeros(1, np.int32)  # apart, since NumPy copies a record's field to search it
        self.size = 0
        # Ends 2i and 2i + 1 are edge i's source and target. These hold the ends of the first edges, by root.
        self._sorted_roots: Array = np.zeros(0, np.int32)
        self._sorted_ends: Array = np.zeros(0, np.intp)

    @property
    def edges(self) -> Array:
        return self._edges[: self.size]

    def append(self, slots: Array, sources: Array, targets: Array, weights: Array) -> None:
        """Several links from one revision to one target make one edge, of their highest weight."""
        order = np.lexsort((-weights, targets, slots))
        order = order[run_starts(slots[order]) | run_starts(targets[order])]
        order = order[(weights[order] > 0) & (sources[order] != targets[order])]
        self._edges = grown(self._edges, self.size + len(order))
        new = self._edges[self.size : self.size + len(order)]
        new["slot"], new["source"], new["target"], new["weight"] = (
            a[order] for a in (slots, sources, targets, weights)
        )
        self._slots = grown(self._slots, self.size + len(order))
        self._slots[self.size : self.size + len(order)] = new["slot"]
        self.size += len(order)
        if self.size - len(self._sorted_ends) // 2 > _UNSORTED:
            roots = self._roots_of_ends(0)
            self._sorted_ends = roots.argsort(kind="stable")
            self._sorted_roots = roots[self._sorted_ends]

    def _roots_of_ends(self, first_edge: int) -> Array:
        edges = self.edges[first_edge:]
        return np.stack([edges["source"], edges["target"]], axis=1).ravel()

    def of_revisions(self, slots: Array) -> Array:
        column, slots = self._slots[: self.size], slots.astype(np.int32)
        starts = column.searchsorted(slots)
        return self.edges[spans(starts, column.searchsorted(slots, "right") - starts)]

    def touching(self, roots: Array) -> tuple[Array, Array, Array]:
        """The edges at these atoms, each with its near and its far end."""
        roots = roots.astype(np.int32)
        stops = self._sorted_roots.searchsorted(roots, "right")
        counts = (stops - self._sorted_roots.searchsorted(roots)).clip(max=_WALKED)
        sorted_count = len(self._sorted_ends)
        recent = np.flatnonzero(np.isin(self._roots_of_ends(sorted_count // 2), roots)) + sorted_count
        ends = np.concatenate([self._sorted_ends[spans(stops - counts, counts)], recent])
        edges, at_target = self.edges[ends >> 1], (ends & 1).astype(bool)
        source, target = edges["source"], edges["target"]
        return edges, np.where(at_target, target, source), np.where(at_target, source, target)
