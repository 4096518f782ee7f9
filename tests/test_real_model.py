"""Opt-in: set ATOM_MEMORY_TEST_BASE_URL and ATOM_MEMORY_TEST_MODEL, and ATOM_MEMORY_TEST_API_KEY if one is needed."""

import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import atom_memory as am
from atom_memory.openai import OpenAIModel

BASE_URL, MODEL, API_KEY = (os.environ.get(f"ATOM_MEMORY_TEST_{name}") for name in ("BASE_URL", "MODEL", "API_KEY"))
pytestmark = pytest.mark.skipif(
    not (BASE_URL and MODEL), reason="ATOM_MEMORY_TEST_BASE_URL and ATOM_MEMORY_TEST_MODEL name no model"
)


@pytest.fixture
def model():
    return OpenAIModel(MODEL, base_url=BASE_URL, api_key=API_KEY, extra={"temperature": 0})


@pytest.fixture
def chat():
    time = datetime(2026, 3, 2, 9, tzinfo=UTC)
    with am.open(embedder=None) as memory:
        memory.ingest([am.Message("I am allergic to peanuts.", id="1", author="Noor", time=time)])
        yield memory


def test_a_real_model_turns_a_message_into_a_cited_fact(model, chat):
    writer = am.Writer(chat, model, max_output_tokens=500)
    report = writer.run()
    assert (report.periods, report.pending, report.failures) == (1, 0, [])
    (message,) = chat.list(am.Where(origin="source")).items
    facts = [atom for atom in chat.list(am.Where(origin="extraction")).items if "peanut" in atom.text.lower()]
    assert facts and [cite.ref for cite in facts[0].sources] == [message.ref]
    assert writer.run().calls == 0


def test_a_real_server_keeps_to_the_output_limit_and_says_so(model, chat):
    reply = model(replace(am.Writer(chat).next_request(), max_output_tokens=3))
    assert reply.truncated and reply.output_tokens <= 3
