"""Puts one store in another's place."""

import os
from contextlib import closing
from pathlib import Path

import apsw

from .._values.errors import InvalidInput, StorageError
from . import credentials, tables
from .copying import copy_policy
from .database import Database
from .log import all_policies, lock_policy
from .schema import Schema
from .sqlite import SQLite
from .sqlite_stamp import ForeignLog

HOW_TO_REPLACE = "pass replace=True, or --replace on the command line"


def replace_contents(source: Database, target: Database, replace: bool) -> None:
    """Replaces all that `target` holds, in one transaction. Policies get new ids, so processes drop old indexes."""
    with source.read() as still, target.write(erasing=True) as transaction:
        old = [lock_policy(transaction, policy.name) for policy in all_policies(transaction)]
        tokens = credentials.every(transaction)
        if not replace and (tokens or any(policy.is_used for policy in old)):
            raise InvalidInput(
                f"{target.location} has been used. Nothing was restored. To erase all that it holds, {HOW_TO_REPLACE}."
            )
        for policy in old:
            tables.clear(transaction, policy.id, target.schema.tables)
        for digest, _, _ in tokens:
            credentials.remove(transaction, digest)
        for policy in all_policies(still):
            place = lock_policy(transaction, policy.name)
            if place.is_used:
                raise StorageError(f"The policy {policy.name!r} was written to meanwhile. Restore the backup again.")
            copy_policy(source.schema, still, policy, transaction, place.id)
        for credential in credentials.every(still):
            credentials.add(transaction, *credential)


def damage_of(file: Path, schema: Schema) -> str | None:
    """Says why this file must be replaced whole, or None if it is sound. Raises for another program's file."""
    try:
        with closing(SQLite(str(file), schema)) as store:
            return f"{file} is damaged." if store.damage() else None
    except ForeignLog:
        return f"{file} has the log of another file beside it."
    except StorageError as error:
        if not isinstance(error.__cause__, apsw.CorruptError):
            raise
        return f"{file} is damaged."


def replace_file(new: Path, file: Path) -> None:
    """Moves `new` into the place of `file`. A process that still has the old file open fails at its next write."""
    with new.open("r+b") as written:
        os.fsync(written.fileno())
    # If we are killed after the rename, opening refuses the old write-ahead log. Deleting that log first could leave
    # the old file without its latest writes.
    new.replace(file)
    for suffix in ("-wal", "-shm"):
        Path(f"{file}{suffix}").unlink(missing_ok=True)
