"""The indexes of all policies that a host has been asked about."""

import threading

from .._model.settings import Ranking
from .._storage.database import Database
from .._storage.policies import ABSENT, Policy
from .policy import PolicyIndex
from .space import Space


class Indexes:
    def __init__(self, db: Database, ranking: Ranking, space: Space | None) -> None:
        self._db = db
        self._ranking = ranking
        self._space = space
        self._lock = threading.Lock()
        self._loaded: dict[str, tuple[int, PolicyIndex]] = {}

    def caught_up(self, policy: Policy, *, vectors: bool = True) -> PolicyIndex:
        """The policy's index, at its position or, when another thread was quicker, beyond it."""
        index = self._of(policy)
        with index.lock:
            try:
                index.follow_log(self._db, policy)
                if vectors and self._space is not None:
                    index.follow_vectors(self._db, policy, self._space.id, self._space.dimensions)
            except BaseException:
                # It may be half updated.
                self.forget(policy.name)
                raise
        return index

    def _of(self, policy: Policy) -> PolicyIndex:
        with self._lock:
            policy_id, index = self._loaded.get(policy.name, (None, None))
            if index is None or policy_id != policy.id:
                index = PolicyIndex(self._ranking)
                self._loaded[policy.name] = (policy.id, index)
            if policy.id == ABSENT:
                del self._loaded[policy.name]
            return index

    def forget(self, name: str) -> None:
        with self._lock:
            self._loaded.pop(name, None)

    def clear(self) -> None:
        with self._lock:
            self._loaded.clear()
