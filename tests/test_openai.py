import json
import os
import sys
import time
import traceback
from email.utils import formatdate

import numpy as np
import pytest
from loopback import HANG_UP, SILENCE, Answer, Loopback, completion, failure

import atom_memory as am
from atom_memory.openai import OpenAIEmbedder, OpenAIModel

KEY = "sk-made-up-for-tests"
SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
REQUEST = am.ModelRequest("extract", [{"role": "user", "content": "1 葵: こんにちは"}], SCHEMA, 123)
FACT = "Aki does not drink coffee."
PLAN = json.dumps({"changes": [{"op": "create", "id": "a1", "text": FACT, "cites": [1], "links": []}]})
PAGE = {"body": b"<html>\n<h1>Gateway</h1>\x1b[2J" + b"x" * 5000, "headers": {"Content-Type": "text/html"}}


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """The endpoint that the environment names, so that no test can reach the client's default host."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    with Loopback() as home:
        monkeypatch.setenv("OPENAI_BASE_URL", home.url)
        yield home


@pytest.fixture
def server():
    with Loopback() as server:
        yield server


def model_at(server, *script, **options):
    server.script += script
    return OpenAIModel("small", base_url=server.url, **{"timeout": 0.5 if SILENCE in script else 30} | options)


def test_a_request_carries_its_messages_schema_limit_and_extras(server):
    reply = model_at(server, completion("はい"), extra={"temperature": 0})(REQUEST)
    assert reply == am.ModelReply("はい", 11, 7, truncated=False)
    assert server.received[0].path == "/v1/chat/completions"
    assert server.received[0].body == {
        "model": "small",
        "messages": REQUEST.messages,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "extract", "strict": True, "schema": SCHEMA},
        },
        "max_tokens": 123,
        "temperature": 0,
    }


def test_the_limit_and_the_format_can_be_sent_in_other_forms(server):
    loose = {"response_format": {"type": "json_object"}}
    model_at(server, limit_parameter="max_completion_tokens", extra=loose)(REQUEST)
    assert server.received[0].body == {
        "model": "small",
        "messages": REQUEST.messages,
        "max_completion_tokens": 123,
        **loose,
    }


def test_secrets_in_the_environment_go_only_to_the_endpoint_that_it_names(server, home, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-gate\nauthorization: secret-other")
    model_at(server)(REQUEST)
    model_at(server, api_key=KEY)(REQUEST)
    OpenAIModel("small")(REQUEST)
    assert [request.headers["Authorization"] for request in server.received] == [None, f"Bearer {KEY}"]
    assert not any("secret" in str(request.headers) for request in server.received)
    assert home.received[0].headers["Authorization"] == "Bearer secret-API_KEY"
    assert home.received[0].headers["OpenAI-Project"] == "secret-PROJECT_ID"


def test_no_header_describes_the_machine(home):
    OpenAIModel("small")(REQUEST)
    assert not {"x-stainless-os", "x-stainless-arch"} & {name.lower() for name in home.received[0].headers}


def test_a_redirect_is_not_followed(server, home):
    with pytest.raises(am.ModelError, match="307"):
        model_at(server, Answer(status=307, headers={"Location": f"{home.url}/chat/completions"}))(REQUEST)
    assert home.received == []


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        *[(failure(status), am.ModelUnavailable) for status in (408, 409, 429, 500, 503)],
        (SILENCE, am.ModelUnavailable),
        (HANG_UP, am.ModelUnavailable),
        (Answer(b'{"choices": [', missing=50), am.ModelUnavailable),
        (Answer(b'{"choices": ['), am.ModelUnavailable),
        (Answer(b"\xff\xfe"), am.ModelUnavailable),
        (Answer(b"not gzip", headers={"Content-Encoding": "gzip"}), am.ModelUnavailable),
        (Answer(status=204), am.ModelUnavailable),
        (Answer(**PAGE), am.ModelUnavailable),
        (Answer(**PAGE, status=502), am.ModelUnavailable),
        (Answer(None), am.ModelUnavailable),
        (Answer({"choices": []}), am.ModelUnavailable),
        (Answer({"choices": [{"message": None}]}), am.ModelUnavailable),
        (failure(200), am.ModelUnavailable),
        (failure(429, code="insufficient_quota"), am.ModelError),
        (failure(400, code="model_not_found"), am.ModelError),
        (failure(400, code="unsupported_parameter"), am.ModelError),
        *[(failure(status, f"Bad key {KEY}"), am.ModelError) for status in (401, 402, 403, 404)],
        (Answer({"error": "no such model"}, 404), am.ModelError),
        (failure(400, code="context_length_exceeded"), am.RequestRejected),
        (Answer(**PAGE, status=413), am.RequestRejected),
        (Answer({"error": {"message": [], "type": {}}}, 422), am.RequestRejected),
        (completion(None, refusal="No."), am.RequestRejected),
        (completion("{", "content_filter"), am.RequestRejected),
    ],
)
def test_a_failure_is_one_request_and_one_short_error_without_the_key(server, answer, kind):
    with pytest.raises(am.ModelError) as caught:
        model_at(server, answer, api_key=KEY)(REQUEST)
    assert caught.type is kind
    assert len(server.received) == 1
    assert str(caught.value).isprintable() and len(str(caught.value)) < 500
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_the_servers_own_explanation_is_passed_on(server):
    with pytest.raises(am.RequestRejected, match="exceeds the context"):
        model_at(server, failure(400, "The request exceeds the context"))(REQUEST)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "Retry-After-Ms": "1500"}, 1.5),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        *[({"Retry-After": value}, None) for value in ("soon", "nan", "-1", "1 Jan 99999 00:00:00 GMT")],
        ({}, None),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(server, headers, seconds):
    with pytest.raises(am.ModelUnavailable) as caught:
        model_at(server, failure(429, headers=headers))(REQUEST)
    assert caught.value.retry_after == seconds


def test_a_date_to_retry_at_becomes_seconds_from_now(server):
    with pytest.raises(am.ModelUnavailable) as caught:
        model_at(server, failure(503, headers={"Retry-After": formatdate(time.time() + 86_400, usegmt=True)}))(REQUEST)
    assert caught.value.retry_after == pytest.approx(86_400, rel=0.1)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (completion('{"chan', "length"), am.ModelReply('{"chan', 11, 7, truncated=True)),
        (completion(None, "length"), am.ModelReply("", 11, 7, truncated=True)),
        (completion(None), am.ModelReply("", 11, 7)),
        (Answer({"choices": [{"message": {"content": "{}"}}]}), am.ModelReply("{}")),
    ],
)
def test_a_cut_off_empty_or_uncounted_reply_is_still_a_reply(server, answer, reply):
    assert model_at(server, answer)(REQUEST) == reply


@pytest.mark.parametrize(
    "options",
    [
        {"model": " "},
        *[{"base_url": url} for url in ("", "127.0.0.1:1", "http://", "http://me:secret@127.0.0.1:port")],
        {"base_url": "http://127.0.0.999/v1"},
        {"api_key": "secret\nsecret"},
        {"api_key": "secret鍵"},
        {"timeout": 0},
        {"extra": {"when": object()}},
        {"limit_parameter": "tokens"},
    ],
)
def test_a_bad_setting_is_refused_at_once_without_repeating_a_secret(options):
    with pytest.raises(am.InvalidInput) as caught:
        OpenAIModel(**{"model": "small"} | options)
    assert "secret" not in str(caught.value)


def test_a_missing_client_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(am.InvalidInput, match=r"\.\[openai\]"):
        OpenAIModel("small")


@pytest.fixture
def chat():
    with am.open(embedder=None) as memory:
        memory.ingest([am.Message("I don't drink coffee.", id="1", author="Aki")])
        yield memory


def extracts(memory):
    return [atom.text for atom in memory.list(am.Where(origin="extraction")).items]


OUTAGES = [failure(429, headers={"Retry-After": "0"}), failure(500), SILENCE, HANG_UP, Answer(**PAGE)]
UNUSABLE = [completion(PLAN[:30], "length"), completion(PLAN[:30]), completion(f"Sure! {PLAN} Bye."), completion(None)]


@pytest.mark.parametrize("outage", OUTAGES)
def test_the_writer_sends_the_same_request_again_after_an_outage(server, chat, outage):
    report = am.Writer(chat, model_at(server, outage, completion(PLAN)), backoff=0).run()
    assert (report.pending, report.failed, extracts(chat)) == (0, 0, [FACT])
    assert server.received[0].body == server.received[1].body
    assert (report.input_tokens, report.output_tokens) == (11 * report.calls, 7 * report.calls)


def test_a_lasting_outage_costs_only_the_writers_retries_and_keeps_the_queue(server, chat):
    writer = am.Writer(chat, model_at(server, *[failure(500)] * 3, completion(PLAN)), retries=2, backoff=0)
    report = writer.run()
    assert (report.stopped, report.pending, len(server.received)) == ("unavailable", 1, 3)
    assert (writer.run().pending, extracts(chat)) == (0, [FACT])


@pytest.mark.parametrize("unusable", UNUSABLE)
def test_the_writer_has_an_unusable_reply_repaired(server, chat, unusable):
    report = am.Writer(chat, model_at(server, unusable, completion(PLAN))).run()
    assert (report.pending, extracts(chat)) == (0, [FACT])
    assert [message["role"] for message in server.received[1].body["messages"][-2:]] == ["assistant", "user"]


@pytest.mark.parametrize("script", [*([answer] * 2 for answer in UNUSABLE), [failure(400, "Too long.")]])
def test_a_second_unusable_reply_or_a_rejection_fails_the_period(server, chat, script):
    report = am.Writer(chat, model_at(server, *script)).run()
    assert (report.failed, report.pending, extracts(chat), len(server.received)) == (1, 1, [], len(script))


def test_a_wrong_key_ends_the_run_and_keeps_the_queue(server, chat):
    writer = am.Writer(chat, model_at(server, failure(401), completion(PLAN)))
    with pytest.raises(am.ModelError, match="API key"):
        writer.run()
    assert len(server.received) == 1
    assert (writer.run().pending, extracts(chat)) == (0, [FACT])


def embeddings(*rows):
    return Answer({"data": [{"index": index, "embedding": vector} for index, vector in rows]})


def lengths_in_reverse(request):
    return embeddings(*reversed([(at, [len(text), 1]) for at, text in enumerate(request.body["input"])]))


def embedder_at(server, *script, **options):
    server.script += script
    server.default = lengths_in_reverse
    return OpenAIEmbedder("tiny", base_url=server.url, **{"dimensions": 2, "retries": 0} | options)


def test_vectors_come_in_batches_and_in_the_order_of_their_texts(server):
    vectors = embedder_at(server, batch_size=2).embed(["a" * length for length in range(1, 6)], "document")
    assert vectors.dtype == np.float32 and vectors[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert [len(request.body["input"]) for request in server.received] == [2, 2, 1]


def test_texts_get_their_prefix_and_are_cut_between_characters(server):
    embedder = embedder_at(server, query_prefix="q:", document_prefix="d:", max_bytes=9)
    embedder.embed(["日本語"], "query")
    embedder.embed(["tea"], "document")
    assert [request.body["input"] for request in server.received] == [["q:日本"], ["d:tea"]]


def test_dimensions_are_asked_for_once_and_no_texts_need_no_request(server):
    embedder = embedder_at(server, dimensions=None)
    assert server.received == []
    assert (embedder.dimensions, embedder.embed([], "query").shape, len(server.received)) == (2, (0, 2), 1)


def test_the_id_names_the_model_and_what_else_changes_stored_vectors(server, home):
    assert embedder_at(server).id == embedder_at(home, query_prefix="q:").id == "openai:tiny"
    variants = [{}, {"document_prefix": "d:"}, {"extra": {"task": "code"}}]
    assert len({embedder_at(server, **variant).id for variant in variants}) == 3


@pytest.mark.parametrize(
    "answer",
    [
        failure(401, f"Bad key {KEY}"),
        failure(500),
        Answer(**PAGE),
        embeddings((0, [1, 1])),
        embeddings((0, [1, 1]), (0, [1, 1])),
        embeddings((0, [1, 1]), (1, [1])),
        embeddings((0, [1, 1]), (1, [1, float("nan")])),
    ],
)
def test_unusable_embeddings_are_an_embedder_error(server, answer):
    with pytest.raises(am.EmbedderError) as caught:
        embedder_at(server, answer, api_key=KEY).embed(["a", "b"], "document")
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_the_embedder_retries_a_rate_limit_itself(server):
    embedder = embedder_at(server, failure(429, headers={"Retry-After-Ms": "1"}), retries=1)
    assert embedder.embed(["tea"], "query").tolist() == [[3, 1]]


def test_a_store_searches_by_the_endpoints_vectors(server):
    embedder = embedder_at(server)
    server.default = lambda request: embeddings(
        *[(at, [1, -1] if "rain" in text else [-1, 1]) for at, text in enumerate(request.body["input"])]
    )
    with am.open(embedder=embedder) as memory:
        memory.ingest([am.Message("It will rain.", thread="a"), am.Message("I like coffee.", thread="b")])
        assert memory.search("espresso").items[0].text == "I like coffee."
