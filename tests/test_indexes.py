"""Vectors and saved segments follow the log, and can always be made again."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import WordEmbedder, ordered, sql, write_all

import atom_memory as am

# Enough text for several segments.
BULK = [f"entry{n} " + f"filler{n % 50} " * 200 for n in range(800)]


def test_a_vector_is_made_from_the_atoms_own_author_and_text(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    outcome = memory.write_batch(
        [am.Create("cat", id="cat"), am.Create("dog", author="Ann", links={"to": am.Local("cat")})]
    )
    assert (embedder.documents, outcome.indexing) == (["cat", "Ann: dog"], "ready")


def test_revising_a_links_target_embeds_that_target_only(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    target = memory.write("cat")
    write_all(memory, ["one", "two"], links={"to": target.ref})
    embedder.documents.clear()
    memory.revise(target.ref, "dog")
    memory.update_index()
    assert embedder.documents == ["dog"]
    assert ordered(memory.search("dogish", depth=0, min_similarity=0.5)) == ["dog"]
    assert ordered(memory.search("catish", depth=0, min_similarity=0.5)) == []


def test_idle_work_calls_no_embedder(path, embedder):
    def work(memory):
        memory.write("cat", idempotency_key="key")
        memory.ingest([am.Message("dog", id="1")])
        assert memory.update_index() == am.IndexReport(embedded=0, pending=0, state="ready")

    with am.open(path, embedder=embedder) as memory:
        work(memory)
        doomed, calls = memory.write("ship"), embedder.calls
        memory.retire(doomed.ref)
        work(memory)
    with am.open(path, embedder=embedder) as memory:
        work(memory)
    assert embedder.calls == calls


def test_a_failing_embedder_neither_fails_nor_loses_a_write(open_memory, embedder, caplog):
    memory = open_memory(embedder=embedder)
    memory.write("cat")
    embedder.calls_left = 0
    assert memory.write_batch([am.Create("dog")]).indexing == "pending"
    assert memory.ingest([am.Message("ship")]).indexing == "pending"
    assert caplog.text.count("the model is down") == 1
    page = memory.search("dog")
    assert (ordered(page), page.diagnostics.index) == (["dog"], "pending")
    assert "the model is down" in page.diagnostics.warnings[0]
    with pytest.raises(am.EmbedderError, match="the model is down"):
        memory.update_index()


@pytest.mark.parametrize(
    "answer", [None, "text", np.zeros((1, 3)), np.zeros((2, 384)), np.full((1, 384), np.nan)], ids=range(5)
)
def test_an_embedders_bad_answer_is_never_stored(open_memory, embedder, answer):
    embedder.embed = lambda texts, purpose: answer
    memory = open_memory(embedder=embedder)
    assert memory.write_batch([am.Create("cat")]).indexing == "pending"
    del embedder.embed
    assert memory.update_index().embedded == 1
    assert memory.search("catish").items[0].similarity == pytest.approx(1, abs=0.01)


def test_the_feed_survives_restarts_and_failures_without_skipping_or_repeating(shared, embedder):
    notes = [f"note{n}" for n in range(1300)]
    with am.open(shared, embedder=embedder) as memory:
        embedder.calls_left = 1
        write_all(memory, notes[:-1])
        embedder.calls_left = 1
        memory.write(notes[-1])
    with am.open(shared, embedder=embedder) as memory:
        embedder.calls_left = 1
        with pytest.raises(am.EmbedderError):
            memory.update_index()
    embedder.calls_left = 100
    with am.open(shared, embedder=embedder) as memory:
        assert memory.status()[0].pending_vectors == len(notes) - len(embedder.documents) > 0
        assert memory.update_index().state == "ready"
        assert sorted(embedder.documents) == sorted(notes)
        assert all(ordered(memory.search(f"{note}ish", limit=1)) == [note] for note in notes[::100])


def test_vectors_can_be_left_for_later_and_made_a_few_at_a_time(open_memory, embedder):
    memory, steps = open_memory(embedder=embedder), []
    assert memory.ingest([am.Message(f"note{n}") for n in range(5)], embed=False).indexing == "pending"
    assert embedder.calls == 0
    assert memory.update_index(limit=2) == am.IndexReport(embedded=2, pending=3, state="pending")
    assert ordered(memory.search("note4"))[0] == "note4"
    assert memory.update_index(progress=lambda *step: steps.append(step)) == am.IndexReport(3, 0, "ready")
    assert steps == [(0, 3), (3, 3)]


@pytest.mark.parametrize("other", [{"id": "other"}, {"dimensions": 64}])
def test_after_a_switch_of_embedder_words_work_until_the_vectors_catch_up(shared, other):
    with am.open(shared, embedder=WordEmbedder()) as memory:
        write_all(memory, ["cat", "dog"])
    with am.open(shared, embedder=WordEmbedder(**other)) as memory:
        memory.write("ship")
        page = memory.search("cat")
        assert (page.items[0].text, page.items[0].similarity, page.diagnostics.index) == ("cat", None, "pending")
        assert "dog" not in ordered(memory.search("dogish"))
        assert memory.update_index() == am.IndexReport(embedded=2, pending=0, state="ready")
        page = memory.search("dogish", min_similarity=0.99)
        assert (ordered(page), page.diagnostics.index) == (["dog"], "ready")


def test_two_embedders_share_a_store_without_mixing_or_undoing_their_vectors(shared):
    with am.open(shared, embedder=WordEmbedder("one")) as one, am.open(shared, embedder=WordEmbedder("two")) as two:
        one.write("cat")
        two.write("dog")
        assert [memory.update_index().embedded for memory in (one, two, one, two)] == [1, 1, 0, 0]
        for memory in (one, two):
            assert [ordered(memory.search(q, min_similarity=0.99)) for q in ("catish", "dogish")] == [["cat"], ["dog"]]


def test_without_an_embedder_the_index_is_off(memory):
    assert memory.write_batch([am.Create("cat")]).indexing == "off"
    page = memory.search("cat", min_similarity=0.9)
    assert (page.items[0].similarity, page.diagnostics.index) == (None, "off")
    assert memory.update_index() == am.IndexReport(0, 0, "off")


def test_a_slow_embedder_holds_up_no_other_call(open_memory, embedder):
    memory, embed, seen = open_memory(embedder=embedder), embedder.embed, []

    def embed_while_another_thread_works(texts, purpose):
        embedder.embed = embed
        seen.append(other.submit(lambda: (memory.write("dog"), memory.search("cat"))).result(timeout=30)[1])
        return embed(texts, purpose)

    embedder.embed = embed_while_another_thread_works
    with ThreadPoolExecutor(1) as other:
        memory.write("cat")
    assert ordered(seen[0])[0] == "cat"
    assert memory.update_index() == am.IndexReport(0, 0, "ready")


def test_threads_that_write_and_search_at_once_lose_no_vector(open_memory, embedder):
    memory = open_memory(embedder=embedder)

    def write_and_find(number):
        atom = memory.write(f"note{number}")
        return memory.search(f"note{number}ish").items[0] == atom

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(write_and_find, range(80)))
    assert memory.update_index() == am.IndexReport(0, 0, "ready")


@pytest.mark.parametrize("which", ["true", "start = 0", "start > 0"])
def test_deleted_segments_and_vectors_are_rebuilt(path, embedder, which):
    def answers(memory):
        return [[(a.ref, a.score) for a in memory.search(query).items] for query in ("entry7", "entry700 filler3")]

    with am.open(path, embedder=embedder) as memory:
        write_all(memory, BULK, links={"to": memory.write("hub").ref})
        before = answers(memory)
    saved = sql(path, "SELECT start, stop FROM segments")
    assert len(saved) > 1
    sql(path, f"DELETE FROM segments WHERE {which}; DELETE FROM vectors")
    with am.open(path, embedder=embedder) as memory:
        assert ordered(memory.search("entry700"))[0] == BULK[700]
        assert memory.update_index() == am.IndexReport(801, 0, "ready")
        assert answers(memory) == before
    assert sorted(sql(path, "SELECT start, stop FROM segments")) == sorted(saved)
