"""After a purge, nothing of the text is in any byte of the store's folder."""

import random
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from hashlib import sha256

import apsw
import numpy as np
import pytest
import warm
from team import NoiseEmbedder, Team, refs, shrink_segments

import atom_memory as am
from atom_memory._db import sqlite
from atom_memory._index.segments import Segment
from atom_memory._index.vectors import quantize
from atom_memory._index.words import terms_of
from atom_memory._write.changes import digest_of

ENGLISH = "Zanzibar quokka xylophone marzipan gazebo"
JAPANESE = "麒麟檸檬薔薇葡萄珊瑚"
FILLER = "An everyday remark about the weather and the trains. 今日は天気がよくて電車も空いています。" * 2

CONCATENATE = """
import pathlib, sys
for file in pathlib.Path(sys.argv[1]).iterdir():
    sys.stdout.buffer.write(file.read_bytes())
"""
SEARCHER = """
with am.open(sys.argv[1], policy="team", embedder=None) as memory:
    for query in sys.stdin:
        print(len(memory.search(query, depth=0).items), flush=True)
"""


def stored_bytes(path):
    """Read by another process, since closing a file here would drop this process's SQLite locks on it."""
    return subprocess.run(
        [sys.executable, "-S", "-c", CONCATENATE, path.parent], capture_output=True, check=True
    ).stdout


def found(path, traces):
    data = stored_bytes(path)
    return {kind for kind, needles in traces.items() if any(needle in data for needle in needles)}


def sql(path, statement):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement).fetchall()


def saved_terms(path):
    segments = [Segment.load(*row) for row in sql(path, "SELECT start, stop, data FROM segments")]
    return {term for segment in segments for term in segment.postings.terms.tolist()}


def traces_of(text, author=None):
    embedded = NoiseEmbedder().embed([f"{author}: {text}" if author else text], "document")
    return {
        "text": [word.encode() for word in text.split()],
        # The term of a lone character is mostly zero bytes, and could turn up by chance. `saved_terms` covers those.
        "terms": [term.tobytes() for term in terms_of([text])[0] if term >> np.uint64(32)],
        "vector": [quantize(embedded)["code"].tobytes()],
    }


def fill(memory, count):
    memory.ingest([am.Message(f"{n} {FILLER}", author="cy", thread="general") for n in range(count)])


@contextmanager
def other_process(path):
    """Gives a function that counts a query's hits in a process that keeps the store open."""
    with warm.python(SEARCHER, path) as process:

        def hits(query):
            print(query, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield hits
        process.communicate()
    assert process.returncode == 0


def plant(team, path, text):
    """Stores a message, and what was made from it, amid enough others to fill a segment. Returns what to look for."""
    labels = {"author": "Wilhelmina", "author_id": "U-wq-77", "thread": "T-hush-77", "thread_name": "Backchannel"}
    fill(team.inbox, 1400)
    team.inbox.ingest([am.Message(text, id="M-hush-77", metadata={"city": "Ouagadougou"}, **labels)])
    [secret] = team.human.list(am.Where(message_id="M-hush-77")).items
    token = team.saw(secret, payload=text)
    team.agent.write("Paraphrased indiscretion", input=token, links={"leaks": secret.ref}, idempotency_key="digest")
    team.inbox.ingest_blob(b"attached-scan " * 30_000, "image/png", sources=[secret.ref])
    team.human.revise(secret.ref, "Redacted afterthought")
    team.human.record_use(secret.ref, event_id="answer")
    fill(team.inbox, 1400)

    [(replay,)] = sql(path, "SELECT digest FROM revisions WHERE record IS NOT NULL")
    return {
        **traces_of(text, labels["author"]),
        **{f"derived {kind}": needles for kind, needles in traces_of("Paraphrased indiscretion").items()},
        **{f"revised {kind}": n for kind, n in traces_of("Redacted afterthought", labels["author"]).items()},
        **{label: [label.encode()] for label in (*labels.values(), "M-hush-77", "Ouagadougou", "leaks")},
        "message digest": [digest_of(text).to_bytes(8, signed=True)],
        # SQLite drops the leading bytes of a small number.
        "replay digest": [replay.to_bytes(8, signed=True)[2:]],
        "payload digest": [sha256(text.encode()).hexdigest().encode()],
        "blob": [b"attached-scan"],
        "blob digest": [sha256(b"attached-scan " * 30_000).hexdigest().encode()],
    }


@pytest.mark.parametrize("text", [ENGLISH, JAPANESE], ids=["English", "Japanese"])
@pytest.mark.parametrize("checkpointed", [False, True], ids=["in the log", "in the main file"])
def test_no_trace_is_left_in_the_file_or_its_side_files(path, text, checkpointed):
    with Team(path, embedder=NoiseEmbedder()) as team:
        traces, terms = plant(team, path, text), set(terms_of([text])[0].tolist())
        if checkpointed:
            sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        assert found(path, traces) == set(traces)
        assert terms <= saved_terms(path)

        assert len(team.human.purge(am.Where(author="Wilhelmina")).erased) == 3
        assert found(path, traces) == set()
        assert terms.isdisjoint(saved_terms(path))
        assert set(terms_of([FILLER])[0].tolist()) <= saved_terms(path)
        assert team.human.status()[0].atoms == 2800
    assert found(path, traces) == set()


@pytest.mark.parametrize(
    ("text", "purge"),
    [
        (ENGLISH, lambda memory: memory.purge(am.Where(author="Wilhelmina"))),
        (JAPANESE, lambda memory: memory.purge(am.Where(author="Wilhelmina"))),
        (ENGLISH, lambda memory: memory.purge_policy()),
    ],
    ids=["English", "Japanese", "whole policy"],
)
def test_no_trace_is_left_while_another_process_has_the_store_open(path, text, purge):
    with Team(path, embedder=NoiseEmbedder()) as team, other_process(path) as hits:
        assert hits("indiscretion") == 0
        traces = plant(team, path, text)
        team.human.write(text, author="Wilhelmina")
        assert hits(text) == 1
        assert found(path, traces) == set(traces)

        purge(team.human)
        assert found(path, traces) == set()
        assert hits(text) == hits("afterthought") == 0
        team.human.write("A later note.")
        assert hits("later") == 1
        assert found(path, traces) == set()


def test_the_vectors_of_an_earlier_embedder_go_too(path):
    vector = {"vector": traces_of(ENGLISH)["vector"]}
    with am.open(path, embedder=NoiseEmbedder()) as memory:
        secret = memory.write(ENGLISH)
    with am.open(path, embedder=None) as memory:
        assert found(path, vector) == {"vector"}
        memory.purge(secret.ref)
        assert found(path, vector) == set()


def test_many_scattered_purges_leave_no_copies_in_rebalanced_pages(path, monkeypatch):
    shrink_segments(monkeypatch, 64 << 10)
    chance, alive, numbers = random.Random(51), set(), iter(range(100_000, 10**6))

    def message(n):
        padding = "pad " * chance.choice([1, 5, 30, 150])
        metadata = {"note": f"mark{n}" + "-" * chance.choice([0, 0, 0, 5000])}
        return am.Message(f"mark{n} {padding}", id=f"mark{n}", author=f"mark{n}", thread=f"t{n % 7}", metadata=metadata)

    with am.open(path, embedder=None) as memory:
        for _ in range(6):
            new = [next(numbers) for _ in range(700)]
            chance.shuffle(new)
            memory.ingest([message(n) for n in new])
            alive.update(new)
            for size in (1, 1, 2, 5, 20, 60, 150, 250):
                doomed = chance.sample(sorted(alive), size)
                assert len(memory.purge(am.Where(message_id=[f"mark{n}" for n in doomed])).erased) == size
                alive.difference_update(doomed)
            assert {int(n) for n in re.findall(rb"mark([1-9]\d{5})", stored_bytes(path))} <= alive

    data = stored_bytes(path)
    assert {int(n) for n in re.findall(rb"mark([1-9]\d{5})", data)} == alive
    every_eight_bytes = np.concatenate([np.frombuffer(data, "<u8", (len(data) - at) // 8, at) for at in range(8)])
    everyone = np.arange(100_000, next(numbers))
    terms = terms_of([f"mark{n}" for n in everyone])[0]
    with_terms = set(everyone[np.isin(terms, every_eight_bytes[every_eight_bytes >> np.uint64(63) > 0])].tolist())
    assert with_terms <= alive
    assert len(with_terms) > len(alive) // 2


@contextmanager
def long_reader(path):
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute("BEGIN; SELECT count(*) FROM revisions").fetchall()
        yield connection


@pytest.mark.parametrize("finish", ["write", "open"])
def test_a_long_reader_leaves_the_erasure_to_the_next_write_or_open(path, monkeypatch, finish):
    monkeypatch.setattr(sqlite, "SCRUB_WAIT", 0.1)
    traces = {"text": traces_of(ENGLISH)["text"]}
    with am.open(path, embedder=None) as memory:
        secret = memory.write(ENGLISH)
        with long_reader(path):
            with pytest.raises(am.ErasurePending):
                memory.purge(secret.ref)
            with pytest.raises(am.NotFound):
                memory.inspect(secret.ref)
            note = memory.write("Writing goes on meanwhile.")
            assert refs(memory.list().items) == [note.ref]
        assert found(path, traces) == {"text"}

        if finish == "write":
            memory.write("The reader has gone.")
        else:
            am.open(path, embedder=None).close()
        assert found(path, traces) == set()


def test_purge_waits_for_a_reader_that_ends_in_time(path, monkeypatch):
    with am.open(path, embedder=None) as memory:
        secret = memory.write(ENGLISH)
        with long_reader(path) as reader:
            monkeypatch.setattr(sqlite.time, "sleep", lambda seconds: reader.close())
            assert memory.purge(secret.ref).erased == [secret.ref]
        assert found(path, {"text": traces_of(ENGLISH)["text"]}) == set()


@pytest.mark.parametrize("embedding", ["at the write", "later"])
@pytest.mark.parametrize("whole_policy", [False, True])
def test_an_embedder_call_in_flight_saves_no_vector_of_the_purged_text(path, embedding, whole_policy):
    embedder = NoiseEmbedder()
    with am.open(path, embedder=embedder) as memory, am.open(path, embedder=None) as other:
        embedder.meanwhile = other.purge_policy if whole_policy else lambda: other.purge(am.Where(text=ENGLISH))
        memory.ingest([am.Message(ENGLISH), am.Message("A bystander.")], embed=embedding == "at the write")
        memory.update_index()
        vectors = {text: traces_of(text)["vector"] for text in (ENGLISH, "A bystander.")}
        assert found(path, vectors) == (set() if whole_policy else {"A bystander."})


@pytest.mark.parametrize("whole_policy", [False, True])
def test_a_segment_save_in_flight_stores_no_term_of_the_purged_text(path, monkeypatch, whole_policy):
    shrink_segments(monkeypatch, 4096)
    dump = Segment.dump

    def dump_and_be_overtaken(segment):
        monkeypatch.setattr(Segment, "dump", dump)
        assert set(terms_of([ENGLISH])[0].tolist()) <= set(segment.postings.terms.tolist())
        assert (other.purge_policy() if whole_policy else other.purge(am.Where(text=ENGLISH))).erased
        return dump(segment)

    with am.open(path, embedder=None) as memory, am.open(path, embedder=None) as other:
        memory.write(ENGLISH)
        monkeypatch.setattr(Segment, "dump", dump_and_be_overtaken)
        fill(memory, 40)
        assert Segment.dump is dump
        memory.update_index()
        assert found(path, traces_of(ENGLISH)) == set()
        assert bool(saved_terms(path)) != whole_policy
