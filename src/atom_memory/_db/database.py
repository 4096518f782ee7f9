"""What a back end supplies: connections, locking and dialect."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from .._values.checks import json_list
from .._values.errors import StorageError
from .schema import Schema

# Statements are written for SQLite. These fragments are what `postgres_dialect` replaces.
ANY_OF = "IN (SELECT value FROM json_each(?))"
ANY_TEXT = "IN (SELECT atom FROM json_each(?))"
# The two locks are comments to SQLite, where a write transaction already keeps every other writer out.
FOR_UPDATE = "/* FOR UPDATE */"
SKIP_LOCKED = "/* FOR UPDATE SKIP LOCKED */"
# Identifies the running server, to notice a restart or a failover. SQLite has no server.
SERVER = "0 /* server */"

LOCK_WAIT = 60.0


# Makes the parameter of `ANY_OF`, for numbers, or of `ANY_TEXT`.
many = json_list


def closed() -> StorageError:
    return StorageError("This store is closed. Open it again.")


class DuplicateKey(StorageError):
    """A row has the key of another."""


class Executor(Protocol):
    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """Run one statement and return all of its rows."""


class Transaction(Executor, Protocol):
    """`policy_id` is the policy that it changes. Whatever the back end records of the commit is kept under that key."""

    policy_id: int

    def run_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run one statement once for each row of parameters."""


class Database(Executor, Protocol):
    """Outside a transaction, each statement sees the latest commit and holds nothing afterwards."""

    location: str  # holds no password
    schema: Schema
    is_newly_prepared: bool  # this process created or migrated the store when it opened it

    def write(
        self, policy: str = "", *, durable: bool = True, erasing: bool = False
    ) -> AbstractContextManager[Transaction]:
        """Commit on leaving, or roll back on an exception. Only what can be rebuilt is written without `durable`.

        `policy` is the one whose lock it will take.
        After an `erasing` transaction, every open and write tries to `scrub` until that has succeeded.
        """

    def read(self) -> AbstractContextManager[Executor]:
        """Every statement sees the same commit. Writers go on, but a purge cannot scrub until this has ended."""

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy into an empty file, as a SQLite store."""

    def damage(self) -> list[str]:
        """What the database's own check of its files finds."""

    def flush(self) -> None:
        """Make every commit durable."""

    def scrub(self, *, wait: bool) -> bool:
        """Remove purged bytes from the write-ahead log. Returns False when a reader prevents that for now."""

    def close(self) -> None: ...
