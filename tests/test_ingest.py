"""`ingest`: importing messages, again and again."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers import HOUR, MONDAY, WordEmbedder, ordered, tries
from hypothesis import given, settings
from hypothesis import strategies as st

import atom_memory as am

LONG = " ".join(f"Sentence number {n} of a long report." for n in range(100))


def message(text, edited=None, **fields):
    edited_at = None if edited is None else MONDAY + edited * HOUR
    return am.Message(text, **{"id": "1", "thread": "general", "edited_at": edited_at, **fields})


def ingest(memory, *messages):
    """The counts that are not zero."""
    report = memory.ingest(messages)
    counts = {name: getattr(report, name) for name in ("added", "revised", "unchanged", "skipped", "retired")}
    return {name: count for name, count in counts.items() if count}


def test_a_message_becomes_a_source_atom_with_its_details(memory):
    details = {"author": "Ann", "author_id": "u1", "time": MONDAY, "thread_name": "General", "metadata": {"pin": True}}
    assert ingest(memory, message("Hello.", **details)) == {"added": 1}
    [atom] = memory.search("hello").items
    assert (atom.text, atom.origin, atom.thread, atom.message_id) == ("Hello.", "source", "general", "1")
    assert {name: getattr(atom, name) for name in details} == details


def test_a_message_is_identified_by_thread_and_id(memory):
    identities = [("a", "1"), ("a", "2"), ("b", "1"), (None, "1"), ("a1", "2"), ("a", "12"), ("a", "01")]
    messages = [message("Same text.", thread=thread, id=id) for thread, id in identities]
    assert ingest(memory, *messages) == {"added": 7}
    assert ingest(memory, *messages) == {"unchanged": 7}
    assert memory.status()[0].revisions == 7


def test_a_message_without_an_id_is_always_new(memory):
    nameless = message("Hello.", id=None)
    assert ingest(memory, nameless, nameless) == {"added": 2}
    assert ingest(memory, nameless) == {"added": 1}


def test_other_text_is_a_revision_that_keeps_the_details(memory):
    ingest(memory, message("At noon.", author="Ann", time=MONDAY))
    [old] = memory.list().items
    assert ingest(memory, message("At one.")) == {"revised": 1}
    [new] = memory.list().items
    assert memory.revisions(old.ref) == [old, replace(old, ref=new.ref, text="At one.")]


@pytest.mark.parametrize(
    ("history", "outcome", "text"),
    [
        ([("a", None), ("b", None), ("a", None)], "unchanged", "b"),
        ([("a", None), ("b", 1), ("a", None)], "unchanged", "b"),
        ([("a", 1), ("b", 2), ("a", 1)], "unchanged", "b"),
        ([("a", 1), ("b", 1), ("a", 1)], "unchanged", "b"),
        ([("b", 2), ("a", 1)], "unchanged", "b"),
        ([("b", 2), ("a", None)], "unchanged", "b"),
        ([("a", None), ("a", 1)], "unchanged", "a"),
        ([("a", None), ("b", 1), ("a", 2)], "revised", "a"),
        ([("a", None), ("b", None), ("a", 1)], "revised", "a"),
    ],
)
@pytest.mark.parametrize("together", [False, True])
def test_only_a_newer_edit_brings_earlier_text_back(memory, history, outcome, text, together):
    *earlier, last = messages = [message(*version) for version in history]
    if together:
        assert ingest(memory, *messages)[outcome] >= 1
    else:
        ingest(memory, *earlier)
        assert ingest(memory, last) == {outcome: 1}
    assert ordered(memory.list()) == [text]


@pytest.mark.parametrize("edited", [None, 1])
def test_an_old_export_undoes_no_revision_made_by_hand(memory, edited):
    ingest(memory, message("At nono.", edited))
    memory.revise(memory.list().items[0].ref, "At noon.", idempotency_key="typo")
    assert ingest(memory, message("At nono.", edited)) == {"unchanged": 1}
    assert ordered(memory.list()) == ["At noon."]


@pytest.mark.parametrize("together", [False, True])
def test_an_old_export_undoes_no_revision_even_if_its_edit_changed_no_text(memory, together):
    versions = [message("At nono."), message("At nono.", 1)]
    for export in [versions] if together else zip(versions):
        ingest(memory, *export)
    assert memory.status()[0].revisions == 1
    memory.revise(memory.list().items[0].ref, "At noon.")
    assert ingest(memory, message("At nono.", 1)) == {"unchanged": 1}
    assert ordered(memory.list()) == ["At noon."]


def test_a_correction_outlasts_reimports_and_edits(memory):
    ingest(memory, message("Lunch at noon."))
    memory.correct(memory.list().items[0].ref, "It moved.")
    ingest(memory, message("Lunch at noon."), message("Lunch at noon!", 1))
    assert ordered(memory.read("lunch", depth=0)) == ["Lunch at noon!", "It moved."]


def test_retired_and_empty_messages_are_skipped(memory):
    ingest(memory, message("Hello."))
    memory.retire(memory.list().items[0].ref)
    report = memory.ingest([message("Hello."), message("Edited.", 1), message("", id="2"), message(" \n", id="3")])
    assert (report.skipped, report.reasons) == (4, {"retired": 2, "empty": 2})
    assert memory.list().items == []


def test_a_long_message_becomes_passages_that_share_its_id(memory):
    assert ingest(memory, message(LONG, author="Ann")) == {"added": 1}
    passages = memory.list().items
    assert len(passages) > 2 and "".join(passage.text for passage in passages) == LONG
    assert {(passage.message_id, passage.author) for passage in passages} == {("1", "Ann")}
    assert "number 77 " in ordered(memory.search("77"))[0]
    assert ingest(memory, message(LONG)) == {"unchanged": 1}


def test_a_shorter_edit_retires_the_surplus_and_a_longer_one_revives_it(memory):
    ingest(memory, message(LONG, author="Ann", time=MONDAY))
    count = len(memory.list().items)
    assert ingest(memory, message("Never mind.", 1)) == {"revised": 1}
    assert (ordered(memory.list()), memory.search("report").items) == (["Never mind."], [])
    assert len(memory.list(state="retired").items) == count - 1
    assert ingest(memory, message(LONG)) == {"unchanged": 1}
    assert ingest(memory, message(LONG * 2, 2)) == {"revised": 1}
    assert "".join(ordered(memory.list())) == LONG * 2
    assert {(passage.author, passage.time) for passage in memory.list().items} == {("Ann", MONDAY)}


@settings(max_examples=tries(40), deadline=None)
@given(st.lists(st.lists(st.sampled_from(["猫" * 500, "word " * 120, " " * 900, "\n\n", "x"])), min_size=1, max_size=4))
def test_after_any_edits_the_passages_join_to_the_last_text(versions):
    with am.open(embedder=None) as memory:
        for edited, pieces in enumerate(versions):
            text = "".join(pieces) + "."
            ingest(memory, message(text, edited))
            passages = ordered(memory.list())
            assert "".join(passages) == text and all(passage.strip() for passage in passages)


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_reply_links_to_the_message_of_its_own_thread(memory, newest_first):
    ingest(memory, message("Elsewhere.", thread="other"))
    messages = [message("Lunch?"), message("Yes.", id="2", reply_to="1"), message("Lost.", id="3", reply_to="9")]
    ingest(memory, *messages[:: -1 if newest_first else 1])
    atoms = {atom.text: atom for atom in memory.list().items}
    assert atoms["Yes."].links == (am.AtomLink("reply_to", atoms["Lunch?"].ref),)
    assert atoms["Lost."].links == ()


def test_a_bad_message_in_a_list_is_named_and_nothing_is_stored(memory):
    with pytest.raises(am.InvalidInput, match="Message 2"):
        memory.ingest([message("Fine."), message("Not\0fine.", id="2")])
    assert memory.list().items == []


def test_an_iterator_is_counted_across_its_commits(memory):
    report = memory.ingest(message("Hi.", id=str(n % 10_001)) for n in range(10_003))
    assert (report.added, report.unchanged) == (10_001, 2)


def test_threads_that_import_the_same_export_add_each_message_once(memory):
    export = [message(f"Message {n}.", id=str(n)) for n in range(50)]
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(memory.ingest, [export] * 4))
    assert sum(report.added for report in reports) == len(memory.list().items) == 50


@pytest.mark.parametrize("hide", ["retire", "supersede"])
@pytest.mark.parametrize("which", [0, 1, -1])
def test_deleting_or_editing_a_message_reaches_its_passages_after_one_was_hidden(memory, hide, which):
    ingest(memory, message(LONG), message(LONG, id="2"))
    hidden = [memory.list(am.Where(message_id=id)).items[which] for id in "12"]
    for passage in hidden:
        with memory.edit() as draft:
            draft.retire(passage.ref) if hide == "retire" else draft.supersede(passage.ref, draft.write("Gist.").ref)
    assert ingest(memory, message("", deleted=True)) == {"retired": 1}
    assert memory.list(am.Where(message_id="1")).items == []

    assert ingest(memory, message("A preface. " + LONG, 1, id="2")) == {"revised": 1}
    assert "".join(ordered(memory.list(am.Where(message_id="2")))) == "A preface. " + LONG.replace(hidden[1].text, "")
    assert ingest(memory, message("Never mind.", 2, id="2")) == {"revised": 1}
    assert ordered(memory.list(am.Where(message_id="2"))) == ["Never mind."]


def test_a_deletion_without_a_time_reaches_a_message_that_was_edited(memory):
    ingest(memory, message("At noon."), message("At one.", 1))
    assert ingest(memory, message("", deleted=True)) == {"retired": 1}
    assert memory.list().items == []


def test_a_deletion_reaches_a_passage_that_was_moved_to_another_thread(memory):
    ingest(memory, message(LONG))
    passage = memory.list().items[1]
    memory.revise(passage.ref, passage.text, thread="elsewhere")
    ingest(memory, message("", deleted=True))
    assert memory.list().items == []


def test_a_message_stays_away_when_its_former_id_was_purged(memory):
    memory.purge(am.Where(thread="general", message_id="old"))
    assert memory.ingest([message("Hello.", former_id="old")]).reasons == {"purged": 1}


def test_a_grant_that_may_not_read_cannot_confirm_a_guess(target):
    with am.MemoryHost(target, embedder=WordEmbedder()) as host:
        ingest(host.operate("p"), message("PIN 4417"))
        blind = host.connect(am.Grant("feed", [], ["p"], can_ingest_source=True), write_policy="p")
        for options in ({"dry_run": True}, {"embed": False}):
            right, wrong = (blind.ingest([message(guess)], **options) for guess in ("PIN 4417", "PIN 4416"))
            assert right == wrong and right.added == 1
        assert ordered(host.operate("p").list()) == ["PIN 4416"]


def test_a_passage_that_was_moved_to_a_thread_is_not_taken_for_that_threads_message(memory):
    ingest(memory, message(LONG))
    passage = memory.list().items[1]
    memory.revise(passage.ref, passage.text, thread="elsewhere")
    assert ingest(memory, message("Hello.", thread="elsewhere")) == {"added": 1}


def test_the_last_line_of_a_shortened_mirrored_message_stays_purged(memory):
    long, short = (message(text, metadata={"mirrored": True}) for text in (LONG, "First.\nThe secret is 42"))
    ingest(memory, long, short)
    memory.purge(am.Where(text="secret"))
    assert memory.ingest([short]).reasons == {"purged": 1}
