"""Keeps the saved indexes up with the log."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby

import numpy as np

from .._index import upkeep
from .._model.errors import EmbedderError, StorageError
from .._model.results import IndexReport, IndexState, Status
from .._model.revision import ACTIVE, RETIRED, Revision
from .._storage.database import Database
from .._storage.log import Log
from .._storage.policies import Policy, read_policies
from .._storage.projections import claim_span, release_span
from .store import Store

Progress = Callable[[int, int], None]
_EMBEDDED_AT_ONCE = 512


def index_commit(
    store: Store, before: Policy, after: Policy, rows: Sequence[Revision], *, embed: bool = True, repeated: bool = False
) -> IndexState:
    """The commit stands whatever happens here, so a failure is logged and leaves the work pending."""
    rows = [row for row in rows if row.state != RETIRED]
    try:
        if upkeep.segment_is_due(before, after):
            upkeep.save_segments(store.db, after)
        if store.space is not None:
            if repeated:
                lacking = set(upkeep.without_vectors(store.db, after, store.space, [row.seq for row in rows]))
                rows = [row for row in rows if row.seq in lacking]
            if rows and not embed:
                return "pending"
            for start in range(0, len(rows), _EMBEDDED_AT_ONCE):
                upkeep.save_vectors(store.db, after, store.space, rows[start : start + _EMBEDDED_AT_ONCE])
    except (EmbedderError, StorageError) as error:
        store.warn(str(error))
        return "off" if store.space is None else "pending"
    return "off" if store.space is None else "ready"


def update_index(store: Store, names: Sequence[str], limit: int | None, progress: Progress | None) -> IndexReport:
    policies = read_policies(store.db, names)
    for policy in policies:
        upkeep.save_segments(store.db, policy)
    if store.space is None:
        return IndexReport(0, 0, "off")

    work = [(policy, seqs) for policy in policies for seqs in _spans(_pending(store, policy))]
    total = sum(len(seqs) for _, seqs in work)
    total = total if limit is None else min(total, limit)
    done = embedded = 0
    # Spans that other indexers have claimed come last, and are usually finished by then. So no claim needs to expire.
    queue = deque((policy, seqs, len(work) > 1) for policy, seqs in work)
    while queue and embedded < total:
        if progress is not None:
            progress(done, total)
        policy, seqs, sharing = queue.popleft()
        with _claimed(store.db, policy, seqs[0] // _EMBEDDED_AT_ONCE) if sharing else nullcontext(True) as ours:
            if not ours:
                queue.append((policy, seqs, False))
                continue
            lacking = upkeep.without_vectors(store.db, policy, store.space, seqs)
            rows = Log(store.db, policy.id).rows(lacking[: total - embedded])
            embedded += upkeep.save_vectors(store.db, policy, store.space, rows) if rows else 0
        done = min(done + len(seqs), total)
    if progress is not None:
        progress(done, total)
    pending = sum(len(_pending(store, policy)) for policy in read_policies(store.db, names))
    return IndexReport(embedded, pending, "pending" if pending else "ready")


def _spans(seqs: list[int]) -> list[list[int]]:
    return [list(span) for _, span in groupby(seqs, lambda seq: seq // _EMBEDDED_AT_ONCE)]


@contextmanager
def _claimed(db: Database, policy: Policy, span: int) -> Iterator[bool]:
    """A row lock would do the same, but would hold a transaction open while the model works."""
    with db.write(durable=False) as transaction:
        ours = claim_span(transaction, policy.id, span)
    try:
        yield ours
    finally:
        if ours:
            with db.write(durable=False) as transaction:
                release_span(transaction, policy.id, span)


def _pending(store: Store, policy: Policy) -> list[int]:
    index = store.indexes.caught_up(policy)
    with index.lock:
        pending: list[int] = index.pending().tolist()
    return pending


def status_of(store: Store, policy: Policy) -> Status:
    index = store.indexes.caught_up(policy)
    with index.lock:
        position = index.position
        atoms = np.count_nonzero(index.frame.live[:position] & (index.columns["state"][:position] == ACTIVE))
        revisions = np.count_nonzero(index.columns["present"][:position])
        pending = 0 if store.space is None else len(index.pending())
    stale = len(Log(store.db, policy.id).stale_heads(position))
    state: IndexState = "off" if store.space is None else "pending" if pending else "ready"
    embedder = None if store.space is None else store.space.embedder.id
    return Status(policy.name, int(atoms), int(revisions), stale, embedder, pending, state)
