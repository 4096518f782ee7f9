"""Commands that only read."""

from typing import Any

import click

from atom_memory import Diagnostics, Recall, Where
from atom_memory.serialising import as_dict

from . import layout, options
from .store import StoreOptions
from .terminal import emit, emit_json, tell, warn
from .tree import atom_tree
from .values import METADATA, TEXT, merged, text_or_stdin

_cursor = click.option("--cursor", help="Continue where the same command stopped.")


@click.command()
@click.argument("query", type=TEXT)
@click.option("--tokens", type=int, default=2000, show_default=True, help="The budget.")
@click.option("--context", type=TEXT, multiple=True, help="Recent conversation that steers the query. Repeatable.")
@click.option("--pinned", type=METADATA, multiple=True, help="Pack atoms with this metadata first. Repeatable.")
@click.option("--refs", "with_refs", is_flag=True, help="List each entry's ref after the text.")
@options.filters
@options.ranking
@options.searching_store
def read(
    query: str,
    tokens: int,
    context: tuple[str, ...],
    pinned: tuple[dict[str, Any], ...],
    with_refs: bool,
    where: Where | None,
    ranking: dict[str, Any],
    store: StoreOptions,
    as_json: bool,
) -> None:
    """Print the best context for QUERY within a token budget.

    A claim comes with its conditions and corrections, or not at all. With - as QUERY, read it from standard input.
    """
    first = Where(metadata=merged(pinned)) if pinned else None
    with store.open() as memory:
        recall = memory.read(text_or_stdin(query), tokens=tokens, context=context, pinned=first, where=where, **ranking)
    _warn_of_pending(recall.diagnostics)
    if as_json:
        emit_json(recall)
    elif not recall.items:
        tell(_why_nothing(recall))
    else:
        emit(recall.text)
        if with_refs:
            emit("".join(f"\n[{number}] {ref}" for number, ref in enumerate(recall.refs, 1)))


def _why_nothing(recall: Recall) -> str:
    if needs := [omitted.tokens for omitted in recall.omitted if omitted.tokens is not None]:
        return f"No match fits. With all that it requires, the smallest needs --tokens {min(needs)}."
    if recall.omitted or recall.stale:
        return "Every match is withheld: it is stale, or an atom that it requires is unavailable."
    return "Nothing matches."


@click.command()
@click.argument("query", type=TEXT)
@click.option("--limit", type=int, default=10, show_default=True, help="How many matches to print.")
@_cursor
@options.filters
@options.ranking
@options.searching_store
def search(
    query: str,
    limit: int,
    cursor: str | None,
    where: Where | None,
    ranking: dict[str, Any],
    store: StoreOptions,
    as_json: bool,
) -> None:
    """List the best matches for QUERY, with their refs.

    Conditions are not included: for a model's context, use `read`. With - as QUERY, read it from standard input.
    """
    with store.open() as memory:
        page = memory.search(text_or_stdin(query), limit=limit, cursor=cursor, where=where, **ranking)
    _warn_of_pending(page.diagnostics)
    if as_json:
        emit_json(page)
    elif page.items:
        emit("\n".join(layout.summary(atom, atom.policy if store.read_policies else None) for atom in page.items))
    else:
        tell("Every match is stale." if page.stale else "Nothing matches.")


def _warn_of_pending(diagnostics: Diagnostics) -> None:
    # If there are warnings, the library has logged them, and they already say this.
    if diagnostics.index == "pending" and not diagnostics.warnings:
        warn("Some atoms have no vector yet and are matched by words only. `atom-memory index` embeds them.")


@click.command()
@click.argument("ref")
@click.option("--latest", is_flag=True, help="Show the latest revision instead of the one that REF names.")
@click.option("--depth", type=int, default=1, show_default=True, help="How many links to follow.")
@click.option("--limit", type=int, default=20, show_default=True, help="How many neighbours to print.")
@_cursor
@options.reading_store
def show(
    ref: str,
    latest: bool,
    depth: int,
    limit: int,
    cursor: str | None,
    store: StoreOptions,
    as_json: bool,
) -> None:
    """Print an atom as a tree, with its revisions, sources and links, and why it is stale."""
    with store.open() as memory:
        found = memory.inspect(ref, version="latest" if latest else "observed", depth=depth, limit=limit, cursor=cursor)
        revisions = memory.revisions(ref)
        if as_json:
            emit_json(as_dict(found) | {"revisions": revisions})
            return
        emit(atom_tree(memory, found, revisions))
    if found.cursor:
        tell("There are more neighbours. Raise --limit to see them.")
