"""The only statements that delete from the log."""

import json
from collections.abc import Sequence

from .._values.atoms import Revision
from .._values.checks import to_json
from .database import ANY_OF, Executor, Transaction, many
from .log import LogHead, bump, pointer_rows
from .records import Records

# The table `erasures` is a feed of the latest purges. A process that has missed more loads its index anew.
_PURGES_IN_FEED = 256


def erase_revisions(transaction: Transaction, policy: LogHead, rows: Sequence[Revision]) -> None:
    """Deletes whole atoms, given all their revisions. It lists the seqs in `erasures`, for loaded indexes to drop."""
    seqs, roots = [row.seq for row in rows], {row.root for row in rows}
    for table, column, values in (
        ("revisions", "seq", seqs),
        ("stale", "seq", seqs),
        ("blobs", "root", roots),
    ):
        transaction.query(f"DELETE FROM {table} WHERE policy = ? AND {column} {ANY_OF}", (policy.id, many(values)))
    transaction.run_each(
        "DELETE FROM pointers WHERE policy = ? AND kind = ? AND target = ? AND role = ? AND root = ? AND seq = ?",
        pointer_rows(policy.id, rows),
    )
    _erase_unused_records(transaction, policy.id, {row.record for row in rows if row.record is not None})
    purge = bump(transaction, policy, "purges")
    transaction.query("INSERT INTO erasures VALUES (?, ?, ?)", (policy.id, purge, to_json(_runs(seqs))))
    transaction.query("DELETE FROM erasures WHERE policy = ? AND purge <= ?", (policy.id, purge - _PURGES_IN_FEED))


def _runs(seqs: Sequence[int]) -> list[list[int]]:
    """Ascending seqs, as the start and stop of each unbroken run."""
    runs: list[list[int]] = []
    for seq in seqs:
        if runs and runs[-1][1] == seq:
            runs[-1][1] += 1
        else:
            runs.append([seq, seq + 1])
    return runs


def _erase_unused_records(transaction: Transaction, policy_id: int, ids: set[int]) -> None:
    records = Records(transaction, policy_id)
    unused = records.read(ids - {record for record, _, _ in records.outputs(ids)})
    transaction.run_each(
        "DELETE FROM inputs WHERE policy = ? AND seq = ? AND record = ?",
        [(policy_id, seq, record.id) for record in unused for seq, _ in record.inputs],
    )
    transaction.run_each(
        "DELETE FROM watches WHERE policy = ? AND root = ? AND role = ? AND record = ?",
        [(policy_id, *watch, record.id) for record in unused for watch in record.watches],
    )
    transaction.run_each(
        "DELETE FROM records WHERE policy = ? AND record = ?", [(policy_id, record.id) for record in unused]
    )


def erased_since(db: Executor, policy_id: int, purges: int) -> list[int] | None:
    """The seqs that were erased after this many purges. None when the feed no longer reaches back that far."""
    rows = db.query("SELECT purge, seqs FROM erasures WHERE policy = ? AND purge > ?", (policy_id, purges))
    if all(purge != purges + 1 for purge, _ in rows):
        return None
    return [seq for _, runs in rows for run in json.loads(runs) for seq in range(*run)]
