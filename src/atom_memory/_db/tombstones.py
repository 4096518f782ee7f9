"""What was purged and must not come back with the next import. Only short digests are kept.

Most rows stand alone, for one thread and id. A purge that names several threads and several ids blocks every pair of
them, and stores each thread and each id once, under a `grid` number that they share.
"""

import secrets
from collections.abc import Collection, Iterable
from hashlib import blake2b

from .database import ANY_OF, Executor, Transaction, many
from .log import LogHead

Identity = tuple[str, str]  # thread and id
_ALONE = 0


def shortened(hex_digest: str) -> int:
    """Keeps 60 bits of a digest. With a million tombstones, one new message in 10^12 is taken for a purged one."""
    return int(hex_digest[:15], 16)


def _digest(*names: str) -> int:
    return shortened(blake2b("\0".join(names).encode(), digest_size=16).hexdigest())


def _of_thread(thread: str) -> int:
    return _digest(thread, "", "thread")


def _of_id(id: str) -> int:
    return _digest("", id, "id")


def _grids(db: Executor, policy_id: int, digests: Iterable[int]) -> dict[int, set[int]]:
    found: dict[int, set[int]] = {}
    select = f"SELECT digest, grid FROM tombstones WHERE policy = ? AND digest {ANY_OF}"
    for digest, grid in db.query(select, (policy_id, many(digests))):
        found.setdefault(digest, set()).add(grid)
    return found


def blocked(db: Executor, policy: LogHead, identities: Iterable[Identity]) -> set[Identity]:
    if not policy.purges:
        return set()
    pairs = {_digest(*identity): identity for identity in identities}
    threads = {thread: _of_thread(thread) for thread in {thread for thread, _ in pairs.values()}}
    grids = _grids(db, policy.id, [*pairs, *threads.values()])
    found = {identity for digest, identity in pairs.items() if digest in grids}
    if suspects := {(thread, id): _of_id(id) for thread, id in pairs.values() if threads[thread] in grids}:
        of_ids = _grids(db, policy.id, suspects.values())
        found.update(pair for pair, id in suspects.items() if grids[threads[pair[0]]].intersection(of_ids.get(id, ())))
    return found


def _insert(transaction: Transaction, policy_id: int, digests: Iterable[int], grid: int) -> None:
    transaction.run_each(
        "INSERT INTO tombstones VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(policy_id, digest, grid) for digest in sorted(digests)],
    )


def block(transaction: Transaction, policy_id: int, identities: Iterable[Identity]) -> None:
    _insert(transaction, policy_id, (_digest(*identity) for identity in identities), _ALONE)


def block_pairs(transaction: Transaction, policy_id: int, threads: Collection[str], ids: Collection[str]) -> None:
    """Blocks each of these ids in each of these threads."""
    if min(len(threads), len(ids)) <= 1:
        block(transaction, policy_id, ((thread, id) for thread in threads for id in ids))
    else:
        _insert(transaction, policy_id, [*map(_of_thread, threads), *map(_of_id, ids)], secrets.randbits(60) | 1)


def unblock(transaction: Executor, policy_id: int, identities: Iterable[Identity]) -> None:
    digests = many(_digest(*identity) for identity in identities)
    transaction.query(f"DELETE FROM tombstones WHERE policy = ? AND digest {ANY_OF}", (policy_id, digests))
