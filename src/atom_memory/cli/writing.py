"""Commands that change one atom. Each prints the new ref."""

from typing import Any

import click

from atom_memory import Atom

from . import options
from .store import StoreOptions
from .terminal import emit, emit_json, tell
from .values import TEXT, text_or_stdin


@click.command()
@click.argument("text", type=TEXT)
@options.content
@options.store
def add(text: str, content: dict[str, Any], store: StoreOptions, as_json: bool) -> None:
    """Store TEXT as a new atom.

    With - as TEXT, read it from standard input.
    """
    text = text_or_stdin(text)
    with store.open(create=True) as memory:
        _report(memory.write(text, **content), as_json)


@click.command()
@click.argument("ref")
@click.argument("text", type=TEXT, required=False)
@click.option("--no-links", is_flag=True, help="Remove its links.")
@options.content
@options.store
def revise(
    ref: str, text: str | None, no_links: bool, content: dict[str, Any], store: StoreOptions, as_json: bool
) -> None:
    """Give an atom a new revision.

    REF must be the latest one. What is not mentioned is kept, but a new TEXT drops the citations. Links given here
    replace all of the old ones. With - as TEXT, read it from standard input.
    """
    if no_links:
        content["links"] = content["links"] or []
    with store.open() as memory:
        if text is None:
            atom = memory.inspect(ref, limit=0).atom
            text, content["sources"] = atom.text, content["sources"] or atom.sources
        else:
            text = text_or_stdin(text)
        _report(memory.revise(ref, text, **content), as_json)


@click.command()
@click.argument("ref")
@options.store
def retire(ref: str, store: StoreOptions, as_json: bool) -> None:
    """Hide an atom from search and read.

    Nothing is erased, and `revise` brings it back.
    """
    with store.open() as memory:
        _report(memory.retire(ref), as_json)


@click.command()
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
@click.argument("text", type=TEXT)
@options.content
@options.store
def correct(refs: tuple[str, ...], text: str, content: dict[str, Any], store: StoreOptions, as_json: bool) -> None:
    """Store a correction that `read` shows with these atoms.

    With - as TEXT, read it from standard input.
    """
    with store.open() as memory:
        _report(memory.correct(refs, text_or_stdin(text), **content), as_json)
        if sources := dict.fromkeys(s.ref for ref in refs for s in memory.sources(ref) if s.ref not in refs):
            tell(f"Its sources are still read as they are. If they are wrong too, correct: {' '.join(sources)}")


def _report(atom: Atom, as_json: bool) -> None:
    if as_json:
        emit_json(atom)
    else:
        emit(atom.ref)
