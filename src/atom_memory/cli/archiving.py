"""Commands that copy or verify a store."""

import click

from atom_memory.serialising import as_dict

from . import options
from .store import Store
from .terminal import emit, emit_exactly, emit_json, rejoined, tell
from .upkeep import embed_stored
from .values import TEXT

_PATH = click.Path(readable=False)


@click.command()
@click.argument("path", type=_PATH, default="-")
@options.store
def export(path: str, store: Store, as_json: bool) -> None:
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
@options.store
def restore(path: str, no_embed: bool, store: Store, as_json: bool) -> None:
    """Read an export into a policy that has not been used."""
    with store.open(create=True) as memory:
        revisions = memory.restore(path)
        indexing = embed_stored(memory, skip=no_embed)
    if as_json:
        emit_json({"revisions": revisions, "indexing": indexing})
    else:
        emit(f"{revisions} revisions restored")


@click.command()
@click.argument("path", type=_PATH)
@options.store
def backup(path: str, store: Store, as_json: bool) -> None:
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
    with Store(source, "default", None).host() as host:
        copied = host.copy_to(target, policies=policies or None)
    if as_json:
        emit_json({"policies": copied})
    else:
        emit(f"policies copied: {len(copied)}")


def _written(path: str, as_json: bool) -> None:
    if as_json:
        emit_json({"path": rejoined(path)})
    else:
        tell(f"Written to {path}. Forgetting does not reach this file.")


@click.command()
@click.option("--rebuild", is_flag=True, help="Make the word index and every vector anew first.")
@options.store
def check(rebuild: bool, store: Store, as_json: bool) -> None:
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
