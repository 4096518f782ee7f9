"""Revising, retiring, and looking back."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from threading import Barrier

import pytest
import warm
from helpers import DAY, HOUR, MONDAY, ordered, race
from team import required

import atom_memory as am

DETAILS = {
    "author": "Ann",
    "author_id": "u1",
    "time": MONDAY - DAY,
    "thread": "t1",
    "thread_name": "general",
    "metadata": {"tags": ["a", 1]},
}


def test_an_old_ref_inspects_as_the_old_text_and_latest_as_the_head(memory):
    first = memory.write("Ten seats.")
    second = memory.revise(first.ref, "Twelve seats.")
    third = memory.revise(second.ref, "Twenty seats.")
    assert memory.inspect(first.ref).atom == first
    assert memory.inspect(first.ref, version="latest").atom == third
    assert memory.get([second.ref, first.ref]).items == [second, first]
    assert memory.get([second.ref, first.ref], version="latest").items == [third, third]
    assert memory.revisions(second.ref) == [first, second, third]


def test_only_the_latest_revision_is_searched(memory):
    memory.revise(memory.write("Ten seats.").ref, "Twelve seats.")
    assert ordered(memory.search("seats")) == ["Twelve seats."]
    assert ordered(memory.search("ten")) == []


def test_as_of_finds_the_memory_as_it_then_stood(open_memory, clock):
    memory = open_memory()
    room = memory.write("Ten seats.")
    clock.advance()
    room = memory.revise(room.ref, "Twelve seats.")
    clock.advance()
    memory.retire(room.ref)
    memory.write("No seats.", time=MONDAY - DAY)
    for hours, expected in ((-0.1, []), (0, ["Ten seats."]), (1.5, ["Twelve seats."]), (2, ["No seats."])):
        then = MONDAY + hours * HOUR
        assert ordered(memory.search("seats", as_of=then)) == expected
        assert ordered(memory.read("seats", as_of=then)) == expected
        assert ordered(memory.list(as_of=then)) == expected


def test_as_of_gives_the_conditions_and_corrections_of_that_time(open_memory, clock):
    memory = open_memory()
    condition = memory.write("Ask Ann.")
    claim = memory.write("Guests may come.", links=required(condition))
    clock.advance()
    memory.revise(condition.ref, "Ask Bo.")
    memory.correct(claim.ref, "Only on Fridays.")
    recall = memory.read("guests", as_of=MONDAY)
    assert recall.items == [claim, condition]
    assert "earlier" not in recall.text


def test_a_clock_that_steps_back_does_not_rewrite_the_past(open_memory, clock):
    memory = open_memory()
    first = memory.write("Ten seats.")
    clock.advance(-DAY)
    memory.revise(first.ref, "Twelve seats.")
    assert ordered(memory.search("seats", as_of=MONDAY - HOUR)) == []
    assert ordered(memory.search("seats", as_of=MONDAY)) == ["Twelve seats."]


def test_changing_an_old_revision_conflicts_and_names_the_latest(memory):
    old = memory.write("one")
    new = memory.revise(old.ref, "two")
    with pytest.raises(am.RevisionConflict, match=new.ref):
        memory.revise(old.ref, "three")
    with pytest.raises(am.RevisionConflict, match=new.ref):
        memory.retire(old.ref)


def test_of_several_threads_revising_one_ref_exactly_one_commits(memory):
    ref, start = memory.write("original").ref, Barrier(8)

    def revise(number):
        start.wait()
        return memory.revise(ref, f"writer {number}")

    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(revise, number) for number in range(8)]
    [winner] = [attempt.result() for attempt in attempts if attempt.exception() is None]
    assert sum(isinstance(attempt.exception(), am.RevisionConflict) for attempt in attempts) == 7
    assert memory.revisions(ref)[1:] == [winner]


def test_of_several_processes_revising_one_ref_exactly_one_commits(shared):
    code = """
        memory = am.open(sys.argv[1], embedder=None)
        input("ready\\n")
        for ref in sys.argv[2:]:
            try:
                print(memory.revise(ref, "revised").ref)
            except am.RevisionConflict as error:
                print(error.code)
    """
    with am.open(shared, embedder=None) as memory, ExitStack() as stack:
        refs = [memory.write("original").ref for _ in range(10)]
        printed = race([stack.enter_context(warm.python(code, shared, *refs)) for _ in range(3)])
        for ref, *results in zip(refs, *map(str.split, printed), strict=True):
            _, winner = memory.revisions(ref)
            assert sorted(results) == sorted([winner.ref, "REVISION_CONFLICT", "REVISION_CONFLICT"])


def test_a_revision_keeps_what_it_does_not_mention(memory):
    condition = memory.write("Ask an admin.")
    old = memory.write("Guests may come.", links=required(condition), **DETAILS)
    new = memory.revise(old.ref, "Guests may stay.")
    assert new == memory.inspect(new.ref).atom == replace(old, ref=new.ref, text="Guests may stay.")
    assert ordered(memory.read("guests", depth=0)) == ["Guests may stay.", "Ask an admin."]


@pytest.mark.parametrize(
    ("name", "given", "shown"),
    [
        ("links", {}, ()),
        ("links", [], ()),
        ("metadata", {}, {}),
        ("metadata", {"new": None}, {"new": None}),
        ("author", "", None),
        ("author", "Bo", "Bo"),
        ("thread", "t2", "t2"),
        ("time", MONDAY, MONDAY),
    ],
)
def test_a_revision_replaces_or_clears_only_what_it_mentions(memory, name, given, shown):
    old = memory.write("Guests may come.", links=required(memory.write("Ask an admin.")), **DETAILS)
    new = memory.revise(old.ref, old.text, **{name: given})
    assert memory.inspect(new.ref).atom == replace(old, ref=new.ref, **{name: shown})


def test_a_revision_carries_a_dead_link_and_the_claim_stays_out(memory):
    condition = memory.write("Ask an admin.")
    claim = memory.write("Guests may come.", links=required(condition))
    memory.retire(condition.ref)
    assert [link.role for link in memory.revise(claim.ref, "Guests may stay.").links] == ["condition"]
    assert memory.read("guests").text == ""


def test_a_link_whose_target_is_gone_tells_nothing_about_it(memory):
    secret = memory.write("secret")
    note = memory.write("note", links=[("see", secret.ref), ("saw", am.Link(secret.ref, at="observed"))])
    memory.purge(secret.ref)
    for ref in (note.ref, memory.revise(note.ref, "note again").ref):
        seen = memory.inspect(ref)
        assert [(link.ref, link.available) for link in seen.atom.links] == [(None, False)] * 2
        assert seen.neighbors == []


def test_retiring_hides_an_atom_and_erases_nothing(memory):
    atom = memory.write("The old door code.", **DETAILS)
    memory.write("A note about the door.", links={"about": atom.ref})
    retired = memory.retire(atom.ref)
    assert retired == replace(atom, ref=retired.ref, state="retired")
    assert memory.revisions(atom.ref) == [atom, retired]
    for result in (memory.search("door"), memory.read("door", pinned=am.Where(author="Ann")), memory.list()):
        assert ordered(result) == ["A note about the door."]
    assert memory.list(state="retired").items == [retired]


def test_a_revision_brings_a_retired_atom_back(memory):
    atom = memory.write("The door code.")
    retired = memory.retire(atom.ref)
    with pytest.raises(am.RevisionConflict):
        memory.revise(atom.ref, "The new door code.")
    back = memory.revise(retired.ref, "The new door code.")
    assert memory.search("door").items == [back]


@pytest.mark.parametrize("error", [3650 * DAY, 5 * DAY, -3650 * DAY], ids=["years ahead", "days ahead", "years behind"])
@pytest.mark.parametrize("later_commits", [1, 3])
def test_one_commit_under_a_wrong_clock_neither_hides_nor_shows_others(open_memory, clock, error, later_commits):
    memory = open_memory()
    price = memory.write("Price 0.")
    clock.advance(DAY)
    price = memory.revise(price.ref, "Price 1.")
    clock.advance(error)
    memory.write("Written under a wrong clock.")
    clock.advance(-error)
    for day in range(2, 2 + later_commits):
        clock.advance(DAY)
        price = memory.revise(price.ref, f"Price {day}.")
    for _ in ("at once", "a month on"):
        for day in range(2 + later_commits):
            assert ordered(memory.search("price", as_of=MONDAY + day * DAY)) == [f"Price {day}."]
        clock.advance(30 * DAY)


def test_a_write_with_an_id_is_refused_and_stores_nothing(memory):
    for call in (memory.write, lambda text, **more: memory.ingest_blob(text.encode(), "text/plain", **more)):
        with pytest.raises((am.InvalidInput, TypeError), match="id"):
            call("Hello.", id="note-1")
    assert memory.list().items == []
