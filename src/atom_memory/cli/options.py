"""Groups of options that several commands share. A command receives each group as one argument."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from atom_memory import Link, Where

from .store import StoreOptions, default_path
from .values import LINK, METADATA, TEXT, TIME, merged

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def together(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _group(name: str, build: Callable[..., object], *options: Decorator) -> Decorator:
    """Adds the options, and passes `build` of their values as the argument `name`."""
    parameters = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            own = {key: values.pop(key) for key in parameters if key in values}
            command(**{name: build(**own)}, **values)

        return together(*options)(run)

    return decorate


_STORE = (
    click.option(
        "--db",
        envvar="ATOM_MEMORY_DB",
        show_envvar=True,
        default=default_path,
        metavar="PATH|URL",
        help="A SQLite file or a postgresql:// URL. By default, memory.db in your data folder.",
    ),
    click.option("--policy", type=TEXT, default="default", show_default=True, help="The policy to work in."),
    click.option("--timezone", metavar="ZONE", help="For times without a zone, and for showing times."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one line of JSON."),
)
store = _group("store", StoreOptions, *_STORE)
_READ = click.option("--read-policy", "read_policies", type=TEXT, multiple=True, help="Read this too. Repeatable.")
_CAP = click.option("--index-mb", type=click.IntRange(1), help="Memory for the indexes of policies. [default: 1024]")
_RERANK = click.option("--rerank", is_flag=True, help="Reorder the best matches with a second, slower model.")
searching_store = _group("store", StoreOptions, *_STORE, _READ, _RERANK)
reading_store = _group("store", StoreOptions, *_STORE, _READ)
mcp_store = _group("store", StoreOptions, *_STORE, _READ, _CAP, _RERANK)
serving_store = _group("store", StoreOptions, *_STORE, _CAP, _RERANK)


def _content(
    author: str | None,
    thread: str | None,
    time: datetime | None,
    link: Sequence[tuple[str, str]],
    requires: Sequence[tuple[str, str]],
    source: Sequence[str],
    metadata: Sequence[Mapping[str, Any]],
    idempotency_key: str | None,
) -> dict[str, Any]:
    links = [*((role, Link(ref)) for role, ref in link), *((role, Link(ref, required=True)) for role, ref in requires)]
    return {
        "author": author,
        "thread": thread,
        "time": time,
        "links": links or None,
        "sources": source or None,
        "metadata": merged(metadata) if metadata else None,
        "idempotency_key": idempotency_key,
    }


content = _group(
    "content",
    _content,
    click.option("--author", type=TEXT, help="Who said it."),
    click.option("--thread", type=TEXT, help="The conversation that it belongs to."),
    click.option("--time", type=TIME, help="When it was said, such as 2025-03-01T09:30+09:00."),
    click.option("--link", type=LINK, multiple=True, help="Link to another atom. Repeatable."),
    click.option("--requires", type=LINK, multiple=True, help="Link to an atom that must come with it. Repeatable."),
    click.option("--source", metavar="REF", multiple=True, help="Cite an atom. Repeatable."),
    click.option("--metadata", type=METADATA, multiple=True, help="A string value, or a JSON object. Repeatable."),
    click.option("--idempotency-key", type=TEXT, help="Repeating the command with this key stores nothing more."),
)


def _where(
    author: Sequence[str],
    author_id: Sequence[str],
    thread: Sequence[str],
    message_id: Sequence[str],
    origin: Sequence[str],
    since: datetime | None,
    until: datetime | None,
    contains: str | None,
    metadata: Sequence[Mapping[str, Any]],
) -> Where | None:
    where = Where(
        author=author or None,
        author_id=author_id or None,
        thread=thread or None,
        message_id=message_id or None,
        origin=origin or None,
        since=since,
        until=until,
        text=contains,
        metadata=merged(metadata) if metadata else None,
    )
    # `--contains ""` still gives a Where, so that `forget` can refuse it as blank.
    return None if where == Where() else where


filters = _group(
    "where",
    _where,
    click.option("--author", type=TEXT, multiple=True, help="Only this author. Repeatable."),
    click.option("--author-id", type=TEXT, multiple=True, help="Only the author with this id. Repeatable."),
    click.option("--thread", type=TEXT, multiple=True, help="Only this thread. Repeatable."),
    click.option("--message-id", type=TEXT, multiple=True, help="Only the message with this id. Repeatable."),
    click.option("--origin", type=TEXT, multiple=True, help="Only this origin, such as source. Repeatable."),
    click.option("--since", type=TIME, help="Only atoms dated at or after this time."),
    click.option("--until", type=TIME, help="Only atoms dated before this time."),
    click.option("--contains", type=TEXT, help="Only text with this exact substring."),
    click.option("--metadata", type=METADATA, multiple=True, help="Only atoms with this metadata. Repeatable."),
)


def _ranking(as_of: datetime | None, asker: str, depth: int, min_similarity: float | None) -> dict[str, Any]:
    return {"as_of": as_of, "asker": asker, "depth": depth, "min_similarity": min_similarity}


ranking = _group(
    "ranking",
    _ranking,
    click.option("--as-of", type=TIME, help="Use the store as it was at this time."),
    click.option("--asker", type=TEXT, default="user", show_default=True, help='The author that "I" means.'),
    click.option("--depth", type=int, default=2, show_default=True, help="How many links a match spreads over."),
    click.option("--min-similarity", type=float, help="Drop matches whose cosine is lower."),
)
