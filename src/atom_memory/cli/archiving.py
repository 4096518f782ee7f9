"""Commands that copy or verify a store."""

from pathlib import Path

import click
from click.core import ParameterSource

from atom_memory import restore_backup
from atom_memory.serialising import as_dict

from . import options
from .store import StoreOptions
from .terminal import emit, emit_exactly, emit_json, rejoined, tell
from .upkeep import embed_stored
from .values import TEXT

_PATH = click.Path(readable=False)


@click.command()
@click.argument("path", type=_PATH, default="-")
@options.store
def export(path: str, store: StoreOptions, as_json: bool) -> None:
    """Write the whole policy as JSON Lines to a new file at PATH, or to standard output."""
    with store.open() as memory:
        if path == "-":
            emit_exactly(memory.export_lines())
            return
        memory.export(path)
    _written(path, as_json)


@click.command()
@click.argument("path", type=_PATH)
@click.option("--no-embed", is_flag=True, help="Leave the vectors for `index`.")
@click.option("--replace", is_flag=True, help="With a backup: erase all that the store holds now.")
@options.store
def restore(path: str, no_embed: bool, replace: bool, store: StoreOptions, as_json: bool) -> None:
    """Put a backup in the whole store's place, or read an export into a policy that has not been used."""
    if _is_backup(path):
        if click.get_current_context().get_parameter_source("policy") is not ParameterSource.DEFAULT:
            raise click.UsageError("A backup is restored whole. To take one policy from it, use `copy --policy`.")
        _report_policies(restore_backup(path, store.db, replace=replace), "restored", as_json)
        return
    if replace:
        raise click.UsageError(f"--replace needs a file that `backup` wrote, and {path!r} is none.")
    with store.open(create=True) as memory:
        revisions = memory.restore(path)
        indexing = embed_stored(memory, skip=no_embed)
    if as_json:
        emit_json({"revisions": revisions, "indexing": indexing})
    else:
        emit(f"{revisions} revisions restored")


def _is_backup(path: str) -> bool:
    # An export may come through a pipe, which can be read only once.
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _report_policies(policies: list[str], done: str, as_json: bool) -> None:
    if as_json:
        emit_json({"policies": policies})
    else:
        emit(f"policies {done}: {len(policies)}")


@click.command()
@click.argument("path", type=_PATH)
@options.store
def backup(path: str, store: StoreOptions, as_json: bool) -> None:
    """Copy the whole store, with every policy, to a new SQLite file at PATH. Others may go on using it."""
    with store.host() as host:
        host.backup(path)
    _written(path, as_json)


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.option("--policy", "policies", type=TEXT, multiple=True, help="Only this policy, and no tokens. Repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one line of JSON.")
def copy(source: str, target: str, policies: tuple[str, ...], as_json: bool) -> None:
    """Copy a store into another, each a path or a postgresql:// URL: all of it or nothing."""
    with StoreOptions(source, "default", None).host() as host:
        copied = host.copy_to(target, policies=policies or None)
    _report_policies(copied, "copied", as_json)


def _written(path: str, as_json: bool) -> None:
    if as_json:
        emit_json({"path": rejoined(path)})
    else:
        tell(f"Written to {path}. Forgetting does not reach this file.")


@click.command()
@click.option("--rebuild", is_flag=True, help="Make the word index and every vector anew first.")
@options.store
def check(rebuild: bool, store: StoreOptions, as_json: bool) -> None:
    """Verify the storage and the indexes of every policy."""
    with store.host() as host:
        report = host.check(rebuild=rebuild)
        for policy in report.policies if rebuild else ():
            embed_stored(host.operate(policy))
    if as_json:
        emit_json(as_dict(report) | {"ok": report.ok})
    else:
        emit("\n".join([*report.storage, *report.indexes]) or "ok")
    if not report.ok:
        tell("Restore the store from a backup." if report.storage else "`atom-memory check --rebuild` mends these.")
        raise click.exceptions.Exit(1)
