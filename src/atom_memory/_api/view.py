"""What one call may read: its policies, at one position each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime

from .._index.policy import PolicyIndex
from .._model.inputs import Receipt, Shown
from .._model.refs import not_found
from .._model.revision import Revision
from .._model.where import Where, check_where
from .._recall.scope import Scope
from .._storage.policies import Policy, read_policies
from .._storage.snapshot import Snapshot
from .cursors import expired
from .store import Store


@dataclass
class View:
    """A draft sets `staged`, which gives its own snapshot of the policy that it changes, and `on_read`."""

    store: Store
    subject: str
    policies: list[Policy]
    staged: Callable[[Policy, int], Snapshot | None] | None = None
    on_read: Callable[[Sequence[Shown]], Sequence[Shown]] | None = None

    @classmethod
    def of(cls, store: Store, subject: str, names: Sequence[str]) -> "View":
        return cls(store, subject, read_policies(store.db, names))

    @property
    def names(self) -> list[str]:
        return [policy.name for policy in self.policies]

    def snapshot(self, policy: Policy, position: int) -> Snapshot:
        return (self.staged and self.staged(policy, position)) or Snapshot(self.store.db, policy, position)

    def find(self, ref: str, position: int | None = None) -> tuple[Snapshot, Revision]:
        return self.find_all([ref], position)[0]

    def find_all(self, refs: Sequence[str], position: int | None = None) -> list[tuple[Snapshot, Revision]]:
        snapshots = [
            self.snapshot(p, p.position if position is None else min(position, p.position)) for p in self.policies
        ]
        for snapshot in snapshots if len(refs) > 1 else ():
            snapshot.preload_refs(refs)
        return [_find(snapshots, ref) for ref in refs]

    def receipt(self, shown: Sequence[Shown]) -> Receipt:
        receipt = Receipt(self.subject, tuple(shown if self.on_read is None else self.on_read(shown)))
        self.store.issued.add(receipt)
        return receipt

    def indexes(self, *, vectors: bool = True) -> list[PolicyIndex]:
        return [self.store.indexes.caught_up(policy, vectors=vectors) for policy in self.policies]

    @contextmanager
    def scopes(
        self,
        indexes: Sequence[PolicyIndex],
        where: Where | None,
        exclude: Where | None = None,
        as_of: datetime | None = None,
        positions: Sequence[int] | None = None,
    ) -> Iterator[list[Scope]]:
        check_where(where, "where")
        check_where(exclude, "exclude")
        with self.held(indexes, as_of, positions) as held:
            yield [Scope.of(index, snapshot, self.store.calendar, where, exclude) for index, snapshot in held]

    @contextmanager
    def held(
        self, indexes: Sequence[PolicyIndex], as_of: datetime | None, positions: Sequence[int] | None
    ) -> Iterator[list[tuple[PolicyIndex, Snapshot]]]:
        """Holds the indexes still, and gives each with its snapshot. `positions` come from a cursor."""
        calendar = self.store.calendar
        time = None if as_of is None else calendar.encode(as_of, "as_of")[0]
        with ExitStack() as locks:
            for _, index in sorted(zip(self.names, indexes, strict=True), key=lambda pair: pair[0]):
                locks.enter_context(index.lock)
            held = []
            for place, (policy, index) in enumerate(zip(self.policies, indexes, strict=True)):
                position = index.position if positions is None else min(positions[place], index.position)
                if time is not None and positions is None:
                    position = index.position_at(time, calendar.now()[0])
                snapshot = (
                    self.snapshot(policy, position) if time is None else Snapshot(self.store.db, policy, position)
                )
                if snapshot.staged:
                    if position != index.position:
                        raise expired()
                    index = index.with_staged(snapshot.staged)
                held.append((index, snapshot))
            yield held


def _find(snapshots: Sequence[Snapshot], ref: str) -> tuple[Snapshot, Revision]:
    for snapshot in snapshots:
        if (row := snapshot.find(ref)) is not None:
            return snapshot, row
    raise not_found()
