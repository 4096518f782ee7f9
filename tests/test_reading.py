"""`read`: what goes into a context together."""

from datetime import timedelta

import pytest
from helpers import DAY, HOUR, MONDAY, ordered, tries, write_all
from hypothesis import given, settings
from hypothesis import strategies as st
from team import required

import atom_memory as am

TOKENIZERS = {
    "default": am.estimate_tokens,
    "characters": len,
    "words": lambda text: len(text.split()),
    "framed": lambda text: len(text) // 4 + 7,
    "dearer when joined": lambda text: len(text) + text.count("\n") ** 2,
}
# Like real ones, these charge for a line about the same wherever it stands.
EVEN = st.sampled_from(["default", "characters", "words", "framed"])


@pytest.mark.parametrize(
    "narrowing", [{}, {"depth": 0}, {"where": am.Where(thread="faq")}, {"exclude": am.Where(thread="rules")}]
)
def test_a_claim_comes_with_its_whole_condition_and_its_correction(memory, narrowing):
    condition = memory.write("An admin must approve. " * 30 + "Always.", thread="rules")
    claim = memory.write("Guests may come.", thread="faq", links=required(condition))
    correction = memory.correct(claim.ref, "Not on Sundays.", thread="rules")
    recall = memory.read("guests", **narrowing)
    assert recall.items == [claim, condition, correction]
    assert condition.text in recall.text and correction.text in recall.text


def test_requirements_are_followed_to_any_depth_and_through_cycles(memory):
    ring = [
        am.Create(f"step{n}", id=str(n), links={"needs": am.Local(str((n + 1) % 1200), required=True)})
        for n in range(1200)
    ]
    memory.write_batch(ring)
    assert len(memory.read("step7", depth=0, tokens=100_000).items) == 1200


def test_a_plain_link_is_no_requirement_and_neither_is_a_required_one_backwards(memory):
    condition, aside = write_all(memory, ["Ask an admin.", "An aside."])
    memory.write("Guests may come.", links={**required(condition), "see": aside.ref})
    assert ordered(memory.read("guests", depth=0)) == ["Guests may come.", "Ask an admin."]
    assert ordered(memory.read("admin", depth=0)) == ["Ask an admin."]


@pytest.mark.parametrize(("at", "text"), [("logical", "Ask Bo."), ("observed", "(earlier version) Ask Ann.")])
def test_a_revised_condition_is_shown_as_its_link_asks(memory, at, text):
    condition = memory.write("Ask Ann.")
    memory.write("Guests may come.", links=required(condition, at=at))
    memory.revise(condition.ref, "Ask Bo.")
    assert memory.read("guests", depth=0).text.endswith(f"\n[2] {text}")


def test_a_correction_accompanies_every_atom_it_names_until_it_is_retired(memory):
    lunch, dinner = write_all(memory, ["Lunch is at noon.", "Dinner is at six."])
    correction = memory.correct([lunch.ref, dinner.ref], "An hour later.")
    assert [memory.revisions(atom.ref) for atom in (lunch, dinner)] == [[lunch], [dinner]]
    lunch = memory.revise(lunch.ref, "Lunch is at twelve.")
    correction = memory.revise(correction.ref, "Two hours later.", links={})
    assert memory.read("lunch", depth=0).refs == [lunch.ref, correction.ref]
    assert memory.read("dinner", depth=0).refs == [dinner.ref, correction.ref]
    memory.retire(correction.ref)
    assert memory.read("lunch").refs == [lunch.ref]


def test_a_condition_brings_its_correction_and_a_correction_brings_its_own(memory):
    condition = memory.write("Ask Ann.")
    memory.write("Guests may come.", links=required(condition))
    memory.correct(memory.correct(condition.ref, "Bo decides.").ref, "Cy decides.")
    assert ordered(memory.read("guests", depth=0)) == ["Guests may come.", "Ask Ann.", "Bo decides.", "Cy decides."]


@pytest.mark.parametrize("tokenizer", TOKENIZERS.values(), ids=TOKENIZERS)
def test_a_claim_that_does_not_fit_with_all_it_requires_is_left_out_with_its_cost(open_memory, tokenizer):
    memory = open_memory(tokenizer=tokenizer)
    deepest = memory.write("Admins are listed in the handbook.")
    claim = memory.write("Guests may come.", links=required(memory.write("Ask first.", links=required(deepest))))
    cost = memory.read("guests", depth=0).token_count
    short = memory.read("guests", depth=0, tokens=cost - 1)
    assert (short.text, short.items, short.omitted) == ("", [], [am.Omitted(claim.ref, "budget", cost)])
    exact = memory.read("guests", depth=0, tokens=cost)
    assert (len(exact.items), exact.token_count, exact.omitted) == (3, cost, [])


@pytest.mark.parametrize("at", ["logical", "observed"])
def test_a_claim_is_left_out_when_a_condition_behind_it_is_retired(memory, at):
    deepest = memory.write("See the handbook.")
    claim = memory.write("Guests may come.", links=required(memory.write("Ask.", links=required(deepest, at=at))))
    memory.retire(deepest.ref)
    recall = memory.read("guests", depth=0)
    assert (recall.text, recall.omitted) == ("", [am.Omitted(claim.ref, "condition")])


def test_a_shared_condition_is_printed_once(memory):
    write_all(memory, ["Guests may come.", "Guests may stay."], links=required(memory.write("Ask an admin.")))
    text = memory.read("guests").text
    assert (text.count("Ask an admin."), text.count("(condition #2)")) == (1, 2)


@pytest.mark.parametrize("oversized", [1, 30])
def test_oversized_first_hits_do_not_crowd_out_smaller_ones(memory, oversized):
    large = write_all(memory, ["Backup restore. " * 300] * oversized)
    small = write_all(memory, ["The backup is nightly.", "The backup is encrypted."])
    assert memory.search("backup restore").items[0] in large
    recall = memory.read("backup restore", tokens=60)
    assert recall.items == small
    assert recall.omitted[0].reason == "budget" and recall.omitted[0].tokens > 60


def test_claims_with_an_oversized_condition_do_not_crowd_out_another_of_their_size(memory):
    free = memory.write("The backup is nightly.")
    write_all(memory, ["Backup restore is easy."] * 30, links=required(memory.write("Small print. " * 300)))
    assert memory.read("backup restore", tokens=60).items == [free]


def test_pinned_atoms_are_packed_first_matching_or_not_with_their_conditions(open_memory):
    memory = open_memory(tokenizer=len)
    memory.write("Answer in French.", thread="profile", links=required(memory.write("Unless asked otherwise.")))
    memory.write("Guests may come.")
    pinned = am.Where(thread="profile")
    alone = memory.read("unmatched", pinned=pinned)
    assert ordered(alone) == ["Answer in French.", "Unless asked otherwise."]
    assert memory.read("guests", pinned=pinned, tokens=alone.token_count).text == alone.text
    assert len(memory.read("guests", pinned=pinned).items) == 3


@pytest.mark.parametrize(("query", "tokens"), [("unmatched", 100), ("guests", 0)])
def test_no_match_or_no_budget_gives_an_empty_context(memory, query, tokens):
    memory.write("Guests may come.")
    recall = memory.read(query, tokens=tokens)
    assert (recall.text, recall.items, recall.refs, recall.token_count) == ("", [], [], 0)


@pytest.mark.parametrize("side", ["context", "observations"])
@pytest.mark.parametrize("vectors", [False, True])
def test_no_amount_of_side_text_drowns_the_query(open_memory, embedder, side, vectors):
    memory = open_memory(embedder=embedder if vectors else None)
    wanted = memory.write("The wifi password is on the fridge.")
    write_all(memory, [f"The deploy pipeline failed at build {n}." for n in range(30)])
    noise = [f"deploy pipeline failed build {n}" for n in range(2000)]
    recall = memory.read("wifi password", tokens=30, **{side: noise if side == "observations" else " ".join(noise)})
    assert recall.items == [wanted]


@pytest.mark.parametrize("side", ["context", "thought", "observations"])
def test_side_text_decides_between_equal_matches(memory, side):
    write_all(memory, ["The office password is red.", "The cottage password is tan."])
    for place in ("office", "cottage"):
        recall = memory.read("password", **{side: f"We are at the {place}."})
        assert place in max(recall.items, key=lambda atom: atom.score).text


NOTES = st.lists(
    st.fixed_dictionaries(
        {
            "text": st.text("ab 猫7\n[#", max_size=40).map("topic {}".format),
            "author": st.sampled_from([None, "Ann", "田中"]),
            "thread": st.sampled_from([None, "t", "a thread with a long name"]),
            "time": st.integers(0, 5).map(lambda n: MONDAY + n * timedelta(hours=9)),
            "links": st.lists(st.tuples(st.integers(0, 11), st.booleans()), max_size=2),
        }
    ),
    min_size=1,
    max_size=12,
)


def write_notes(memory, notes):
    changes = []
    for place, note in enumerate(notes):
        links = [("needs" if must else "see", am.Local(str(n % len(notes)), must)) for n, must in note["links"]]
        changes.append(am.Create(**{**note, "links": links, "id": str(place)}))
    memory.write_batch(changes)


@settings(max_examples=tries(100), deadline=None)
@given(NOTES, st.sampled_from(list(TOKENIZERS)), st.floats(0, 1))
def test_the_budget_is_never_exceeded_and_no_claim_loses_its_condition(notes, name, share):
    with am.open(embedder=None, tokenizer=TOKENIZERS[name]) as memory:
        write_notes(memory, notes)
        tokens = int(share * memory.read("topic", tokens=100_000).token_count)
        recall = memory.read("topic", tokens=tokens)
    assert recall.token_count == (TOKENIZERS[name](recall.text) if recall.items else 0) <= tokens
    assert {link.ref for atom in recall.items for link in atom.links if link.required} <= set(recall.refs)
    assert not {omitted.ref for omitted in recall.omitted} & set(recall.refs)


@settings(max_examples=tries(100), deadline=None)
@given(NOTES, st.sampled_from(list(TOKENIZERS)), st.integers(0, 11))
def test_the_best_match_is_included_when_it_fits_exactly(notes, name, place):
    notes[place % len(notes)]["text"] += " needle"
    with am.open(embedder=None, tokenizer=TOKENIZERS[name]) as memory:
        write_notes(memory, notes)
        alone = memory.read("needle", depth=0, tokens=100_000)
        crowded = memory.read("needle topic", depth=0, tokens=alone.token_count)
    assert alone.items and set(alone.refs) <= set(crowded.refs)


@settings(max_examples=tries(100), deadline=None)
@given(NOTES, EVEN)
def test_the_last_unit_is_included_when_it_fits_exactly(notes, name):
    notes[0]["text"] += " needle"
    notes[-1]["metadata"] = {"pinned": True}
    asking = {"depth": 0, "pinned": am.Where(metadata={"pinned": True})}
    with am.open(embedder=None, tokenizer=TOKENIZERS[name]) as memory:
        write_notes(memory, notes)
        whole = memory.read("needle", tokens=100_000, **asking)
        assert memory.read("needle", tokens=whole.token_count, **asking).text == whole.text


@settings(max_examples=tries(60), deadline=None)
@given(st.integers(1, 30), st.integers(1, 30), EVEN, st.booleans())
def test_a_budget_for_so_many_equal_notes_holds_that_many(count, more, name, dated):
    notes = [am.Message("A note.", time=MONDAY + HOUR if dated else None, thread="t")]
    with am.open(embedder=None, tokenizer=TOKENIZERS[name]) as memory:
        memory.ingest(notes * count)
        whole = memory.read("note", tokens=100_000)
        memory.ingest(notes * more)
        assert memory.read("note", tokens=whole.token_count).text == whole.text


def test_a_claim_fits_when_its_condition_gives_up_a_heading_for_it(open_memory):
    memory = open_memory(tokenizer=len)
    condition = memory.write("Ask an admin.", thread="a thread with a long name", time=MONDAY - DAY)
    memory.write("Guests may come.", links=required(condition))
    asking = {"depth": 0, "pinned": am.Where(text="admin")}
    whole = memory.read("guests", **asking)
    assert memory.read("guests", tokens=whole.token_count, **asking).text == whole.text
