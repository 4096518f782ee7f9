"""Stored tokens beside an application's own authority, in the library and over HTTP."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from serving import call

import atom_memory as am
from atom_memory.server.app import create_app
from atom_memory.server.mcp import mcp_server

GRANT = am.Grant("mei", ["mei"], ["mei"], can_ingest_source=True)
LIKE_A_STORED_TOKEN = "am_" + "x" * 43


class Logins:
    def __init__(self):
        self.known, self.asked = {"key", LIKE_A_STORED_TOKEN}, []

    def resolve(self, auth):
        self.asked.append(auth)
        if auth not in self.known:
            raise am.AccessDenied("Unknown login.")
        return GRANT


@pytest.fixture
def host():
    with am.MemoryHost(embedder=None, authority=Logins()) as host:
        yield host


@asynccontextmanager
async def served(host):
    app = create_app(host)
    async with (
        app.router.lifespan_context(app),
        httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http,
    ):
        yield http


def bearer(token):
    return {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}


@pytest.mark.parametrize("authority", [None, Logins()], ids=["default", "own"])
def test_a_stored_token_connects_until_it_is_revoked(target, authority):
    with am.MemoryHost(target, embedder=None, authority=authority) as host:
        token = host.tokens.issue(GRANT)
        memory = host.connect(token, write_policy="mei")
        assert memory.write("Tea at four.").producer == "mei"
        host.tokens.revoke(token)
        with pytest.raises(am.AccessDenied):
            memory.search("tea")


def test_rest_and_mcp_accept_both_kinds_of_credential_until_each_is_revoked(host):
    stored = host.tokens.issue(GRANT)
    recall = {"name": "recall", "arguments": {"query": "tea"}}

    async def use(http, token):
        written = await http.post("/v1/atoms", json={"text": "Tea at four."}, headers=bearer(token))
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": recall}
        recalled = await http.post("/mcp", json=message, headers=bearer(token))
        return written.status_code, recalled.status_code, "Tea at four." in recalled.text

    async def session():
        async with served(host) as http:
            for token in (stored, "key", LIKE_A_STORED_TOKEN):
                assert await use(http, token) == (200, 200, True)
            assert host.authority.asked == ["key"] * 2 + [LIKE_A_STORED_TOKEN] * 2
            host.tokens.revoke(stored)
            host.authority.known.clear()
            for token in (stored, "key", LIKE_A_STORED_TOKEN):
                assert await use(http, token) == (401, 401, False)

    asyncio.run(session())


def test_an_mcp_server_with_a_fixed_grant_works_beside_an_own_authority(host):
    async def remember():
        async with Client(mcp_server(host, lambda ctx: GRANT, purge=False)) as client:
            return await call(client, "remember", text="Tea at four.")

    assert [asyncio.run(remember())] == [atom.ref for atom in host.operate("mei").list().items]


def test_a_request_without_a_token_never_reaches_the_authority_and_only_a_grant_lets_one_in(host):
    host.authority.resolve = lambda auth: True if auth == "yes" else GRANT

    async def statuses(*given):
        async with served(host) as http:
            sent = [{} if value is None else {"authorization": value} for value in given]
            return [(await http.get("/v1/status", headers=headers)).status_code for headers in sent]

    refused = [None, "", "Bearer", "Bearer  ", "Basic key", "key", "Bearer yes"]
    assert asyncio.run(statuses("Bearer key", *refused)) == [200] + [401] * len(refused)


def test_an_authority_that_blocks_holds_up_no_request_with_a_stored_token(host):
    asked, answer = threading.Event(), threading.Event()

    def resolve(auth):
        asked.set()
        assert answer.wait(20)
        return GRANT

    async def session():
        async with served(host) as http:
            # More of them than there are threads for reads.
            waiting = asyncio.gather(*(http.get("/v1/status", headers=bearer("key")) for _ in range(45)))
            try:
                assert await asyncio.to_thread(asked.wait, 5)
                assert (await http.get("/v1/status", headers=bearer(host.tokens.issue(GRANT)))).status_code == 200
                assert not waiting.done()
            finally:
                answer.set()
            assert {response.status_code for response in await waiting} == {200}

    host.authority.resolve = resolve
    asyncio.run(session())
