"""Revisions that are about to be committed, laid over a snapshot."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._model.inputs import InputToken
from .._model.refs import new_tag, new_uid, next_tag, next_uid
from .._model.revision import ACTIVE, Revision
from .._model.rights import Actor
from .._storage.records import Records
from .._storage.snapshot import Snapshot
from .._storage.tombstones import Identity


class Producer(NamedTuple):
    """Who is writing. It comes from the connection, and never from a change."""

    subject: str
    actor: Actor
    origin: int


class Stage:
    """`base` is the policy before the commit, and `snapshot` the same with the staged revisions."""

    def __init__(self, base: Snapshot, producer: Producer, now: tuple[int, int]) -> None:
        self.base = base
        self.snapshot = Snapshot(base.log.db, base.policy, base.position)
        self.producer = producer
        self.now, self.utc_offset = now
        self.changed: set[int] = set()
        self.edits: dict[int, int] = {}  # times of edits that changed no text, by seq
        self.blocking: set[Identity] = set()
        self.unblocking: set[Identity] = set()
        self.superseding: set[int] = set()
        self.witnesses: dict[int, InputToken] = {}  # of changes that add no text, and so no lineage
        self.tokens: dict[int, InputToken] = {}  # by record
        self.outputs: dict[int, list[int]] = {}  # by record
        self._records: dict[int, int] = {}  # by token id
        self._uid = new_uid()

    def create(self, values: Mapping[str, Any], uid: int | None = None, tag: int | None = None) -> Revision:
        """`values` needs `text` and `time`."""
        seq = self.snapshot.end
        self._uid = next_uid(self._uid) if uid is None else uid
        tag = new_tag() if tag is None else tag
        row = Revision(seq, seq, self._uid, tag, self.now, self.producer.origin, self.producer.subject, **values)
        self.snapshot.stage(row)
        return row

    def revise(self, head: Revision, values: Mapping[str, Any], tag: int | None = None) -> Revision:
        """Whatever `values` does not mention carries over."""
        row = head._replace(
            **{
                "seq": self.snapshot.end,
                "tag": next_tag(head.tag) if tag is None else tag,
                "committed": self.now,
                "producer": self.producer.subject,
                "state": ACTIVE,
                "digest": None,
                **values,
            }
        )
        self.snapshot.stage(row)
        return row

    def record_for_next(self, token: InputToken) -> int:
        """All outputs of a token share one record, across commits too. It is named by the first of them."""
        if token.id not in self._records:
            stored = Records(self.base.log.db, self.base.policy.id).of_token(token)
            self._records[token.id] = self.snapshot.end if stored is None else stored
        record = self._records[token.id]
        self.tokens[record] = token
        self.outputs.setdefault(record, []).append(self.snapshot.end)
        return record
