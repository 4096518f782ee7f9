"""What every HTTP request passes first: Host, Origin, token and size."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from atom_memory import AccessDenied, AtomMemoryError, Grant, InvalidInput, LimitExceeded, MemoryHost

from .responses import error_response, status_of

REQUEST_BYTES = 16 << 20
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Leaves the token's grant in the request's state. It is looked up anew for each request.

    The `public` paths hold no data, and need no token.
    """

    def __init__(self, app: ASGIApp, host: MemoryHost, allowed_hosts: Collection[str], public: Collection[str]) -> None:
        self._app, self._tokens, self._public = app, host.tokens, public
        self._is_remote = host.location.startswith("postgresql://")
        self._allowed = {name.lower().strip("[]") for name in (*LOOPBACK, *allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        headers, status = Headers(scope=scope), 403
        try:
            self._check_site(headers)
            if scope["path"] not in self._public:
                status = 401
                scheme, _, token = headers.get("authorization", "").partition(" ")
                grant = await self._resolve(token.strip() if scheme.lower() == "bearer" else None)
                scope["state"] = {**scope.get("state", {}), "grant": grant}
            _check_size(headers)
        except AtomMemoryError as error:
            refusal = error_response(error, status if isinstance(error, AccessDenied) else status_of(error))
            return await refusal(scope, receive, send_with_headers)
        return await self._app(scope, receive, send_with_headers)

    async def _resolve(self, token: str | None) -> Grant:
        """A look-up in a file is quicker than a change of thread. One on a server may wait through an outage."""
        if self._is_remote:
            return await run_in_threadpool(self._tokens.resolve, token)
        return self._tokens.resolve(token)

    def _check_site(self, headers: Headers) -> None:
        """A page on another site can make a browser send requests here, also under a name that it points at us."""
        site, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name = urlsplit(f"//{site}").hostname
        except ValueError:
            name = None
        if name not in self._allowed:
            raise AccessDenied("This server does not answer under that host name. Start it with --allow-host NAME.")
        if origin is not None and origin.lower() not in (f"http://{site}", f"https://{site}"):
            raise AccessDenied("Pages of other sites may not use this server. Call it from your own back end.")


def _check_size(headers: Headers) -> None:
    """The HTTP parser holds a body to its declared length."""
    if "transfer-encoding" in headers:
        raise InvalidInput("A request must declare its length. Send Content-Length instead of chunks.")
    if int(headers.get("content-length", 0)) > REQUEST_BYTES:
        raise LimitExceeded(f"A request may have {REQUEST_BYTES >> 20} MiB. Send less at a time.")
