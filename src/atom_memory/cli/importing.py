"""The `import` command."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from atom_memory._values.escaping import one_line

from . import options
from .store import StoreOptions
from .terminal import emit, emit_json, progress_bar, warn
from .upkeep import embed_stored
from .values import TEXT

if TYPE_CHECKING:
    from atom_memory.importers import ImportReport


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option("--dry-run", is_flag=True, help="Count what would happen and list the threads. Store nothing.")
@click.option("--encoding", help="The files' encoding, such as cp932. By default, UTF-8.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date such as 01/02/2025.")
@click.option("--only-thread", "only_threads", type=TEXT, multiple=True, help="Take this thread alone. Repeatable.")
@click.option("--skip-thread", "skip_threads", type=TEXT, multiple=True, help="Leave this thread out. Repeatable.")
@click.option("--thread", type=TEXT, help="The thread of plain messages that name none. By default, the file's path.")
@click.option("--no-embed", is_flag=True, help="Leave the vectors for `index`.")
@options.store
def import_(
    paths: tuple[str, ...], dry_run: bool, no_embed: bool, store: StoreOptions, as_json: bool, **choices: Any
) -> None:
    """Store the messages of files, folders or zips, whatever their format.

    Everything is checked first, so a fault stores nothing. Importing again adds only what is new or edited.
    """
    from atom_memory.importers import History, check_history

    history = History(*paths, timezone=store.timezone, **choices)
    # The check uses a scratch memory, so that a refused file does not leave a new, empty store behind.
    scratch = replace(store, db=":memory:")
    with scratch.open(create=True) as memory, progress_bar("Checking") as progress:
        checked = check_history(memory, history, progress=progress)

    with (scratch if dry_run and store.is_missing else store).open(create=True) as memory:
        with progress_bar("Comparing" if dry_run else "Storing") as progress:
            report = checked.store(memory, dry_run=dry_run, embed=False, progress=progress)
        if not dry_run:
            report = replace(report, indexing=embed_stored(memory, skip=no_embed))
    for problem in report.problems:
        warn(f"Skipped {problem}")
    if report.ignored_fields:
        names = ", ".join(map(repr, report.ignored_fields[:10]))
        warn(f"These fields are not imported: {names}. To keep one, move it into `metadata`.")
    if as_json:
        emit_json(report)
    elif dry_run:
        threads = [f"{count:>9,}  {one_line(name)}" for name, count in report.threads.items()]
        emit("\n".join([f"Read as {', '.join(report.formats)}.", *threads, f"Dry run: {_counts(report)}"]))
    else:
        emit(_counts(report))


def _counts(report: "ImportReport") -> str:
    retired = f", {report.retired} retired" if report.retired else ""
    counts = f"{report.added} added, {report.revised} revised{retired}, {report.unchanged} unchanged"
    reasons = "; ".join(f"{reason}: {count}" for reason, count in report.reasons.items())
    return f"{counts}, {report.skipped} skipped" + (f" ({reasons})" if reasons else "")
