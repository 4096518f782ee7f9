"""The row that heads each policy: its position in the log, and the counters that indexes follow."""

import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .database import ANY_TEXT, FOR_UPDATE, SERVER, Executor, Transaction, many


class Policy(NamedTuple):
    """`id` is random, so a policy that is purged and used again is never taken for the old one."""

    id: int
    name: str
    position: int = 0
    committed: int = 0
    weight: int = 0  # the bytes that were ever appended; it tells when a segment is due
    purges: int = 0
    vector_serial: int = 0
    use_serial: int = 0
    server: int = 0  # differs after a failover or a restore, which may have cut the log short

    @property
    def is_used(self) -> bool:
        return bool(self.position or self.purges)

    @property
    def version(self) -> tuple[int, ...]:
        return self.id, self.position, self.purges, self.server


ABSENT = -1
_SELECT = f"SELECT policy, name, position, committed, weight, purges, vector_serial, use_serial, {SERVER} FROM policies"


def read_policies(db: Executor, names: Sequence[str]) -> list[Policy]:
    """A policy that nobody has written to yet is empty."""
    if len(names) == 1:
        rows = db.query(f"{_SELECT} WHERE name = ?", names)
    else:
        rows = db.query(f"{_SELECT} WHERE name {ANY_TEXT}", (many(names),))
    found = {row[1]: Policy(*row) for row in rows}
    return [found.get(name) or Policy(ABSENT, name) for name in names]


def all_policies(db: Executor) -> list[Policy]:
    return [Policy(*row) for row in db.query(f"{_SELECT} ORDER BY name")]


def lock_policy(transaction: Transaction, name: str, *, create: bool = True) -> Policy:
    """Read the policy for a write.

    Seqs and serials are taken under this lock, which lasts until the commit is visible. So they appear in order, and a
    reader that has reached one never misses an earlier one, as it could with a sequence.
    """
    while not (rows := transaction.query(f"{_SELECT} WHERE name = ? {FOR_UPDATE}", (name,))):
        if not create:
            return Policy(ABSENT, name)
        transaction.query(
            "INSERT INTO policies (policy, name) VALUES (?, ?) ON CONFLICT DO NOTHING", (secrets.randbits(31), name)
        )
    policy = Policy(*rows[0])
    transaction.policy_id = policy.id
    return policy


def save_policy(transaction: Transaction, policy: Policy) -> None:
    transaction.query(
        "UPDATE policies SET position = ?, committed = ?, weight = ?, purges = ?, vector_serial = ?, use_serial = ?"
        " WHERE policy = ?",
        (*policy[2:-1], policy.id),
    )


def bump(transaction: Transaction, policy: Policy, counter: Literal["purges", "vector_serial", "use_serial"]) -> int:
    value: int = getattr(policy, counter) + 1
    transaction.query(f"UPDATE policies SET {counter} = ? WHERE policy = ?", (value, policy.id))
    return value
