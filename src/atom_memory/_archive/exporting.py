"""A policy as lines of JSON."""

from collections.abc import Iterator

from .._model.checks import to_json
from .._storage import tables
from .._storage.database import Executor
from .._storage.log import Log
from .._storage.policies import Policy
from .._storage.records import Records
from .lines import FORMAT, TABLE_LINES, VERSION, End, RecordLine, RevisionLine


def export_lines(db: Executor, policy: Policy, subject: str | None) -> Iterator[str]:
    """`db` must hold still, as a read transaction does. The last line counts the others, to expose a cut-off file.

    With a `subject`, what other subjects have used is left out.
    """
    count = 0
    for count, line in enumerate(_contents(db, policy, subject), 1):  # noqa: B007
        yield line
    yield End(type="end", lines=count).model_dump_json()


def _contents(db: Executor, policy: Policy, subject: str | None) -> Iterator[str]:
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
