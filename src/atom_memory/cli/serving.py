"""The `mcp`, `serve` and `token` commands."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

import atom_memory
from atom_memory import Grant, InvalidInput
from atom_memory._values.escaping import one_line

from . import layout, options
from .organizing import model_of, model_options
from .signals import run_aside
from .store import StoreOptions
from .terminal import emit, emit_json, tell, warn
from .values import TEXT

_also = click.option("--also-policy", "others", type=TEXT, multiple=True, help="Another policy to choose. Repeatable.")


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InvalidInput(f"This needs {error.name}. In a clone, run: pip install '.[{extra}]'") from error


@click.command()
@_also
@click.option("--allow-purge", is_flag=True, help="Offer the tool that erases for good.")
@options.mcp_store
def mcp(others: tuple[str, ...], allow_purge: bool, store: StoreOptions, as_json: bool) -> None:
    """Serve the memory to an MCP client over standard input and output."""
    with _needing("mcp"):
        from atom_memory.server.mcp import serve_stdio

    written = [store.policy, *others]
    grant = Grant("mcp", [*written, *store.read_policies], written, can_purge=allow_purge)
    with store.host(create=True) as host:
        # The SDK reads its input in a thread that cannot be cancelled, so it is not asked to stop.
        # The store is closed instead, and a write that is under way commits whole or not at all.
        run_aside(lambda: serve_stdio(host, grant))


@click.command()
@click.option("--host", "address", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks a free one.")
@click.option("--allow-host", "names", multiple=True, help="A host name that clients use, beside loopback. Repeatable.")
@click.option("--allow-purge", is_flag=True, help="Offer MCP's erasing tool, to tokens that may purge.")
@model_options
@options.serving_store
def serve(
    address: str,
    port: int,
    names: tuple[str, ...],
    allow_purge: bool,
    model: str | None,
    base_url: str | None,
    timeout: float | None,
    store: StoreOptions,
    as_json: bool,
) -> None:
    """Serve the REST API, MCP over HTTP and the inspector. With --model, organise every policy's messages too."""
    with _needing("server"):
        import uvicorn

        from atom_memory.server.app import create_app

    caller = model_of(model, base_url, timeout) if model else None
    with store.host(create=True) as host, _listen(address, port) as listener:

        def organise(stop: threading.Event) -> None:
            for report in atom_memory.Writer(host, caller).watch(stop=stop):
                for failure in report.failures:
                    warn(f"Not organised in {failure.policy!r}: {layout.failure(failure)}")

        app = create_app(host, allowed_hosts=[address, *names], mcp_purge=allow_purge, tasks=[organise] * bool(caller))
        url = f"http://{f'[{address}]' if ':' in address else address}:{listener.getsockname()[1]}"
        if as_json:
            emit_json({"url": url})
        else:
            tell(f"The inspector is at {url}, the API at {url}/v1 and MCP at {url}/mcp")
        if not host.tokens.list():
            warn("Every request needs a token, and there is none yet. Run `atom-memory token issue NAME`.")
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5))
        # In the main thread, uvicorn would take over SIGINT and SIGTERM, even ignored ones, and miss SIGHUP.
        run_aside(lambda: server.run([listener]), stop=lambda: setattr(server, "should_exit", True))


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {address}:{port}: {error}. Choose another --port or --host.") from error
    # Connections inherit this. Without it, a response in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@click.group()
def token() -> None:
    """Manage the tokens that `serve` accepts."""


@token.command()
@click.argument("subject", type=TEXT)
@_also
@click.option("--read-only", is_flag=True, help="It may change nothing.")
@click.option("--sources", is_flag=True, help="It may store and change what people said. Without this, it is an agent.")
@click.option("--purge", is_flag=True, help="It may erase for good.")
@options.reading_store
def issue(
    subject: str,
    others: tuple[str, ...],
    read_only: bool,
    sources: bool,
    purge: bool,
    store: StoreOptions,
    as_json: bool,
) -> None:
    """Print a new token for SUBJECT. It cannot be shown again."""
    if read_only and (sources or purge):
        raise click.UsageError("--read-only goes with neither --sources nor --purge.")
    own = [store.policy, *others]
    with store.host(create=True) as host:
        secret = host.tokens.issue(
            Grant(subject, [*own, *store.read_policies], [] if read_only else own, sources, purge)
        )
    if as_json:
        emit_json({"token": secret})
    else:
        emit(secret)


@token.command("list")
@options.store
def list_(store: StoreOptions, as_json: bool) -> None:
    """Print each token's id and rights."""
    with store.host() as host:
        tokens = host.tokens.list()
    if as_json:
        emit_json(tokens)
        return
    for issued in tokens:
        grant = issued.grant
        rights = [f"reads {', '.join(grant.read)}", grant.write and f"writes {', '.join(grant.write)}"]
        rights += ["sources" * grant.can_ingest_source, "purge" * grant.can_purge]
        emit(one_line(f"{issued.id} {issued.created:%F} {grant.subject}: {'; '.join(map(str, filter(None, rights)))}"))


@token.command()
@click.argument("id")
@options.store
def revoke(id: str, store: StoreOptions, as_json: bool) -> None:
    """End a token, by its ID or itself. Every server refuses it from its next request."""
    with store.host() as host:
        host.tokens.revoke(id)
    if as_json:
        emit_json({"revoked": True})
    else:
        emit("revoked")
