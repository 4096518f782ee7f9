"""The index of one policy, and how it follows the log."""

import copy
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from .._model.revision import CORRECTS, RETIRED, Revision
from .._model.settings import Ranking
from .._storage import projections
from .._storage.database import Executor
from .._storage.erasing import erased_since
from .._storage.log import Log
from .._storage.policies import Policy
from .._storage.uses import Level, levels_since
from .arrays import NONE, Array, distinct, grown
from .authors import Authors
from .frame import Frame
from .graph import Graph
from .postings import Postings, extend_runs
from .segment import COLUMNS, NAMED, Names, Segment, cut
from .slots import Slots
from .timeline import slots_by
from .vectors import BLOCK, Vectors

# What an index holds beside its columns, postings and vectors, in bytes. They err high.
_FIXED, _FOR_A_REVISION, _FOR_AN_EDGE, _FOR_A_NAME, _FOR_AN_AUTHOR, _FOR_A_USE = 24_000, 100, 50, 200, 1200, 200
# Past this share of purged slots, the index is loaded anew without them.
_MOST_HOLES = 0.25


class PolicyIndex:
    """Hold `lock` while following the log or reading the arrays. Arrays are by slot, and hold roots as slots."""

    def __init__(self, ranking: Ranking) -> None:
        self.lock = threading.RLock()
        self.position = 0
        self.slots = Slots.empty()
        # A revision that is purged while the index is loaded leaves zero in every column.
        self.columns: dict[str, Array] = {name: np.zeros(1, dtype) for name, dtype in COLUMNS.items()}
        self.columns["present"] = np.zeros(1, bool)
        self.names = Names()
        self.authors = Authors()
        self.runs: list[Postings] = []
        self.graph = Graph()
        self.corrected: set[int] = set()  # the roots, as seqs, that have ever had a correction
        self.frame = Frame()
        self.vectors: Vectors | None = None
        self.scans: dict[str, Array] = {}
        self.use: dict[str, dict[int, Level]] = {}  # by subject, and root as a seq
        self._use_serial = 0
        self._purges = self._holes = 0
        self._ranking = ranking
        self._past = Frame()
        self._pending: bool | None = None
        self._size: int | None = None

    def size(self) -> int:
        """About how many bytes of memory it takes."""
        if self._size is None:
            arrays = [*self.columns.values(), *(array for run in self.runs for array in run)]
            self._size = (
                _FIXED
                + sum(array.nbytes for array in arrays)
                + (0 if self.vectors is None else self.vectors.size())
                + _FOR_A_REVISION * self.slots.size
                + _FOR_AN_EDGE * self.graph.size
                + _FOR_A_NAME * len(self.names)
                + _FOR_AN_AUTHOR * len(self.authors.known)
                + _FOR_A_USE * sum(map(len, self.use.values()))
            )
        return self._size

    def follow_purges(self, db: Executor, policy: Policy) -> bool:
        """False when this index is to be replaced by a new one."""
        if self._purges < policy.purges and self.slots.size:
            if (seqs := erased_since(db, policy.id, self._purges)) is None:
                return False
            slots = self.slots.of(seqs)
            slots = distinct(slots[self.columns["present"][slots]])
            if self._holes + len(slots) > _MOST_HOLES * self.slots.size:
                return False
            self._erase(slots)
        self._purges = max(self._purges, policy.purges)
        return True

    def follow_log(self, db: Executor, policy: Policy) -> None:
        if self.position < policy.position:
            self._add(list(self._segments_up_to(db, policy)), policy.position)
        if self._use_serial < policy.use_serial:
            for subject, root, level in levels_since(db, policy.id, self._use_serial):
                self.use.setdefault(subject, {})[root] = level
            self._use_serial, self._size = policy.use_serial, None

    def _erase(self, slots: Array) -> None:
        """Postings and edges stay in memory, but count only while their revision is live."""
        self._holes += len(slots)
        authors = distinct(self.columns["author"][slots])
        updated = self.frame.remove(self.columns, self.graph, slots)
        for column in self.columns.values():
            column[slots] = 0
        if len(authors) > 8 or not all((self.columns["author"] == author).any() for author in authors):
            self.authors, names = Authors(), list(self.names)
            for code in distinct(self.columns["author"]).tolist():
                self.authors.add(names[code], code)
        self._past, self._pending = Frame(), None
        if not updated:
            self.frame = Frame()
            self.frame.advance(self.columns, self.graph, self.slots.size)

    def _segments_up_to(self, db: Executor, policy: Policy) -> Iterator[Segment]:
        """Saved segments where there are any, and the log itself between and after them."""
        log, reached = Log(db, policy.id), self.position
        for start, stop, data in projections.read_segments(db, policy.id, reached, policy.position):
            yield from cut(log.between(reached, start), reached, start)
            yield Segment.load(start, stop, data)
            reached = stop
        yield from cut(log.between(reached, policy.position), reached, policy.position)

    def _add(self, segments: Sequence[Segment], position: int) -> None:
        self.position = position
        if not segments:
            return
        first = stop = self.slots.size
        self.slots = self.slots.extended(np.concatenate([segment.seqs for segment in segments]))
        self.columns = {name: grown(column, self.slots.size) for name, column in self.columns.items()}
        links = []
        for segment in segments:
            start, stop = stop, stop + len(segment.seqs)
            codes = self.names.codes(segment.names)
            for name, column in segment.columns.items():
                self.columns[name][start:stop] = codes[column] if name in NAMED else column
            for author in distinct(segment.columns["author"]).tolist():
                if codes[author] not in self.authors.known:
                    self.authors.add(segment.names[author], int(codes[author]))
            segment.postings.slots[:] += start
            if len(segment.links):
                slots, targets, roles, kinds = segment.links.T
                self.corrected.update(targets[kinds == CORRECTS].tolist())
                weights = np.array([self._ranking.roles.get(role, 1.0) for role in segment.names])
                found = self.slots.of(targets)
                links.append((slots + start, np.where(found == NONE, NONE - targets, found), weights[roles]))
        for name in ("root", "message"):
            self.columns[name][first:stop] = self.slots.of(self.columns[name][first:stop])
        # A purge between two of the reads above can leave a revision without its atom's first.
        self.columns["present"][first:stop] = self.columns["root"][first:stop] != NONE
        if links:
            slots, targets, weights = map(np.concatenate, zip(*links, strict=True))
            self.graph.append(slots, self.columns["root"][slots], targets, weights)
        self.runs = extend_runs(self.runs, [segment.postings for segment in segments])
        self.frame.advance(self.columns, self.graph, stop)
        self._pending = self._size = None
        if self.vectors is not None:
            self.vectors.reserve(stop)

    def follow_vectors(self, db: Executor, policy: Policy, space: str, dimensions: int) -> None:
        if self.vectors is None:
            self.vectors = Vectors(dimensions)
            self.vectors.reserve(self.slots.size)
        vectors = self.vectors
        if vectors.serial is None:
            for blocks in projections.all_blocks(db, policy.id, space, -(-policy.position // BLOCK)):
                vectors.put(blocks, self.slots)
        elif vectors.serial < policy.vector_serial:
            vectors.put(projections.blocks_since(db, policy.id, space, vectors.serial), self.slots)
        else:
            return
        vectors.serial = policy.vector_serial
        self._pending = self._size = None

    def lacks_vectors(self) -> bool:
        """Earlier revisions count, since `as_of` searches them."""
        if self._pending is None:
            known = slice(self.slots.size)
            wanted = self.columns["present"][known] & (self.columns["state"][known] != RETIRED)
            self._pending = bool((wanted if self.vectors is None else wanted & (self.vectors.scales[known] == 0)).any())
        return self._pending

    def position_at(self, time: int, now: int) -> int:
        """Where the log stood at a time."""
        present = np.flatnonzero(self.columns["present"][: self.slots.size])
        count = slots_by(self.columns["committed"][present], time, now)
        return int(self.slots.seqs[present[count]]) if count < len(present) else self.position

    def frame_at(self, position: int) -> Frame:
        size = self.slots.before(position)
        if size == self.slots.size:
            return self.frame
        if size != self._past.size:
            self._past = self.frame.earlier(self.columns, self.graph, size)
        return self._past

    def with_staged(self, rows: Sequence[Revision]) -> "PolicyIndex":
        """A private copy that has a draft's revisions too. It shares what staging leaves alone or only adds to."""
        shared = (self.lock, self._ranking, self.vectors, self._past, self.use, self.names, *self.runs)
        fork = copy.deepcopy(self, {id(part): part for part in shared})
        fork._past = Frame()
        stop = self.position + len(rows)
        fork._add([Segment.build(self.position, stop, rows)], stop)
        return fork
