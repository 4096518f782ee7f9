"""`export`, `restore`, `backup` and `check`."""

from collections.abc import Iterator
from itertools import islice

from .._archive.checking import index_problems, storage_problems
from .._db import tables
from .._db.log import all_policies, lock_policy, read_policies
from .._db.opening import Target
from .._index import upkeep
from .._values.errors import InvalidInput, StorageError
from .._values.results import CheckReport
from .files import file_path, new_file
from .rights import Binding
from .state import HostState

_MOST_PROBLEMS = 20


def export_lines(store: HostState, binding: Binding) -> Iterator[str]:
    # The archive's models load pydantic, which most programs never need.
    from .._archive import exporting

    subject, names = binding.reading()
    if names[0] != binding.write_policy and len(names) > 1:
        raise InvalidInput("An export holds one policy. Connect with that one as write_policy or in read_policies.")
    with store.db.read() as still:
        yield from exporting.export_lines(
            still, read_policies(still, names[:1])[0], None if binding.is_operator else subject
        )


def export(store: HostState, binding: Binding, path: Target) -> None:
    with new_file(path, nameless=True) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in export_lines(store, binding))


def restore(store: HostState, binding: Binding, path: Target) -> int:
    from .._archive.restoring import restore_lines

    _, name = binding.writing(ingests=True, purges=True)
    try:
        with file_path(path).open("rb") as file, store.db.write(name) as transaction:
            policy = lock_policy(transaction, name)
            if policy.is_used:
                raise InvalidInput(f"The policy {name!r} has been used. Restore into a new one, or purge it first.")
            policy, revisions = restore_lines(transaction, policy, file, str(path))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        upkeep.save_segments(store.db, policy)
    except StorageError as error:
        # The commit stands, and `update_index` saves the segments later.
        store.warn(error, "storage")
    return revisions


def backup(store: HostState, path: Target) -> None:
    with new_file(path) as temporary:
        store.db.copy_to(temporary)


def check(store: HostState, rebuild: bool) -> CheckReport:
    if damage := store.db.damage():
        return CheckReport([], damage[:_MOST_PROBLEMS], [])
    names = [policy.name for policy in all_policies(store.db)]
    storage: list[str] = []
    indexes: list[str] = []
    for name in names:
        if rebuild:
            with store.db.write(name) as transaction:
                policy = lock_policy(transaction, name, create=False)
                tables.clear(transaction, policy.id, ("segments", "vectors"))
            store.indexes.forget(name)
            upkeep.save_segments(store.db, policy)
        with store.db.read() as still:
            [policy] = read_policies(still, [name])
            storage += [f"{name}: {problem}" for problem in islice(storage_problems(still, policy), _MOST_PROBLEMS)]
            indexes += [f"{name}: {problem}" for problem in islice(index_problems(still, policy), _MOST_PROBLEMS)]
    return CheckReport(names, storage, indexes)
