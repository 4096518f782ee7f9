"""Keeps the saved indexes up with the log."""

from collections.abc import Callable, Sequence

import numpy as np

from .._index import upkeep
from .._index.pending import SPAN, Pending
from .._model.errors import EmbedderError, StorageError
from .._model.results import IndexReport, IndexState, Status
from .._model.revision import ACTIVE, RETIRED, Revision
from .._storage.log import Log
from .._storage.policies import Policy, read_policies
from .store import Store

Progress = Callable[[int, int], None]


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
            for start in range(0, len(rows), SPAN):
                upkeep.save_vectors(store.db, after, store.space, rows[start : start + SPAN])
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

    work = [Pending(store.db, policy, store.space) for policy in policies]
    pending = sum(some.count for some in work)
    total, embedded = pending if limit is None else min(pending, limit), 0
    report = progress or (lambda done, total: None)
    if total:
        report(0, total)
        for some in work:
            for saved in some.embed(total - embedded):
                report(embedded := embedded + saved, total)
        pending = sum(Pending(store.db, policy, store.space).count for policy in read_policies(store.db, names))
    return IndexReport(embedded, pending, "pending" if pending else "ready")


def status_of(store: Store, policy: Policy) -> Status:
    index = store.indexes.caught_up(policy, vectors=False)
    with index.lock:
        position, size = index.position, index.slots.size
        atoms = np.count_nonzero(index.frame.live[:size] & (index.columns["state"][:size] == ACTIVE))
        revisions = np.count_nonzero(index.columns["present"][:size])
    pending = 0 if store.space is None else Pending(store.db, policy, store.space).count
    stale = len(Log(store.db, policy.id).stale_heads(position))
    state: IndexState = "off" if store.space is None else "pending" if pending else "ready"
    embedder = None if store.space is None else store.space.embedder.id
    return Status(policy.name, int(atoms), int(revisions), stale, embedder, pending, state)
