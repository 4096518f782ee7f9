"""Recorded use: which atoms a subject has found useful, and how much that still raises their rank."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from types import MappingProxyType
from typing import Any, NamedTuple

from .._db.database import ANY_OF, Executor, Transaction, many
from .._db.log import LogHead, bump
from .._db.tables import scan
from .._values.atoms import Revision
from .._values.checks import MICROSECOND, TIMES
from .._values.settings import Ranking
from .follower import SEQ, Exported, Follower

_DIGEST_BYTES = 12


class Level(NamedTuple):
    """How much a subject has used an atom, from 0 to 1, as it was at `time`. It fades from then on."""

    level: float
    time: int


def _mark(subject: str) -> bytes:
    """A short digest of the subject. It is appended to an event's digest, so that an export can tell whose it is."""
    return blake2b(subject.encode(), digest_size=6).digest()


def add_event(transaction: Transaction, policy_id: int, subject: str, event_id: str, roots: Iterable[int]) -> list[int]:
    """Records the event for these atoms. Returns those that did not have it yet, so that a repeat counts once."""
    # Format version 1 stored the digest alone.
    digest = blake2b(f"{subject}\0{event_id}".encode(), digest_size=_DIGEST_BYTES).digest()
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
    """The level after one more use, which closes half of the gap to 1."""
    return Level((1 + faded(level, now, ranking)) / 2, now)


class RecordedUse(Follower):
    schema = """
CREATE TABLE uses (
    policy BIGINT NOT NULL, root BIGINT NOT NULL, event BLOB NOT NULL,
    PRIMARY KEY (policy, root, event)
) WITHOUT ROWID;

CREATE TABLE use_levels (
    policy BIGINT NOT NULL, root BIGINT NOT NULL, subject TEXT NOT NULL,
    serial BIGINT NOT NULL DEFAULT 1, level DOUBLE PRECISION NOT NULL, time BIGINT NOT NULL,
    PRIMARY KEY (policy, root, subject)
) WITHOUT ROWID;
CREATE INDEX use_feed ON use_levels (policy, serial);
"""
    exported = MappingProxyType(
        {
            "uses": Exported("use", {"root": SEQ, "event": bytes}),
            "use_levels": Exported("use_level", {"root": SEQ, "subject": str, "level": (0.0, 1.0), "time": TIMES}),
        }
    )

    def on_commit(
        self, transaction: Transaction, policy_id: int, revised: Sequence[Revision], outdated: Collection[int]
    ) -> None:
        """Use belongs to the atom, and outlasts its revisions."""

    def on_purge(self, transaction: Transaction, policy_id: int, rows: Sequence[Revision]) -> None:
        roots = many({row.root for row in rows})
        for table in self.exported:
            transaction.query(f"DELETE FROM {table} WHERE policy = ? AND root {ANY_OF}", (policy_id, roots))

    def may_export(self, table: str, row: Mapping[str, Any], subject: str) -> bool:
        return bool(row["event"][_DIGEST_BYTES:] == _mark(subject) if table == "uses" else row["subject"] == subject)

    def problems(self, db: Executor, policy_id: int, roots: Container[int]) -> Iterator[str]:
        for table, second in (("uses", "event"), ("use_levels", "subject")):
            if any(root not in roots for root, _ in scan(db, policy_id, table, ["root", second], 2)):
                yield f"the table {table} names an atom that is gone"
