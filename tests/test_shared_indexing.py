"""Several indexers embed each text once, and neither a bad text nor an outage stops them for good."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import warm
from helpers import WordEmbedder, sql, write_all

import atom_memory as am
from atom_memory.server import background


def notes(count):
    return [am.Message(f"note{n}", id=str(n)) for n in range(count)]


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Picky(WordEmbedder):
    def __init__(self):
        super().__init__(dimensions=8)
        self.rejects, self.rejections = "poison", 0

    def embed(self, texts, purpose):
        if self.rejects in texts:
            self.rejections += 1
            raise ValueError("400 Bad Request")
        return super().embed(texts, purpose)


class Held(WordEmbedder):
    """Stays in its first call until it is let go."""

    def __init__(self):
        super().__init__(dimensions=8)
        self.entered, self.go_on = threading.Event(), threading.Event()

    def embed(self, texts, purpose):
        self.entered.set()
        assert self.go_on.wait(30)
        return super().embed(texts, purpose)


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(background, "_LOOK_EVERY", 0.005)
    monkeypatch.setattr(background, "_RETRY_AFTER", 0.005)


@pytest.mark.parametrize("how", ["update_index", "ingest", "write_batch"])
def test_a_rejected_text_costs_only_its_own_vector_and_is_named(how, caplog, monkeypatch):
    monkeypatch.setattr("atom_memory._host.writing._MESSAGES_AT_ONCE", 300)
    embedder, messages = Picky(), notes(600)
    messages.insert(290, am.Message("poison"))
    with am.open(embedder=embedder) as memory:
        if how == "write_batch":
            assert memory.write_batch([am.Create(message.text) for message in messages]).indexing == "pending"
        else:
            assert memory.ingest(messages, embed=how == "ingest").indexing == "pending"
        if how == "update_index":
            assert memory.update_index() == am.IndexReport(600, 1, "pending")
        assert memory.status()[0].pending_vectors == 1
        [record] = caplog.records
        assert memory.search("poison", limit=1).items[0].ref in record.message and "400 Bad Request" in record.message
        embedder.rejects = None
        assert memory.update_index() == am.IndexReport(1, 0, "ready")


def test_a_server_passes_over_a_rejected_text_and_does_not_keep_asking(hurried):
    embedder = Picky()
    with am.MemoryHost(embedder=embedder) as host, background.running(background.embedding(host)):
        memory = host.operate("default")
        memory.ingest([*notes(20), am.Message("poison")], embed=False)
        eventually(lambda: memory.status()[0].pending_vectors == 1)
        memory.ingest([am.Message("first")], embed=False)
        eventually(lambda: "first" in embedder.documents)
        rejections = embedder.rejections
        memory.ingest([am.Message("second")], embed=False)
        eventually(lambda: "second" in embedder.documents)
        assert embedder.rejections == rejections


def test_an_outage_is_told_from_a_bad_text_in_two_calls(embedder):
    with am.open(embedder=embedder) as memory:
        memory.ingest(notes(600), embed=False)
        embedder.calls_left = 0
        with pytest.raises(am.EmbedderError, match="the model is down"):
            memory.update_index()
    assert embedder.calls == 2


def test_each_outage_is_logged_once(embedder, caplog):
    with am.open(embedder=embedder) as memory:
        for is_up in (False, False, True, False, False, True, False):
            embedder.calls_left = 100 * is_up
            memory.write("cat")
            memory.search("cat")
    assert caplog.text.count("the model is down") == 3


def test_each_outage_of_the_reranker_is_logged_once_while_the_embedder_works(embedder, caplog):
    class Reranker:
        def score(self, query, texts):
            return [1 / is_up] * len(texts)

    with am.open(embedder=embedder, reranker=Reranker()) as memory:
        write_all(memory, ["cat", "a cat"])
        for is_up in (0, 0, 1, 0, 0):  # noqa: B007
            memory.search("cat")
    assert caplog.text.count("The reranker failed") == 2


def test_a_server_logs_each_outage_once(hurried, embedder, caplog):
    with am.MemoryHost(embedder=embedder) as host, background.running(background.embedding(host)):
        memory = host.operate("default")
        for text in ("cat", "dog"):
            embedder.calls_left = embedder.calls = 0
            memory.ingest([am.Message(text)], embed=False)
            eventually(lambda: embedder.calls >= 6)
            embedder.calls_left = 100
            eventually(lambda: memory.status()[0].index == "ready")
            # One more turn, so that the one which recovered has ended.
            memory.ingest([am.Message(f"{text}s")], embed=False)
            eventually(lambda: memory.status()[0].index == "ready")
    assert caplog.text.count("the model is down") == 2


def test_a_background_task_starts_again_after_an_unexpected_error(hurried, caplog):
    starts = []

    def task(stop):
        starts.append(1)
        if len(starts) == 1:
            raise ValueError("a bug")

    with background.running(task):
        eventually(lambda: len(starts) == 2)
    assert "ValueError('a bug')" in caplog.text


def index_later(memory, messages):
    memory.ingest(messages, embed=False)
    memory.update_index()


@pytest.mark.parametrize(("work", "count"), [(index_later, 600), (am.Memory.ingest, 600), (am.Memory.ingest, 1)])
def test_an_indexer_waits_for_what_another_is_embedding_and_repeats_none_of_it(shared, work, count):
    slow, quick, told = Held(), WordEmbedder(dimensions=8), []

    def let_go_when_waiting(done, total):
        if done in told:
            slow.go_on.set()
        told.append(done)

    with am.open(shared, embedder=slow) as one, am.open(shared, embedder=quick) as two, ThreadPoolExecutor() as pool:
        working = pool.submit(work, one, notes(count))
        assert slow.entered.wait(30)
        assert two.write_batch([am.Create("meanwhile")]).indexing == "ready"
        report = two.update_index(progress=let_go_when_waiting)
        slow.go_on.set()
        working.result()
    assert sorted(slow.documents + quick.documents) == sorted(["meanwhile", *(note.text for note in notes(count))])
    assert report.state == "ready"


def test_a_lease_is_renewed_during_a_slow_call(path, monkeypatch):
    monkeypatch.setattr("atom_memory._host.leases.LEASE_SECONDS", 0.03)
    slow = Held()
    with am.open(path, embedder=slow) as memory, ThreadPoolExecutor() as pool:
        pool.submit(memory.ingest, notes(20))
        assert slow.entered.wait(30)
        sql(path, "PRAGMA busy_timeout = 10000; UPDATE claims SET lease_until = 0")
        eventually(lambda: sql(path, "SELECT lease_until > 0 FROM claims") == [(1,)])
        slow.go_on.set()
    assert sql(path, "SELECT * FROM claims") == []


def test_a_killed_indexers_claim_holds_nobody_up(shared, embedder):
    dying = """
        import os
        class Dying:
            id, dimensions = "words", 384
            def embed(self, texts, purpose):
                os._exit(9)
        am.open(sys.argv[1], embedder=Dying()).write("cat")
    """
    with warm.python(dying, shared) as process:
        assert process.wait() == 9
    steps = []
    with am.open(shared, embedder=embedder) as memory:
        assert memory.update_index(progress=lambda *step: steps.append(step)) == am.IndexReport(1, 0, "ready")
    assert steps == [(0, 1), (1, 1)]
