"""The indexes that a host holds in memory: those of the policies that it was last asked about."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from .._model.forks import ForkAware
from .._model.settings import Ranking
from .._storage.database import Database
from .._storage.policies import ABSENT, Policy
from .policy import PolicyIndex
from .space import Space


@dataclass(slots=True)
class _Loaded:
    identity: tuple[int, int]
    index: PolicyIndex
    size: int = 0


class Indexes(ForkAware):
    """The latest stays even when it is larger than the cap. A call that is using an evicted index finishes with it."""

    def __init__(self, db: Database, ranking: Ranking, space: Space | None, cap: int) -> None:
        self._db = db
        self._ranking = ranking
        self._space = space
        self._cap = cap
        self._lock = threading.Lock()
        self._loaded: OrderedDict[str, _Loaded] = OrderedDict()
        self._size = 0
        super().__init__()

    def caught_up(self, policy: Policy, *, vectors: bool = True) -> PolicyIndex:
        """The policy's index, at its position or, when another thread was quicker, beyond it."""
        while True:
            loaded = self._of(policy)
            with loaded.index.lock:
                size = self._follow(loaded, policy, vectors)
            if size is not None:
                break
        if size != loaded.size:
            self._resize(policy.name, loaded, size)
        return loaded.index

    def _follow(self, loaded: _Loaded, policy: Policy, vectors: bool) -> int | None:
        """Returns the index's new size, or None when it has been dropped and a new one is needed."""
        index, size = loaded.index, None
        try:
            if index.follow_purges(self._db, policy):
                index.follow_log(self._db, policy)
                if vectors and self._space is not None:
                    index.follow_vectors(self._db, policy, self._space.id, self._space.dimensions)
                size = index.size()
            return size
        finally:
            # After an error too, since it may be half updated.
            if size is None:
                with self._lock:
                    if self._loaded.get(policy.name) is loaded:
                        self._drop(policy.name)

    def _of(self, policy: Policy) -> _Loaded:
        identity = (policy.id, policy.server)
        with self._lock:
            loaded = self._loaded.get(policy.name)
            if loaded is not None and loaded.identity == identity:
                self._loaded.move_to_end(policy.name)
                return loaded
            self._drop(policy.name)
            loaded = _Loaded(identity, PolicyIndex(self._ranking))
            if policy.id != ABSENT:
                self._loaded[policy.name] = loaded
            return loaded

    def after_fork_in_child(self) -> None:
        """What the parent's other threads had locked may be half updated, and stays locked."""
        self._lock = threading.Lock()
        for name, loaded in list(self._loaded.items()):
            if loaded.index.lock.acquire(blocking=False):
                loaded.index.lock.release()
            else:
                self.forget(name)

    def _resize(self, name: str, loaded: _Loaded, size: int) -> None:
        with self._lock:
            if self._loaded.get(name) is loaded:
                self._size += size - loaded.size
                loaded.size = size
            while self._size > self._cap and len(self._loaded) > 1:
                self._drop(next(iter(self._loaded)))

    def _drop(self, name: str) -> None:
        if (loaded := self._loaded.pop(name, None)) is not None:
            self._size -= loaded.size

    def forget(self, name: str) -> None:
        with self._lock:
            self._drop(name)

    def clear(self) -> None:
        with self._lock:
            self._loaded.clear()
            self._size = 0
