"""Work and space grow no faster than the job. Work is counted, never timed."""

import sys
import tracemalloc
from contextlib import contextmanager

import pytest
from helpers import HOUR, MONDAY, WordEmbedder, ordered, pages
from semantic_text_splitter import TextSplitter

import atom_memory as am


def calls_of(operation):
    """How many functions it enters or resumes."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        operation()
    finally:
        sys.setprofile(None)
    return count


def peak_bytes_of(operation):
    tracemalloc.start()
    try:
        operation()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def chain(length, link):
    with am.open(embedder=None) as memory:
        atoms = [memory.write("Step 0.")]
        for n in range(1, length):
            atoms.append(memory.write(f"Step {n}.", **link(memory, atoms[-1])))
        memory.search("step")
        yield memory, atoms


def requiring(memory, atom):
    return {"links": {"after": am.Link(atom.ref, required=True)}}


def citing(memory, atom):
    return {"sources": [atom.ref], "input": memory.observe(memory.get(atom.ref).receipt)}


def test_a_long_message_is_cut_a_window_at_a_time_and_outside_the_write_lock(path):
    text, cuts = "0123456789abcdef" * 5000, []

    def note(frame, event, function):
        if event == "c_call" and isinstance(getattr(function, "__self__", None), TextSplitter):
            cuts.append(any("transaction" in f.f_locals for f in frames_above(frame)))

    def frames_above(frame):
        while frame := frame.f_back:
            yield frame

    with am.open(path, embedder=None) as memory:
        sys.setprofile(note)
        try:
            memory.ingest([am.Message(text, "1")])
        finally:
            sys.setprofile(None)
        assert len(cuts) > 20 and not any(cuts)
        assert "".join(ordered(memory.list(limit=1000))) == text


def test_a_large_budget_is_counted_a_few_times_over_and_filled():
    counted = []
    with am.open(embedder=None, tokenizer=lambda text: counted.append(len(text)) or am.estimate_tokens(text)) as memory:
        memory.ingest(am.Message(f"Note {n} about the backup.", thread=f"t{n // 200}") for n in range(3000))
        recall = memory.read("backup", tokens=40_000)
    assert 39_900 < recall.token_count <= 40_000
    assert sum(counted) < 12 * len(recall.text)


def test_a_read_of_a_chain_of_required_links_does_not_follow_it_anew_for_each_link():
    def work(length):
        with chain(length, requiring) as (memory, _):
            return calls_of(lambda: memory.read("step"))

    assert work(400) < 2.2 * work(200)


def test_a_budget_for_half_a_chain_is_filled_with_its_start():
    with chain(400, requiring) as (memory, atoms):
        recall = memory.read("step", tokens=5000)
        assert recall.token_count > 4800
        assert set(recall.refs) == {atom.ref for atom in atoms[: len(recall.refs)]}


def test_a_long_chain_that_is_left_out_says_what_it_costs():
    with chain(300, requiring) as (memory, atoms):
        [omitted] = memory.read("299", depth=0).omitted
        assert len(memory.read("299", depth=0, tokens=omitted.tokens).items) == len(atoms)


@pytest.mark.parametrize("change", ["correct", "revise"])
def test_a_read_walks_a_chain_of_citations_once(change):
    def work(length):
        with chain(length, citing) as (memory, atoms):
            getattr(memory, change)(atoms[0].ref, "Step none.")
            return calls_of(lambda: memory.read("step", tokens=50 * length))

    assert work(160) < 5 * work(40)


def test_edits_of_one_message_cost_the_same_each():
    def work(count):
        with am.open(embedder=None) as memory:
            return calls_of(
                lambda: memory.ingest([am.Message(f"{n}", "1", edited_at=MONDAY + n * HOUR) for n in range(count)])
            )

    assert work(400) < 4.4 * work(100)


@pytest.mark.parametrize("options", [{}, {"newest_first": True, "where": am.Where(author="a")}], ids=["all", "some"])
def test_a_page_of_a_list_handles_no_more_in_a_larger_policy(options):
    def peak(count):
        with am.open(embedder=None) as memory:
            memory.ingest(am.Message(f"{n}", author="ab"[n % 2]) for n in range(count))
            cursor = memory.list(limit=10, **options).cursor
            return peak_bytes_of(lambda: memory.list(limit=10, cursor=cursor, **options))

    assert peak(10_000) < 1.5 * peak(1000)


def test_imports_and_purges_do_not_grow_the_file_or_the_index(path):
    files, indexes = [], []
    with am.MemoryHost(path, embedder=WordEmbedder()) as host:
        memory = host.operate("p")
        memory.write("The oldest note stays.")
        for turn in range(6):
            memory.ingest(am.Message(f"Message {n} of round {turn}.", str(n), thread=f"t{turn}") for n in range(1500))
            assert ordered(memory.search("message 7", limit=1)) == [f"Message 7 of round {turn}."]
            indexes.append(host._store.indexes._size)
            memory.purge(am.Where(thread=f"t{turn}"))
            files.append(path.stat().st_size)
        assert [text for page in pages(memory.list) for text in ordered(page)] == ["The oldest note stays."]
        assert host.check().ok
    assert indexes[-1] < 1.1 * indexes[0]
    # Only the tombstones stay.
    assert files[-1] - files[0] < 25 * 5 * 1500


def test_a_process_that_missed_very_many_purges_still_forgets_them(path, monkeypatch):
    monkeypatch.setattr("atom_memory._db.erasing._PURGES_IN_FEED", 4)
    with am.open(path, embedder=None) as reader, am.open(path, embedder=None) as purger:
        purger.ingest(am.Message(f"Note {n}.", str(n), thread="t") for n in range(2000))
        assert reader.status()[0].atoms == 2000
        for n in range(6):
            purger.purge(am.Where(thread="t", message_id=str(n)))
        assert reader.status()[0].atoms == 1994


def test_a_backlogs_status_does_not_go_through_what_is_organised():
    def steps(count):
        with am.open(embedder=None) as memory:
            memory.ingest(am.Message(f"Note {n}.") for n in range(count))
            am.Writer(memory, lambda request: '{"changes": []}', max_messages=count).run()
            memory.ingest([am.Message("One more.")])
            backlog, taken = memory.backlog(), []
            assert backlog.status().pending == 1
            memory._store.db._pool._idle[0].raw.set_progress_handler(lambda: taken.append(1) or False, 10)
            backlog.status()
            return len(taken)

    assert steps(1000) == steps(100) > 0


def test_a_message_that_returns_from_before_the_organised_ones_is_pending(memory):
    memory.ingest([am.Message("First.", "1"), am.Message("Second.", "2"), am.Message("", "1", deleted=True)])
    assert am.Writer(memory, lambda request: '{"changes": []}').run().pending == 0
    memory.ingest([am.Message("First again.", "1")])
    assert memory.backlog().status().pending == 1
