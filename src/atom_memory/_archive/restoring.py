"""Reads an export into an unused policy. The file is outside data: every line is checked, and then the whole."""

import codecs
import json
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any, BinaryIO

from pydantic import ValidationError

from .._db import records, tables
from .._db.database import DuplicateKey, Transaction
from .._db.log import LogHead, append_revisions, save_policy, weight_of
from .._rules import standing
from .._values.atoms import Revision
from .._values.errors import InvalidInput, LimitExceeded
from .checking import storage_problems
from .exporting import ANY_LINE, FORMAT, VERSION, AnyLine, End, Header, RecordLine, RevisionLine, TableLine

LINE_BYTES = 64 << 20
# Some work grows with the length of the log, gaps included, so a tiny file must not claim billions of them.
MOST_PURGED = 20_000_000
_LINES_AT_ONCE = 256


def restore_lines(transaction: Transaction, policy: LogHead, file: BinaryIO, name: str) -> tuple[LogHead, int]:
    """Returns the policy as it stands afterwards, and the number of revisions."""
    header = _header(file.readline(LINE_BYTES).removeprefix(codecs.BOM_UTF8), name)
    weight = revisions = 0
    for kind, group in groupby(_lines(file, name, header), type):
        while lines := list(islice(group, _LINES_AT_ONCE)):
            try:
                rows = _store(transaction, policy.id, kind, lines, name)
            except DuplicateKey:
                raise _damaged(name, f"one of its {lines[0].type} lines is there twice") from None
            weight, revisions = weight + sum(map(weight_of, rows)), revisions + len(rows)
    if header.position - revisions > MOST_PURGED:
        raise LimitExceeded(f"{name} claims more than {MOST_PURGED:,} purged revisions, which is the limit.")

    # The counters tell readers that there are tombstones and levels of use to look for.
    policy = policy._replace(
        position=header.position, committed=header.committed, weight=weight, purges=1, use_serial=1
    )
    save_policy(transaction, policy)
    if problem := next(storage_problems(transaction, policy), None):
        raise _damaged(name, problem)
    return policy, revisions


def _store(transaction: Transaction, policy_id: int, kind: type, lines: list[Any], name: str) -> list[Revision]:
    """Returns the revisions, when the lines are of that kind."""
    if kind is RevisionLine:
        rows = [line.row() for line in lines]
        if odd := next((row for row in rows if not standing.is_consistent(row)), None):
            raise _damaged(name, f"the state and the successor of revision {odd.ref} do not fit together")
        append_revisions(transaction, policy_id, rows)
        return rows
    if kind is RecordLine:
        for line in lines:
            # An export has no token ids. A negative one cannot clash with an input token that a host issues.
            records.save_record(transaction, policy_id, line.stored(), -1 - line.record)
    elif issubclass(kind, TableLine):
        columns = kind.columns()
        values = ([getattr(line, column) for column in columns] for line in lines)
        tables.insert(transaction, policy_id, kind.table, columns, values)
    return []


def _header(line: bytes, name: str) -> Header:
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InvalidInput(f"{name} is not an Atom Memory export. To add a chat or documents, use import.")
    if isinstance(found.get("version"), int) and found["version"] > VERSION:
        raise InvalidInput(f"{name} has export version {found['version']}, and this release reads {VERSION}. Upgrade.")
    try:
        return Header.model_validate_json(line)
    except (ValidationError, InvalidInput) as error:
        raise _damaged(f"{name}, line 1,", _cause(error)) from None


def _lines(file: BinaryIO, name: str, header: Header) -> Iterator[AnyLine]:
    count, number, ended = 1, 1, False
    while raw := file.readline(LINE_BYTES + 1):
        number += 1
        if len(raw) > LINE_BYTES:
            raise LimitExceeded(f"{name}, line {number}, is longer than {LINE_BYTES >> 20} MiB, which is the limit.")
        if raw.isspace():
            continue
        try:
            line = ANY_LINE.validate_json(raw)
        except (ValidationError, InvalidInput) as error:
            raise _damaged(f"{name}, line {number},", _cause(error)) from None
        if ended or (isinstance(line, End) and line.lines != count):
            raise _damaged(f"{name}, line {number},", "lines have been added or removed")
        if isinstance(line, RevisionLine) and line.seq >= header.position:
            raise _damaged(f"{name}, line {number},", "its seq lies past the end of the log")
        count, ended = count + 1, isinstance(line, End)
        yield line
    if not ended:
        raise _damaged(name, "it is cut off before its last line")


def _cause(error: ValidationError | InvalidInput) -> str:
    if isinstance(error, InvalidInput):
        return str(error).rstrip(".")
    first = error.errors(include_input=False)[0]
    return " ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))[:300]


def _damaged(place: str, cause: str) -> InvalidInput:
    return InvalidInput(f"{place} is damaged: {cause}. Nothing was restored. Export the policy again.")
