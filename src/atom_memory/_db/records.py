"""Lineage tables: one input record for each token, the way back from an input to its outputs, and stale marks."""

import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._values.atoms import Revision, State
from .._values.checks import to_json
from .._values.inputs import Basis, InputToken, Watch
from .database import ANY_OF, Executor, Transaction, many
from .log import IS_HEAD, Snapshot
from .tables import scan

_INPUT = struct.Struct("<IB")
_COLUMNS = ("record", "inputs", "watches", "payload_digest")


class InputRecord(NamedTuple):
    id: int
    inputs: list[tuple[int, int]]  # seq and basis
    watches: list[Watch]
    payload_digest: str | None

    @classmethod
    def of(cls, record: int, token: InputToken) -> "InputRecord":
        inputs = [(seq, int(basis)) for seq, basis in sorted(token.inputs)]
        return cls(record, inputs, list(token.watches), token.payload_digest)


class Records:
    """Reads one policy's lineage."""

    def __init__(self, db: Executor, policy_id: int) -> None:
        self.db = db
        self.policy_id = policy_id

    def read(self, records: Iterable[int]) -> list[InputRecord]:
        rows = self.db.query(
            f"SELECT {', '.join(_COLUMNS)} FROM records WHERE policy = ? AND record {ANY_OF}",
            (self.policy_id, many(records)),
        )
        return [_unpack(*row) for row in rows]

    def all(self) -> Iterator[InputRecord]:
        return (_unpack(*row) for row in scan(self.db, self.policy_id, "records", _COLUMNS, 1))

    def of_token(self, token: InputToken) -> int | None:
        rows = self.db.query("SELECT record FROM records WHERE policy = ? AND token = ?", (self.policy_id, token.id))
        return rows[0][0] if rows else None

    def viewing(self, seqs: Iterable[int], basis: Basis | None = None) -> list[tuple[int, int]]:
        """Finds the records that have these seqs as inputs, under one basis or any. Returns pairs of seq and record."""
        low, high = (Basis.CURRENT, Basis.HISTORICAL) if basis is None else (basis, basis)
        return self.db.query(
            f"SELECT seq, record FROM inputs WHERE policy = ? AND seq {ANY_OF} AND basis BETWEEN ? AND ?",
            (self.policy_id, many(seqs), int(low), int(high)),
        )

    def watching(self, roots: Iterable[int]) -> list[tuple[int, str, int]]:
        """Finds the records whose model read the links to these atoms. Returns the root, role and record of each."""
        return self.db.query(
            f"SELECT root, role, record FROM watches WHERE policy = ? AND root {ANY_OF}",
            (self.policy_id, many(roots)),
        )

    def outputs(self, records: Iterable[int]) -> list[tuple[int, int, int]]:
        """Finds the revisions that were generated under these records. Returns the record, seq and root of each."""
        return self.db.query(
            f"SELECT record, seq, root FROM revisions WHERE policy = ? AND record IS NOT NULL AND record {ANY_OF}",
            (self.policy_id, many(records)),
        )

    def stale_heads(self, position: int) -> list[int]:
        rows = self.db.query(
            "SELECT r.seq FROM stale s CROSS JOIN revisions r WHERE s.policy = ? AND s.at < ?"
            f" AND r.policy = s.policy AND r.seq = s.seq AND r.state = {State.ACTIVE} AND {IS_HEAD.format('r')}",
            (self.policy_id, position, position),
        )
        return [seq for (seq,) in rows]

    def marked_stale(self, seqs: Iterable[int], position: int) -> list[int]:
        rows = self.db.query(
            f"SELECT seq FROM stale WHERE policy = ? AND seq {ANY_OF} AND at < ?",
            (self.policy_id, many(seqs), position),
        )
        return [seq for (seq,) in rows]

    def active_heads_among(self, seqs: Iterable[int]) -> list[int]:
        """Keeps the revisions that are their atom's head and active, and returns their roots."""
        rows = self.db.query(
            f"SELECT root FROM revisions r WHERE policy = ? AND seq {ANY_OF} AND state = {State.ACTIVE}"
            f" AND {IS_HEAD.format('r')}",
            (self.policy_id, many(seqs), 2**62),
        )
        return [root for (root,) in rows]

    def stale_cause(self, seq: int) -> int | None:
        rows = self.db.query("SELECT cause FROM stale WHERE policy = ? AND seq = ?", (self.policy_id, seq))
        return rows[0][0] if rows else None


def _unpack(record: int, inputs: bytes, watches: str | None, payload_digest: str | None) -> InputRecord:
    watched = [Watch(*watch) for watch in json.loads(watches or "[]")]
    return InputRecord(record, list(_INPUT.iter_unpack(inputs)), watched, payload_digest)


def save_record(transaction: Transaction, policy_id: int, record: InputRecord, token_id: int) -> None:
    packed = b"".join(_INPUT.pack(*pair) for pair in record.inputs)
    watches = to_json(record.watches) if record.watches else None
    transaction.query(
        "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)",
        (policy_id, record.id, token_id, record.payload_digest, packed, watches),
    )
    inputs = [(policy_id, seq, record.id, basis) for seq, basis in record.inputs]
    transaction.run_each("INSERT INTO inputs VALUES (?, ?, ?, ?)", inputs)
    transaction.run_each(
        "INSERT INTO watches VALUES (?, ?, ?, ?)", [(policy_id, *w, record.id) for w in record.watches]
    )


def mark_stale(transaction: Transaction, policy_id: int, at: int, causes: Mapping[int, int]) -> None:
    """Marks revisions as stale from the position `at`. One that is already marked keeps its first mark and cause."""
    transaction.run_each(
        "INSERT INTO stale VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [(policy_id, seq, at, cause) for seq, cause in causes.items()],
    )


def inputs_of(snapshot: Snapshot, rows: list[Revision]) -> list[Revision]:
    """All that was in view when these revisions were generated."""
    records = Records(snapshot.log.db, snapshot.policy.id).read({row.record for row in rows if row.record is not None})
    return list(snapshot.rows([seq for record in records for seq, _ in record.inputs]).values())
