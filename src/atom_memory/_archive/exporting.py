"""A policy as lines of JSON. docs/export-format.md describes them."""

import json
import re
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, TypeAdapter, create_model

from .._db import tables
from .._db.database import Executor
from .._db.log import Log, LogHead
from .._db.records import InputRecord, Records
from .._db.tombstones import shortened
from .._followers import FOLLOWERS, SCHEMA
from .._followers.follower import SEQ, Allowed, Exported, Follower
from .._rules.standing import STATE_NAMES
from .._values.atoms import LABELS, ORIGINS, REF, Origin, Revision, parse_ref
from .._values.checks import TIMES, check_metadata, check_string, check_text, to_json
from .._values.inputs import Basis, BasisName, Watch

FORMAT = "atom-memory-export"
VERSION = 2

Seq = Annotated[int, Field(ge=0, lt=SEQ.stop)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Time = Annotated[int, Field(ge=TIMES.start, lt=TIMES.stop)]
Text = Annotated[str, AfterValidator(lambda text: check_string(text, "A string"))]
StoredState = Literal["active", "retired", "superseded"]
KindName = Literal["plain", "required", "corrects"]
_KINDS: tuple[KindName, ...] = ("plain", "required", "corrects")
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


_LABEL_FIELDS: dict[str, Any] = dict.fromkeys(LABELS, (Text, ""))
_Labelled = create_model("_Labelled", __base__=ExportRow, **_LABEL_FIELDS)


class RevisionLine(_Labelled):  # type: ignore[valid-type, misc]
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
    message_id: Text = ""
    part: Seq | None = None
    message: Seq | None = None
    edited: Time | None = None
    digest: Int64 | None = None
    record: Seq | None = None
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    links: list[tuple[Text, Seq, Seq | None, KindName]] = Field(default_factory=list)
    cites: list[tuple[Seq, Seq, Seq | None, Seq | None, bool]] = Field(default_factory=list)
    blob: tuple[Text, Seq, bool, Text] | None = None
    successor: Seq | None = None
    retained: Retained | None = None
    surplus: bool | None = None
    by_hand: bool | None = None

    @staticmethod
    def dump_row(row: Revision) -> dict[str, Any]:
        line = {
            "type": "revision",
            "ref": row.ref,
            "origin": ORIGINS[row.origin],
            "state": STATE_NAMES[row.state],
            **{name: getattr(row, name) for name in _UNCHANGED},
            "metadata": row.metadata and json.loads(row.metadata),
            "links": [(*link[:3], _KINDS[link.kind]) for link in row.links],
            "cites": row.cites,
            **row.extra,
        }
        return {name: value for name, value in line.items() if value not in (None, "", []) or name == "text"}

    def row(self) -> Revision:
        extra = self.model_dump(include={"blob", "successor", "retained", "surplus", "by_hand"}, exclude_none=True)
        uid, tag = parse_ref(self.ref)
        links = [(*link[:3], _KINDS.index(link[3])) for link in self.links]
        return Revision(
            **{name: getattr(self, name) for name in _UNCHANGED},
            uid=uid,
            tag=tag,
            origin=ORIGINS.index(self.origin),
            state=STATE_NAMES.index(self.state),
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
    """One row of a table. The fields after `type` are its columns, which start with its key."""

    type: str
    table: ClassVar[str]
    follower: ClassVar[Follower | None] = None

    @classmethod
    def columns(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "type"]


class Stale(TableLine):
    table = "stale"
    type: Literal["stale"] = "stale"
    seq: Seq
    at: Seq
    cause: Seq


class Chunk(TableLine):
    table = "blobs"
    type: Literal["chunk"] = "chunk"
    root: Seq
    chunk: Seq
    data: bytes


class Tombstone(TableLine):
    table = "tombstones"
    type: Literal["tombstone"] = "tombstone"
    # Version 1 wrote longer digests, in hexadecimal.
    digest: Annotated[Int64, BeforeValidator(lambda digest: shortened(digest) if isinstance(digest, str) else digest)]
    grid: Int64 = 0


class Operation(TableLine):
    table = "operations"
    type: Literal["operation"] = "operation"
    key_digest: bytes
    start: Seq
    stop: Seq


def _annotation(allowed: Allowed) -> Any:
    if isinstance(allowed, range):
        return Annotated[int, Field(ge=allowed.start, lt=allowed.stop)]
    if isinstance(allowed, tuple):
        return Annotated[float, Field(ge=allowed[0], le=allowed[1])]
    if isinstance(allowed, re.Pattern):
        return Annotated[str, Field(pattern=allowed.pattern)]
    return {str: Text, str | None: Text | None}.get(allowed, allowed)


def _line_for(follower: Follower, table: str, exported: Exported) -> type[TableLine]:
    fields: dict[str, Any] = {"type": (Literal[exported.type], exported.type)}
    fields |= {name: (_annotation(allowed), ...) for name, allowed in exported.columns.items()}
    line: type[TableLine] = create_model(exported.type, __base__=TableLine, **fields)
    line.table, line.follower = table, follower
    return line


TABLE_LINES: list[type[TableLine]] = [Stale, Chunk, Tombstone, Operation]
TABLE_LINES += [_line_for(follower, *table) for follower in FOLLOWERS for table in follower.exported.items()]
AnyLine = RevisionLine | RecordLine | End | TableLine
_KINDS_OF_LINE: Any = reduce(or_, [RevisionLine, RecordLine, End, *TABLE_LINES])
ANY_LINE: TypeAdapter[AnyLine] = TypeAdapter(Annotated[_KINDS_OF_LINE, Field(discriminator="type")])


def export_lines(db: Executor, policy: LogHead, subject: str | None) -> Iterator[str]:
    """Yields the lines of an export. Pass a read transaction as `db`. The last line is a count, to expose a cut.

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
        for values in tables.scan(db, policy.id, kind.table, columns, SCHEMA.tables[kind.table].key):
            named = dict(zip(columns, values, strict=True))
            if subject is None or kind.follower is None or kind.follower.may_export(kind.table, named, subject):
                yield kind(**named).model_dump_json()
