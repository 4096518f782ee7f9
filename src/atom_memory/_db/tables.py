"""Whole tables of one policy, for export, restore, copy and check. Names come from the code, and never from a file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .database import Executor, Transaction

_ROWS_AT_ONCE = {"blobs": 16, "vectors": 256, "checkpoints": 64, "segments": 32}


def rows_at_once(table: str) -> int:
    return _ROWS_AT_ONCE.get(table, 4096)


def scan(db: Executor, policy_id: int, table: str, columns: Sequence[str], key: int) -> Iterator[Any]:
    """Yields a policy's rows, fetched in batches, in the order of the first `key` columns: the table's key."""
    if not key:
        yield from db.query(f"SELECT {', '.join(columns)} FROM {table} WHERE policy = ?", (policy_id,))
        return
    select, order = f"SELECT {', '.join(columns)} FROM {table} WHERE policy = ?", ", ".join(columns[:key])
    limit = f"ORDER BY {order} LIMIT {rows_at_once(table)}"
    rows = db.query(f"{select} {limit}", (policy_id,))
    while rows:
        yield from rows
        rows = db.query(f"{select} AND ({order}) > ({', '.join('?' * key)}) {limit}", (policy_id, *rows[-1][:key]))


def insert(transaction: Transaction, policy_id: int, table: str, columns: Sequence[str], rows: Iterable[Any]) -> None:
    transaction.run_each(
        f"INSERT INTO {table} (policy, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})",
        [(policy_id, *row) for row in rows],
    )


def clear(transaction: Transaction, policy_id: int, tables: Iterable[str]) -> None:
    for table in tables:
        transaction.query(f"DELETE FROM {table} WHERE policy = ?", (policy_id,))


def chunk_sizes(db: Executor, policy_id: int) -> set[tuple[int, int, int]]:
    """Returns the root, number and size in bytes of every chunk of the policy's blobs."""
    return set(db.query("SELECT root, chunk, length(data) FROM blobs WHERE policy = ?", (policy_id,)))
