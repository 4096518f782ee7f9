"""One ASGI application with the REST API, MCP and the inspector."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from mcp.server.transport_security import TransportSecuritySettings
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse

from atom_memory import AtomMemoryError, Grant, InvalidInput, MemoryHost, NotFound
from atom_memory._values.escaping import clipped

from . import background, rest
from .guard import Guard
from .mcp import Ctx, mcp_server
from .responses import error_response, status_of
from .sizes import REQUEST_BYTES
from .turns import Turns

_STATIC = Path(__file__).with_name("static")


def create_app(
    host: MemoryHost,
    *,
    allowed_hosts: Collection[str] = (),
    mcp_purge: bool = False,
    tasks: Collection[background.Task] = (),
) -> FastAPI:
    """A request needs a bearer token: one of `host.tokens`, or a string that the host's authority accepts.

    allowed_hosts: The host names that clients use, beside those of loopback.
    mcp_purge: Offer MCP's `forget` tool, to tokens that may purge.
    tasks: Functions to run in the background, beside the one that embeds. Each gets an event that tells it to stop.
    """
    turns = Turns()
    mcp = mcp_server(host, _grant_of, purge=mcp_purge, turns=turns)
    mcp_app = mcp.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=REQUEST_BYTES,
        # The guard checks Host and Origin for every route, on loopback or not.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with mcp.session_manager.run():
            with background.running(background.embedding(host), *tasks):
                yield

    # The interactive docs would load their scripts from the network.
    app = FastAPI(title="Atom Memory", version=version("atom-memory"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.host, app.state.turns = host, turns
    app.include_router(rest.router)
    app.router.routes.extend(mcp_app.routes)
    pages = {"/" if file.suffix == ".html" else f"/{file.name}": file for file in _STATIC.iterdir()}
    for path in pages:
        app.add_route(path, lambda request: FileResponse(pages[request.scope["path"]]), include_in_schema=False)
    for kind in (AtomMemoryError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, host=host, allowed_hosts=allowed_hosts, public=[*pages, "/openapi.json"])
    return app


def _grant_of(ctx: Ctx) -> Grant:
    request: Request = ctx.request_context.request  # type: ignore[assignment]
    grant: Grant = request.state.grant
    return grant


async def _refuse(request: Request, error: Exception) -> Response:
    """Answers every error with a code and advice, including those that FastAPI raises."""
    if isinstance(error, AtomMemoryError):
        return error_response(error, status_of(error))
    if isinstance(error, HTTPException):
        kind = NotFound if error.status_code == 404 else InvalidInput
        response = error_response(kind(f"{error.detail}. /openapi.json describes the API."), error.status_code)
        response.headers.update(error.headers or {})
        return response
    assert isinstance(error, RequestValidationError)
    causes = [f"{clipped('.'.join(map(str, cause['loc'])), 60)}: {cause['msg']}." for cause in error.errors()[:3]]
    return error_response(InvalidInput(" ".join(causes)), 422)
