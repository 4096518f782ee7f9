"""Loads the index of a policy, keeps it up with the log, and bounds the memory that all of them take."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._db import projections
from .._db.database import Database, Executor
from .._db.erasing import erased_since
from .._db.log import ABSENT, Log, LogHead
from .._followers.use import Level, levels_since
from .._rules import standing
from .._values.atoms import LinkKind, Revision
from .._values.forks import ForkAware
from .._values.settings import Ranking
from .arrays import NONE, Array, Slots, distinct, grown, run_starts
from .embedder import CheckedEmbedder
from .live import Graph, LiveSet
from .segments import COLUMNS, NAMED, Names, Segment, cut
from .vectors import BLOCK, Vectors
from .words import Authors, Postings, extend_runs

# What an index holds beside its columns, postings and vectors, in bytes. They err high.
_FIXED, _FOR_A_REVISION, _FOR_AN_EDGE, _FOR_A_NAME, _FOR_AN_AUTHOR, _FOR_A_USE = 24_000, 100, 50, 200, 1200, 200
# Past this share of purged slots, the index is loaded anew without them.
_MOST_HOLES = 0.25


def slots_by(committed: Array, time: int, now: int) -> int:
    """How many of these revisions, in the order of the log, had been committed by `time`.

    A wrong clock can leave commit times out of order. Each commit then votes, by its own time, on whether it lies
    before the cut or after it, and the cut goes where most agree.
    """
    if (committed[1:] >= committed[:-1]).all():
        return int(committed.searchsorted(time, "right"))
    firsts = np.flatnonzero(run_starts(committed))
    stops, times = np.append(firsts[1:], len(committed)), committed[firsts]
    # Two kinds of commit have no say: one from well beyond the present, and one older than both commits before it.
    ahead = max(time - now, 0)
    credible = times <= now + 2 * ahead
    stops, times = stops[credible], times[credible]
    credible = np.ones(len(times), bool)
    credible[2:] = times[2:] >= np.minimum(times[1:-1], times[:-2])
    stops, times = np.append(0, stops[credible]), times[credible]
    agreement = np.append(0, np.where(times <= time, 1, -1).cumsum())
    best = np.flatnonzero(agreement == agreement.max())
    # A tie goes to the last cut, so that a commit that was stamped too late hides none after it. But a question about
    # the future suggests that it is the clock that is behind now, and then the earlier stamps are believed.
    return int(stops[best[0] if ahead else best[-1]])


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
        self.conditioned: set[int] = set()  # and those that have ever had a required link
        self.live_set = LiveSet()
        self.vectors: Vectors | None = None
        self.scans: dict[str, Array] = {}
        self.use: dict[str, dict[int, Level]] = {}  # by subject, and root as a seq
        self._use_serial = 0
        self._purges = self._holes = 0
        self._ranking = ranking
        self._past = LiveSet()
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

    def follow_purges(self, db: Executor, policy: LogHead) -> bool:
        """Takes newly purged revisions out. Returns False when the index should be loaded anew instead."""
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

    def follow_log(self, db: Executor, policy: LogHead) -> None:
        if self.position < policy.position:
            self._add(list(self._segments_up_to(db, policy)), policy.position)
        if self._use_serial < policy.use_serial:
            for subject, root, level in levels_since(db, policy.id, self._use_serial):
                self.use.setdefault(subject, {})[root] = level
            self._use_serial, self._size = policy.use_serial, None

    def _erase(self, slots: Array) -> None:
        """Clears purged slots. Their postings and edges stay in memory, but only those of live revisions count."""
        self._holes += len(slots)
        authors = distinct(self.columns["author"][slots])
        updated = self.live_set.remove(self.columns, self.graph, slots)
        for column in self.columns.values():
            column[slots] = 0
        if len(authors) > 8 or not all((self.columns["author"] == author).any() for author in authors):
            self.authors, names = Authors(), list(self.names)
            for code in distinct(self.columns["author"]).tolist():
                self.authors.add(names[code], code)
        self._past, self._pending = LiveSet(), None
        if not updated:
            self.live_set = LiveSet()
            self.live_set.advance(self.columns, self.graph, self.slots.size)

    def _segments_up_to(self, db: Executor, policy: LogHead) -> Iterator[Segment]:
        """Yields segments for what is new in the log: the saved ones, and others built from the log for the gaps."""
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
                self.corrected.update(targets[kinds == LinkKind.CORRECTS].tolist())
                self.conditioned.update(segment.columns["root"][slots[kinds == LinkKind.REQUIRED]].tolist())
                weights = np.array([self._ranking.roles.get(role, 1.0) for role in segment.names])
                found = self.slots.of(targets)
                # A purged target has no slot. Each gets its own negative number, so that their edges stay apart.
                links.append((slots + start, np.where(found == NONE, NONE - targets, found), weights[roles]))
        for name in ("root", "message"):
            self.columns[name][first:stop] = self.slots.of(self.columns[name][first:stop])
        # A purge between two of the reads above can leave a revision without its atom's first.
        self.columns["present"][first:stop] = self.columns["root"][first:stop] != NONE
        if links:
            slots, targets, weights = map(np.concatenate, zip(*links, strict=True))
            self.graph.append(slots, self.columns["root"][slots], targets, weights)
        self.runs = extend_runs(self.runs, [segment.postings for segment in segments])
        self.live_set.advance(self.columns, self.graph, stop)
        self._pending = self._size = None
        if self.vectors is not None:
            self.vectors.reserve(stop)

    def follow_vectors(self, db: Executor, policy: LogHead, space: str, dimensions: int) -> None:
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
        """Whether any findable revision has no vector. Earlier revisions count, since `as_of` searches them."""
        if self._pending is None:
            known = slice(self.slots.size)
            wanted = self.columns["present"][known] & standing.are_findable(self.columns, known)
            self._pending = bool((wanted if self.vectors is None else wanted & (self.vectors.scales[known] == 0)).any())
        return self._pending

    def position_at(self, time: int, now: int) -> int:
        """Returns the position that the log had at a time."""
        present = np.flatnonzero(self.columns["present"][: self.slots.size])
        count = slots_by(self.columns["committed"][present], time, now)
        return int(self.slots.seqs[present[count]]) if count < len(present) else self.position

    def live_set_at(self, position: int) -> LiveSet:
        size = self.slots.before(position)
        if size == self.slots.size:
            return self.live_set
        if size != self._past.size:
            self._past = self.live_set.earlier(self.columns, self.graph, size)
        return self._past

    def with_staged(self, rows: Sequence[Revision]) -> "PolicyIndex":
        """A private copy that has a draft's revisions too. It shares what staging leaves alone or only adds to."""
        shared = (self.lock, self._ranking, self.vectors, self._past, self.use, self.names, *self.runs)
        fork = copy.deepcopy(self, {id(part): part for part in shared})
        fork._past = LiveSet()
        stop = self.position + len(rows)
        fork._add([Segment.build(self.position, stop, rows)], stop)
        return fork


@dataclass(slots=True)
class _Loaded:
    identity: tuple[int, int]
    index: PolicyIndex
    size: int = 0


class Indexes(ForkAware):
    """The indexes that a process has loaded. Past `cap` bytes, the least recently used are dropped.

    The one used last always stays, however large. A call that is using a dropped index finishes with it.
    """

    def __init__(self, db: Database, ranking: Ranking, space: CheckedEmbedder | None, cap: int) -> None:
        self._db = db
        self._ranking = ranking
        self._space = space
        self._cap = cap
        self._lock = threading.Lock()
        self._loaded: OrderedDict[str, _Loaded] = OrderedDict()
        self._size = 0
        super().__init__()

    def caught_up(self, policy: LogHead, *, vectors: bool = True) -> PolicyIndex:
        """The policy's index, at its position or, when another thread was quicker, beyond it."""
        while True:
            loaded = self._of(policy)
            with loaded.index.lock:
                size = self._follow(loaded, policy, vectors)
            if size is not None:
                break
        if size != loaded.size:
            self._resize(policy.name, loaded, size)
        return loaded.index

    def _follow(self, loaded: _Loaded, policy: LogHead, vectors: bool) -> int | None:
        """Returns the index's new size, or None when it has been dropped and a new one is needed."""
        index, size = loaded.index, None
        try:
            if index.follow_purges(self._db, policy):
                index.follow_log(self._db, policy)
                if vectors and self._space is not None:
                    index.follow_vectors(self._db, policy, self._space.id, self._space.dimensions)
                size = index.size()
            return size
        finally:
            # Drop the index after an error too, since it may be half updated.
            if size is None:
                with self._lock:
                    if self._loaded.get(policy.name) is loaded:
                        self._drop(policy.name)

    def _of(self, policy: LogHead) -> _Loaded:
        identity = (policy.id, policy.server)
        with self._lock:
            loaded = self._loaded.get(policy.name)
            if loaded is not None and loaded.identity == identity:
                self._loaded.move_to_end(policy.name)
                return loaded
            self._drop(policy.name)
            loaded = _Loaded(identity, PolicyIndex(self._ranking))
            if policy.id != ABSENT:
                self._loaded[policy.name] = loaded
            return loaded

    def after_fork_in_child(self) -> None:
        """Drops the indexes that the parent's other threads had locked: they may be half updated, and stay locked."""
        self._lock = threading.Lock()
        for name, loaded in list(self._loaded.items()):
            if loaded.index.lock.acquire(blocking=False):
                loaded.index.lock.release()
            else:
                self.forget(name)

    def _resize(self, name: str, loaded: _Loaded, size: int) -> None:
        with self._lock:
            if self._loaded.get(name) is loaded:
                self._size += size - loaded.size
                loaded.size = size
            while self._size > self._cap and len(self._loaded) > 1:
                self._drop(next(iter(self._loaded)))

    def _drop(self, name: str) -> None:
        if (loaded := self._loaded.pop(name, None)) is not None:
            self._size -= loaded.size

    def forget(self, name: str) -> None:
        with self._lock:
            self._drop(name)

    def clear(self) -> None:
        with self._lock:
            self._loaded.clear()
            self._size = 0
