import asyncio
import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from helpers import tries
from loopback import Loopback, completion
from serving import call, serving

import atom_memory as am


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("served") / "store.db"


@pytest.fixture(scope="module")
def server(store):
    with serving(store, "--allow-purge", "--allow-host", "memory.test") as server:
        yield server


@pytest.fixture
def api(server, request):
    with server.client(server.token(request.node.name)) as client:
        yield client


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_a_claim_is_written_read_revised_corrected_and_purged(api):
    rule = post(api, "/atoms", text="承認が要る。")
    links = [{"role": "条件", "ref": rule["ref"], "required": True}]
    claim = post(api, "/atoms", text="招待できる。", links=links, idempotency_key="k")
    assert post(api, "/atoms", text="招待できる。", links=links, idempotency_key="k") == claim
    revised = post(api, f"/atoms/{rule['ref']}/revisions", text="会長の承認が要る。")
    correction = post(api, "/corrections", refs=[claim["ref"]], text="平日のみ。")

    assert post(api, "/read", query="招待")["refs"] == [claim["ref"], revised["ref"], correction["ref"]]
    assert len(api.get(f"/atoms/{rule['ref']}/revisions").json()) == 2
    assert len(api.get(f"/atoms/{claim['ref']}").json()["neighbors"]) == 2
    assert post(api, "/uses", refs=[claim["ref"]], event_id="e") == [claim["ref"]]
    assert post(api, f"/atoms/{correction['ref']}/retire")["state"] == "retired"
    assert post(api, "/purge", where={"text": "会長"})["erased"] == [revised["ref"]]
    assert post(api, "/read", query="招待")["omitted"] == [{"ref": claim["ref"], "reason": "condition", "tokens": None}]


def test_messages_are_ingested_and_found_with_filters(api):
    messages = [{"text": f"tea {n}", "id": str(n), "author": "AB"[n % 2], "thread": "t"} for n in range(4)]
    assert post(api, "/messages", messages=messages)["added"] == 4
    assert {atom["text"] for atom in post(api, "/search", query="tea", where={"author": "A"})["items"]} == {
        "tea 0",
        "tea 2",
    }
    first = post(api, "/list", limit=3, newest_first=True)
    rest = post(api, "/list", limit=3, newest_first=True, cursor=first["cursor"])
    assert [atom["message_id"] for atom in first["items"] + rest["items"]] == ["3", "2", "1", "0"]


def test_a_token_without_source_rights_writes_as_an_agent(server):
    said = server.host.operate("agents").write("Launch on Monday.")
    with server.client(server.token("agents", sources=False, purge=False)) as agent:
        summary = post(agent, "/atoms", text="Early in the week.", sources=[said.ref])
        assert summary["origin"] == "derived"
        assert [atom["ref"] for atom in agent.get(f"/atoms/{summary['ref']}/inputs").json()] == [said.ref]
        for path, body in [
            (f"/atoms/{said.ref}/retire", {}),
            ("/messages", {"messages": []}),
            ("/purge", {"refs": [said.ref]}),
        ]:
            assert agent.post(path, json=body).status_code == 403


def test_errors_keep_their_code_and_advice(api):
    atom = post(api, "/atoms", text="one")
    post(api, f"/atoms/{atom['ref']}/revisions", text="two")
    for path, body, status, code, advice in [
        (f"/atoms/{atom['ref']}/revisions", {"text": "three"}, 409, "REVISION_CONFLICT", "try again"),
        ("/search", {"query": " "}, 422, "INVALID_INPUT", "blank"),
        ("/purge", {"where": {"auther": "A"}}, 422, "INVALID_INPUT", "auther"),
        ("/purge", {"where": {}}, 422, "INVALID_INPUT", "empty Where"),
        ("/search", {"query": "a", "cursor": "x"}, 410, "CURSOR_EXPIRED", "without a cursor"),
        ("/atoms", {"text": "\ud800"}, 422, "INVALID_INPUT", "surrogate"),
        ("/nothing", {}, 404, "NOT_FOUND", "openapi.json"),
    ]:
        response = api.post(path, content=json.dumps(body), headers={"content-type": "application/json"})
        assert (response.status_code, response.json()["code"]) == (status, code)
        assert advice in response.json()["message"]


def test_every_route_with_data_needs_a_token(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as anonymous:
        paths = anonymous.get("/openapi.json").json()["paths"]
        for path, methods in [*paths.items(), ("/mcp", ["post", "get"])]:
            for method in methods:
                for headers in ({}, {"authorization": "Bearer am_guess"}):
                    assert anonymous.request(method, path, headers=headers).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.test"}, 403),
        ({"host": "["}, 403),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "memory.test", "origin": "https://memory.test"}, 200),
    ],
)
def test_host_and_origin_are_checked(api, headers, status):
    assert api.get("/status", headers=headers).status_code == status


def test_a_request_past_the_limit_is_refused_before_its_body_is_read(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    headers = {"authorization": f"Bearer {server.token('large')}", "content-length": str((16 << 20) + 1)}
    connection.request("POST", "/v1/atoms", headers=headers)
    assert json.load(connection.getresponse())["code"] == "LIMIT_EXCEEDED"
    connection.close()


@pytest.mark.parametrize(
    ("path", "body", "status", "advice"),
    [
        ("/v1/messages", {"messages": [1] * 300_000}, 413, "Split its lists"),
        (
            "/mcp",
            {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"a": [[]] * 150_000}},
            413,
            "Split its lists",
        ),
        ("/v1/messages", {"messages": [{"text": ""}] * 25_001}, 413, "25,000 messages"),
        (
            "/v1/messages",
            {"messages": [{"text": "a " * 60_000, "metadata": {"a": "a" * 250_000}}]},
            413,
            "less metadata",
        ),
        ("/v1/get", {"refs": ["a"] * 10_001}, 413, "10,000 atoms"),
        ("/v1/list", {"where": {"origin": "x" * 100_000}}, 422, "Where.origin is one of"),
        ("/v1/purge", {"refs": []}, 422, "`refs` is empty"),
    ],
)
def test_an_overfull_or_empty_request_gets_a_short_refusal(server, api, path, body, status, advice):
    response = api.post(server.url + path, json=body)
    assert (response.status_code, len(response.text) < 500) == (status, True)
    assert advice in response.json()["message"]


def test_only_the_first_invalid_item_or_surplus_key_is_looked_at(api):
    assert api.post("/get", json={"refs": [1] * 1000}).json()["message"].count("body.refs") == 1
    keys = {f"key{n}": 1 for n in range(1000)}
    assert api.post("/read", json={"query": "a", **keys}).json()["message"].count("body.key") == 1


def test_an_unknown_methods_name_is_not_repeated(server, api):
    body = {"jsonrpc": "2.0", "id": 1, "method": "x" * 100_000}
    response = api.post(f"{server.url}/mcp", json=body, headers={"accept": "application/json, text/event-stream"})
    assert response.json()["error"] == {"code": -32601, "message": "Method not found"}


def test_commas_and_brackets_in_a_text_are_not_counted_as_values(api):
    text = '\\", [{' * 170_000
    assert post(api, "/atoms", author="\\", text=text)["text"] == text


def test_an_answer_past_the_limit_is_refused_and_a_long_page_is_whole(api):
    ref = post(api, "/atoms", text="-" * (1 << 20))["ref"]
    response = api.post("/get", json={"refs": [ref] * 65})
    assert response.status_code == 413
    assert "64 MiB" in response.json()["message"]

    post(api, "/messages", messages=[{"text": f"tea {n}"} for n in range(250)])
    for path, body in [("/search", {"query": "tea"}), ("/list", {"where": {"text": "tea"}})]:
        page = post(api, path, **body, limit=100_000)
        assert (len(page["items"]), page["cursor"]) == (250, None)


@pytest.mark.parametrize("path", ["/purge", "/atoms/{}/retire", "/atoms/{}/revisions", "/atoms"])
def test_a_blank_policy_changes_nothing(api, path):
    ref = post(api, "/atoms", text="Tea at four.")["ref"]
    body = {"refs": [ref]} if path == "/purge" else {"text": "Tea at five."}
    response = api.post(path.format(ref), json=body, params={"policy": ""})
    assert response.status_code == 422
    assert "The policy is blank" in response.json()["message"]
    assert [atom["ref"] for atom in post(api, "/list?policy=")["items"]] == [ref]


def test_a_token_is_stored_as_a_hash_and_its_revocation_holds_at_the_next_request(server, store, ok):
    token = ok("token", "issue", "mei", "--policy", "mei", "--read-policy", "team", "--db", store)
    assert not any(token.encode() in file.read_bytes() for file in store.parent.iterdir() if "shm" not in file.name)
    [line] = [line for line in ok("token", "list", "--db", store).split("\n") if " mei: " in line]
    assert line.endswith("reads mei, team; writes mei")
    with server.client(token) as client:
        assert client.get("/status").status_code == 200
        ok("token", "revoke", line.split()[0], "--db", store)
        assert client.get("/status").status_code == 401


def test_two_tenants_learn_nothing_of_each_other(server):
    theirs = server.host.operate("tenant-b")
    theirs.ingest([am.Message("The vault code is 4417.", id="1", author="Zed", thread="vault")])
    secret, invented = theirs.list().items[0].ref, "0" * 12 + "." + "0" * 6
    token = server.token("tenant-a")

    def answers(ref, policy):
        bodies = {
            "/read": {"query": "vault code", "where": {"policy": policy}},
            "/search": {"query": "Zed vault"},
            "/list": {"where": {"policy": policy}},
            "/get": {"refs": [ref]},
            "/atoms": {"text": "x", "links": [{"role": "r", "ref": ref}], "sources": [ref]},
            "/atoms/{ref}/revisions": {"text": "x"},
            "/atoms/{ref}/retire": {},
            "/corrections": {"refs": [ref], "text": "x"},
            "/messages": {"messages": [{"text": "", "id": "1", "thread": "vault", "deleted": True}]},
            "/purge": {"refs": [ref]},
            "/uses": {"refs": [ref], "event_id": "e"},
        }
        with server.client(token) as client:
            routes = client.get(f"{server.url}/openapi.json").json()["paths"]
            for route, methods in routes.items():
                path = route.removeprefix("/v1")
                for method in methods:
                    for params in ({}, {"policy": policy}):
                        body = bodies[path] if method == "post" else None
                        response = client.request(method, path.format(ref=ref), json=body, params=params)
                        yield route, response.status_code, response.text

    async def tool_answers(ref, policy):
        calls = {
            "recall": {"query": "vault code"},
            "inspect": {"ref": ref},
            "remember": {"text": "x", "based_on": [ref]},
            "correct": {"ref": ref, "text": "x"},
            "revise": {"ref": ref, "text": "x"},
            "retire": {"ref": ref},
            "organize": {},
            "forget": {"refs": [ref], "confirm": True},
        }
        async with server.mcp(token) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            return [
                await call(client, name, **calls[name], **more) for name in names for more in ({}, {"policy": policy})
            ]

    seen = [*answers(secret, "tenant-b"), *asyncio.run(tool_answers(secret, "tenant-b"))]
    assert seen == [*answers(invented, "nobody"), *asyncio.run(tool_answers(invented, "nobody"))]
    assert not any(word in str(seen) for word in ("4417", "Zed", "tenant-b"))
    assert [atom.ref for atom in theirs.list().items] == [secret]


def test_concurrent_clients_lose_no_write(server):
    token = server.token("busy")

    def work(number):
        with server.client(token) as client:
            refs = [post(client, "/atoms", text=f"note {number} {n}")["ref"] for n in range(3)]
            assert post(client, "/read", query=f"note {number}")["items"]
            return refs

    with ThreadPoolExecutor(32) as pool:
        written = {ref for refs in pool.map(work, range(32)) for ref in refs}
    assert {atom.ref for atom in server.host.operate("busy").list().items} == written
    assert len(written) == 96


def test_generated_requests_cause_no_server_error(server, tmp_path):
    server.host.operate("fuzzed").write("Something to find.")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed", "1"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", str(tries(15))]
    command += ["--phases", "fuzzing", "--header", f"Authorization: Bearer {server.token('fuzzed')}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Tested: 15" in result.stdout


def test_a_server_embeds_and_organises_in_the_background(shared):
    with am.open(shared, embedder=None) as memory:
        memory.ingest([am.Message("ok friday then", id="1", author="Aki")])
    fact = '{"changes": [{"op": "create", "text": "Aki chose Friday.", "cites": [1]}]}'
    with Loopback() as model:
        model.script += [completion(fact), completion('{"changes": []}')]
        options = ["--model", "small", "--base-url", model.url]
        with serving(shared, *options, embedder="default") as server, server.client(server.token("default")) as client:
            for _ in range(600):
                status = client.get("/status").json()
                if finished := (status["backlog"]["pending"], status["policies"][0]["index"]) == (0, "ready"):
                    break
                time.sleep(0.1)
            assert finished
            assert "(generated) Aki chose Friday." in post(client, "/read", query="Which day?")["text"]
