"""Keeps the saved indexes up with the log: after a commit, on request, and when a model arrives."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import groupby

import numpy as np

from .._db.database import Transaction, closed
from .._db.log import Log, LogHead, lock_policy, read_policies
from .._db.records import Records
from .._embedding import NotReady, check_ready
from .._index import segments, upkeep
from .._index.embedder import CheckedEmbedder
from .._index.upkeep import SPAN, Pending, save_vectors, without_vectors
from .._rules import standing
from .._values.atoms import Revision
from .._values.errors import EmbedderError, StorageError
from .._values.results import IndexReport, IndexState, Status
from .leases import Claims, first_claimed
from .state import HostState

_log = logging.getLogger("atom_memory")
_REJECTED_SECONDS = 3600
_REFS_SHOWN = 5
FEW = 8  # texts that any embedder finishes within one lease

Progress = Callable[[int, int], None]
_LOOK_EVERY = 0.05
# How many texts the catch-up thread embeds at a time. The process cannot exit in the middle of such a batch.
_CAUGHT_UP_AT_ONCE = 64


def embed_claimed(
    store: HostState, space: CheckedEmbedder, policy: LogHead, rows: Sequence[Revision], claims: Claims
) -> int:
    """Embeds revisions of one span, which `claims` holds from the first of them. Returns how many were saved."""
    saved, newly_rejected = 0, {}
    try:
        for part, result in space.of_revisions(rows):
            if isinstance(result, EmbedderError):
                if (key := (policy.id, part[0].seq)) not in store.rejected:
                    newly_rejected[part[0].ref] = result
                store.rejected[key] = time.monotonic() + _REJECTED_SECONDS
            else:
                # The claim is released along with the last vectors, so that it costs a write no extra transaction.
                release = partial(claims.release, first=rows[0].seq) if part[-1] is rows[-1] else None
                saved += save_vectors(store.db, policy, space, part, result, release)
            store.recovered("embedder")
    finally:
        if newly_rejected:
            _report(policy, newly_rejected)
    return saved


def _report(policy: LogHead, rejected: dict[str, EmbedderError]) -> None:
    refs, error = list(rejected), next(iter(rejected.values()))
    more = f" and {len(refs) - _REFS_SHOWN} more" if len(refs) > _REFS_SHOWN else ""
    _log.warning(
        "The embedder works, but rejects the text of %s in the policy %r. Such a text is found by its words only, and "
        "`update_index()` or `atom-memory index` tries it again. The cause: %s",
        ", ".join(refs[:_REFS_SHOWN]) + more,
        policy.name,
        repr(error.__cause__) if error.__cause__ else error,
    )


def not_lately_rejected(store: HostState, policy: LogHead, seqs: Collection[int]) -> list[int]:
    now = time.monotonic()
    return [seq for seq in seqs if store.rejected.get((policy.id, seq), now) <= now]


def embed_unclaimed(
    store: HostState, space: CheckedEmbedder, policy: LogHead, seqs: list[int], limit: int
) -> tuple[int, list[int]]:
    """Claims and embeds up to `limit` of these seqs, which ascend within one span, unless others have claimed them.

    Returns how many vectors were saved, and the seqs that are still to be done.
    """
    db = store.db
    # Looked at first without the lock, since an indexer that waits for another asks again and again.
    if not (seqs := without_vectors(db, policy, space, seqs)) or first_claimed(db, policy, seqs[0]) <= seqs[0]:
        return 0, seqs
    claims = Claims(db, policy)
    with claims.kept(renewing=len(seqs) > FEW):
        with db.write(policy.name, durable=False) as transaction:
            if lock_policy(transaction, policy.name, create=False).id != policy.id:
                return 0, []
            others = first_claimed(transaction, policy, seqs[0])
            seqs = without_vectors(transaction, policy, space, seqs)
            ours = [seq for seq in seqs if seq < others][:limit]
            rows = sorted(Log(transaction, policy.id).rows(ours), key=lambda row: row.seq)
            claims.take(transaction, [row.seq for row in rows[:1]])
        return embed_claimed(store, space, policy, rows, claims) if rows else 0, seqs[len(ours) :]


def _by_span(rows: Iterable[Revision]) -> list[list[Revision]]:
    wanted = sorted((row for row in rows if standing.is_findable(row)), key=lambda row: row.seq)
    return [list(span) for _, span in groupby(wanted, lambda row: row.seq // SPAN)]


def claim_commit(store: HostState, transaction: Transaction, after: LogHead, rows: Sequence[Revision]) -> Claims | None:
    """Claims new revisions for embedding. Call it in their transaction, so no other indexer sees them unclaimed."""
    if store.space is None:
        return None
    claims = Claims(store.db, after)
    claims.take(transaction, [span[0].seq for span in _by_span(rows)])
    return claims


def index_commit(
    store: HostState,
    before: LogHead,
    after: LogHead,
    rows: Sequence[Revision],
    claims: Claims | None = None,
    *,
    repeated: bool = False,
) -> IndexState:
    """Embeds the rows if they are claimed or `repeated`. The commit stands whatever happens, so a failure is logged."""
    space, spans, saved = store.space, _by_span(rows), 0
    try:
        with nullcontext() if claims is None else claims.kept(renewing=len(rows) > FEW):
            if before.weight // segments.SEGMENT_WEIGHT != after.weight // segments.SEGMENT_WEIGHT:
                upkeep.save_segments(store.db, after)
                store.recovered("storage")
            if space is not None and repeated:
                lacking = set(upkeep.without_vectors(store.db, after, space, [row.seq for row in rows]))
                spans = _by_span(row for row in rows if row.seq in lacking)
            if space is not None and spans and (claims is not None or repeated):
                require_model(store, space, [after.name])
                for span in spans:
                    if claims is not None:
                        saved += embed_claimed(store, space, after, span, claims)
                    else:
                        seqs = not_lately_rejected(store, after, [row.seq for row in span])
                        saved += embed_unclaimed(store, space, after, seqs, SPAN)[0]
        if saved:
            store.recovered("storage")
    except EmbedderError as error:
        store.warn(error, "embedder")
    except StorageError as error:
        store.warn(error, "storage")
    return "off" if space is None else "ready" if saved == sum(map(len, spans)) else "pending"


def require_model(store: HostState, space: CheckedEmbedder, names: Iterable[str]) -> None:
    """Raises `EmbedderError` rather than wait for a download. A thread embeds these policies when that has ended."""
    try:
        check_ready(space.embedder)
    except EmbedderError as error:
        store.awaiting_model.update(names)
        if isinstance(error, NotReady):
            _start_catching_up(store, space)
        raise
    if store.awaiting_model:
        _start_catching_up(store, space)


def _start_catching_up(store: HostState, space: CheckedEmbedder) -> None:
    if threading.main_thread().is_alive() and not (store.catching_up and store.catching_up.is_alive()):
        # Not a daemon: Python ends those at exit wherever they are, which can crash the model's runtime.
        thread = threading.Thread(target=_catch_up, args=[store, space], name="atom-memory-catch-up", daemon=False)
        thread.start()
        store.catching_up = thread


def _catch_up(store: HostState, space: CheckedEmbedder) -> None:
    try:
        while store.awaiting_model and threading.main_thread().is_alive():
            if not _has_model(space):
                time.sleep(_LOOK_EVERY)
                continue
            names = list(store.awaiting_model)
            store.awaiting_model.difference_update(names)
            for policy in read_policies(store.db, names):
                for _ in _embed(store, space, Pending(store.db, policy, space), policy.position, _CAUGHT_UP_AT_ONCE):
                    if not threading.main_thread().is_alive():
                        return
    except EmbedderError as error:
        if threading.main_thread().is_alive():
            store.warn(error, "embedder")
    except StorageError as error:
        if error.args != closed().args:
            store.warn(error, "storage")


def _has_model(space: CheckedEmbedder, *, show_progress: bool = False) -> bool:
    try:
        check_ready(space.embedder, show_progress=show_progress)
    except NotReady:
        return False
    return True


def _embed(
    store: HostState, space: CheckedEmbedder, pending: Pending, limit: int, step: int = SPAN, *, retrying: bool = False
) -> Iterator[int]:
    """Yields how many vectors each step has saved, and 0 while it waits for what others have claimed."""
    policy, spans = pending.policy, pending.spans()
    later: deque[list[int]] = deque()
    while limit > 0:
        fresh = next(spans, None)
        if fresh is None and not later:
            return
        seqs = later.popleft() if fresh is None else fresh
        seqs = seqs if retrying else not_lately_rejected(store, policy, seqs)
        saved, rest = embed_unclaimed(store, space, policy, seqs, min(limit, step))
        limit -= saved
        if rest:
            later.append(rest)
        if saved:
            yield saved
        elif fresh is None and rest:
            yield 0
            time.sleep(_LOOK_EVERY)


def update_index(store: HostState, names: Sequence[str], limit: int | None, progress: Progress | None) -> IndexReport:
    """Saves missing segments and vectors. While it waits for the model or an indexer, `progress` is still called."""
    space, report = store.space, progress or (lambda done, total: None)
    if limit != 0:
        # This only starts the downloads. A failure is reported where the model is needed.
        with suppress(EmbedderError):
            check_ready(space and space.embedder, show_progress=True)
        with suppress(EmbedderError):
            check_ready(store.reranker)
    policies = read_policies(store.db, names)
    for policy in policies:
        upkeep.save_segments(store.db, policy)
    if space is None:
        return IndexReport(0, 0, "off")

    work = [Pending(store.db, policy, space) for policy in policies]
    pending = sum(some.count for some in work)
    total, embedded = pending if limit is None else min(pending, limit), 0
    try:
        while limit != 0 and not _has_model(space, show_progress=True):
            report(0, total)
            time.sleep(_LOOK_EVERY)
    except EmbedderError as error:
        if total:
            raise
        store.warn(error, "embedder")
    if total:
        report(0, total)
        for some in work:
            # Calls with a limit come in loops, which must not ask for a rejected text each time.
            for saved in _embed(store, space, some, total - embedded, retrying=limit is None):
                report(embedded := embedded + saved, total)
        pending = sum(Pending(store.db, policy, space).count for policy in read_policies(store.db, names))
    return IndexReport(embedded, pending, "pending" if pending else "ready")


def status_of(store: HostState, policy: LogHead) -> Status:
    index = store.indexes.caught_up(policy, vectors=False)
    with index.lock:
        position, size = index.position, index.slots.size
        atoms = np.count_nonzero(
            index.live_set.live[:size] & standing.are_listed_as("active", index.columns, slice(size))
        )
        revisions = np.count_nonzero(index.columns["present"][:size])
    pending = 0 if store.space is None else Pending(store.db, policy, store.space).count
    stale = len(Records(store.db, policy.id).stale_heads(position))
    state: IndexState = "off" if store.space is None else "pending" if pending else "ready"
    embedder = None if store.space is None else store.space.embedder.id
    return Status(policy.name, int(atoms), int(revisions), stale, embedder, pending, state)
