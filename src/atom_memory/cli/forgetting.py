"""The `forget` command."""

import sys
from collections.abc import Callable
from functools import partial

import click

from atom_memory import Memory, PurgeReport, RevisionConflict, Where
from atom_memory.serialising import as_dict

from . import layout, options
from .store import StoreOptions
from .terminal import emit, emit_json, tell

_SHOWN = 20
_CHARACTERS = 200


@click.command()
@click.argument("refs", nargs=-1, metavar="[REF]...")
@click.option("--all", "whole_policy", is_flag=True, help="Erase the whole policy.")
@click.option("--dry-run", is_flag=True, help="Show what would go, and erase nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.filters
@options.store
def forget(
    refs: tuple[str, ...],
    whole_policy: bool,
    dry_run: bool,
    yes: bool,
    where: Where | None,
    store: StoreOptions,
    as_json: bool,
) -> None:
    """Erase atoms for good, with all that was derived from them.

    Name them by REF or with filters. It shows what will go, and asks first.
    """
    if [bool(refs), where is not None, whole_policy].count(True) != 1:
        raise click.UsageError("Say what to forget in one way: refs, filters such as --author, or --all.")
    with store.open() as memory:
        purge: Callable[..., PurgeReport] = (
            memory.purge_policy if whole_policy else partial(memory.purge, where or refs)
        )
        if dry_run or not yes:
            report = purge(dry_run=True)
            if not (dry_run and as_json):
                (emit if dry_run else tell)(_preview(memory, report))
        if not dry_run:
            if not yes and report.erased:
                _confirm(len(report.erased))
                if not set(purge(dry_run=True).erased) <= set(report.erased):
                    raise RevisionConflict("More would go now than was shown, so nothing was erased. Run it again.")
            report = purge()
    if as_json:
        emit_json(as_dict(report) | {"calls": report.calls})
    elif not dry_run:
        emit(f"{len(report.erased)} erased")
        if report.calls:
            tell(f"Generated atoms went too. `atom-memory organize` makes the rest again, in {report.calls:,} calls.")
    if where is not None and not as_json:
        _advise(where, report)


def _advise(where: Where, report: PurgeReport) -> None:
    if not report.erased:
        tell("Nothing matches. Names and text must match exactly, in letter case too.")
    elif where.author and not where.text:
        tell("What others said about this author stays. --contains NAME finds that.")


def _preview(memory: Memory, report: PurgeReport) -> str:
    lines = [layout.summary(atom, limit=_CHARACTERS) for atom in memory.get(report.erased[:_SHOWN]).items]
    if len(report.erased) > _SHOWN:
        lines.append(f"and {len(report.erased) - _SHOWN:,} more")
    lines.append(f"{len(report.erased):,} would be erased, with every revision.")
    if report.calls:
        lines.append(f"Organising again will take {report.calls:,} model calls.")
    return "\n".join(lines)


def _confirm(count: int) -> None:
    click.echo(f"Erase {count:,} for good? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if answer.strip().lower() not in ("y", "yes"):
        raise click.ClickException("Nothing was erased. To erase without being asked, pass --yes.")
