"""What every HTTP request passes first: Host, Origin, token and size."""

from collections.abc import Collection
from contextlib import nullcontext
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from atom_memory import AccessDenied, AtomMemoryError, Grant, InvalidInput, LimitExceeded, MemoryHost

from .responses import error_response, status_of
from .sizes import REQUEST_BYTES, REQUEST_VALUES, count_values

LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Only a few large bodies are received at once. The others wait in their senders' memory, not in ours.
_LARGE_BYTES = 256 << 10
_UPLOADS_AT_ONCE = 4
_SILENT_SECONDS = 30
_LOGINS_AT_ONCE = 40
# Parsed JSON takes more memory than its text, so each value adds this much to the size of its request.
_BYTES_FOR_A_VALUE = 32
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Refuses a request, or passes it on with its `grant` and its `size` in the request's state.

    The grant is looked up for every request. The `public` paths hold no data, and need no token.
    """

    def __init__(self, app: ASGIApp, host: MemoryHost, allowed_hosts: Collection[str], public: Collection[str]) -> None:
        self._app, self._host, self._public = app, host, public
        self._is_remote = host.location.startswith("postgresql://")
        self._allowed = {name.lower().strip("[]") for name in (*LOOPBACK, *allowed_hosts)}
        self._uploads = anyio.Semaphore(_UPLOADS_AT_ONCE)
        self._logins = anyio.CapacityLimiter(_LOGINS_AT_ONCE)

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
                grant = await self._resolve(_bearer_token(headers))
                async with self._uploads if _declared_size(headers) > _LARGE_BYTES else nullcontext():
                    body = await _body(Request(scope, receive))
                size = len(body) + _BYTES_FOR_A_VALUE * count_values(body, REQUEST_VALUES)
                scope["state"] = {**scope.get("state", {}), "grant": grant, "size": size}
                receive = _replaying(body, receive)
        except ClientDisconnect:
            return None
        except AtomMemoryError as error:
            refusal = error_response(error, status if isinstance(error, AccessDenied) else status_of(error))
            return await refusal(scope, receive, send_with_headers)
        return await self._app(scope, receive, send_with_headers)

    async def _resolve(self, token: str) -> Grant:
        """The answer of `host.resolve`, got without holding up other requests.

        An application's authority may be slow, so it runs in threads of its own, and stored tokens do not queue for
        those. Finding one in a file is quicker than changing threads, but a database server may keep us waiting.
        """
        find = self._host.tokens.find
        stored = await run_in_threadpool(find, token) if self._is_remote else find(token)
        return stored or await anyio.to_thread.run_sync(self._host.resolve, token, limiter=self._logins)

    def _check_site(self, headers: Headers) -> None:
        """Another site's page can make a browser call us, even under that site's own name (DNS rebinding)."""
        site, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name = urlsplit(f"//{site}").hostname
        except ValueError:
            name = None
        if name not in self._allowed:
            raise AccessDenied("This server does not answer under that host name. Start it with --allow-host NAME.")
        if origin is not None and origin.lower() not in (f"http://{site}", f"https://{site}"):
            raise AccessDenied("Pages of other sites may not use this server. Call it from your own back end.")


def _bearer_token(headers: Headers) -> str:
    """An authority may take None or "" for a guest, so a request without a token must never reach it."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise AccessDenied(
            "The token is missing. Send `Authorization: Bearer TOKEN`, with one from `atom-memory token issue`."
        )
    return token.strip()


def _declared_size(headers: Headers) -> int:
    """Content-Length can be trusted, since the HTTP parser reads no more of a body than it declares."""
    if "transfer-encoding" in headers:
        raise InvalidInput("A request must declare its length. Send Content-Length instead of chunks.")
    if (size := int(headers.get("content-length", 0))) > REQUEST_BYTES:
        raise LimitExceeded(f"A request may have {REQUEST_BYTES >> 20} MiB. Send less at a time.")
    return size


async def _body(request: Request) -> bytes:
    """Reads the body. It gives up on a sender that has stalled, which would keep other uploads waiting."""
    chunks = []
    with anyio.move_on_after(_SILENT_SECONDS) as silence:
        async for chunk in request.stream():
            chunks.append(chunk)
            silence.deadline = anyio.current_time() + _SILENT_SECONDS
    if silence.cancelled_caught:
        raise InvalidInput(f"No more of the body came for {_SILENT_SECONDS} seconds. Check its Content-Length.")
    return b"".join(chunks)


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Hands the application the body that the guard has already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
