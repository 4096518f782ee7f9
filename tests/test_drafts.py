import pytest
import warm
from team import refs, team_fixture, texts  # noqa: F401

import atom_memory as am


class Abandoned(Exception):
    pass


def test_a_draft_sees_its_own_changes_and_nobody_else_does(memory):
    kept, dropped = memory.write("The kettle is blue."), memory.write("The kettle leaks.")
    with memory.edit() as draft:
        new = draft.write("The kettle whistles.", links={"about": kept.ref})
        draft.revise(kept.ref, "The kettle is red.")
        draft.retire(dropped.ref)

        assert texts(draft.search("kettle")) == {"The kettle whistles.", "The kettle is red."}
        assert texts(draft.inspect(new.ref)) == {"The kettle is red."}
        assert texts(draft.inspect(kept.ref)) == {"The kettle whistles."}
        assert texts(memory.search("kettle")) == {"The kettle is blue.", "The kettle leaks."}
        assert memory.search("whistles").items == []
        with pytest.raises(am.NotFound):
            memory.inspect(new.ref)
        with memory.edit() as other, pytest.raises(am.NotFound):
            other.inspect(new.ref)
    assert texts(memory.search("kettle")) == {"The kettle whistles.", "The kettle is red."}


def test_an_exception_discards_the_draft_and_its_refs_never_name_later_text(memory):
    note = memory.write("Lunch is at noon.")
    with pytest.raises(Abandoned), memory.edit() as draft:
        given = [draft.write("Lunch is cancelled."), draft.revise(note.ref, "Lunch is at one.")]
        draft.search("lunch")
        raise Abandoned
    assert texts(memory.search("lunch")) == {"Lunch is at noon."}

    memory.write("Dinner is at six.")
    memory.revise(note.ref, "Lunch is at two.")
    assert memory.search("cancelled").items == []
    for ref in refs(given):
        with pytest.raises(am.NotFound):
            memory.inspect(ref)


def test_refs_from_a_draft_work_as_they_are_after_others_wrote_in_between(memory):
    note = memory.write("Version one.")
    with memory.edit() as draft:
        new = draft.write("A fresh page.")
        memory.write("Someone else's page.")
        linking = draft.write("A pointer.", links={"to": am.Link(new.ref, at="observed")}, sources=[new.ref])
        revised = draft.revise(note.ref, "Version two.")
        memory.write("Yet another page.")

    assert memory.get(refs([new, linking, revised])).items == [new, linking, revised]
    assert list(draft.outcome.changes.values()) == [new, linking, revised]
    assert memory.revise(revised.ref, "Version three.").text == "Version three."


def test_a_draft_holds_no_lock_against_another_process(shared):
    script = "am.open(sys.argv[1], embedder=None).write('An outside memo.')"
    with am.open(shared, embedder=None) as memory, memory.edit() as draft:
        draft.write("An inside memo.")
        draft.search("memo")
        warm.run(script, shared)
        assert texts(draft.search("memo")) == {"An inside memo.", "An outside memo."}


def test_a_draft_changes_each_atom_at_most_once_and_goes_on_after_a_refusal(memory):
    note = memory.write("First.")
    with memory.edit() as draft:
        revised, new = draft.revise(note.ref, "Second."), draft.write("Another.")
        for ref in refs([note, revised, new]):
            with pytest.raises(am.InvalidInput, match="at most once"):
                draft.revise(ref, "Third.")
            with pytest.raises(am.InvalidInput, match="at most once"):
                draft.retire(ref)
    assert texts(memory.list()) == {"Second.", "Another."}


def test_a_draft_that_loses_a_race_stores_nothing(memory):
    note = memory.write("Original.")
    with pytest.raises(am.RevisionConflict), memory.edit() as draft:
        draft.write("A companion.")
        draft.revise(note.ref, "Mine.")
        memory.revise(note.ref, "Theirs.")
    assert texts(memory.list()) == {"Theirs."}


def test_a_draft_cannot_be_used_after_its_block(memory):
    with memory.edit() as draft:
        pass
    with pytest.raises(am.InvalidInput, match="ended"):
        draft.write("Too late.")


def test_an_agents_draft_needs_a_token_or_a_read(team):
    with team.agent.edit() as draft, pytest.raises(am.AccessDenied):
        draft.write("Out of thin air.")


def test_a_drafts_own_reads_join_the_token_that_it_is_given(team):
    given, searched = team.human.write("Tea is at four."), team.human.write("Biscuits are free.")
    with team.agent.edit() as draft:
        before = draft.write("There is tea.", input=team.saw(given))
        draft.search("biscuits")
        both = draft.write("There is a snack break.", input=team.saw(given), sources=[searched.ref])
        reads_alone = draft.write("Snacks cost nothing.")

    assert team.human.purge(given.ref, dry_run=True).erased == refs([given, before, both])
    team.human.revise(searched.ref, "Biscuits cost a coin.")
    assert team.states(before, both, reads_alone) == ["active", "stale", "stale"]


def test_what_a_human_reads_in_a_draft_is_no_input(team):
    note = team.human.write("Tea is at four.")
    with team.human.edit() as draft:
        draft.inspect(note.ref)
        draft.write("Bring a mug.")
    assert team.human.purge(note.ref).erased == [note.ref]


def test_an_agents_draft_is_refused_when_what_it_read_has_changed(team):
    note = team.human.write("Tea is at four.")
    with pytest.raises(am.RevisionConflict), team.agent.edit() as draft:
        draft.search("tea")
        draft.write("An afternoon break.")
        team.human.revise(note.ref, "Tea is at ten.")
    assert texts(team.human.list()) == {"Tea is at ten."}


def test_an_atom_that_a_draft_wrote_and_then_read_is_an_input_like_any_other(team):
    source = team.human.write("Tea is at four.")
    with team.agent.edit() as draft:
        first = draft.write("Ann may dislike coffee.", input=team.saw(source))
        draft.inspect(first.ref, limit=0)
        team.human.write("An unrelated note that shifts the draft's place in the log.")
        second = draft.write("Never offer Ann an espresso.")
        citing = draft.write("Buy no beans.", sources=[first.ref])

    assert team.states(first, second, citing) == ["active"] * 3
    assert team.human.purge(first.ref, dry_run=True).erased == refs([first, second, citing])
    team.human.revise(first.ref, "Ann loves coffee.")
    assert team.states(second, citing) == ["stale", "stale"]


def test_a_drafts_receipt_leads_to_its_atom_after_the_commit_and_nowhere_after_a_discard(team):
    writer = team.join("bot")
    with writer.edit() as draft:
        secret = draft.write("The safe opens with 4417.")
        committed = draft.inspect(secret.ref, limit=0).receipt
    with pytest.raises(Abandoned), writer.edit() as draft:
        discarded = draft.inspect(draft.write("Never stored.").ref, limit=0).receipt
        raise Abandoned

    hint = team.agent.write("The code starts with 44.", input=team.agent.observe(committed))
    assert team.human.purge(secret.ref).erased == refs([secret, hint])
    with pytest.raises(am.NotFound):
        team.agent.write("An echo of it.", input=team.agent.observe(discarded))


def test_text_from_one_policys_draft_cannot_be_stored_in_another(team):
    with team.join("bot", "private").edit() as draft:
        receipt = draft.inspect(draft.write("A private thought.").ref, limit=0).receipt
        with pytest.raises(am.NotFound):
            team.agent.write("A thought.", input=team.agent.observe(receipt))
