"""Chooses the back end that a path or a URL names."""

import os

from .._model.checks import is_address
from .._model.errors import InvalidInput
from .database import Database
from .sqlite import SQLite

Target = str | os.PathLike[str]


def open_database(target: Target, connections: int) -> Database:
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else None
    if not isinstance(name, str) or not name:
        raise InvalidInput(
            f"The store is a path, ':memory:' or a postgresql:// URL, not {type(target).__name__} or ''."
        )
    if name.startswith(("postgresql://", "postgres://")):
        try:
            from .postgres import Postgres
        except ModuleNotFoundError as error:
            raise InvalidInput(f"PostgreSQL needs {error.name}. In a clone, run: pip install '.[postgres]'") from error
        return Postgres(name, connections)
    if is_address(name):
        raise InvalidInput("The store is the path of a SQLite file, or a string that starts with postgresql://.")
    return SQLite(name)
