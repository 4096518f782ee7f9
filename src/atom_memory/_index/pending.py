"""Finds the revisions that lack a vector, without loading an index."""

from collections.abc import Iterator

from .._storage import projections
from .._storage.database import Database
from .._storage.log import Log
from .._storage.policies import Policy
from .space import Space
from .vectors import BLOCK

SPAN = 512  # revisions that are claimed and embedded together


class Pending:
    def __init__(self, db: Database, policy: Policy, space: Space) -> None:
        self._db, self.policy = db, policy
        with db.read() as still:
            self._filled = projections.filled_spans(still, policy.id, space.id, SPAN // BLOCK)
            self.count = Log(still, policy.id).count_unretired() - sum(self._filled.values())

    def spans(self) -> Iterator[list[int]]:
        """The seqs of each span that may lack vectors. The newest come first, being the likeliest to be asked for."""
        log, position = Log(self._db, self.policy.id), self.policy.position
        for start in reversed(range(0, position if self.count else 0, SPAN)):
            if self._filled.get(start // SPAN, 0) < SPAN:
                yield log.unretired(start, min(start + SPAN, position))
