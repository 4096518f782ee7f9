"""Copies policies from one store to another, table by table, whatever their back ends."""

from collections.abc import Sequence
from itertools import islice

from .._values.errors import InvalidInput
from . import credentials, tables
from .database import Database, Executor, Transaction
from .log import ABSENT, LogHead, all_policies, lock_policy, read_policies, save_policy
from .schema import Schema


def copy_store(source: Database, target: Database, names: Sequence[str] | None) -> list[str]:
    """Copies in one transaction, and returns the policies' names. Without `names`, all go, and the API keys too."""
    with source.read() as still, target.write() as transaction:
        policies = all_policies(still) if names is None else read_policies(still, sorted(set(names)))
        places = [lock_policy(transaction, policy.name) for policy in policies]
        for policy, place in zip(policies, places, strict=True):
            if policy.id == ABSENT:
                raise InvalidInput(f"{source.location} has no policy {policy.name!r}. Nothing was copied.")
            if place.is_used:
                raise InvalidInput(
                    f"The policy {policy.name!r} has been used in {target.location}. Nothing was copied. "
                    "Purge it there, or copy only the others."
                )
        for policy, place in zip(policies, places, strict=True):
            copy_policy(source.schema, still, policy, transaction, place.id)
        for credential in credentials.every(still) if names is None else ():
            credentials.add(transaction, *credential)
    return [policy.name for policy in policies]


def copy_policy(schema: Schema, still: Executor, policy: LogHead, transaction: Transaction, new_id: int) -> None:
    save_policy(transaction, policy._replace(id=new_id))
    for name, (columns, key, _) in schema.tables.items():
        if name not in ("log_heads", "claims"):
            rows = tables.scan(still, policy.id, name, columns, key)
            while batch := list(islice(rows, tables.rows_at_once(name))):
                tables.insert(transaction, new_id, name, columns, batch)
