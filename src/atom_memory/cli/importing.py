"""The `import` command."""

from dataclasses import replace

import click

import atom_memory
from atom_memory import EmbedderError, IngestReport
from atom_memory.importers import DateOrder, check_files

from . import options
from .store import Store
from .terminal import emit, emit_json, progress_bar, warn
from .upkeep import embed_pending
from .values import TEXT

_FIELDS_NAMED = 10


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False))
@click.option("--thread", type=TEXT, help="The thread of messages that name none. By default, the file's path.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date such as 01/02/2025.")
@click.option("--no-embed", is_flag=True, help="Leave the vectors for `index`.")
@options.store
def import_(
    files: tuple[str, ...],
    thread: str | None,
    date_order: DateOrder | None,
    no_embed: bool,
    store: Store,
    as_json: bool,
) -> None:
    """Store the messages of JSON Lines files.

    Every line is checked first, so a bad one stores nothing. Importing a file again adds only what is new or edited.
    """
    # Checked against a scratch memory, so that a refused file does not even leave an empty store behind.
    with atom_memory.open(embedder=None, timezone=store.timezone) as scratch, progress_bar("Checking") as progress:
        checked = check_files(scratch, *files, thread=thread, date_order=date_order, progress=progress)
    if ignored := checked.ignored_fields:
        names = ", ".join(map(repr, ignored[:_FIELDS_NAMED])) + (" and more" if ignored[_FIELDS_NAMED:] else "")
        warn(f"These fields are not imported: {names}. To keep one, move it into `metadata`.")

    with store.open(create=True) as memory:
        with progress_bar("Storing", checked.count) as progress:
            report = checked.ingest(memory, embed=False, progress=progress)
        if not no_embed:
            try:
                embed_pending(memory)
            except EmbedderError as error:
                warn(f"{error} The messages are stored, and `atom-memory index` embeds them later.")
        report = replace(report, indexing=memory.status()[0].index)
    if as_json:
        emit_json(report)
    else:
        emit(_counts(report))


def _counts(report: IngestReport) -> str:
    counts = f"{report.added} added, {report.revised} revised, {report.unchanged} unchanged, {report.skipped} skipped"
    reasons = ", ".join(f"{count} {reason}" for reason, count in report.reasons.items())
    return f"{counts} ({reasons})" if reasons else counts
