"""Above 2,048 atoms only candidates are scored, and vectors are first scanned by their signs."""

import random
import shutil

import pytest
import warm
from helpers import DAY, MONDAY, Clock, WordEmbedder, ordered, pages, write_all
from team import required

import atom_memory as am

SIZE = 6000
PROBES = range(7, SIZE, 500)
RANKINGS = """
    from helpers import Clock, WordEmbedder
    from test_large_store import rankings
    print(rankings(am.open(sys.argv[1], embedder=WordEmbedder(), clock=Clock())))
"""


def chat(numbers):
    for n in numbers:
        text = f"item{n} " + " ".join(f"topic{topic}" for topic in random.Random(n).sample(range(300), 2))
        author, time = "Ann" if n % 2 else "Bo", MONDAY - (SIZE - n) * DAY / 20
        yield am.Message(text, str(n), author, time=time, thread=f"t{n % 100}", metadata={"tenth": n % 10})


def best(memory, query, **options):
    return memory.search(query, limit=1, **options).items[0].message_id


def rankings(memory):
    queries = ["item7", "item507ish", "topic3ish topic4ish", "topic5 topic6ish", "Ann topic9ish", "hub", "nothingish"]
    found = [memory.search(query, limit=20).items for query in queries]
    return str([[(atom.ref, round(atom.score, 4)) for atom in atoms] for atoms in found])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "store.db"
    with am.open(path, embedder=WordEmbedder(), clock=Clock()) as memory:
        memory.ingest(chat(range(SIZE)))
    return path


@pytest.fixture
def large(original, path, embedder, clock):
    shutil.copy(original, path)
    with am.open(path, embedder=embedder, clock=clock) as memory:
        yield memory


@pytest.mark.parametrize("query", ["item{}", "item{}ish"])
@pytest.mark.parametrize(
    "narrowing",
    [
        {},
        {"exclude": am.Where(thread="t0")},
        {"where": am.Where(author="Ann")},
        {"where": am.Where(metadata={"tenth": 7})},
        {"where": am.Where(thread="t7")},
    ],
    ids=["all", "most", "half", "a tenth", "few"],
)
def test_an_atom_is_found_by_word_or_vector_under_any_filter(large, query, narrowing):
    assert [best(large, query.format(n), **narrowing) for n in PROBES] == list(map(str, PROBES))


def test_a_filter_keeps_the_nearest_out_and_still_fills_the_page(large):
    for narrowing in ({"where": am.Where(author="Bo")}, {"exclude": am.Where(message_id="7")}):
        found = large.search("item7ish", limit=50, **narrowing).items
        assert len(found) == 50 and "7" not in [atom.message_id for atom in found]


def test_a_faiss_that_cannot_filter_finds_the_same_even_when_the_nearest_are_filtered_out(large, monkeypatch):
    def found():
        queries = [(query, am.Where(author="Bo")) for query in ("topic3ish", "item8ish", "annish item8ish")]
        return [ordered(large.search(query, where=where, limit=5)) for query, where in queries]

    expected = found()
    monkeypatch.setattr("faiss.__version__", "1.15.1")
    monkeypatch.delattr("faiss.SearchParameters")
    assert found() == expected


def test_the_scan_finds_all_atoms_that_are_clearly_near(large):
    near = {message.id for message in chat(range(SIZE)) if "topic3" in message.text.split()}
    assert {atom.message_id for atom in large.search("topic3ish", limit=200, min_similarity=0.3).items} == near


@pytest.mark.parametrize("count", [5, 1500])
def test_revisions_and_retirements_take_effect_and_as_of_looks_behind_them(large, clock, count):
    assert best(large, "item0ish") == "0"
    clock.advance()
    doomed, *atoms = large.list(limit=count).items
    large.write_batch([am.Retire(doomed.ref), *(am.Revise(atom.ref, f"fresh{atom.message_id}") for atom in atoms)])
    assert best(large, "fresh3ish") == best(large, "fresh3") == "3"
    for gone in ("item0", "item3", "item0ish", "item3ish"):
        assert large.search(gone, min_similarity=0.3).items == []
    assert [best(large, query, as_of=MONDAY) for query in ("item0ish", "item3ish", "item3")] == ["0", "3", "3"]
    assert large.search("fresh3ish", as_of=MONDAY, min_similarity=0.3).items == []


@pytest.mark.parametrize("count", [5, 3000])
def test_vectors_that_arrive_later_from_another_host_are_found(large, path, count):
    assert best(large, "item7ish") == "7"
    large.ingest(chat(range(SIZE, SIZE + count)), embed=False)
    late = large.write("latecomer")
    assert best(large, f"item{SIZE + 3}") == str(SIZE + 3)
    assert (best(large, "item7ish"), large.search("item7").diagnostics.index) == ("7", "pending")
    with am.open(path, embedder=WordEmbedder()) as other:
        assert other.update_index().embedded == count
    assert best(large, f"item{SIZE + 3}ish") == str(SIZE + 3)
    page = large.search("latecomerish")
    assert (page.items[0], page.diagnostics.index) == (late, "ready")


def test_a_large_store_is_searched_while_it_has_few_vectors_or_none(large, path):
    with am.open(path, embedder=WordEmbedder("other")) as memory:
        for limit in (0, 10, 400):
            memory.update_index(limit=limit)
            assert best(memory, "item5007") == "5007"
            assert not limit or best(memory, "item5639ish") == "5639"


def test_links_dates_names_and_symbols_work_among_candidates(large):
    large.write("zebra", links={"see": large.write("linked").ref, **required(large.write("needed"))})
    large.write("rare ¶", author="Cyrus", time=MONDAY - 3000 * DAY)
    assert {"zebra", "needed"} <= set(ordered(large.read("zebraish", tokens=60, depth=0)))
    assert "linked" in ordered(large.search("zebra"))
    for query in ("Cyrus", "¶", "What happened in December 2016?"):
        assert "rare ¶" in ordered(large.search(query)), query


def test_paging_past_the_candidates_neither_repeats_nor_skips(large):
    narrowing = {"where": am.Where(author="Ann"), "limit": 450}
    found = [atom.ref for page in pages(large.search, "topic3ish", **narrowing) for atom in page.items]
    assert len(found) == len(set(found)) == SIZE // 2


def test_a_second_process_ranks_like_the_first(large, path):
    assert warm.run(RANKINGS, path) == rankings(large)


@pytest.mark.parametrize("size", [600, 3000])
def test_a_second_process_ranks_like_the_writer_that_searched_as_it_went(path, embedder, clock, size):
    with am.open(path, embedder=embedder, clock=clock) as memory:
        hub = memory.write("hub")
        for start in range(0, size, 200):
            memory.ingest(chat(range(start, start + 200)))
            revised, retired = write_all(memory, [f"spoke topic{n}" for n in range(3, 9)], links={"in": hub.ref})[:2]
            memory.write_batch([am.Revise(revised.ref, "topic4", thread="t7"), am.Retire(retired.ref)])
            memory.search("topic3ish")
        assert warm.run(RANKINGS, path) == rankings(memory)
