"""CSV: finds the header and the separator, and gives each row as a record."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from atom_memory import InvalidInput, Message

from ..fields import TEXT_NAMES, columns_of
from ..files import RECORD_CHARACTERS, File
from ..recognising import Candidate, Format, Unrecognised
from ..state import ImportState
from .messages import read_records

_SUFFIXES = (".csv", ".tsv")
_ROWS_ABOVE = 30


class Header(NamedTuple):
    known: int  # how many of a message's fields it names
    line: int
    separator: str
    names: list[str]


def _recognises(candidate: Candidate) -> bool:
    """Without a table's suffix, the first line must name two fields: prose may well have a line that says "text"."""
    if candidate.suffix in _SUFFIXES:
        return True
    header = _find_header(candidate.head)
    return header is not None and header.known > 1 and header.line == 0


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    file, header = candidate.file, _find_header(candidate.head)
    if header is None:
        raise Unrecognised(f"{file.label} has no header row with a column named {TEXT_NAMES}. Add one.")
    return read_records(file, lambda: _records(file, header), state)


def _find_header(head: str) -> Header | None:
    """The line that names a text column and the most other fields. A title may stand above it."""
    found = []
    for number, line in enumerate(islice(io.StringIO(head), _ROWS_ABOVE)):
        for separator in ",;\t|":
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if "text" in (columns := columns_of(tuple(names))):
                    found.append(Header(len(columns), number, separator, names))
    return max(found, key=lambda header: header.known, default=None)


def _records(file: File, header: Header) -> Iterator[tuple[str, dict[str, str]]]:
    names = header.names
    if repeated := [n for n in names if names.count(n) > 1 and columns_of((n,))]:
        raise InvalidInput(f"{file.label}, line {header.line + 1}: two columns are named {repeated[0]!r}. Rename one.")
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_CHARACTERS))
    rows = csv.reader(
        islice(file.lines(), header.line + 1, None), delimiter=header.separator, skipinitialspace=True, strict=True
    )
    while True:
        place = f"{file.label}, line {header.line + rows.line_num + 2}"
        try:
            row = next(rows, None)
        except csv.Error as error:
            raise InvalidInput(
                f"{place}: a quotation mark is out of place ({error}). Double any within a cell."
            ) from None
        if row is None:
            return
        if any(cell.strip() for cell in row[len(names) :]):
            raise InvalidInput(f"{place}: there are more cells than columns. Quote any text that has the separator.")
        if any(cell.strip() for cell in row) and row != names:
            yield place, dict(zip(names, [*row, *[""] * len(names)], strict=False))


FORMAT = Format("CSV", _recognises, _read, _SUFFIXES)
