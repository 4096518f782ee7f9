"""Chooses the back end that a path or a URL names."""

import os

from .._values.checks import is_address
from .._values.errors import InvalidInput
from .database import Database
from .schema import Schema
from .sqlite import SQLite

Target = str | os.PathLike[str]


def check_target(target: Target) -> str:
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else None
    if not isinstance(name, str) or not name.strip():
        raise InvalidInput(
            f"The store is a path, ':memory:' or a postgresql:// URL, not {type(target).__name__} or a blank."
        )
    return name


def open_database(target: Target, connections: int, schema: Schema) -> Database:
    name = check_target(target)
    if name.startswith(("postgresql://", "postgres://")):
        try:
            from .postgres import Postgres
        except ModuleNotFoundError as error:
            raise InvalidInput(f"PostgreSQL needs {error.name}. In a clone, run: pip install '.[postgres]'") from error
        return Postgres(name, connections, schema)
    if is_address(name):
        raise InvalidInput("The store is the path of a SQLite file, or a string that starts with postgresql://.")
    return SQLite(name, schema)
