"""Opens the store that the options name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from atom_memory import Grant, Limits, LocalReranker, Memory, MemoryHost, StorageError
from atom_memory._values.checks import is_address

from .terminal import warn


def default_path() -> str:
    return str(user_data_path("atom-memory", appauthor=False) / "memory.db")


@dataclass(frozen=True)
class StoreOptions:
    db: str
    policy: str
    timezone: str | None
    read_policies: Sequence[str] = ()
    index_mb: int | None = None
    rerank: bool = False

    @property
    def is_missing(self) -> bool:
        # Path.expanduser would raise for ~name with an unknown user. MemoryHost has a better message for that.
        path = Path(os.path.expanduser(self.db))  # noqa: PTH111
        return self.db != ":memory:" and not is_address(self.db) and not path.exists()

    def host(self, *, create: bool = False) -> MemoryHost:
        if self.is_missing and not create:
            raise StorageError(
                f"There is no store at {self.db}. Check --db and ATOM_MEMORY_DB, or start one with `add` or `import`."
            )
        limits = None if self.index_mb is None else Limits(index_bytes=self.index_mb << 20)
        reranker = LocalReranker() if self.rerank else None
        return MemoryHost(self.db, timezone=self.timezone, limits=limits, reranker=reranker)

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[Memory]:
        """Without `create`, a missing store is an error and an unknown policy a warning, since either may be a typo."""
        with self.host(create=create) as host:
            names = [self.policy, *self.read_policies]
            grant = Grant("user", names, [self.policy], can_ingest_source=True, can_purge=True)
            memory = host.connect(grant, write_policy=self.policy) if self.read_policies else host.operate(self.policy)
            if not create:
                known = host.policies()
                for name in self.read_policies or names:
                    if name not in known:
                        warn(f"The policy {name!r} is empty. This store has: {', '.join(map(repr, known)) or 'none'}.")
            yield memory
