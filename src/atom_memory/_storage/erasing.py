"""The only statements that delete from the log."""

import json
from collections.abc import Sequence

from .._model.checks import to_json
from .._model.revision import Revision
from .database import ANY_OF, Executor, Transaction, many
from .log import pointer_rows
from .policies import Policy, bump
from .records import Records
from .schema import POLICY_TABLES
from .tables import clear


def erase_revisions(transaction: Transaction, policy: Policy, rows: Sequence[Revision]) -> None:
    """`rows` are all revisions of their atoms. Their seqs go into a feed, for the indexes of other processes."""
    seqs, roots = [row.seq for row in rows], {row.root for row in rows}
    for table, column, values in (
        ("revisions", "seq", seqs),
        ("stale", "seq", seqs),
        ("blobs", "root", roots),
        ("uses", "root", roots),
        ("use_levels", "root", roots),
    ):
        transaction.query(f"DELETE FROM {table} WHERE policy = ? AND {column} {ANY_OF}", (policy.id, many(values)))
    transaction.run_each(
        "DELETE FROM pointers WHERE policy = ? AND kind = ? AND target = ? AND role = ? AND root = ? AND seq = ?",
        pointer_rows(policy.id, rows),
    )
    _erase_unused_records(transaction, policy.id, {row.record for row in rows if row.record is not None})
    transaction.query(
        "INSERT INTO erasures VALUES (?, ?, ?)", (policy.id, bump(transaction, policy, "purges"), to_json(seqs))
    )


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


def erased_since(db: Executor, policy_id: int, purges: int) -> list[int]:
    rows = db.query("SELECT seqs FROM erasures WHERE policy = ? AND purge > ?", (policy_id, purges))
    return [seq for (seqs,) in rows for seq in json.loads(seqs)]


def erase_policy(transaction: Transaction, policy_id: int) -> None:
    clear(transaction, policy_id, POLICY_TABLES)
