"""Recorded use: which atoms a subject has found useful, and how much that still raises their rank."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import NamedTuple

from .._db.database import ANY_OF, Executor, Transaction, many
from .._db.log import LogHead, bump
from .._values.checks import MICROSECOND
from .._values.settings import Ranking


class Level(NamedTuple):
    """From 0 to 1, as it was at `time`."""

    level: float
    time: int


def _mark(subject: str) -> bytes:
    return blake2b(subject.encode(), digest_size=6).digest()


def is_event_of(subject: str, event: bytes) -> bool:
    return event[12:] == _mark(subject)


def add_event(transaction: Transaction, policy_id: int, subject: str, event_id: str, roots: Iterable[int]) -> list[int]:
    """Returns the atoms that this event had not been recorded for."""
    # Format version 1 stored the digest alone.
    digest = blake2b(f"{subject}\0{event_id}".encode(), digest_size=12).digest()
    event, roots = digest + _mark(subject), list(roots)
    select = f"SELECT root FROM uses WHERE policy = ? AND root {ANY_OF} AND event = ?"
    known = {root for (root,) in transaction.query(select, (policy_id, many(roots), digest))}
    insert = "INSERT INTO uses VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING root"
    return [root for root in roots if root not in known and transaction.query(insert, (policy_id, root, event))]


def read_levels(db: Executor, policy_id: int, subject: str, roots: Iterable[int]) -> dict[int, Level]:
    rows = db.query(
        f"SELECT root, level, time FROM use_levels WHERE policy = ? AND root {ANY_OF} AND subject = ?",
        (policy_id, many(roots), subject),
    )
    return {root: Level(level, time) for root, level, time in rows}


def save_levels(transaction: Transaction, policy: LogHead, subject: str, levels: Mapping[int, Level]) -> None:
    serial = bump(transaction, policy, "use_serial")
    transaction.run_each(
        "INSERT INTO use_levels VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (policy, root, subject)"
        " DO UPDATE SET serial = excluded.serial, level = excluded.level, time = excluded.time",
        [(policy.id, root, subject, serial, *level) for root, level in levels.items()],
    )


def levels_since(db: Executor, policy_id: int, serial: int) -> list[tuple[str, int, Level]]:
    rows = db.query(
        "SELECT subject, root, level, time FROM use_levels WHERE policy = ? AND serial > ?", (policy_id, serial)
    )
    return [(subject, root, Level(level, time)) for subject, root, level, time in rows]


def faded(level: Level | None, now: int, ranking: Ranking) -> float:
    if level is None:
        return 0.0
    return float(level.level * 0.5 ** (max(now - level.time, 0) / (ranking.use_half_life // MICROSECOND)))


def raised(level: Level | None, now: int, ranking: Ranking) -> Level:
    """Each use closes half of the gap to the ceiling."""
    return Level((1 + faded(level, now, ranking)) / 2, now)
