"""Finds and embeds the revisions that lack a vector, without loading an index. Several indexers can share the work."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from .._storage import projections
from .._storage.database import Database
from .._storage.log import Log
from .._storage.policies import Policy
from .space import Space
from .upkeep import save_vectors, without_vectors
from .vectors import BLOCK

SPAN = 512  # revisions that are claimed and embedded together


class Pending:
    def __init__(self, db: Database, policy: Policy, space: Space) -> None:
        self._db, self._policy, self._space = db, policy, space
        with db.read() as still:
            self._filled = projections.filled_spans(still, policy.id, space.id, SPAN // BLOCK)
            self.count = Log(still, policy.id).count_unretired() - sum(self._filled.values())

    def embed(self, limit: int) -> Iterator[int]:
        """Yields how many vectors each step has saved. The newest come first, being the likeliest to be asked for."""
        db, policy, log = self._db, self._policy, Log(self._db, self._policy.id)
        left = min(limit, self.count)
        spans = [span for span in range(-(-policy.position // SPAN)) if self._filled.get(span, 0) < SPAN]
        # What others have claimed comes last, and is usually finished by then. So no claim needs to expire.
        queue = deque((span, self.count > SPAN) for span in reversed(spans))
        while queue and left > 0:
            span, sharing = queue.popleft()
            if len(seqs := log.unretired(span * SPAN, (span + 1) * SPAN)) <= self._filled.get(span, 0):
                continue
            with self._claimed(span) if sharing else nullcontext(True) as ours:
                if not ours:
                    queue.append((span, False))
                    continue
                rows = log.rows(without_vectors(db, policy, self._space, seqs)[:left])
                saved = save_vectors(db, policy, self._space, rows) if rows else 0
            left -= saved
            yield saved

    @contextmanager
    def _claimed(self, span: int) -> Iterator[bool]:
        """A row lock would do the same, but would hold a transaction open while the model works."""
        with self._db.write(durable=False) as transaction:
            ours = projections.claim_span(transaction, self._policy.id, span)
        try:
            yield ours
        finally:
            if ours:
                with self._db.write(durable=False) as transaction:
                    projections.release_span(transaction, self._policy.id, span)
