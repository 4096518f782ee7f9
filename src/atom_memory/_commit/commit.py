"""Writes a stage to the log, with its lineage and the stale marks that it causes."""

from collections.abc import Collection, Sequence
from hashlib import blake2b

from .._index.segment import weight_of
from .._lineage.outdating import reach_of
from .._lineage.tokens import verify
from .._model.errors import IdempotencyConflict, ReplayPurged
from .._model.revision import Revision
from .._storage import log, policies, records, tombstones
from .._storage.database import Transaction
from .._storage.periods import PeriodChanges
from .._storage.policies import Policy
from .._storage.snapshot import Snapshot
from .stage import Stage


def commit(transaction: Transaction, stage: Stage) -> Policy:
    """Returns the policy as it stands afterwards."""
    base, rows = stage.base, stage.snapshot.staged
    policy = base.policy
    for seq, edited in stage.edits.items():
        log.note_edit(transaction, policy.id, seq, edited)
    if stage.unblocking:
        tombstones.unblock(transaction, policy.id, stage.unblocking)
        tombstones.block(transaction, policy.id, stage.blocking)
    if not rows:
        return policy
    for token in stage.witnesses.values():
        verify(base, token, stage.changed)
    causes = _inherited_staleness(stage)
    # Before the new rows are stored, so that no atom is outdated by its own commit.
    if changes := [row for row in rows if row.root != row.seq or row.links_json]:
        causes.update(reach_of(base.log, changes).outdated)

    log.append(transaction, policy.id, rows)
    for record, token in stage.tokens.items():
        if record >= base.position:
            records.save_record(transaction, policy.id, records.Record.of(record, token), token.id)
    if causes:
        records.mark_stale(transaction, policy.id, base.position, causes)
    if changes or causes:
        _requeue_periods(PeriodChanges(transaction, policy.id), changes, causes)
    weight = policy.weight + sum(map(weight_of, rows))
    policy = policy._replace(position=stage.snapshot.end, committed=stage.now, weight=weight)
    policies.save_policy(transaction, policy)
    return policy


def _requeue_periods(periods: PeriodChanges, changes: Sequence[Revision], outdated: Collection[int]) -> None:
    """The Writer does a period again when one of its messages changes, or one of its outputs goes stale."""
    roots = [row.root for row in changes if row.root != row.seq and row.part is not None]
    roots += periods.active_heads_among(outdated) if outdated else []
    if roots:
        periods.requeue(periods.steps_to_redo(roots))


def _inherited_staleness(stage: Stage) -> dict[int, int]:
    """The new revisions that are stale from the start: they saw a stale atom, or keep a stale atom's record."""
    base, causes = stage.base, {}
    for record, token in stage.tokens.items():
        if (stale_input := verify(base, token, stage.changed)) is not None:
            for seq, row in stage.snapshot.rows(stage.outputs[record]).items():
                causes[seq] = stale_input
                stage.snapshot.stage(row._replace(stale_at=base.position))
    base.heads(stage.changed)
    for root in stage.changed:
        head, previous = stage.snapshot.head(root), base.head(root)
        if head and previous and head.stale_at is not None and head.seq not in causes:
            cause = records.Records(base.log.db, base.policy.id).stale_cause(previous.seq)
            causes[head.seq] = previous.seq if cause is None else cause
    return causes


def operation_key(subject: str, key: str) -> bytes:
    return blake2b(f"{subject}\0{key}".encode(), digest_size=16).digest()


def replay(snapshot: Snapshot, key: bytes, digests: Sequence[int]) -> list[Revision] | None:
    """What was committed under this key before. Each revision holds its own digest, so a purge leaves none."""
    seqs = snapshot.log.operation(key)
    if seqs is None:
        return None
    rows = list(snapshot.rows(seqs).values())
    if len(rows) < len(seqs):
        raise ReplayPurged(
            "What was written under this idempotency key has been purged. Use a new key to write it again."
        )
    if [row.digest for row in rows] != list(digests):
        raise IdempotencyConflict("This idempotency key was used for other content. Use a new key for a new write.")
    return rows
