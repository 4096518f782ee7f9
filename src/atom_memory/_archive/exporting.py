"""A policy as lines of JSON. docs/export-format.md describes them."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, TypeAdapter

from .._db import tables
from .._db.database import Executor
from .._db.log import Log, LogHead
from .._db.records import InputRecord, Records
from .._db.tombstones import shortened
from .._followers.use import is_event_of
from .._values.atoms import ORIGINS, REF, Origin, Revision, parse_ref
from .._values.checks import DAY, check_metadata, check_string, check_text, to_json
from .._values.inputs import Basis, BasisName, Watch

FORMAT = "atom-memory-export"
VERSION = 2

Seq = Annotated[int, Field(ge=0, lt=2**31 - 64)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Time = Annotated[int, Field(ge=-718_799 * DAY, le=2_932_533 * DAY)]  # the years 2 to 9998
Text = Annotated[str, AfterValidator(lambda text: check_string(text, "A string"))]
StoredState = Literal["active", "retired", "superseded"]
LinkKind = Literal["plain", "required", "corrects"]
_STATES: tuple[StoredState, ...] = ("active", "retired", "superseded")
_KINDS: tuple[LinkKind, ...] = ("plain", "required", "corrects")
_BASES: tuple[BasisName, ...] = ("current", "sources", "historical")


class ExportRow(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")


class Header(ExportRow):
    format: Literal["atom-memory-export"]
    version: int
    policy: Text
    position: Seq
    committed: Time


class End(ExportRow):
    type: Literal["end"]
    lines: int


class Retained(ExportRow):
    position: Seq
    plan: list[tuple[Text, list[Text], bool]]
    until: int
    manifest: list[tuple[Seq, Seq, list[tuple[Text, bool, Seq]]]] | None = None


class RevisionLine(ExportRow):
    type: Literal["revision"]
    seq: Seq
    root: Seq
    ref: Annotated[str, Field(pattern=f"^{REF.pattern}$")]
    committed: Time
    origin: Origin
    producer: Text
    state: StoredState
    text: Annotated[str, AfterValidator(lambda text: check_text(text, "The text", None))]
    time: Time
    utc_offset: Annotated[int, Field(gt=-86_400, lt=86_400)] | None = None
    author: Text = ""
    author_id: Text = ""
    thread: Text = ""
    thread_name: Text = ""
    message_id: Text = ""
    part: Seq | None = None
    message: Seq | None = None
    edited: Time | None = None
    digest: Int64 | None = None
    record: Seq | None = None
    metadata: dict[str, JsonValue] = {}
    links: list[tuple[Text, Seq, Seq | None, LinkKind]] = []
    cites: list[tuple[Seq, Seq, Seq | None, Seq | None, bool]] = []
    blob: tuple[Text, Seq, bool, Text] | None = None
    successor: Seq | None = None
    retained: Retained | None = None
    surplus: bool | None = None

    @staticmethod
    def dump_row(row: Revision) -> dict[str, Any]:
        line = {
            "type": "revision",
            "ref": row.ref,
            "origin": ORIGINS[row.origin],
            "state": _STATES[row.state],
            **{name: getattr(row, name) for name in _UNCHANGED},
            "metadata": row.metadata and json.loads(row.metadata),
            "links": [(*link[:3], _KINDS[link.kind]) for link in row.links],
            "cites": row.cites,
            **row.extra,
        }
        return {name: value for name, value in line.items() if value not in (None, "", []) or name == "text"}

    def row(self) -> Revision:
        extra = self.model_dump(include={"blob", "successor", "retained", "surplus"}, exclude_none=True)
        uid, tag = parse_ref(self.ref)
        links = [(*link[:3], _KINDS.index(link[3])) for link in self.links]
        return Revision(
            **{name: getattr(self, name) for name in _UNCHANGED},
            uid=uid,
            tag=tag,
            origin=ORIGINS.index(self.origin),
            state=_STATES.index(self.state),
            metadata=check_metadata(self.metadata),
            links_json=to_json(links) if links else None,
            cites_json=to_json(self.cites) if self.cites else None,
            extra_json=to_json(extra) if extra else None,
        )


# The fields that a line holds just as they are stored.
_UNCHANGED = [
    name for name in Revision._fields if name in RevisionLine.model_fields.keys() - {"origin", "state", "metadata"}
]


class RecordLine(ExportRow):
    type: Literal["record"]
    record: Seq
    payload_digest: Text | None
    inputs: list[tuple[Seq, BasisName]]
    watches: list[tuple[Seq, Text]]

    @classmethod
    def of(cls, record: InputRecord) -> "RecordLine":
        inputs = [(seq, _BASES[basis]) for seq, basis in record.inputs]
        watches = [(watch.root, watch.role) for watch in record.watches]
        return cls(
            type="record", record=record.id, payload_digest=record.payload_digest, inputs=inputs, watches=watches
        )

    def stored(self) -> InputRecord:
        inputs = [(seq, int(Basis[basis.upper()])) for seq, basis in self.inputs]
        return InputRecord(self.record, inputs, [Watch(*watch) for watch in self.watches], self.payload_digest)


class TableLine(ExportRow):
    """One row of a table. The fields after `type` are its columns, and the first `key` of them its key."""

    table: ClassVar[str]
    key: ClassVar[int]

    @classmethod
    def columns(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "type"]

    def is_open_to(self, subject: str) -> bool:
        return True


class Stale(TableLine):
    table, key = "stale", 1
    type: Literal["stale"] = "stale"
    seq: Seq
    at: Seq
    cause: Seq


class Chunk(TableLine):
    table, key = "blobs", 2
    type: Literal["chunk"] = "chunk"
    root: Seq
    chunk: Seq
    data: bytes


class Tombstone(TableLine):
    table, key = "tombstones", 2
    type: Literal["tombstone"] = "tombstone"
    # Version 1 wrote longer digests, in hexadecimal.
    digest: Annotated[Int64, BeforeValidator(lambda digest: shortened(digest) if isinstance(digest, str) else digest)]
    grid: Int64 = 0


class Operation(TableLine):
    table, key = "operations", 1
    type: Literal["operation"] = "operation"
    key_digest: bytes
    start: Seq
    stop: Seq


class Use(TableLine):
    table, key = "uses", 2
    type: Literal["use"] = "use"
    root: Seq
    event: bytes

    def is_open_to(self, subject: str) -> bool:
        return is_event_of(subject, self.event)


class UseLevel(TableLine):
    table, key = "use_levels", 2
    type: Literal["use_level"] = "use_level"
    root: Seq
    subject: Text
    level: Annotated[float, Field(ge=0, le=1)]
    time: Time

    def is_open_to(self, subject: str) -> bool:
        return subject == self.subject


class PeriodLine(TableLine):
    table, key = "periods", 1
    type: Literal["period"] = "period"
    period: Seq
    step: Annotated[int, Field(ge=0, le=3)]
    failure: Text | None


class PeriodAtom(TableLine):
    table, key = "period_atoms", 3
    type: Literal["period_atom"] = "period_atom"
    period: Seq
    role: Annotated[int, Field(ge=0, le=2)]
    root: Seq


class Checkpoint(TableLine):
    table, key = "checkpoints", 1
    type: Literal["checkpoint"] = "checkpoint"
    period: Seq
    seqs: Annotated[str, Field(pattern=r"^\[([0-9]{1,10}(,[0-9]{1,10})*)?\]$")]
    data: Text


TABLE_LINES: list[type[TableLine]] = TableLine.__subclasses__()
AnyLine = (
    RevisionLine
    | RecordLine
    | End
    | Stale
    | Chunk
    | Tombstone
    | Operation
    | Use
    | UseLevel
    | PeriodLine
    | PeriodAtom
    | Checkpoint
)
ANY_LINE: TypeAdapter[AnyLine] = TypeAdapter(Annotated[AnyLine, Field(discriminator="type")])


def export_lines(db: Executor, policy: LogHead, subject: str | None) -> Iterator[str]:
    """`db` must hold still, as a read transaction does. The last line counts the others, to expose a cut-off file.

    With a `subject`, what other subjects have used is left out.
    """
    count = 0
    for count, line in enumerate(_contents(db, policy, subject), 1):  # noqa: B007
        yield line
    yield End(type="end", lines=count).model_dump_json()


def _contents(db: Executor, policy: LogHead, subject: str | None) -> Iterator[str]:
    head = {"policy": policy.name, "position": policy.position, "committed": policy.committed}
    yield to_json({"format": FORMAT, "version": VERSION, **head})
    for row in Log(db, policy.id).between(0, policy.position):
        yield to_json(RevisionLine.dump_row(row))
    for record in Records(db, policy.id).all():
        yield RecordLine.of(record).model_dump_json()
    for kind in TABLE_LINES:
        columns = kind.columns()
        for values in tables.scan(db, policy.id, kind.table, columns, kind.key):
            line = kind(**dict(zip(columns, values, strict=True)))
            if subject is None or line.is_open_to(subject):
                yield line.model_dump_json()
