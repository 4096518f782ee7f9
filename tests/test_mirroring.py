"""Documents and the MCP memory file, imported again after they have changed."""

import json
import os
from datetime import UTC, datetime

import pytest
from helpers import ordered
from saving import counts, texts, zipped

import atom_memory as am
from atom_memory.importers import import_history

CODE, NUTS, INTRO, REVIEW = "Door code 4417.", "Nut allergy.", "Some words first.", "The review is on Tuesday."


@pytest.fixture(params=["", " Filler goes here." * 22], ids=["short", "long"])
def notes(request, memory, save):
    """Imports a document of these paragraphs, and returns those that the memory then has."""

    def import_(*paragraphs, heading="House"):
        import_history(
            memory, save("notes.md", f"# {heading}\n\n" + "\n\n".join(p + request.param for p in paragraphs))
        )
        return sorted(text.partition("\n")[2].removesuffix(request.param) for text in texts(memory))

    return import_


def target_of(memory, correction):
    return memory.inspect(memory.get(correction.ref).items[0].links[0].ref, limit=0).atom


def test_removing_a_purged_paragraph_from_the_file_loses_no_other(memory, notes):
    notes(CODE, NUTS)
    memory.purge(am.Where(text="4417"))
    assert notes(NUTS) == [NUTS]
    assert notes(INTRO, NUTS) == [NUTS, INTRO]


def test_a_purged_paragraph_stays_away_wherever_it_moves(memory, notes):
    notes(CODE, NUTS)
    memory.purge(am.Where(text="4417"))
    assert notes(INTRO, CODE, NUTS) == [NUTS, INTRO]
    assert notes(NUTS, INTRO, CODE, heading="Flat") == [NUTS, INTRO]


def test_a_purged_list_does_not_come_back_with_a_new_item(memory, save):
    import_history(memory, save("list.md", "# Keys\n- door 4417\n- bike 9"))
    memory.purge(am.Where(text="4417"))
    assert import_history(memory, save("list.md", "# Keys\n- door 4417\n- bike 9")).reasons == {"purged": 1}
    import_history(memory, save("list.md", "# Keys\n- shed 5\n- door 4417\n- bike 9"))
    assert texts(memory) == ["Keys\n- shed 5"]


def test_a_purge_takes_no_line_from_another_passage(memory, save):
    path = save("people.md", "# Aki\n- door 4417\n- no pets\n# Bo\n- tall\n- no pets")
    import_history(memory, path)
    memory.purge(am.Where(text="4417"))
    import_history(memory, save("people.md", path.read_text()))
    assert texts(memory) == ["Bo\n- tall\n- no pets"]


def test_a_correction_stays_with_its_paragraph_when_that_is_moved_or_reworded(memory, notes):
    notes(REVIEW, NUTS)
    correction = memory.correct(memory.search("review").items[0].ref, "It moved to Thursday.")
    for paragraphs in ([INTRO, REVIEW, NUTS], [NUTS, INTRO, "The next review is on Tuesday."]):
        notes(*paragraphs)
        target = target_of(memory, correction)
        assert (target.state, "review" in target.text) == ("active", True)


def test_a_retired_paragraph_stays_hidden_when_it_moves(memory, notes):
    notes(CODE, NUTS)
    memory.retire(memory.search("4417").items[0].ref)
    assert notes(INTRO, CODE, NUTS) == [NUTS, INTRO]


def test_a_list_stays_with_the_line_that_introduces_it_and_code_stays_whole(memory, save):
    blocks = ["Never do these:\n\n- deploy on Friday\n\n  or on Saturday", "```\none\n\ntwo\n```", "The end."]
    import_history(memory, save("rules.md", "\n\n".join(blocks)))
    assert texts(memory) == blocks


def test_observations_of_the_mcp_memory_file_are_known_by_their_text(memory, save):
    def observed(*observations):
        entity = {"type": "entity", "name": "Aki", "entityType": "person", "observations": observations}
        import_history(memory, save("memory.jsonl", json.dumps(entity) + "\n"))
        return sorted(text.removeprefix("Aki: ") for text in texts(memory) if text.startswith("Aki: "))

    observed("likes tea", CODE, NUTS)
    correction = memory.correct(memory.search("allergy", depth=0).items[0].ref, "Only cashews.")
    memory.purge(am.Where(text="4417"))
    assert observed(CODE, NUTS) == [NUTS]
    assert observed("likes milk", NUTS) == [NUTS, "likes milk"]
    assert target_of(memory, correction).text == f"Aki: {NUTS}"


def test_a_file_that_the_first_release_imported_keeps_its_passages_and_its_purges(memory, save):
    """That release packed paragraphs into numbered chunks, and a purge blocked the number."""
    path = save("old.md", f"# A\n{REVIEW}\n\n{NUTS}\n# B\n{CODE}\n\nBike code 9.\n")
    thread, then = path.resolve().as_posix(), datetime(2020, 1, 1, tzinfo=UTC)
    packed = f"A\n{REVIEW}\n\n{NUTS}"
    memory.ingest([am.Message(packed, "A#1", edited_at=then, thread=thread, metadata={"mirrored": True})])
    memory.purge(am.Where(thread=thread, message_id="B#1"))
    assert counts(import_history(memory, path)) == (0, 0, 1, 0)
    import_history(memory, save("old.md", f"# A\n{INTRO}\n\n{REVIEW}\n\n{NUTS}\n# B\nShed.\n# C\n{CODE}\n"))
    assert texts(memory) == [packed, f"A\n{INTRO}", "B\nShed."]


def test_importing_a_folder_leaves_the_zip_in_it_alone_until_that_is_deleted(memory, save, tmp_path):
    save("notes/loose.md", "Loose.")
    archive = zipped(tmp_path / "notes/old.zip", {"a.md": "First.", "b.md": "Second."})
    import_history(memory, archive)
    assert import_history(memory, tmp_path / "notes").retired == 0
    assert import_history(memory, zipped(archive, {"a.md": "First."})).retired == 1
    archive.unlink()
    import_history(memory, tmp_path / "notes")
    assert ordered(memory.list()) == ["Loose."]


def test_a_blank_path_is_not_the_current_folder(memory):
    with pytest.raises(am.InvalidInput, match="blank"):
        import_history(memory, "")


def as_first_released(memory, path, chunks):
    """Stores chunks as the first release did, and purges those that are None."""
    thread, then = path.resolve().as_posix(), datetime.fromtimestamp(path.stat().st_ctime + 1, UTC)
    for id, text in chunks.items():
        if text is None:
            memory.purge(am.Where(thread=thread, message_id=id))
        else:
            memory.ingest([am.Message(text, id, edited_at=then, thread=thread, metadata={"mirrored": True})])
    os.utime(path, (then.timestamp(),) * 2)
    return memory.list().items


@pytest.mark.parametrize("purged", [None, "A#1", "A#2"])
def test_a_list_that_the_first_release_cut_from_its_introduction_stays_as_it_was(memory, save, purged):
    first, second = "Filler goes here. " * 33 + "\n\nThe codes are:", f"- {CODE}\n- Bike code 9.\n- Shed code 5."
    path = save("old.md", f"# A\n{first}\n\n{second}\n")
    before = as_first_released(
        memory, path, {id: None if id == purged else f"A\n{text}" for id, text in {"A#1": first, "A#2": second}.items()}
    )
    for _ in range(2):
        import_history(memory, path)
        assert memory.list().items == before


def test_a_chunk_of_the_first_release_keeps_its_paragraphs_and_corrections_when_they_are_edited(memory, save):
    paragraphs = [REVIEW, NUTS, CODE, "The bike is green.", "Bins go out on Monday."]
    text = "\n\n".join(paragraphs)
    [chunk] = as_first_released(memory, save("old.md", f"# A\n{text}"), {"A#1": f"A\n{text}"})
    correction = memory.correct(chunk.ref, "It moved to Thursday.")
    edited = "# B\n" + "\n\n".join([*reversed(paragraphs), INTRO]).replace("is green", "is green now")
    path = save("old.md", edited)
    os.utime(path, (path.stat().st_ctime + 5,) * 2)
    assert counts(import_history(memory, path)) == (1, 1, 0, 0)
    assert target_of(memory, correction).text == "B\n" + text.replace("is green", "is green now")
    assert counts(import_history(memory, path)) == (0, 0, 2, 0)


def test_a_chunk_of_the_first_release_that_was_revised_by_hand_stays_revised(memory, save):
    path = save("old.md", f"# A\n{REVIEW}\n\n{NUTS}")
    [chunk] = as_first_released(memory, path, {"A#1": f"A\n{REVIEW}\n\n{NUTS}"})
    memory.revise(chunk.ref, "Nothing is planned.")
    import_history(memory, path)
    assert texts(memory) == ["Nothing is planned."]


def test_a_retired_paragraph_stays_hidden_under_a_new_heading(memory, notes):
    notes(CODE, NUTS)
    memory.retire(memory.search("4417").items[0].ref)
    assert notes(CODE, NUTS, heading="Flat") == [NUTS]


def test_a_purged_observation_that_took_several_passages_stays_away(memory, save):
    entity = {"type": "entity", "name": "Aki", "entityType": "person", "observations": [CODE + " And more." * 200]}
    import_history(memory, path := save("memory.jsonl", json.dumps(entity) + "\n"))
    memory.purge(am.Where(text="4417"))
    assert import_history(memory, path).reasons == {"purged": 1}
    assert texts(memory) == ["Aki (person)"]


def test_a_deleted_paragraph_goes_even_if_a_purged_one_resembles_it(memory, notes):
    notes("The door code is 4417.", "The door code is 1234.", NUTS)
    memory.purge(am.Where(text="4417"))
    assert notes("The door code is 4417.", NUTS) == [NUTS]
