"""Saves segments and vectors, and takes purged revisions out of them.

Both are made outside any transaction, from text that a purge may erase meanwhile, so each save checks for one.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from .._db import projections
from .._db.database import Database, Executor, Transaction
from .._db.log import Log, LogHead, all_policies, bump, lock_policy
from .._values.atoms import Revision
from .arrays import Array, distinct
from .embedder import CheckedEmbedder
from .segments import SEGMENT_WEIGHT, Segment, cut
from .vectors import BLOCK, block_type, count_filled, quantize

SPAN = 512  # revisions that are claimed and embedded together


def save_segments(db: Database, policy: LogHead) -> None:
    """Saves segments for the parts of the log that have none. A short end of the log is left for later."""
    log, reached = Log(db, policy.id), 0
    for start, stop in [*projections.segment_spans(db, policy.id), (None, policy.position)]:
        until, least = (stop, SEGMENT_WEIGHT // 2) if start is None else (start, 0)
        for segment in cut(log.between(reached, until), reached, until, least=least):
            data = segment.dump()
            with db.write(policy.name, durable=False) as transaction:
                now = lock_policy(transaction, policy.name, create=False)
                if (now.id, now.server, now.purges) != (policy.id, policy.server, policy.purges):
                    return
                projections.add_segment(transaction, policy.id, segment.start, segment.stop, data)
        reached = stop


def save_all_segments(db: Database) -> None:
    """Saves every policy's segments after a migration, or each new process would have to read the whole log."""
    for policy in all_policies(db):
        if policy.weight >= SEGMENT_WEIGHT // 2:
            save_segments(db, policy)


def save_vectors(
    db: Database,
    policy: LogHead,
    space: CheckedEmbedder,
    rows: Sequence[Revision],
    embedded: Array,
    alongside: Callable[[Transaction], None] | None,
) -> int:
    """Saves the vectors of these revisions, except any purged meanwhile, and returns how many were saved.

    Read `policy` before `rows`: its count of purges is how a purge in between is noticed.
    """
    vectors = quantize(embedded)
    seqs = np.array([row.seq for row in rows])
    with db.write(policy.name, durable=False) as transaction:
        now = lock_policy(transaction, policy.name, create=False)
        if (now.id, now.server) != (policy.id, policy.server):
            return 0
        if alongside is not None:
            alongside(transaction)
        if now.purges != policy.purges:
            kept = np.isin(seqs, [row.seq for row in Log(transaction, policy.id).rows(seqs.tolist())])
            seqs, vectors = seqs[kept], vectors[kept]
        numbers = distinct(seqs // BLOCK)
        blocks = np.zeros((len(numbers), BLOCK), vectors.dtype)
        for number, embedder, data in projections.read_blocks(transaction, policy.id, numbers.tolist()):
            if embedder == space.id:
                blocks[numbers.searchsorted(number)] = np.frombuffer(data, vectors.dtype)
        blocks[numbers.searchsorted(seqs // BLOCK), seqs % BLOCK] = vectors
        saved = [(number, space.id, block.tobytes()) for number, block in zip(numbers.tolist(), blocks, strict=True)]
        _save_blocks(transaction, policy.id, bump(transaction, now, "vector_serial"), saved)
    return len(seqs)


def _save_blocks(transaction: Transaction, policy_id: int, serial: int, blocks: list[tuple[int, str, bytes]]) -> None:
    counted = [(number, embedder, count_filled(data), data) for number, embedder, data in blocks]
    projections.save_blocks(transaction, policy_id, serial, counted)


def without_vectors(db: Executor, policy: LogHead, space: CheckedEmbedder, seqs: Sequence[int]) -> list[int]:
    blocks = projections.read_blocks(db, policy.id, {seq // BLOCK for seq in seqs})
    row_type = block_type(space.dimensions)
    scales = {
        number: np.frombuffer(data, row_type)["scale"] for number, embedder, data in blocks if embedder == space.id
    }
    return [seq for seq in seqs if seq // BLOCK not in scales or not scales[seq // BLOCK][seq % BLOCK]]


def erase(transaction: Transaction, policy: LogHead, seqs: Sequence[int]) -> None:
    """Take these revisions, in ascending order, out of every saved segment and every embedder's vectors."""
    gone = np.array(seqs, np.int32)
    for start, stop in projections.segment_spans(transaction, policy.id):
        if len(within := gone[gone.searchsorted(start) : gone.searchsorted(stop)]):
            for _, _, data in projections.read_segments(transaction, policy.id, start, stop):
                rest = Segment.load(start, stop, data).without(within)
                if len(rest.seqs):
                    projections.replace_segment(transaction, policy.id, start, rest.dump())
                else:
                    projections.drop_segment(transaction, policy.id, start)

    serial = bump(transaction, policy, "vector_serial")
    for number, in_block in groupby(seqs, lambda seq: seq // BLOCK):
        places = [seq % BLOCK for seq in in_block]
        for _, embedder, data in projections.read_blocks(transaction, policy.id, [number]):
            block = np.frombuffer(data, np.uint8).reshape(BLOCK, -1).copy()
            block[places] = 0
            _save_blocks(transaction, policy.id, serial, [(number, embedder, block.tobytes())])
    projections.drop_empty_blocks(transaction, policy.id, {seq // BLOCK for seq in seqs})


class Pending:
    """Counts and finds the revisions of one policy that still lack a vector from this embedder."""

    def __init__(self, db: Database, policy: LogHead, space: CheckedEmbedder) -> None:
        self._db, self.policy = db, policy
        with db.read() as still:
            self._filled = projections.filled_spans(still, policy.id, space.id, SPAN // BLOCK)
            self.count = Log(still, policy.id).count_unretired() - sum(self._filled.values())

    def spans(self) -> Iterator[list[int]]:
        """The seqs of each span that may lack vectors. The newest come first, being the likeliest to be asked for."""
        log, position = Log(self._db, self.policy.id), self.policy.position
        for start in reversed(range(0, position if self.count else 0, SPAN)):
            if self._filled.get(start // SPAN, 0) < SPAN:
                yield log.unretired(start, min(start + SPAN, position))
