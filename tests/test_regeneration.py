import pytest
from team import Team, required, texts

import atom_memory as am


class Joiner:
    """Stands in for the application's model."""

    def __init__(self):
        self.requests = []
        self.answer = lambda request: "Afresh: " + " ".join(atom.text for atom in request.inputs)

    def __call__(self, request):
        self.requests.append(request)
        return self.answer(request)


@pytest.fixture
def generator():
    return Joiner()


@pytest.fixture
def team(target, generator):
    with Team(target, generator=generator) as team:
        yield team


def stale_digest(team, **content):
    source = team.human.write("One day.")
    digest = team.generate("The invitation digest.", source, **content)
    team.human.revise(source.ref, "One week.")
    return digest


def test_a_regenerated_atom_is_marked_temporary_and_never_stored(team, generator):
    digest = stale_digest(team)
    before = team.human.status()
    recall = team.human.read("digest")

    assert [(atom.text, atom.state) for atom in recall.items] == [("Afresh: One week.", "temporary")]
    assert "(temporary) Afresh: One week." in recall.text
    assert (recall.stale, recall.diagnostics.derived) == ([digest.ref], "regenerated")
    assert generator.requests[0].previous.text == digest.text
    assert team.human.status() == before
    assert team.human.search("afresh").items == []
    assert (team.latest(digest).text, team.latest(digest).state) == (digest.text, "stale")


def test_the_generator_is_called_only_by_a_read_that_meets_a_stale_atom(team, generator):
    digest = stale_digest(team)
    team.generate("A current overview.", team.human.write("Lunch."))
    team.human.read("overview")
    team.human.search("digest")
    team.human.inspect(digest.ref)
    assert generator.requests == []


def test_regenerated_text_keeps_the_required_atoms(team):
    stale_digest(team, links=required(team.human.write("An admin must agree.")))
    assert texts(team.human.read("digest", depth=0)) == {"Afresh: One week.", "An admin must agree."}


def test_nothing_is_regenerated_without_its_condition(team):
    condition = team.human.write("An admin must agree.")
    stale_digest(team, links=required(condition))
    team.human.retire(condition.ref)
    assert team.human.read("digest", depth=0).items == []


def test_regenerated_text_comes_with_the_conditions_and_corrections_of_its_inputs(team):
    source = team.human.write("One day.", links=required(team.human.write("An admin must agree.")))
    team.generate("The invitation digest.", source, cite=[])
    team.human.correct(team.human.revise(source.ref, "One week.").ref, "Working days only.")
    assert texts(team.human.read("digest", depth=0)) == {
        "Afresh: One week.",
        "An admin must agree.",
        "Working days only.",
    }


def test_new_members_are_included_and_retired_ones_are_not(team, generator):
    choir = team.human.write("The choir.")

    def enrol(name):
        return team.human.write(f"{name} joined.", links={"group": choir.ref, "member": team.human.write(name).ref})

    leaving, _ = enrol("Bo"), enrol("Cy")
    team.agent.write("The roster.", input=team.agent.observe(team.agent.inspect(choir.ref, depth=2).receipt))
    team.human.retire(leaving.ref)
    enrol("Di")

    assert team.human.read("roster").diagnostics.derived == "regenerated"
    assert {atom.text for atom in generator.requests[0].inputs} == {
        "The choir.",
        "Cy",
        "Cy joined.",
        "Di",
        "Di joined.",
    }


def test_a_stale_input_gives_way_to_its_own_inputs(team, generator):
    source = team.human.write("One day.")
    team.generate("The invitation digest.", team.generate("A stale fact.", source))
    team.human.revise(source.ref, "One week.")
    assert texts(team.human.read("digest")) == {"Afresh: One week."}


def test_text_of_the_size_that_the_generator_was_offered_fits(target, generator):
    generator.answer = lambda request: "x" * request.tokens
    with Team(target, generator=generator, tokenizer=len) as team:
        stale_digest(team, links=required(team.human.write("An admin must agree.")))
        recall = team.human.read("digest", tokens=200, depth=0)
    assert recall.diagnostics.derived == "regenerated"
    assert recall.token_count == len(recall.text) <= 200


@pytest.mark.parametrize(
    "answer",
    [lambda request: 1 / 0, lambda request: None, lambda request: " ", lambda request: "word " * 500],
    ids=["raises", "no text", "blank", "over budget"],
)
def test_sources_stand_in_when_the_generator_fails(team, generator, answer):
    stale_digest(team)
    generator.answer = answer
    recall = team.human.read("digest", tokens=100)
    assert (texts(recall), recall.diagnostics.derived) == ({"One week."}, "pending")
    assert recall.token_count <= 100


def test_a_generators_error_is_reported(team, generator):
    stale_digest(team)
    generator.answer = lambda request: 1 / 0
    assert "ZeroDivisionError" in team.human.read("digest").diagnostics.warnings[0]


def test_what_is_written_from_temporary_text_depends_on_that_texts_inputs(team):
    stale_digest(team)
    answer = team.agent.write("An answer.", input=team.agent.observe(team.agent.read("digest").receipt))
    assert answer.state == "active"
    team.human.revise(team.human.search("week").items[0].ref, "One month.")
    assert team.states(answer) == ["stale"]


def test_a_read_returns_nothing_that_was_purged_while_its_generator_ran(team, generator):
    stale_digest(team)

    def answer(request):
        team.human.purge(am.Where(text="One week."))
        return "Afresh: One week."

    generator.answer = answer
    recall = team.agent.read("digest")
    assert (recall.text, recall.items) == ("", [])
