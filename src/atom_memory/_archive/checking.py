"""Verifies one policy: that its tables agree with its log, and its saved indexes with both."""

from collections.abc import Iterator

import numpy as np

from .._db import projections, tables
from .._db.blobs import CHUNK
from .._db.database import Executor
from .._db.log import Log, LogHead, pointers_of
from .._db.records import Records
from .._followers import FOLLOWERS
from .._index.segments import NAMED, Segment
from .._index.vectors import BLOCK, block_type, count_filled
from .._rules import standing
from .._values.atoms import Revision
from .._values.errors import StorageError


def storage_problems(db: Executor, policy: LogHead) -> Iterator[str]:
    """Yields what is wrong in a policy's tables. Large ones are compared by sums of hashes, to save memory."""
    root_of: dict[int, int] = {}
    successors: dict[int, int] = {}
    blobs: dict[int, int] = {}
    cited: set[tuple[int, int]] = set()
    records: set[int] = set()
    pointers = 0
    for row in Log(db, policy.id).between(0, policy.position):
        root_of[row.seq] = row.root
        if (
            row.root > row.seq
            or root_of.get(row.root) != row.root
            or (row.root == row.seq and not standing.is_findable(row))
        ):
            yield f"revision {row.ref} has no first revision"
        if any(seq >= policy.position for seq in _targets(row)):
            yield f"revision {row.ref} points past the end of the log"
        pointers += sum(hash((kind, target, row.root, row.seq, role)) for kind, target, role in pointers_of(row))
        cited.update((cite.seq, cite.root) for cite in row.cites)
        records.update(() if row.record is None else [row.record])
        successors.pop(row.root, None)
        if (successor := standing.successor_of(row)) is not None:
            successors[row.root] = successor
        if "blob" in row.extra:
            blobs[row.root] = row.extra["blob"][1]

    if pointers != _sum_of(db, policy, "pointers", "kind target root seq role"):
        yield "the pointers do not match the links and citations"
    if any(root_of.get(seq) != root for seq, root in cited):
        yield "an atom cites one that is gone"
    chunks = {
        (root, number, min(CHUNK, size - start))
        for root, size in blobs.items()
        for number, start in enumerate(range(0, size, CHUNK))
    }
    if chunks != tables.chunk_sizes(db, policy.id):
        yield "a blob's bytes are incomplete, or outlived their atom"
    if _has_cycle(successors):
        yield "successors form a cycle"
    if any(seq not in root_of for (seq,) in tables.scan(db, policy.id, "stale", ["seq"], 1)):
        yield "the table stale names an atom that is gone"
    roots = set(root_of.values())
    for follower in FOLLOWERS:
        yield from follower.problems(db, policy.id, roots)
    yield from _lineage_problems(db, policy, records, root_of)


def _targets(row: Revision) -> list[int]:
    return [seq for link in row.links for seq in (link.root, link.pinned or 0)] + [row.extra.get("successor", 0)]


def _sum_of(db: Executor, policy: LogHead, table: str, key: str) -> int:
    return sum(map(hash, tables.scan(db, policy.id, table, key.split(), len(key.split()))))


def _has_cycle(successors: dict[int, int]) -> bool:
    first_reached_from: dict[int, int] = {}
    for start in successors:
        root = start
        while root in successors and root not in first_reached_from:
            first_reached_from[root] = start
            root = successors[root]
        if root in successors and first_reached_from[root] == start:
            return True
    return False


def _lineage_problems(db: Executor, policy: LogHead, used: set[int], root_of: dict[int, int]) -> Iterator[str]:
    stored, inputs, watches = set(), 0, 0
    for record in Records(db, policy.id).all():
        stored.add(record.id)
        if any(seq not in root_of for seq, _ in record.inputs):
            yield "a generated atom outlived something that its model saw"
        inputs += sum(hash((seq, record.id, basis)) for seq, basis in record.inputs)
        watches += sum(hash((*watch, record.id)) for watch in record.watches)
    if stored != used:
        yield "the input records do not match the generated atoms"
    if (inputs, watches) != (
        _sum_of(db, policy, "inputs", "seq record basis"),
        _sum_of(db, policy, "watches", "root role record"),
    ):
        yield "the way back from inputs does not match the input records"


def index_problems(db: Executor, policy: LogHead) -> Iterator[str]:
    """Yields the saved indexes that disagree with the log. A missing one is only work that is still to do."""
    log = Log(db, policy.id)
    for start, stop, data in projections.read_segments(db, policy.id, 0, policy.position):
        try:
            same = _contents(Segment.load(start, stop, data)) == _contents(
                Segment.build(start, stop, list(log.between(start, stop)))
            )
        except (StorageError, LookupError, ValueError):
            same = False
        if not same:
            yield f"the segment from revision {start} does not match the log"

    present = np.zeros(policy.position + BLOCK, bool)
    present[[seq for (seq,) in tables.scan(db, policy.id, "revisions", ["seq"], 1) if seq < policy.position]] = True
    columns = ["block", "embedder", "filled", "data"]
    for block, embedder, filled, data in tables.scan(db, policy.id, "vectors", columns, 2):
        row_type = block_type(int(embedder.rpartition(":")[2]))
        if len(data) != BLOCK * row_type.itemsize or block * BLOCK >= policy.position or filled != count_filled(data):
            yield f"the vectors from revision {block * BLOCK} are damaged"
        elif np.frombuffer(data, np.uint8).reshape(BLOCK, -1)[~present[block * BLOCK :][:BLOCK]].any():
            yield f"a vector from revision {block * BLOCK} on outlived its atom"


def _contents(segment: Segment) -> list[object]:
    """Names are numbered differently after a purge, so they are compared as strings."""
    names = np.array(segment.names, object)
    columns = [names[column] if name in NAMED else column for name, column in segment.columns.items()]
    arrays = [segment.seqs, *columns, segment.links[:, [0, 1, 3]], names[segment.links[:, 2]], *segment.postings]
    return [array.tolist() for array in arrays]
