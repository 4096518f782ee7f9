"""Messages that were purged and must not come back with the next import. Only a digest of thread and id is kept."""

from collections.abc import Iterable
from hashlib import blake2b

from .database import ANY_TEXT, Executor, Transaction, many
from .policies import Policy


def _digest(identity: tuple[str, str]) -> str:
    return blake2b("\0".join(identity).encode(), digest_size=16).hexdigest()


def blocked(db: Executor, policy: Policy, identities: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
    if not policy.purges:
        return set()
    by_digest = {_digest(identity): identity for identity in identities}
    rows = db.query(
        f"SELECT digest FROM tombstones WHERE policy = ? AND digest {ANY_TEXT}", (policy.id, many(by_digest))
    )
    return {by_digest[digest] for (digest,) in rows}


def block(transaction: Transaction, policy_id: int, identities: Iterable[tuple[str, str]]) -> None:
    transaction.run_each(
        "INSERT INTO tombstones VALUES (?, ?) ON CONFLICT DO NOTHING",
        [(policy_id, _digest(identity)) for identity in identities],
    )
