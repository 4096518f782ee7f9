"""A server whose writes wait for a lock that another connection holds."""

import asyncio
from contextlib import asynccontextmanager, closing, contextmanager

import apsw
import httpx2
import psycopg
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from serving import call, stdio

import atom_memory as am
from atom_memory.server.app import create_app

MORE_THAN_THE_THREADS = 45
MORE_THAN_THE_CONNECTIONS = 12
POLICIES = [f"p{n}" for n in range(MORE_THAN_THE_CONNECTIONS)]


@contextmanager
def locked(store, policies):
    if str(store).startswith("postgresql://"):
        with psycopg.connect(store) as connection:
            connection.execute("SELECT 1 FROM atom_memory.log_heads WHERE name = ANY(%s) FOR UPDATE", [policies])
            yield
    else:
        with closing(apsw.Connection(str(store))) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@asynccontextmanager
async def application(store, embedder=None):
    with am.MemoryHost(store, embedder=embedder) as host:
        for policy in POLICIES:
            host.operate(policy).write("Tea at four.")
        headers = {"authorization": f"Bearer {host.tokens.issue(am.Grant('a', POLICIES, POLICIES, True))}"}
        app = create_app(host)
        async with (
            app.router.lifespan_context(app),
            httpx2.AsyncClient(
                transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1", headers=headers
            ) as http,
        ):
            yield http


@asynccontextmanager
async def rest(store):
    async with application(store) as http:

        async def post(path, policy, **body):
            return (await http.post(path, json=body, params={"policy": policy})).raise_for_status().text

        yield (
            lambda policy, text: post("/v1/atoms", policy, text=text),
            lambda policy: post("/v1/read", policy, query="tea"),
        )


def tools_of(client):
    return (
        lambda policy, text: call(client, "remember", text=text, policy=policy),
        lambda policy: call(client, "recall", query="tea", policy=policy),
    )


@asynccontextmanager
async def mcp_over_http(store):
    async with (
        application(store) as http,
        Client(streamable_http_client("http://127.0.0.1/mcp", http_client=http)) as client,
    ):
        yield tools_of(client)


@asynccontextmanager
async def mcp_over_stdio(store):
    with am.open(store, policy="p0", embedder=None) as memory:
        memory.write("Tea at four.")
    async with stdio("mcp", "--db", store, "--policy", "p0") as client:
        yield tools_of(client)


async def unblocked(awaitable):
    """Unlike a timeout, this does not wait for a thread that cannot be cancelled."""
    done, _ = await asyncio.wait([asyncio.ensure_future(awaitable)], timeout=15)
    assert done, "It is waiting behind the writes."
    return done.pop().result()


async def reads_go_on(store, write, read, policies, meanwhile=None):
    with locked(store, policies):
        writes = [asyncio.create_task(write(policy, f"note {n}")) for n, policy in enumerate(policies)]
        # By the last of these, every write has arrived.
        for _ in range(10):
            assert "Tea at four." in await unblocked(read("p0"))
        if meanwhile:
            await unblocked(meanwhile())
        assert not any(task.done() for task in writes)
    await asyncio.gather(*writes)
    with am.MemoryHost(store, embedder=None) as host:
        notes = [host.operate(policy).list(am.Where(text="note")).items for policy in set(policies)]
    assert sum(map(len, notes)) == len(policies)


@pytest.mark.parametrize("connect", [rest, mcp_over_http, mcp_over_stdio])
def test_reads_go_on_however_many_writes_wait(shared, connect):
    async def session():
        async with connect(shared) as (write, read):
            await reads_go_on(shared, write, read, ["p0"] * MORE_THAN_THE_THREADS)

    asyncio.run(session())


def test_writes_that_wait_for_one_policy_do_not_stop_anothers(url):
    async def session():
        async with rest(url) as (write, read):
            await reads_go_on(url, write, read, ["p0"] * MORE_THAN_THE_THREADS, lambda: write("p1", "Cake."))

    asyncio.run(session())


def test_writes_that_wait_for_many_policies_leave_connections_for_reads(url):
    async def session():
        async with rest(url) as (write, read):
            await reads_go_on(url, write, read, POLICIES)

    asyncio.run(session())


def test_a_write_is_refused_when_the_waiting_ones_hold_too_much_memory(path):
    body = b'{"text": "Cake."}'.ljust(15 << 20)

    async def session():
        async with application(path) as http:

            def write():
                return http.post("/v1/atoms", content=body, headers={"content-type": "application/json"})

            with locked(path, ["p0"]):
                writes = [asyncio.create_task(write()) for _ in range(5)]
                refusal = await unblocked(next(asyncio.as_completed(writes)))
                assert "Too many writes are waiting" in refusal.json()["message"]
            assert sorted(response.status_code for response in await asyncio.gather(*writes)) == [200] * 4 + [503]
            assert (await write()).status_code == 200

    asyncio.run(session())


def test_a_request_does_not_wait_for_the_vectors_of_a_long_message(path, embedder):
    async def session():
        async with application(path, embedder) as http:
            for text, indexing in [("Tea at five. ", "ready"), ("Tea at five. " * 2000, "pending")]:
                response = await http.post("/v1/messages", json={"messages": [{"text": text}]})
                assert response.json()["indexing"] == indexing

    asyncio.run(session())
