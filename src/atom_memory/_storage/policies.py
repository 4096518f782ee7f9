"""The row that heads each policy: its position in the log, and the counters that indexes follow."""

import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .database import ANY_OF, Executor, Transaction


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


ABSENT = -1
_SELECT = "SELECT policy, name, position, committed, weight, purges, vector_serial, use_serial FROM policies"


def read_policies(db: Executor, names: Sequence[str]) -> list[Policy]:
    """A policy that nobody has written to yet is empty."""
    if len(names) == 1:
        rows = db.query(f"{_SELECT} WHERE name = ?", names)
    else:
        rows = db.query(f"{_SELECT} WHERE name {ANY_OF}", (db.many(names),))
    found = {row[1]: Policy(*row) for row in rows}
    return [found.get(name) or Policy(ABSENT, name) for name in names]


def policy_names(db: Executor) -> list[str]:
    return [name for (name,) in db.query("SELECT name FROM policies ORDER BY name")]


def lock_policy(transaction: Transaction, name: str, *, create: bool = True) -> Policy:
    """Read the policy for a write. In SQLite the transaction itself is the lock."""
    while (policy := read_policies(transaction, [name])[0]).id == ABSENT and create:
        transaction.query(
            "INSERT INTO policies (policy, name) VALUES (?, ?) ON CONFLICT DO NOTHING", (secrets.randbits(31), name)
        )
    return policy


def advance(transaction: Transaction, policy: Policy) -> None:
    transaction.query(
        "UPDATE policies SET position = ?, committed = ?, weight = ? WHERE policy = ?",
        (policy.position, policy.committed, policy.weight, policy.id),
    )


def bump(transaction: Transaction, policy: Policy, counter: Literal["purges", "vector_serial", "use_serial"]) -> int:
    value: int = getattr(policy, counter) + 1
    transaction.query(f"UPDATE policies SET {counter} = ? WHERE policy = ?", (value, policy.id))
    return value
