"""A real server process, and clients for it."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import atom_memory as am

COMMAND = [sys.executable, "-m", "atom_memory"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


class Server:
    """`host` is this process's own view of the server's store."""

    def __init__(self, url, host):
        self.url, self.host = url, host

    def token(self, policy, *, read=(), sources=True, purge=True):
        return self.host.tokens.issue(am.Grant(f"owner of {policy}", [policy, *read], [policy], sources, purge))

    def client(self, token):
        headers = {"authorization": f"Bearer {token}"}
        return httpx2.Client(base_url=f"{self.url}/v1", headers=headers, trust_env=False, timeout=60)

    @asynccontextmanager
    async def mcp(self, token):
        async with (
            httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}, trust_env=False) as http,
            Client(streamable_http_client(f"{self.url}/mcp", http_client=http)) as client,
        ):
            yield client


@contextmanager
def serving(path, *options, embedder="none"):
    environment = os.environ | ASCII_LOCALE | {"ATOM_MEMORY_EMBEDDER": embedder}
    arguments = [*COMMAND, "serve", "--db", path, "--port", "0", "--json", *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            with am.MemoryHost(path, embedder=None) as host:
                yield Server(url, host)
        finally:
            process.terminate()


def stdio(*arguments, command=COMMAND):
    environment = os.environ | ASCII_LOCALE | {"ATOM_MEMORY_EMBEDDER": "none"}
    return Client(StdioServerParameters(command=command[0], args=[*command[1:], *map(str, arguments)], env=environment))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return ("error: " if result.is_error else "") + result.content[0].text
