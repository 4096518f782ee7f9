"""Keeps the saved indexes up with the log."""

from collections.abc import Callable, Sequence

import numpy as np

from .._index import upkeep
from .._model.errors import EmbedderError, StorageError
from .._model.results import IndexReport, IndexState, Status
from .._model.revision import ACTIVE, RETIRED, Revision
from .._storage.log import Log
from .._storage.policies import Policy, read_policies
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
                rows = upkeep.without_vectors(store.db, after, store.space, rows)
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

    work = [(policy, _pending(store, policy)) for policy in policies]
    total = sum(len(seqs) for _, seqs in work)
    total = total if limit is None else min(total, limit)
    done = embedded = 0
    for policy, seqs in work:
        seqs = seqs[: total - done]
        for start in range(0, len(seqs), _EMBEDDED_AT_ONCE):
            if progress is not None:
                progress(done, total)
            some = seqs[start : start + _EMBEDDED_AT_ONCE]
            if rows := Log(store.db, policy.id).rows(some):
                embedded += upkeep.save_vectors(store.db, policy, store.space, rows)
            done += len(some)
    if progress is not None:
        progress(done, total)
    pending = sum(len(_pending(store, policy)) for policy in read_policies(store.db, names))
    return IndexReport(embedded, pending, "pending" if pending else "ready")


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
