"""One connection to PostgreSQL. Driver errors end here."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import psycopg

from .._model.errors import StorageError
from .database import DuplicateKey
from .postgres_dialect import NAMESPACE, as_copy, translate

_FEWEST_COPIED = 4
ADVICE: dict[type[psycopg.Error], str] = {
    psycopg.errors.LockNotAvailable: "Another process holds this policy's lock. Try again when that has finished.",
    psycopg.errors.DiskFull: "Free some disk space on the server and try again. Earlier writes are safe.",
    psycopg.errors.InsufficientPrivilege: f"The role must be able to create the schema {NAMESPACE}, or use its tables.",
    psycopg.errors.ReadOnlySqlTransaction: "Connect to the primary, with a role that may write.",
}


class ConnectionLost(StorageError):
    """Whatever transaction was open has been rolled back, unless it was committing."""


def failure(error: psycopg.Error, location: str, *, lost: bool = False) -> StorageError:
    # The detail of a server's error can quote a row.
    cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
    if lost:
        return ConnectionLost(f"Lost the connection to {location}: {cause}. The step in hand was undone. Try again.")
    kind = DuplicateKey if isinstance(error, psycopg.errors.UniqueViolation) else StorageError
    return kind(f"Cannot use the store {location}: {cause}. {ADVICE.get(type(error), 'Check the URL and the server.')}")


class Connection:
    """Used by one thread at a time."""

    def __init__(self, raw: psycopg.Connection[Any], location: str) -> None:
        self.raw = raw
        self.location = location
        self.policy_id = 0

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        return self.send(translate(sql), params)

    def send(self, statements: bytes, params: Sequence[Any] = ()) -> list[Any]:
        """Without parameters, several statements share one round trip. Returns the rows of the last."""
        try:
            cursor = self.raw.execute(statements, params or None, binary=bool(params))
            while cursor.nextset():
                pass
            return [] if cursor.rownumber is None else cursor.fetchall()
        except psycopg.Error as error:
            raise failure(error, self.location, lost=self.raw.closed) from error

    def run_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rest = iter(rows)
        first = list(islice(rest, _FEWEST_COPIED))
        try:
            if len(first) < _FEWEST_COPIED:
                for row in first:
                    self.query(sql, row)
            elif statement := as_copy(sql):
                with self.raw.cursor().copy(statement) as copy:
                    for row in chain(first, rest):
                        copy.write_row(row)
            else:
                self.raw.cursor().executemany(translate(sql), chain(first, rest))
        except psycopg.Error as error:
            raise failure(error, self.location, lost=self.raw.closed) from error
