"""What held at one position of the log: heads, live revisions, conversations and degrees."""

import copy

import numpy as np

from .._model.revision import RETIRED
from .arrays import NONE, Array, distinct, grown
from .conversation import Conversation
from .graph import Graph

_REMOVED_ONE_BY_ONE = 1000


class Frame:
    """A revision is live when it is its atom's head and not retired. A superseded one is, to lead to its successor."""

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
        self._count(columns, graph, slots[(self.head[roots] == slots) & (columns["state"][slots] != RETIRED)], 1)

        heads = self.head[revised]
        if len(heads) and any((columns[c][heads] != columns[c][replaced]).any() for c in ("thread", "time", "spoken")):
            self.conversation, start = Conversation(), 0
        roots = np.flatnonzero(self.head[start:stop] != NONE) + start
        roots = roots[columns["spoken"][self.head[roots]]]
        heads = self.head[roots]
        self.conversation.append(stop, roots, columns["thread"][heads], columns["time"][heads])

    def earlier(self, columns: dict[str, Array], graph: Graph, size: int) -> "Frame":
        """A cursor is usually a few new atoms behind, and taking those out of a copy is quicker than starting over."""
        since = np.flatnonzero(columns["present"][size : self.size]) + size
        if len(since) <= _REMOVED_ONE_BY_ONE and (columns["root"][since] >= size).all():
            frame = copy.deepcopy(self)
            frame.size = size
            if frame.remove(columns, graph, since):
                return frame
        frame = Frame()
        frame.advance(columns, graph, size)
        return frame

    def remove(self, columns: dict[str, Array], graph: Graph, slots: Array) -> bool:
        """Take out whole atoms, before their columns are cleared. False when the frame has to be built again."""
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
