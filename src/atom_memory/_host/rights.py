"""Who may do what: grants, a connection's binding to one, and the view that one call gets of the store."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from .._db.log import LogHead, Snapshot, read_policies
from .._index.loader import PolicyIndex
from .._search.candidates import Scope
from .._values.atoms import Revision, not_found
from .._values.checks import check_choice, check_list, check_name, check_optional
from .._values.errors import AccessDenied
from .._values.inputs import Receipt, Shown
from .._values.where import Where
from .._write.commit import Actor, Producer
from .cursors import expired
from .state import HostState


@dataclass(frozen=True, init=False)
class Grant:
    """The rights of one subject. Policy names are matched whole and literally."""

    subject: str
    read: tuple[str, ...]
    write: tuple[str, ...]
    can_ingest_source: bool
    can_purge: bool

    def __init__(
        self,
        subject: str,
        read: Iterable[str] = (),
        write: Iterable[str] = (),
        can_ingest_source: bool = False,
        can_purge: bool = False,
    ) -> None:
        vars(self).update(
            subject=check_name(subject, "The subject"),
            read=check_policies(read, "read"),
            write=check_policies(write, "write"),
            # The string "false" is true, and would grant the right.
            can_ingest_source=check_choice(can_ingest_source, "can_ingest_source", (True, False)),
            can_purge=check_choice(can_purge, "can_purge", (True, False)),
        )


def check_policies(policies: Iterable[str], what: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check_name(name, "A policy name") for name in check_list(policies, what)))


class Authority(Protocol):
    """An application's own login. A server on the host passes it the bearer strings that its clients send."""

    def resolve(self, auth: Any) -> Grant:
        """Return the rights that `auth` has now, or raise `AccessDenied`. Asked at every call, from any thread."""


class LocalAuthority:
    """Issues and revokes credentials within one process. A `Grant` passed as `auth` stands for itself."""

    def __init__(self) -> None:
        self._grants: dict[str, Grant] = {}

    def issue(
        self,
        subject: str,
        *,
        read: Iterable[str] = (),
        write: Iterable[str] = (),
        can_ingest_source: bool = False,
        can_purge: bool = False,
    ) -> str:
        """A new credential with the rights of this `Grant`. It is forgotten when the process ends."""
        auth = secrets.token_urlsafe(24)
        self._grants[auth] = Grant(subject, read, write, can_ingest_source, can_purge)
        return auth

    def revoke(self, auth: str) -> None:
        self._grants.pop(auth, None)

    def resolve(self, auth: Any) -> Grant:
        if isinstance(auth, Grant):
            return auth
        grant = self._grants.get(auth) if isinstance(auth, str) else None
        if grant is None:
            raise AccessDenied(
                "This credential is unknown or revoked. Get a new one from the host's authority, or with "
                "`atom-memory token issue`."
            )
        return grant


@dataclass(frozen=True)
class Binding:
    """What one connection is: its credential, its policies and its actor. Its rights are looked up at every call."""

    authority: Authority
    auth: Any
    write_policy: str | None
    read_policies: tuple[str, ...] | None
    actor: Actor
    origin: int
    is_operator: bool = False  # holds the store itself, and so sees what any subject has used

    def grant(self) -> Grant:
        return self.authority.resolve(self.auth)

    def reading(self) -> tuple[str, list[str]]:
        """The subject, and the policies that it reads, with the write policy first."""
        grant = self.grant()
        names = grant.read if self.read_policies is None else self.read_policies
        if self.read_policies is not None and (denied := set(names).difference(grant.read)):
            raise AccessDenied(f"{grant.subject!r} may not read the policy {min(denied)!r}. Ask for a wider grant.")
        if not names:
            raise AccessDenied(f"{grant.subject!r} may not read any policy. Ask for a grant with `read`.")
        return grant.subject, sorted(names, key=lambda name: (name != self.write_policy, name))

    def writing(self, *, reads: bool = False, ingests: bool = False, purges: bool = False) -> tuple[Producer, str]:
        """Checks the right to write, and returns the producer and policy. Pass `reads` if a change names atoms."""
        grant, policy = self.grant(), self.write_policy
        if policy is None:
            raise AccessDenied("This connection only reads. Connect with `write_policy` to change anything.")
        if policy not in grant.write:
            raise AccessDenied(f"{grant.subject!r} may not write to the policy {policy!r}. Ask for a wider grant.")
        if reads and policy not in grant.read:
            raise AccessDenied(f"{grant.subject!r} must be able to read {policy!r} to name its atoms.")
        if ingests and self.actor == "agent":
            raise AccessDenied("An agent cannot ingest sources. Connect with actor='input-adapter'.")
        if (ingests or self.actor == "input-adapter") and not grant.can_ingest_source:
            raise AccessDenied(f"{grant.subject!r} may not ingest sources. It needs `can_ingest_source`.")
        if purges and not grant.can_purge:
            raise AccessDenied(f"{grant.subject!r} may not purge. It needs `can_purge`.")
        return Producer(grant.subject, self.actor, self.origin), policy


_REFS_AT_ONCE = 64


@dataclass
class View:
    """The policies that one call reads, as they stood when it began.

    A draft sets `staged`, which gives its own snapshot of the policy that it changes, and `on_read`, which is told what
    each call showed.
    """

    store: HostState
    subject: str
    policies: list[LogHead]
    staged: Callable[[LogHead, int], Snapshot | None] | None = None
    on_read: Callable[[Sequence[Shown]], Sequence[Shown]] | None = None

    @classmethod
    def of(cls, store: HostState, subject: str, names: Sequence[str]) -> "View":
        return cls(store, subject, read_policies(store.db, names))

    @property
    def names(self) -> list[str]:
        return [policy.name for policy in self.policies]

    def snapshot(self, policy: LogHead, position: int) -> Snapshot:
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

    def roots_of(self, refs: Sequence[str]) -> Iterator[tuple[LogHead, int]]:
        """The policy and the atom of each ref. Only a few of their texts are in memory at a time."""
        for start in range(0, len(refs), _REFS_AT_ONCE):
            found = self.find_all(refs[start : start + _REFS_AT_ONCE])
            yield from ((snapshot.policy, row.root) for snapshot, row in found)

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
        check_optional(where, "where", Where)
        check_optional(exclude, "exclude", Where)
        with self.held(indexes, as_of, positions) as held:
            yield [Scope.of(index, snapshot, self.store.calendar, where, exclude) for index, snapshot in held]

    @contextmanager
    def held(
        self, indexes: Sequence[PolicyIndex], as_of: datetime | None, positions: Sequence[int] | None
    ) -> Iterator[list[tuple[PolicyIndex, Snapshot]]]:
        """Locks the indexes, and yields each with its snapshot. `positions` come from a cursor."""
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
