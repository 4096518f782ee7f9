"""Commands about the store as a whole."""

from dataclasses import replace
from typing import Literal

import click

from atom_memory import EmbedderError, IndexReport, LocalReranker, Memory

from . import layout, options
from .store import StoreOptions
from .terminal import emit, emit_json, progress_bar, rejoined, warn, without_passwords


def embed_pending(memory: Memory, limit: int | None = None) -> IndexReport:
    # One atom goes first, without a progress bar: it may start the model's download, which draws its own.
    first = memory.update_index(limit=1 if limit is None else min(limit, 1))
    if not first.pending:
        return first
    with progress_bar("Embedding") as progress:
        rest = memory.update_index(limit=None if limit is None else limit - first.embedded, progress=progress)
    return replace(rest, embedded=first.embedded + rest.embedded)


def embed_stored(memory: Memory, *, skip: bool = False) -> Literal["ready", "pending", "off"]:
    """Embeds what a command has just stored. The text is safe by then, so a failing model is only a warning."""
    try:
        return (memory.update_index(limit=0) if skip else embed_pending(memory)).state
    except EmbedderError as error:
        warn(f"{error} The text is stored, and `atom-memory index` embeds it later.")
        return "pending"


@click.command()
@click.option("--limit", type=int, help="Embed at most this many revisions.")
@click.option("--rerank", "with_reranker", is_flag=True, help="Download the model that --rerank needs, too.")
@options.reading_store
def index(limit: int | None, with_reranker: bool, store: StoreOptions, as_json: bool) -> None:
    """Embed the atoms that have no vector yet, after downloading the model if it is missing."""
    with store.open() as memory:
        report = embed_pending(memory, limit)
    if with_reranker:
        LocalReranker().prepare()
    if as_json:
        emit_json(report)
    elif report.state == "off":
        emit("The word index is up to date. Nothing is embedded while ATOM_MEMORY_EMBEDDER is none.")
    else:
        emit(f"{report.embedded} embedded, {report.pending} pending")


@click.command()
@options.reading_store
def status(store: StoreOptions, as_json: bool) -> None:
    """Print where the store is and what it holds."""
    with store.open() as memory:
        policies, backlog = memory.status(), memory.backlog().status()
    db = without_passwords(rejoined(store.db))
    if as_json:
        emit_json({"db": db, "policies": policies, "backlog": backlog})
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
        if policy.policy == backlog.policy:
            done = f"{backlog.periods_done} period{'s' * (backlog.periods_done != 1)}"
            rows.append(("organised", f"{done}, {backlog.pending} messages pending"))
            rows += [("failed", layout.failure(failure)) for failure in backlog.failures]
        emit("\n" + layout.table(rows))
