"""Which revisions were live at one position of the log, and how links and conversations connect them."""

import copy

import numpy as np

from .._rules import standing
from .._values.checks import SECOND
from .arrays import NONE, Array, distinct, grown, run_starts, spans

_EDGE = np.dtype([("slot", np.int32), ("source", np.int32), ("target", np.int32), ("weight", np.float32)])
_UNSORTED = 2048
# A hub, an atom with many links, passes on almost no score along each, so only its latest links are walked.
_WALKED = 512

_STRETCH_GAP = 3 * 3600 * SECOND

_REMOVED_ONE_BY_ONE = 1000


class Graph:
    """The links between atoms, as edges in order of slot. The `LiveSet` says which of them hold at a position.

    The target of an edge is negative when it was purged before the index was loaded.
    """

    def __init__(self) -> None:
        self._edges: Array = np.zeros(1, _EDGE)
        self._slots: Array = np.zeros(1, np.int32)  # kept apart, since NumPy copies a record's field to search it
        self.size = 0
        # Ends 2i and 2i + 1 are edge i's source and target. These two arrays sort the ends by root, for look-ups. The
        # latest edges are not in them yet, and are scanned.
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


class Conversation:
    """The order of messages in their threads, as arrays by the slot of each message's root.

    A stretch is a run of messages without a long gap in time, and is named by its first one.
    """

    def __init__(self) -> None:
        self.before: Array = np.full(1, NONE, np.int32)
        self.after: Array = np.full(1, NONE, np.int32)
        self.stretch: Array = np.full(1, NONE, np.int32)
        self._time: Array = np.zeros(1, np.int64)
        self._last_in_thread: Array = np.full(1, NONE, np.int32)

    def append(self, size: int, roots: Array, threads: Array, times: Array) -> None:
        self.before = grown(self.before, size, NONE)
        self.after = grown(self.after, size, NONE)
        self.stretch = grown(self.stretch, size, NONE)
        self._time = grown(self._time, size)
        if not len(roots):
            return
        self._last_in_thread = grown(self._last_in_thread, int(threads.max()) + 1, NONE)
        self._time[roots] = times

        order = threads.argsort(kind="stable")
        roots, threads = roots[order], threads[order]
        first = run_starts(threads)
        last = np.roll(first, -1)
        before = np.where(first, self._last_in_thread[threads], np.roll(roots, 1))
        self._last_in_thread[threads[last]] = roots[last]
        self.before[roots] = before
        self.after[before] = roots
        self.after[NONE] = NONE

        opens = (before == NONE) | (np.abs(self._time[roots] - self._time[before]) >= _STRETCH_GAP)
        known = np.where(opens, roots, self.stretch[before])
        latest_known = np.maximum.accumulate(np.where(opens | first, np.arange(len(roots)), 0))
        self.stretch[roots] = known[latest_known]

    def remove(self, root: int) -> bool:
        """Takes a message out. Returns False if that moves the border of a stretch; then build a new `Conversation`."""
        before, after = int(self.before[root]), int(self.after[root])
        self.after[before], self.before[after] = after, before
        self.before[[root, NONE]] = self.after[[root, NONE]] = self.stretch[root] = NONE
        if after == NONE:
            self._last_in_thread[self._last_in_thread == root] = before
        if NONE in (before, after):
            return True
        apart = abs(self._time[after] - self._time[before]) >= _STRETCH_GAP
        return bool(apart == (self.stretch[after] != self.stretch[before]))

    def around(self, roots: Array, reach: int) -> Array:
        """Returns the messages 1 to `reach` places before and after each, or NONE, by distance, direction and root."""
        near = np.empty((reach, 2, len(roots)), np.intp)
        before = after = roots
        for step in near:
            step[0], step[1] = self.before.take(before), self.after.take(after)
            before, after = step
        return near


class LiveSet:
    """The heads at one position that are not retired. A superseded head is live, so that it leads to its successor."""

    def __init__(self) -> None:
        self.size = 0  # the slots that it covers
        self.head: Array = np.full(1, NONE, np.int32)  # by root
        self.live: Array = np.zeros(1, bool)  # by slot
        self.degree: Array = np.zeros(1, np.int32)  # by root; counts the edges of live revisions
        self.count = 0
        self.total_length = 0.0
        self.conversation = Conversation()

    def advance(self, columns: dict[str, Array], graph: Graph, stop: int) -> None:
        start, self.size = self.size, stop
        self.head = grown(self.head, stop, NONE)
        self.live = grown(self.live, stop)
        self.degree = grown(self.degree, stop)

        slots = (np.flatnonzero(columns["present"][start:stop]) + start).astype(np.int32)
        roots = columns["root"][slots]
        revised = distinct(roots[roots < start])
        replaced = self.head[revised]
        np.maximum.at(self.head, roots, slots)
        self._count(columns, graph, replaced[self.live[replaced]], -1)
        self._count(columns, graph, slots[(self.head[roots] == slots) & standing.are_findable(columns, slots)], 1)

        heads = self.head[revised]
        if len(heads) and any((columns[c][heads] != columns[c][replaced]).any() for c in ("thread", "time", "spoken")):
            self.conversation, start = Conversation(), 0
        roots = np.flatnonzero(self.head[start:stop] != NONE) + start
        roots = roots[columns["spoken"][self.head[roots]]]
        heads = self.head[roots]
        self.conversation.append(stop, roots, columns["thread"][heads], columns["time"][heads])

    def earlier(self, columns: dict[str, Array], graph: Graph, size: int) -> "LiveSet":
        """Returns the live set as it was when the index had `size` slots.

        A cursor is usually a few new atoms behind, and taking those out of a copy is quicker than starting over.
        """
        since = np.flatnonzero(columns["present"][size : self.size]) + size
        if len(since) <= _REMOVED_ONE_BY_ONE and (columns["root"][since] >= size).all():
            live_set = copy.deepcopy(self)
            live_set.size = size
            if live_set.remove(columns, graph, since):
                return live_set
        live_set = LiveSet()
        live_set.advance(columns, graph, size)
        return live_set

    def remove(self, columns: dict[str, Array], graph: Graph, slots: Array) -> bool:
        """Take out whole atoms, before their columns are cleared. False when the live set has to be built again."""
        if len(slots) > _REMOVED_ONE_BY_ONE:
            return False
        roots = distinct(columns["root"][slots])
        self._count(columns, graph, slots[self.live[slots]], -1)
        self.head[roots] = NONE
        return all(map(self.conversation.remove, roots.tolist()))

    def _count(self, columns: dict[str, Array], graph: Graph, slots: Array, sign: int) -> None:
        self.live[slots] = sign > 0
        self.count += sign * len(slots)
        self.total_length += sign * float(columns["length"][slots].sum(dtype=np.float64))
        if graph.size:
            edges = graph.of_revisions(slots)
            targets = edges["target"]
            np.add.at(self.degree, np.concatenate([edges["source"], targets[targets >= 0]]), np.int32(sign))
