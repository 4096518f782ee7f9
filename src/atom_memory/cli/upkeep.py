"""Commands about the store as a whole."""

from dataclasses import replace

import click

from atom_memory import IndexReport, Memory

from . import layout, options
from .store import Store
from .terminal import emit, emit_json, progress_bar, rejoined


def embed_pending(memory: Memory, limit: int | None = None) -> IndexReport:
    # The first text may start the model's download, whose own bar would clash with ours.
    first = memory.update_index(limit=1 if limit is None else min(limit, 1))
    if not first.pending:
        return first
    with progress_bar("Embedding") as progress:
        rest = memory.update_index(limit=None if limit is None else limit - first.embedded, progress=progress)
    return replace(rest, embedded=first.embedded + rest.embedded)


@click.command()
@click.option("--limit", type=int, help="Embed at most this many revisions.")
@options.reading_store
def index(limit: int | None, store: Store, as_json: bool) -> None:
    """Embed the atoms that have no vector yet."""
    with store.open() as memory:
        report = embed_pending(memory, limit)
    if as_json:
        emit_json(report)
    elif report.state == "off":
        emit("The word index is up to date. Nothing is embedded while ATOM_MEMORY_EMBEDDER is none.")
    else:
        emit(f"{report.embedded} embedded, {report.pending} pending")


@click.command()
@options.reading_store
def status(store: Store, as_json: bool) -> None:
    """Print where the store is and what it holds."""
    with store.open() as memory:
        policies = memory.status()
    db = rejoined(store.db)
    if as_json:
        emit_json({"db": db, "policies": policies})
        return
    emit(layout.table([("store", db)]))
    for policy in policies:
        rows = [
            ("policy", policy.policy),
            ("atoms", policy.atoms),
            ("revisions", policy.revisions),
            ("stale", policy.stale),
            ("embedder", policy.embedder or "none (words only)"),
            ("vectors", f"{policy.pending_vectors} pending" if policy.pending_vectors else policy.index),
        ]
        emit("\n" + layout.table(rows))
