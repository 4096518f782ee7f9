"""Embeds claimed revisions and saves their vectors, passing over any text that the embedder rejects."""

import logging
import time
from collections.abc import Collection, Sequence
from functools import partial

from .._index.space import Space
from .._index.upkeep import save_vectors, without_vectors
from .._model.errors import EmbedderError
from .._model.revision import Revision
from .._storage.log import Log
from .._storage.policies import Policy, lock_policy
from .claims import Claims, first_claimed
from .store import Store

_log = logging.getLogger("atom_memory")
_REJECTED_SECONDS = 3600
_REFS_SHOWN = 5
FEW = 8  # texts that any embedder finishes within one lease


def embed_claimed(store: Store, space: Space, policy: Policy, rows: Sequence[Revision], claims: Claims) -> int:
    """Of revisions in one span, claimed from the first. Returns how many vectors were saved."""
    saved, newly_rejected = 0, {}
    try:
        for part, result in space.of_revisions(rows):
            if isinstance(result, EmbedderError):
                if (key := (policy.id, part[0].seq)) not in store.rejected:
                    newly_rejected[part[0].ref] = result
                store.rejected[key] = time.monotonic() + _REJECTED_SECONDS
            else:
                # In the same transaction, so that a claim adds none to a write.
                release = partial(claims.release, first=rows[0].seq) if part[-1] is rows[-1] else None
                saved += save_vectors(store.db, policy, space, part, result, release)
            store.recovered("embedder")
    finally:
        if newly_rejected:
            _report(policy, newly_rejected)
    return saved


def _report(policy: Policy, rejected: dict[str, EmbedderError]) -> None:
    refs, error = list(rejected), next(iter(rejected.values()))
    more = f" and {len(refs) - _REFS_SHOWN} more" if len(refs) > _REFS_SHOWN else ""
    _log.warning(
        "The embedder works, but rejects the text of %s in the policy %r. Such a text is found by its words only, and "
        "`update_index()` or `atom-memory index` tries it again. The cause: %s",
        ", ".join(refs[:_REFS_SHOWN]) + more,
        policy.name,
        repr(error.__cause__) if error.__cause__ else error,
    )


def not_lately_rejected(store: Store, policy: Policy, seqs: Collection[int]) -> list[int]:
    now = time.monotonic()
    return [seq for seq in seqs if store.rejected.get((policy.id, seq), now) <= now]


def embed_unclaimed(store: Store, space: Space, policy: Policy, seqs: list[int], limit: int) -> tuple[int, list[int]]:
    """Of ascending seqs in one span. Returns how many vectors were saved, and the seqs that are still to be done."""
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
