"""The Writer's queue: which messages belong to which period, and how far each period has come."""

import json
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import IntEnum
from itertools import groupby
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from .._db.database import ANY_OF, FOR_UPDATE, SKIP_LOCKED, Executor, Transaction, many
from .._db.log import Snapshot
from .._db.records import Records
from .._db.tables import scan
from .._rules import standing
from .._values.atoms import Revision
from .._values.checks import MICROSECOND, check_count, to_json
from .._values.errors import InvalidInput
from .follower import SEQ, Exported, Follower

PeriodStep = Literal["extract", "consolidate", "flush", "done"]
STEPS: tuple[PeriodStep, ...] = ("extract", "consolidate", "flush", "done")

Role = Literal["messages", "extracts", "topics"]
ROLES: tuple[Role, ...] = ("messages", "extracts", "topics")


class Step(IntEnum):
    """What a period needs next, in the order of `STEPS`. The numbers are stored."""

    EXTRACT = 0
    CONSOLIDATE = 1
    FLUSH = 2
    DONE = 3


class Member(IntEnum):
    """What an atom is to a period, in the order of `ROLES`. The outputs of step n are stored under role n + 1."""

    MESSAGE = 0
    FACT = 1
    TOPIC = 2


_LIST_OF_SEQS = re.compile(r"^\[([0-9]{1,10}(,[0-9]{1,10})*)?\]$")
_QUEUED = "SELECT period, step, worker, lease_until, consolidating, failure FROM periods WHERE policy = ?"


@dataclass(frozen=True, kw_only=True)
class PeriodBounds:
    """A period ends at whichever of these comes first. A passage of a long message counts as one message."""

    max_messages: int = 200
    max_bytes: int = 24_000
    max_span: timedelta = timedelta(days=30)

    def __post_init__(self) -> None:
        check_count(self.max_messages, "max_messages", 1, 10_000)
        check_count(self.max_bytes, "max_bytes", 1)
        if not isinstance(self.max_span, timedelta) or self.max_span <= timedelta(0):
            raise InvalidInput("max_span must be a positive timedelta.")


@dataclass(frozen=True)
class Period:
    """`step` is the next to do. `requeues` counts the times it was sent back, so that older work can be refused."""

    id: int
    step: PeriodStep
    requeues: int = 0
    checkpoint: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Failure:
    policy: str
    period: int
    step: PeriodStep
    messages: int
    reason: str


@dataclass(frozen=True)
class BacklogStatus:
    """`pending` counts messages that no finished period covers. Failed periods are among them."""

    policy: str
    pending: int
    periods_done: int
    failures: list[Failure]


class Waiting(NamedTuple):
    time: int
    root: int
    thread: int
    size: int


def cut_periods(waiting: list[Waiting], bounds: PeriodBounds) -> Iterator[list[Waiting]]:
    """Cuts messages into periods: by span of time, and then thread by thread, so that quiet threads share one."""
    for window in _windows(sorted(waiting), bounds.max_span // MICROSECOND):
        threads = [list(of) for _, of in groupby(sorted(window, key=lambda m: (m.thread, m.root)), lambda m: m.thread)]
        period: list[Waiting] = []
        size = 0
        for message in (message for thread in sorted(threads) for message in thread):
            if period and (len(period) == bounds.max_messages or size + message.size > bounds.max_bytes):
                yield period
                period, size = [], 0
            period.append(message)
            size += message.size
        yield period


def _windows(by_time: list[Waiting], span: int) -> Iterator[list[Waiting]]:
    start = 0
    for place, message in enumerate(by_time):
        if message.time - by_time[start].time >= span:
            yield by_time[start:place]
            start = place
    if by_time:
        yield by_time[start:]


class Queued(NamedTuple):
    id: int
    step: int
    worker: str | None
    lease_until: int
    consolidating: bool
    failure: str | None


class Queue:
    """Reads one policy's queue."""

    _lock = ""

    def __init__(self, db: Executor, policy_id: int) -> None:
        self.db = db
        self.policy_id = policy_id

    def unfinished(self) -> list[Queued]:
        rows = self.db.query(f"{_QUEUED} AND step < {Step.DONE} ORDER BY period", (self.policy_id,))
        return list(map(Queued._make, rows))

    def count_done(self) -> int:
        [(count,)] = self.db.query(
            f"SELECT count(*) FROM periods WHERE policy = ? AND step = {Step.DONE}", (self.policy_id,)
        )
        return int(count)

    def held(self, period: int, worker: str) -> Period | None:
        rows = self.db.query(
            "SELECT step, requeues, (SELECT data FROM checkpoints c WHERE c.policy = p.policy AND c.period = p.period)"
            f" FROM periods p WHERE policy = ? AND period = ? AND worker = ? {self._lock}",
            (self.policy_id, period, worker),
        )
        return next((Period(period, STEPS[step], requeues, data) for step, requeues, data in rows), None)

    def roots(self, period: int, role: int) -> list[int]:
        rows = self.db.query(
            "SELECT root FROM period_atoms WHERE policy = ? AND period = ? AND role = ? ORDER BY root",
            (self.policy_id, period, role),
        )
        return [root for (root,) in rows]

    def watermark(self) -> int:
        """Every active message before this seq is in a period, so the search for waiting ones can start here."""
        rows = self.db.query("SELECT start FROM queue_marks WHERE policy = ?", (self.policy_id,))
        return int(rows[0][0]) if rows else 0

    def covered_since(self, start: int) -> list[int]:
        select = f"SELECT root FROM period_atoms WHERE policy = ? AND root >= ? AND role = {Member.MESSAGE}"
        return [root for (root,) in self.db.query(select, (self.policy_id, start))]

    def free_among(self, roots: Iterable[int]) -> list[int]:
        """Returns those of these atoms that still exist and that no worker has put into a period."""
        rows = self.db.query(
            f"SELECT seq FROM revisions r WHERE policy = ? AND seq {ANY_OF}"
            " AND NOT EXISTS (SELECT 1 FROM period_atoms a WHERE a.policy = r.policy AND a.root = r.root)",
            (self.policy_id, many(roots)),
        )
        return [seq for (seq,) in rows]

    def steps_to_redo(self, roots: Iterable[int]) -> dict[int, int]:
        """For each period that has one of these atoms, the step to do again if that atom changes."""
        rows = self.db.query(
            f"SELECT period, min(role) FROM period_atoms WHERE policy = ? AND root {ANY_OF} GROUP BY period",
            (self.policy_id, many(roots)),
        )
        return {period: Step.EXTRACT if role == Member.MESSAGE else Step.CONSOLIDATE for period, role in rows}

    def steps(self, periods: Iterable[int]) -> dict[int, int]:
        return dict(
            self.db.query(
                f"SELECT period, step FROM periods WHERE policy = ? AND period {ANY_OF}",
                (self.policy_id, many(periods)),
            )
        )

    def calls_to_redo(self, roots: set[int]) -> tuple[int, int]:
        """How many extractions and consolidations the Writer would do again if these atoms were purged."""
        redo = self.steps_to_redo(roots)
        reached = self.steps(redo)
        # A period that loses all its messages needs no model, and a step that was still to come is no extra work.
        left = [p for p, step in redo.items() if step != Step.EXTRACT or set(self.roots(p, Member.MESSAGE)) - roots]
        extractions = sum(redo[period] == Step.EXTRACT < reached[period] for period in left)
        return extractions, sum(reached[period] > Step.CONSOLIDATE for period in left)


class QueueChanges(Queue):
    """Changes one policy's queue. Hold the policy's lock, except to lease a period that `claim` has locked."""

    db: Transaction
    _lock = FOR_UPDATE

    def __init__(self, transaction: Transaction, policy_id: int) -> None:
        super().__init__(transaction, policy_id)
        transaction.policy_id = policy_id

    def claim(self, queued: Queued) -> bool:
        """Lock the period, unless it has changed since it was seen or another worker is at it. Never waits."""
        return self.db.query(f"{_QUEUED} AND period = ? {SKIP_LOCKED}", (self.policy_id, queued.id)) == [queued]

    def _update(self, period: int, assignments: str, *params: object) -> None:
        self.db.query(
            f"UPDATE periods SET {assignments} WHERE policy = ? AND period = ?", (*params, self.policy_id, period)
        )

    def create(self, roots: Collection[int]) -> int:
        [(period,)] = self.db.query(
            "SELECT coalesce(max(period), 0) + 1 FROM periods WHERE policy = ?", (self.policy_id,)
        )
        self.db.query("INSERT INTO periods (policy, period) VALUES (?, ?)", (self.policy_id, period))
        self.add_atoms(period, Member.MESSAGE, roots)
        return int(period)

    def raise_watermark(self, snapshot: Snapshot) -> None:
        """Moves the watermark up to the first active message that is in no period, or else to the end of the log."""
        start, count = self.watermark(), 1
        while uncovered := self._uncovered(start, count):
            if waiting := [root for root, head in snapshot.heads(uncovered).items() if standing.is_active(head)]:
                break
            start, count = uncovered[-1] + 1, min(8 * count, 4096)
        self.db.query(
            "INSERT INTO queue_marks VALUES (?, ?) ON CONFLICT (policy) DO UPDATE SET start = excluded.start",
            (self.policy_id, waiting[0] if uncovered else snapshot.position),
        )

    def _uncovered(self, start: int, count: int) -> list[int]:
        rows = self.db.query(
            "SELECT seq FROM revisions r WHERE policy = ? AND seq >= ? AND seq = root AND part IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM period_atoms a WHERE a.policy = r.policy AND a.root = r.root)"
            " ORDER BY seq LIMIT ?",
            (self.policy_id, start, count),
        )
        return [seq for (seq,) in rows]

    def lower_watermark(self, roots: Collection[int]) -> None:
        """Moves the watermark back to the first of these messages, which are in no period and may now need one."""
        if roots:
            update = "UPDATE queue_marks SET start = ? WHERE policy = ? AND start > ?"
            self.db.query(update, (min(roots), self.policy_id, min(roots)))

    def dissolve(self, period: int) -> None:
        self.lower_watermark(self.roots(period, Member.MESSAGE))
        for table in ("periods", "period_atoms", "checkpoints"):
            self.db.query(f"DELETE FROM {table} WHERE policy = ? AND period = ?", (self.policy_id, period))

    def add_atoms(self, period: int, role: int, roots: Iterable[int]) -> None:
        self.db.run_each(
            "INSERT INTO period_atoms VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(self.policy_id, period, role, root) for root in roots],
        )

    def drop_atoms(self, roots: Iterable[int]) -> None:
        self.db.query(f"DELETE FROM period_atoms WHERE policy = ? AND root {ANY_OF}", (self.policy_id, many(roots)))

    def lease(self, period: int, worker: str | None, until: int, *, consolidating: bool = False) -> None:
        self._update(period, "worker = ?, lease_until = ?, consolidating = ?", worker, until, int(consolidating))

    def renew(self, worker: str, until: int) -> None:
        self.db.query(
            f"UPDATE periods SET lease_until = ? WHERE policy = ? AND step < {Step.DONE} AND worker = ?",
            (until, self.policy_id, worker),
        )

    def move(self, period: int, step: int, failure: str | None = None) -> None:
        """Sets the period's next step, and drops its checkpoint: the model's reply that was saved for the last one."""
        self._update(period, "step = ?, failure = ?, consolidating = 0", step, failure)
        self._drop_checkpoint(period)

    def requeue(self, redo: dict[int, int]) -> None:
        for period, step in self.steps(redo).items():
            if redo[period] <= step:
                self._update(period, "step = ?, requeues = requeues + 1, failure = NULL", redo[period])

    def save_checkpoint(self, period: int, seqs: Sequence[int], data: str) -> None:
        self._drop_checkpoint(period)
        self.db.query("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", (self.policy_id, period, to_json(seqs), data))

    def _drop_checkpoint(self, period: int) -> None:
        self.db.query("DELETE FROM checkpoints WHERE policy = ? AND period = ?", (self.policy_id, period))

    def erase(self, roots: Collection[int], seqs: set[int]) -> None:
        """Queues the periods of purged atoms again, and erases saved replies and failures that may quote them."""
        self.requeue(self.steps_to_redo(roots))
        self.drop_atoms(roots)
        for period, seen in self.db.query("SELECT period, seqs FROM checkpoints WHERE policy = ?", (self.policy_id,)):
            if not seqs.isdisjoint(json.loads(seen)):
                self._drop_checkpoint(period)
        self.db.query(
            f"UPDATE periods SET failure = ? WHERE policy = ? AND step < {Step.DONE} AND failure IS NOT NULL",
            ("The reason was erased by a purge. Run the Writer again.", self.policy_id),
        )


class WriterQueue(Follower):
    schema = """
CREATE TABLE periods (
    policy BIGINT NOT NULL, period BIGINT NOT NULL,
    step INTEGER NOT NULL DEFAULT 0, requeues INTEGER NOT NULL DEFAULT 0, failure TEXT,
    worker TEXT, lease_until BIGINT NOT NULL DEFAULT 0, consolidating INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (policy, period)
);
CREATE INDEX unfinished_periods ON periods (policy, period, step) WHERE step < 3;

CREATE TABLE period_atoms (
    policy BIGINT NOT NULL, period BIGINT NOT NULL, role INTEGER NOT NULL, root BIGINT NOT NULL,
    PRIMARY KEY (policy, period, role, root)
) WITHOUT ROWID;
CREATE INDEX periods_by_atom ON period_atoms (policy, root);

CREATE TABLE checkpoints (
    policy BIGINT NOT NULL, period BIGINT NOT NULL, seqs TEXT NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (policy, period)
);

CREATE TABLE queue_marks (
    policy BIGINT NOT NULL, start BIGINT NOT NULL,
    PRIMARY KEY (policy)
) WITHOUT ROWID;
"""
    exported = MappingProxyType(
        {
            "periods": Exported("period", {"period": SEQ, "step": range(len(Step)), "failure": str | None}),
            "period_atoms": Exported("period_atom", {"period": SEQ, "role": range(len(Member)), "root": SEQ}),
            "checkpoints": Exported("checkpoint", {"period": SEQ, "seqs": _LIST_OF_SEQS, "data": str}),
        }
    )

    def on_commit(
        self, transaction: Transaction, policy_id: int, revised: Sequence[Revision], outdated: Collection[int]
    ) -> None:
        """The Writer does a period again when one of its messages changes, or one of its outputs goes stale."""
        queue = QueueChanges(transaction, policy_id)
        if messages := list({row.root for row in revised if row.part is not None}):
            queue.lower_watermark(queue.free_among(messages))
        if roots := messages + (Records(transaction, policy_id).active_heads_among(outdated) if outdated else []):
            queue.requeue(queue.steps_to_redo(roots))

    def on_purge(self, transaction: Transaction, policy_id: int, rows: Sequence[Revision]) -> None:
        QueueChanges(transaction, policy_id).erase({row.root for row in rows}, {row.seq for row in rows})

    def may_export(self, table: str, row: Mapping[str, Any], subject: str) -> bool:
        return True

    def problems(self, db: Executor, policy_id: int, roots: Container[int]) -> Iterator[str]:
        periods = {period for (period,) in scan(db, policy_id, "periods", ["period"], 1)}
        members = scan(db, policy_id, "period_atoms", ["period", "role", "root"], 3)
        if any(period not in periods or root not in roots for period, _, root in members):
            yield "the table period_atoms names a period or an atom that is gone"
        if any(period not in periods for (period,) in scan(db, policy_id, "checkpoints", ["period"], 1)):
            yield "the table checkpoints names a period that is gone"
