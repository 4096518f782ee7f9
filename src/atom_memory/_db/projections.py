"""Saved indexes: word segments and blocks of vectors. All of it can be rebuilt from the log."""

from collections.abc import Iterable, Iterator

from .database import ANY_OF, Executor, Transaction, many

_SEGMENTS_AT_ONCE = 32
_BLOCKS_AT_ONCE = 512


def segment_spans(db: Executor, policy_id: int) -> list[tuple[int, int]]:
    return db.query("SELECT start, stop FROM segments WHERE policy = ? ORDER BY start", (policy_id,))


def read_segments(db: Executor, policy_id: int, start: int, stop: int) -> Iterator[tuple[int, int, bytes]]:
    """The segments that lie wholly within these seqs, in order."""
    while rows := db.query(
        "SELECT start, stop, data FROM segments WHERE policy = ? AND start >= ? AND stop <= ? ORDER BY start LIMIT ?",
        (policy_id, start, stop, _SEGMENTS_AT_ONCE),
    ):
        yield from rows
        start = rows[-1][1]


def add_segment(transaction: Transaction, policy_id: int, start: int, stop: int, data: bytes) -> None:
    """Saves a segment, unless another process has already saved one that covers any of these seqs."""
    before = transaction.query(
        "SELECT stop FROM segments WHERE policy = ? AND start < ? ORDER BY start DESC LIMIT 1", (policy_id, stop)
    )
    if not before or before[0][0] <= start:
        transaction.query("INSERT INTO segments VALUES (?, ?, ?, ?)", (policy_id, start, stop, data))


def replace_segment(transaction: Transaction, policy_id: int, start: int, data: bytes) -> None:
    transaction.query("UPDATE segments SET data = ? WHERE policy = ? AND start = ?", (data, policy_id, start))


def drop_segment(transaction: Transaction, policy_id: int, start: int) -> None:
    transaction.query("DELETE FROM segments WHERE policy = ? AND start = ?", (policy_id, start))


def drop_empty_blocks(transaction: Transaction, policy_id: int, blocks: Iterable[int]) -> None:
    transaction.query(
        f"DELETE FROM vectors WHERE policy = ? AND block {ANY_OF} AND filled = 0", (policy_id, many(blocks))
    )


def all_blocks(db: Executor, policy_id: int, embedder: str, count: int) -> Iterator[list[tuple[int, bytes]]]:
    for low in range(0, count, _BLOCKS_AT_ONCE):
        yield db.query(
            "SELECT block, data FROM vectors WHERE policy = ? AND block >= ? AND block < ? AND embedder = ?",
            (policy_id, low, low + _BLOCKS_AT_ONCE, embedder),
        )


def blocks_since(db: Executor, policy_id: int, embedder: str, serial: int) -> list[tuple[int, bytes]]:
    return db.query(
        "SELECT block, data FROM vectors WHERE policy = ? AND serial > ? AND embedder = ?",
        (policy_id, serial, embedder),
    )


def read_blocks(db: Executor, policy_id: int, blocks: Iterable[int]) -> list[tuple[int, str, bytes]]:
    """Returns the number, embedder and bytes of these blocks, for every embedder that has them."""
    return db.query(
        f"SELECT block, embedder, data FROM vectors WHERE policy = ? AND block {ANY_OF}", (policy_id, many(blocks))
    )


def save_blocks(
    transaction: Transaction, policy_id: int, serial: int, blocks: Iterable[tuple[int, str, int, bytes]]
) -> None:
    """Saves blocks, each given as its number, its embedder, how many vectors it has, and its bytes."""
    transaction.run_each(
        "INSERT INTO vectors (policy, serial, block, embedder, filled, data) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (policy, block, embedder)"
        " DO UPDATE SET serial = excluded.serial, filled = excluded.filled, data = excluded.data",
        [(policy_id, serial, *block) for block in blocks],
    )


def filled_spans(db: Executor, policy_id: int, embedder: str, blocks_in_a_span: int) -> dict[int, int]:
    """Counts the vectors in each span of blocks, without reading the vectors themselves."""
    return dict(
        db.query(
            "SELECT block / ?, sum(filled) FROM vectors WHERE policy = ? AND block >= 0 AND embedder = ? GROUP BY 1",
            (blocks_in_a_span, policy_id, embedder),
        )
    )


def read_claims(db: Executor, policy_id: int, start: int, stop: int) -> list[tuple[int, str, int]]:
    """A claim reserves revisions for one worker to embed. Returns each one's first seq, worker and end of lease."""
    return db.query(
        "SELECT start, worker, lease_until FROM claims WHERE policy = ? AND start >= ? AND start < ?",
        (policy_id, start, stop),
    )


def save_claims(transaction: Transaction, policy_id: int, firsts: Iterable[int], worker: str, until: int) -> None:
    """Saves a claim at each of these seqs, replacing any that a dead worker left there."""
    for first in firsts:
        transaction.query(
            "INSERT INTO claims VALUES (?, ?, ?, ?) ON CONFLICT (policy, start)"
            " DO UPDATE SET worker = excluded.worker, lease_until = excluded.lease_until",
            (policy_id, first, worker, until),
        )


def renew_claims(transaction: Transaction, policy_id: int, worker: str, until: int) -> None:
    transaction.query("UPDATE claims SET lease_until = ? WHERE policy = ? AND worker = ?", (until, policy_id, worker))


def release_claim(transaction: Transaction, policy_id: int, first: int, worker: str) -> None:
    transaction.query("DELETE FROM claims WHERE policy = ? AND start = ? AND worker = ?", (policy_id, first, worker))
