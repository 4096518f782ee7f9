"""The real server processes, and clients for them."""

from __future__ import annotations

import http.client
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

COMMAND = [sys.executable, "-m", "atom_memory"]


@contextmanager
def served(path: Path) -> Iterator[str]:
    with subprocess.Popen([*COMMAND, "serve", "--db", path, "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


class Rest:
    def __init__(self, url: str, token: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}

    def post(self, route: str, **body: object) -> Any:
        return self.send("POST", route, json.dumps(body).encode())

    def send(self, method: str, route: str, body: bytes | None = None) -> Any:
        self._connection.request(method, f"/v1/{route}", body, self._headers)
        response = self._connection.getresponse()
        if response.status != 200:
            raise AssertionError(response.read())
        return json.load(response)

    def close(self) -> None:
        self._connection.close()


def over_stdio(path: Path) -> StdioServerParameters:
    arguments = [*COMMAND[1:], "mcp", "--allow-purge", "--db", str(path)]
    return StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))


@contextmanager
def mcp_tools(server: Any) -> Iterator[Callable[..., str]]:
    """Gives a function that calls a tool through the official client, and returns its text."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(tool: str, **arguments: object) -> str:
            result = portal.call(client.call_tool, tool, arguments)
            if result.is_error:
                raise AssertionError(result.content)
            return result.content[0].text

        yield call
