"""REST takes what the library takes."""

import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

import pytest
from starlette.testclient import TestClient

import atom_memory as am
from atom_memory.server.app import create_app


@pytest.fixture(scope="module")
def host():
    with am.MemoryHost(embedder=None) as host:
        yield host


@pytest.fixture(scope="module")
def app(host):
    return create_app(host)


@pytest.fixture
def api(host, app, request):
    token = host.tokens.issue(am.Grant("mei", [request.node.name], [request.node.name], True, True))
    return TestClient(app, "http://localhost/v1", headers={"authorization": f"Bearer {token}"})


def post(api, path, **body):
    response = api.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def names(source, *without):
    return inspect.signature(source).parameters.keys() - {"self", *without}


def test_each_schema_keeps_its_name_and_has_the_librarys_fields(app):
    expected = {
        "Filter": names(am.Where),
        "Said": names(am.Message),
        "LinkTo": names(am.AtomLink),
        "Read": names(am.Memory.read),
        "Search": names(am.Memory.search),
        "Listing": names(am.Memory.list),
        "Get": names(am.Memory.get),
        "Content": names(am.Memory.revise, "ref", "input"),
        "Correction": names(am.Memory.correct, "input"),
        "Ingest": names(am.Memory.ingest, "embed"),
        "Purge": names(am.Memory.purge, "target") | {"refs", "where"},
        "Use": names(am.Memory.record_use),
    }
    schema = app.openapi()
    assert {name: schema["components"]["schemas"][name]["properties"].keys() for name in expected} == expected
    in_url = {parameter["name"] for parameter in schema["paths"]["/v1/atoms/{ref}"]["get"]["parameters"]}
    assert in_url == names(am.Memory.inspect, "range", "composition") | {"policy"}


def test_a_messages_links_are_stored_and_inspected_by_direction_and_role(api):
    messages = [{"text": "Tea?", "id": "1"}, {"text": "Yes.", "id": "2", "links": {"answers": "1"}}]
    assert post(api, "/messages", messages=messages, dry_run=True)["added"] == 2
    assert post(api, "/messages", messages=messages)["added"] == 2
    ref = post(api, "/list")["items"][0]["ref"]

    def neighbours(query):
        return [neighbour["atom"]["text"] for neighbour in api.get(f"/atoms/{ref}?{query}").json()["neighbors"]]

    assert neighbours("direction=in&roles=answers&roles=other") == ["Yes."]
    assert neighbours("direction=out") == neighbours("roles=other") == []


def test_the_links_of_a_requests_messages_are_bounded_together(api):
    message = {"text": "Tea?", "links": {f"role {n}": "1" for n in range(5001)}}
    response = api.post("/messages", json={"messages": [message] * 5})
    assert (response.status_code, "25,000 links" in response.json()["message"]) == (413, True)
    assert post(api, "/list")["items"] == []


def test_a_purged_message_stays_away_under_a_new_id(api):
    post(api, "/purge", where={"thread": "t", "message_id": "old"})
    message = {"text": "Tea.", "thread": "t", "id": "new", "former_id": "old"}
    assert post(api, "/messages", messages=[message])["reasons"] == {"purged": 1}


def test_a_list_goes_back_in_time_and_a_read_is_steered(api):
    _, oolong = (post(api, "/atoms", text=text) for text in ("Tea: sencha.", "Tea: oolong."))
    assert post(api, "/list", as_of="2001-01-01T00:00:00Z")["items"] == []
    assert post(api, "/read", query="drink", thought="oolong")["refs"] == [oolong["ref"]]
    assert post(api, "/read", query="drink", observations=["oolong"])["refs"] == [oolong["ref"]]


def test_an_agent_cites_a_span_and_is_taken_to_have_seen_its_atom(host, api):
    said = host.operate("spans").write("Tea at four.")
    api.headers["authorization"] = f"Bearer {host.tokens.issue(am.Grant('bot', ['spans'], ['spans']))}"
    cite = {"ref": said.ref, "start": 0, "end": 3}
    atom = post(api, "/atoms", text="Tea", sources=[cite])
    assert (atom["sources"], atom["marks"]) == ([cite], ["derived"])
    assert [seen["ref"] for seen in api.get(f"/atoms/{atom['ref']}/inputs").json()] == [said.ref]


@pytest.mark.parametrize(
    ("path", "body", "place"),
    [
        ("/read", {"query": "a", "observations": [1] * 1000}, "observations.list"),
        ("/messages", {"messages": [{"text": "a", "links": dict.fromkeys(map(str, range(1000)), 1)}]}, ".links."),
        ("/atoms", {"text": "a", "sources": [{"ref": "a", **dict.fromkeys(map(str, range(1000)))}]}, "Citation"),
    ],
)
def test_only_the_first_fault_in_a_derived_field_is_looked_at(api, path, body, place):
    response = api.post(path, json=body)
    assert (response.status_code, response.json()["message"].count(place)) == (422, 1)


def test_a_field_that_the_library_gains_is_offered_and_bounded_with_no_change_to_the_server(host, api, monkeypatch):
    @dataclass(frozen=True)
    class Where(am.Where):
        colours: Sequence[str] = ()

    def listing(self, where: Where | None = None, *, limit: int = 9, cursor: str | None = None, shade: int = 0):
        raise am.NotFound(repr((where.colours, shade)))

    monkeypatch.setattr(am, "Where", Where)
    monkeypatch.setattr(am.Memory, "list", listing)
    # The server's modules are loaded afresh, and the usual ones come back after the test.
    monkeypatch.delattr(am, "server")
    for name in [name for name in sys.modules if name.startswith("atom_memory.server")]:
        monkeypatch.delitem(sys.modules, name)
    app = import_module("atom_memory.server.app").create_app(host)
    api = TestClient(app, "http://localhost/v1", headers=api.headers)

    assert app.openapi()["components"]["schemas"]["Filter"]["properties"]["colours"]["items"] == {"type": "string"}
    assert api.post("/list", json={"where": {"colours": ["red"]}, "shade": 2}).json()["message"] == "(['red'], 2)"
    assert api.post("/list", json={"where": {"colours": [1, 2]}}).json()["message"].count("colours") == 1
