"""CSV: finds the header and the separator, and gives each row as a record."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from atom_memory import InvalidInput

from .fields import columns_of
from .files import RECORD_CHARACTERS, File

SUFFIXES = (".csv", ".tsv")
_ROWS_ABOVE = 30


class Header(NamedTuple):
    known: int
    line: int
    separator: str
    names: list[str]


def find_header(head: str) -> Header | None:
    """The line that names a text column and the most other fields. A title may stand above it."""
    found = []
    for number, line in enumerate(islice(io.StringIO(head), _ROWS_ABOVE)):
        for separator in ",;\t|":
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if "text" in (columns := columns_of(tuple(names))):
                    found.append(Header(len(columns), number, separator, names))
    return max(found, key=lambda header: header.known, default=None)


def records(file: File, header: Header) -> Iterator[tuple[str, dict[str, str]]]:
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
