"""`restore_backup`."""

import logging
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from .._archive.checking import storage_problems
from .._db import replacing
from .._db.database import Database
from .._db.log import all_policies
from .._db.opening import Target, check_target, open_database
from .._db.sqlite import SQLite, copy_backup, create_folder
from .._db.sqlite_connection import MEMORY, is_log_empty, log_of
from .._followers import SCHEMA
from .._values.checks import is_address
from .._values.errors import InvalidInput, StorageError
from .files import file_path, partial_file

_log = logging.getLogger("atom_memory")


def restore_backup(backup: Target, target: Target, *, replace: bool = False) -> list[str]:
    """Make the store at `target` hold just what the backup holds, API keys included: all or nothing.

    The backup is verified first, and is only read. A store that has been used, or is damaged, needs `replace=True`.
    Other processes may keep a sound store open meanwhile. Returns the policies.
    """
    source, name = file_path(backup).resolve(), check_target(target)
    if not isinstance(replace, bool):
        raise InvalidInput(f"replace is True or False, not {replace!r}.")
    if name == MEMORY:
        raise InvalidInput("A store in memory would end with this call. Restore to a path or a postgresql:// URL.")
    try:
        with ExitStack() as stack:
            file = None if is_address(name) else Path(name).expanduser().resolve()
            _check_source(source, file)
            # Opening migrates a store, so it is a copy that gets opened.
            place = file or Path(stack.enter_context(tempfile.TemporaryDirectory()), "backup")
            create_folder(place.parent)
            copy_backup(source, staged := stack.enter_context(partial_file(place)))
            copy = stack.enter_context(closing(_verified(staged, source)))
            policies = [policy.name for policy in all_policies(copy)]
            if file and (damage := replacing.damage_of(file, SCHEMA)):
                if not replace:
                    raise InvalidInput(f"{damage} To give up all that this store holds, {replacing.HOW_TO_REPLACE}.")
                copy.close()
                replacing.replace_file(staged, file)
            else:
                store = stack.enter_context(closing(open_database(name, 1, SCHEMA)))
                replacing.replace_contents(copy, store, replace)
                _scrub(store)
            return policies
    except (OSError, RuntimeError) as error:
        raise StorageError(f"Cannot restore {source}: {error}. Check the store's folder and free space.") from error


def _check_source(source: Path, file: Path | None) -> None:
    if not source.is_file():
        raise InvalidInput(f"There is no backup at {source}. Check the path.")
    if file and file.exists() and file.samefile(source):
        raise InvalidInput(f"{source} is the store itself. Name a backup of it.")
    if not is_log_empty(bytes(source)):
        raise InvalidInput(
            f"{source} is not whole without {log_of(source).name}. Take a backup of it, and restore that."
        )


def _verified(staged: Path, source: Path) -> SQLite:
    with ExitStack() as on_failure:
        try:
            copy = on_failure.enter_context(closing(SQLite(str(staged), SCHEMA)))
            problems = copy.damage()
            for policy in () if problems else all_policies(copy):
                problems += filter(None, [next(storage_problems(copy, policy), None)])
        except StorageError as error:
            raise StorageError(str(error).replace(str(staged), str(source))) from error
        if problems:
            raise StorageError(f"The backup {source} is damaged: {problems[0]}. Nothing was restored. Use another.")
        on_failure.pop_all()
        return copy


def _scrub(store: Database) -> None:
    """The restore has committed, so nothing here may make the call fail."""
    try:
        cause = "" if store.scrub(wait=True) else "Another program is in a long read."
    except StorageError as error:
        cause = str(error)
    if cause:
        _log.warning("The replaced text stays in the store's files until the next open or write. %s", cause)
