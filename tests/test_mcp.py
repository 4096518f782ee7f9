import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from mcp import Client
from serving import call, serving, stdio

import atom_memory as am
from atom_memory.server.mcp import mcp_server


@asynccontextmanager
async def over_http(path):
    with serving(path) as server:
        async with server.mcp(server.token("default")) as client:
            yield client


@pytest.mark.parametrize("connect", [lambda path: stdio("mcp", "--db", path), over_http], ids=["stdio", "http"])
def test_the_official_client_drives_the_real_server_in_japanese(path, connect):
    async def session():
        async with connect(path) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == {"recall", "inspect", "remember", "correct", "revise", "retire", "organize"}
            request = {"text": "外部の人を招待できる。", "conditions": ["管理者の承認が要る。"]}
            ref, again = await asyncio.gather(*(call(client, "remember", **request) for _ in range(2)))
            assert ref == again
            recalled = await call(client, "recall", query="招待")
            assert (
                "外部の人を招待できる。" in recalled and "管理者の承認が要る。" in recalled and f"1={ref}" in recalled
            )
            assert re.match("error: .*NOT_FOUND: No atom .* Search for it", await call(client, "inspect", ref="x"))

    asyncio.run(session())
    with am.open(path, embedder=None) as memory:
        assert [atom.origin for atom in memory.list().items] == ["derived", "derived"]


NOISY_SERVER = """
import os, sys
import atom_memory as am
from atom_memory.server import background
from atom_memory.server.mcp import serve_stdio

class Noisy:
    id, dimensions = "noisy", 2
    def embed(self, texts, purpose):
        print("loading...", flush=True)
        os.write(1, b"native noise")
        return [[1, len(text)] for text in texts]

with am.MemoryHost(sys.argv[1], embedder=Noisy()) as host:
    serve_stdio(host, am.Grant("mcp", ["default"], ["default"]))
"""


def test_an_embedder_that_prints_breaks_nothing_and_pending_vectors_get_finished(path):
    class Same:
        id, dimensions, embed = "noisy", 2, None

    async def session():
        async with stdio(path, command=[sys.executable, "-c", NOISY_SERVER]) as client:
            await call(client, "remember", text="Tea at four.")
            assert "Tea at four." in await call(client, "recall", query="tea")
            for _ in range(600):
                if not memory.status()[0].pending_vectors:
                    return
                await asyncio.sleep(0.1)

    with am.open(path, embedder=Same()) as memory:
        assert memory.ingest([am.Message("Imported earlier.")], embed=False).indexing == "pending"
        asyncio.run(session())
        assert memory.status()[0].index == "ready"


@pytest.fixture
def host():
    with am.MemoryHost(embedder=None) as host:
        yield host


@pytest.fixture
def tool(host):
    grant = am.Grant("mcp", ["work", "home", "handbook"], ["work", "home"], can_purge=True)
    server = mcp_server(host, lambda ctx: grant, purge=True)

    async def once(name, arguments):
        async with Client(server) as client:
            return await call(client, name, **arguments)

    return lambda name, **arguments: asyncio.run(once(name, arguments))


def test_policies_keep_projects_apart_and_share_what_is_only_read(host, tool):
    host.operate("handbook").write("Tea is free.")
    host.operate("secret").write("Tea is poisoned.")
    tool("remember", text="Tea at work.")
    tool("remember", text="Tea at home.", policy="home")
    assert set(re.findall(r"Tea [a-z ]+", tool("recall", query="tea"))) == {"Tea at work", "Tea is free"}
    assert set(re.findall(r"Tea [a-z ]+", tool("recall", query="tea", policy="home"))) == {"Tea at home", "Tea is free"}
    assert "ACCESS_DENIED" in tool("recall", query="tea", policy="secret")
    assert "ACCESS_DENIED" in tool("remember", text="Coffee too.", policy="handbook")


def test_a_memory_depends_on_the_refs_that_it_names_and_on_no_others(host, tool):
    human = host.operate("work")
    named, recalled = human.write("Launch on Monday."), human.write("Launch party after.")
    tool("recall", query="launch")
    ref = tool("remember", text="We launch early in the week.", based_on=[named.ref])
    assert tool("forget", refs=[recalled.ref], confirm=True) == "Erased 1."

    human.revise(named.ref, "Launch on Friday.")
    assert f"outdated, withheld: {ref}" in tool("recall", query="early in the week")
    assert "outdated by" in tool("inspect", ref=ref)
    assert tool("forget", refs=[named.ref]).startswith("Would erase 2")
    assert len(human.revisions(named.ref)) == 2


def test_a_source_can_be_corrected_and_a_generated_memory_revised_and_retired(host, tool):
    said = host.operate("work").write("Lunch is at one.")
    assert "correct" in tool("revise", ref=said.ref, text="Lunch is at two.")
    assert tool("correct", ref=said.ref, text="It is at two.") == tool("correct", ref=said.ref, text="It is at two.")
    assert "It is at two." in tool("recall", query="lunch")

    ref = tool("remember", text="Dinner at six.", conditions=[said.ref], links={"about": [said.ref]})
    revised = tool("revise", ref=ref, text="Dinner at seven.")
    assert tool("revise", ref=ref, text="Dinner at seven.") == revised
    assert f"requires: {said.ref}" in tool("inspect", ref=ref)
    assert tool("retire", ref=revised) == tool("retire", ref=revised) == "Retired."
    assert tool("recall", query="dinner") == "Nothing found."


def test_what_was_retired_or_erased_can_be_remembered_again(tool):
    first = tool("remember", text="Tea at four.")
    tool("retire", ref=first)
    second = tool("remember", text="Tea at four.")
    tool("forget", refs=[second], confirm=True)
    third = tool("remember", text="Tea at four.")
    assert len({first, second, third}) == 3
    assert tool("recall", query="tea").endswith(f"refs: 1={third}")


def test_the_clients_own_model_organises_a_history(host, tool):
    host.operate("work").ingest([am.Message("ok friday then", id="1", author="Aki")])
    task = tool("organize")
    assert "1 Aki: ok friday then" in task
    plan = {"changes": [{"op": "create", "text": "Aki chose Friday.", "cites": [1]}]}
    task = tool("organize", request_id=task.split()[1], reply=plan)
    assert "0 messages are pending" in tool("organize", request_id=task.split()[1], reply=json.dumps({"changes": []}))
    assert "Aki chose Friday." in tool("recall", query="Friday")


@pytest.mark.parametrize("name", ["forget", "retire", "revise", "correct", "remember", "organize"])
def test_a_blank_policy_changes_nothing(host, tool, name):
    ref = tool("remember", text="Tea at four.")
    arguments = {"ref": ref, "refs": [ref], "text": "Tea at five.", "confirm": True}
    assert "INVALID_INPUT: The policy is blank" in tool(name, **arguments, policy="")
    assert [atom.ref for atom in host.operate("work").list().items] == [ref]


def test_a_memory_cannot_name_more_text_than_a_write_can_hold(host, tool, monkeypatch):
    refs = [host.operate("work").write(f"Tea {n:02}").ref for n in range(31)]
    monkeypatch.setattr("atom_memory.server.sizes.NAMED_CHARACTERS", 30 * len("Tea 00"))
    assert "Name fewer" in tool("remember", text="Much tea.", based_on=refs)
    assert "Name fewer" in tool("remember", text="Much tea.", links={"about": refs})
    assert not tool("remember", text="Much tea.", based_on=refs[:30]).startswith("error")


def test_forgetting_nothing_is_refused(tool):
    assert "INVALID_INPUT: `refs` is empty" in tool("forget", refs=[], confirm=True)


def test_a_name_cannot_pass_for_a_mark(host, tool):
    human = host.operate("work")
    said = human.write("Tea.", author='x", stale) no', time=datetime(2025, 1, 2, 12, tzinfo=UTC))
    other = human.write("Cake.", author="stale", time=said.time, links={"about, in corrects": said.ref})
    first = f'{said.ref} (2025-01-02, "x\\", stale) no") Tea.'
    assert tool("inspect", ref=said.ref).split("\n") == [
        first,
        f'in "about, in corrects": {other.ref} (2025-01-02, "stale") Cake.',
    ]
    assert tool("forget", refs=[said.ref]) == f"Would erase 1:\n{first}"


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("remember", {"text": "a", "conditions": [f"if {n}" for n in range(21)]}, "Only 20 conditions"),
        ("remember", {"text": "a", "based_on": json.dumps([[]] * 100_000)}, "Split its lists"),
        ("organize", {"request_id": "a", "reply": {"changes": [1] * 100_000}}, "Split its lists"),
        ("organize", {"request_id": "a", "reply": "a" * 200_000}, "fewer and shorter changes"),
        ("remember", {"text": "a", "links": {"r" * 100_000: 1}}, "valid list"),
    ],
)
def test_an_overfull_call_gets_a_short_refusal(tool, name, arguments, advice):
    refusal = tool(name, **arguments)
    assert len(refusal) < 500
    assert refusal.startswith("error: ") and advice in refusal
