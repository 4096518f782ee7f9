"""`purge` and `purge_policy`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._db import erasing, tables, tombstones
from .._db.log import ABSENT, Log, LogHead, Snapshot, lock_policy, read_policies
from .._followers import FOLLOWERS
from .._followers.writer_queue import Queue
from .._index import upkeep
from .._index.filters import matching
from .._rules.forgetting import blocked_by_purge, doomed, spanning
from .._values.atoms import Revision
from .._values.checks import check_list
from .._values.errors import ErasurePending
from .._values.results import PurgeReport
from .._values.where import Where, check_purge_filter
from .api_keys import drop_policy_from_tokens
from .rights import Binding, View
from .state import HostState


def purge(store: HostState, binding: Binding, target: str | Sequence[str] | Where, dry_run: bool) -> PurgeReport:
    _, name = binding.writing(reads=True, purges=True)
    [selected_in] = read_policies(store.db, [name])
    threads: Sequence[str] = ()
    ids: Sequence[str] = ()
    if isinstance(target, Where):
        check_purge_filter(target)
        roots, (threads, ids) = _matching_roots(store, selected_in, target), _named_messages(target, name)
    else:
        roots = {root for _, root in View(store, "", [selected_in]).roots_of(check_list(target, "What to purge"))}
    if dry_run:
        return _report(Queue(store.db, selected_in.id), doomed(Log(store.db, selected_in.id), roots), dry_run)

    report = PurgeReport([], dry_run)
    if roots or ids:
        with store.db.write(name, erasing=True) as transaction:
            policy = lock_policy(transaction, name)
            rows = doomed(Log(transaction, policy.id), roots if policy.id == selected_in.id else ())
            report = _report(Queue(transaction, policy.id), rows, dry_run)
            for follower in FOLLOWERS:
                follower.on_purge(transaction, policy.id, rows)
            tombstones.block(transaction, policy.id, blocked_by_purge(Log(transaction, policy.id), rows))
            erasing.erase_revisions(transaction, policy, rows)
            tombstones.block_pairs(transaction, policy.id, threads, ids)
            upkeep.erase(transaction, policy, [row.seq for row in rows])
    return _scrubbed(store, report)


def _matching_roots(store: HostState, policy: LogHead, where: Where) -> set[int]:
    """Returns the roots of the atoms to purge: those of which any revision matches, even an earlier or retired one."""
    index = store.indexes.caught_up(policy, vectors=False)
    with index.lock:
        snapshot, columns, seqs = Snapshot(store.db, policy, index.position), index.columns, index.slots.seqs
        roots = set(seqs[columns["root"][np.flatnonzero(matching(index, snapshot, where, store.calendar))]].tolist())
        if not where.text:
            return roots
        slots = np.flatnonzero(matching(index, snapshot, replace(where, text=None), store.calendar))
        messages = columns["message"][slots]
        split = set(seqs[messages[messages != columns["root"][slots]]].tolist()) - roots
    return roots | set(spanning(snapshot.log, sorted(split), where.text))


def _named_messages(where: Where, policy: str) -> tuple[Sequence[str], Sequence[str]]:
    """The threads and ids to block, since a deletion can arrive before the message that it deletes."""
    policies = where.values("policy") or [policy]
    if policy not in policies or not replace(where, thread=None, message_id=None, policy=None).empty:
        return (), ()
    threads = where.values("thread")
    return [""] if threads is None else threads, where.values("message_id") or ()


def purge_policy(store: HostState, binding: Binding, dry_run: bool) -> PurgeReport:
    _, name = binding.writing(reads=True, purges=True)
    if dry_run:
        return PurgeReport(Log(store.db, read_policies(store.db, [name])[0].id).all_refs(), dry_run)
    with store.db.write(name, erasing=True) as transaction:
        policy = lock_policy(transaction, name, create=False)
        refs = Log(transaction, policy.id).all_refs()
        if policy.id != ABSENT:
            tables.clear(transaction, policy.id, store.db.schema.tables)
        drop_policy_from_tokens(transaction, name)
    store.indexes.forget(name)
    return _scrubbed(store, PurgeReport(refs, dry_run))


def _report(queue: Queue, rows: Sequence[Revision], dry_run: bool) -> PurgeReport:
    heads = {row.root: row for row in rows}
    return PurgeReport([head.ref for head in heads.values()], dry_run, *queue.calls_to_redo(set(heads)))


def _scrubbed(store: HostState, report: PurgeReport) -> PurgeReport:
    if not store.db.scrub(wait=True):
        raise ErasurePending(
            f"{len(report.erased)} atoms are purged and can no longer be read, but another program's long read keeps "
            "their bytes in the write-ahead log. When it has ended, the next open or write removes them."
        )
    return report
