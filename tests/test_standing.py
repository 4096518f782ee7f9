"""What may be served, how it is marked, and what must come with it."""

import json

import pytest
from helpers import ordered
from team import Team, required, team_fixture, texts  # noqa: F401

import atom_memory as am

GENERATED = am.Where(origin=["extraction", "organization"])
GUESTS, ADMIN, TOPIC = "Guests can be invited.", "An admin must approve first.", "Topic: inviting guests is allowed."


def guest_model(request):
    if request.step == "extract":
        condition = {"role": "condition", "to": "a1", "required": True}
        facts = [{"id": "a1", "text": ADMIN}, {"text": GUESTS, "links": [condition]}]
        return json.dumps({"changes": [{"op": "create", "cites": [1], **fact} for fact in facts]})
    numbers = [int(line.split()[0]) for line in request.messages[1]["content"].splitlines() if GUESTS in line]
    return json.dumps({"changes": [{"op": "create", "text": TOPIC, "cites": numbers}] if numbers else []})


@pytest.fixture
def organised(memory):
    memory.ingest([am.Message("You may invite guests if an admin approves.", id="1", thread="t")])
    am.Writer(memory, guest_model).run()
    assert {TOPIC, ADMIN} <= texts(memory.read("topic", where=GENERATED, depth=0))
    return memory


def ref_of(memory, text):
    return memory.list(am.Where(text=text)).items[0].ref


def test_a_topic_is_not_served_after_the_condition_of_its_fact_was_purged(organised):
    organised.purge(ref_of(organised, ADMIN))
    am.Writer(organised, guest_model).run()
    recall = organised.read("inviting guests", where=GENERATED)
    assert (recall.items, {omitted.reason for omitted in recall.omitted}) == ([], {"condition"})


@pytest.mark.parametrize("change", ["revise", "retire"])
def test_a_persons_change_to_a_fact_outdates_its_topic_and_queues_it_again(organised, change):
    topic, fact = ref_of(organised, TOPIC), ref_of(organised, GUESTS)
    organised.revise(fact, "Guests can NOT be invited.") if change == "revise" else organised.retire(fact)
    recall = organised.read("topic inviting", where=GENERATED)
    assert (TOPIC in recall.text, recall.stale) == (False, [topic])
    assert organised.backlog().status().pending == 1


def test_generated_text_has_the_present_conditions_of_all_that_it_cites(team):
    claim = team.human.write("Guests may come.")
    summary = team.generate("A digest.", team.generate("Visitors are fine.", claim, basis="historical"))
    claim = team.human.revise(claim.ref, claim.text, links=required(team.human.write(ADMIN)))
    assert ordered(team.human.read("digest", depth=0)) == [summary.text, ADMIN]
    team.human.revise(claim.ref, claim.text, links={})
    assert ordered(team.human.read("digest", depth=0)) == [summary.text]


def test_a_successor_does_not_take_the_conditions_of_what_it_replaces(team):
    old = team.generate("Guests need approval.", links=required(team.human.write(ADMIN)))
    token = team.saw(old)
    team.agent.write_batch(
        [
            am.Create("Anybody may come now.", id="new", sources=[old.ref], input=token),
            am.Supersede(old.ref, am.Local("new"), input=token),
        ]
    )
    assert ordered(team.human.read("anybody", depth=0)) == ["Anybody may come now."]


def too_long(team, target):
    return team.agent.correct(target.ref, "Not so. " * 2000, input=team.saw())


def incomplete(team, target):
    condition = team.agent.write("Unless it is urgent.", input=team.saw())
    team.agent.correct(target.ref, "That is allowed.", links=required(condition), input=team.saw())
    team.agent.retire(condition.ref, input=team.saw())


def stale(team, target):
    note, correction = team.human.write("A note."), team.agent.correct(target.ref, "No.", input=team.saw())
    successor = team.generate("Not at all.", note)
    team.agent.write_batch([am.Supersede(correction.ref, successor.ref, input=team.saw())])
    team.human.revise(note.ref, "Another note.")


@pytest.mark.parametrize("spoil", [too_long, incomplete, stale])
@pytest.mark.parametrize("through", ["the source", "its condition"])
def test_an_agents_correction_marks_a_source_and_never_hides_it(team, spoil, through):
    condition = team.human.write("In winter.")
    source = team.human.write("Never deploy on Fridays.", links=required(condition))
    target = source if through == "the source" else condition
    sound = team.agent.correct(target.ref, "Hotfixes are exempt.", input=team.saw())
    spoil(team, target)
    recall = team.human.read("deploy", depth=0, where=am.Where(text="deploy"))
    assert texts(recall) == {source.text, condition.text, sound.text}
    [line] = [line for line in recall.text.splitlines() if target.text in line]
    assert "disputed" in line and f"corrected by #{recall.refs.index(sound.ref) + 1}" in line


def test_a_persons_correction_that_does_not_fit_still_keeps_its_claim_out(team):
    source = team.human.write("Never deploy on Fridays.")
    team.human.correct(source.ref, "Not so. " * 2000)
    assert [omitted.ref for omitted in team.human.read("deploy", depth=0).omitted] == [source.ref]


@pytest.mark.parametrize("cite", [None, []], ids=["cited", "only seen"])
@pytest.mark.parametrize("found", [{"pinned": am.Where(text="Profile")}, {"context": "profile"}], ids=["pinned", "hit"])
def test_stand_ins_leave_room_for_the_answer(team, cite, found):
    notes = [team.human.write(f"Preference {n}: likes shade {n}.") for n in range(40)]
    answer = team.human.write("The wifi password hint is the name of our first cat, spelled backwards. " * 8)
    team.generate("Profile: wifi password hint.", *notes, cite=cite)
    team.human.revise(notes[0].ref, "Preference 0 has changed.")
    recall = team.human.read("wifi password hint", tokens=300, depth=0, **found)
    assert answer.ref in recall.refs and len(recall.refs) > 1


def test_an_input_that_was_not_cited_does_not_stand_in(team):
    greeting, taxis = team.human.write("Happy new year!"), team.human.write("You can expense rides.")
    late = team.human.write("Only after 22:00.")
    team.generate("Taxis are covered.", greeting, taxis, cite=[taxis], links=required(late))
    team.human.revise(greeting.ref, "Happy new year!!")
    assert ordered(team.human.read("taxis", depth=0)) == [taxis.text, late.text]


def test_a_stand_in_takes_only_the_conditions_that_concern_it(team):
    rides, lunch, late = map(team.human.write, ["You can expense rides.", "Lunch is free.", "Only after 22:00."])
    facts = [team.generate("Rides are paid.", rides, links=required(late)), team.generate("Food is paid.", lunch)]
    team.generate("The digest.", *facts, links=required(late))
    for source in (rides, lunch):
        team.human.revise(source.ref, f"{source.text} Yes.")
    lines = team.human.read("digest", depth=0).text.splitlines()
    assert [line.partition(") ")[2] for line in lines if "(condition" in line] == ["You can expense rides. Yes."]
    assert any(line.endswith("] Lunch is free. Yes.") for line in lines)


@pytest.mark.parametrize("filters", [{"where": am.Where(thread="public")}, {"exclude": am.Where(thread="private")}])
def test_temporary_text_is_made_only_from_what_the_filters_allow(target, filters):
    with Team(target, generator=lambda request: " ".join(atom.text for atom in request.inputs)) as team:
        launch = team.human.write("Launch is Monday.", thread="public")
        team.generate("The summary.", launch, team.human.write("Layoffs.", thread="private"), thread="public")
        team.human.revise(launch.ref, "Launch is Tuesday.")
        [atom] = team.human.read("summary", depth=0, **filters).items
        assert (atom.text, atom.marks) == ("Launch is Tuesday.", ("temporary", "derived"))


def test_a_source_that_stands_in_for_two_atoms_points_to_the_conditions_of_both(team):
    source = team.human.write("Rides are paid.")
    for text in ("After ten.", "In town."):
        team.generate("A digest.", source, links=required(team.human.write(text)))
    team.human.revise(source.ref, "Taxis are paid.")
    assert "[1] (condition #2 #3) Taxis are paid." in team.human.read("digest", depth=0).text
