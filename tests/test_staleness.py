from datetime import timedelta

import pytest
from team import Team, refs, required, team_fixture, texts  # noqa: F401

import atom_memory as am

CHANGES = {
    "revised": lambda team, atom: team.human.revise(atom.ref, "Something else."),
    "retired": lambda team, atom: team.human.retire(atom.ref),
    "superseded": lambda team, atom: team.supersede(atom, "Something else."),
}
any_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@any_change
def test_a_change_to_one_input_outdates_every_output_whatever_it_cites(team, change):
    a, b = team.human.write("Apples."), team.human.write("Beans.")
    token = team.saw(a, b)
    batch = [am.Create("Cites a.", sources=[a.ref], input=token), am.Create("Cites b.", sources=[b.ref], input=token)]
    outputs = [*team.agent.write_batch(batch).changes.values(), team.agent.write("Cites nothing.", input=token)]
    assert team.states(*outputs) == ["active"] * 3
    change(team, a)
    assert team.states(*outputs) == ["stale"] * 3


def test_two_tokens_in_one_batch_stay_independent(team):
    a, b = team.human.write("Apples."), team.human.write("Beans.")
    outcome = team.agent.write_batch([am.Create("Fruit.", input=team.saw(a)), am.Create("Pulses.", input=team.saw(b))])
    team.human.revise(a.ref, "Apricots.")
    assert team.states(*outcome.changes.values()) == ["stale", "active"]


def test_candidates_that_were_not_shown_are_no_inputs(team):
    atoms = [team.human.write(f"Harvest report {n}.") for n in range(3)]
    page = team.agent.search("harvest", limit=1)
    summary = team.agent.write("A good year.", input=team.agent.observe(page.receipt))
    for atom in atoms:
        if atom not in page.items:
            team.human.revise(atom.ref, "Lost.")
    assert team.states(summary) == ["active"]


def test_a_condition_that_read_added_is_an_input(team):
    condition = team.human.write("Only with approval.")
    team.human.write("Guests are welcome.", links=required(condition))
    summary = team.agent.write("Open house.", input=team.agent.observe(team.agent.read("guests", depth=0).receipt))
    team.human.revise(condition.ref, "Never on Sundays.")
    assert team.states(summary) == ["stale"]


def test_inherit_carries_inputs_along_with_their_basis(team):
    a, b = team.human.write("Apples."), team.human.write("Beans.")
    watches_a = team.agent.write("One.", input=team.saw(b, basis="historical", inherit=team.saw(a)))
    watches_b = team.agent.write("Two.", input=team.saw(b, inherit=team.saw(a, basis="historical")))
    a = team.human.revise(a.ref, "Apricots.")
    assert team.states(watches_a, watches_b) == ["stale", "active"]
    assert team.human.purge(a.ref, dry_run=True).erased == refs([a, watches_a, watches_b])


def test_staleness_is_transitive_and_survives_a_restart(shared):
    with Team(shared) as team:
        chain = [team.human.write("The root.")]
        for n in range(30):
            chain.append(team.generate(f"Level {n}.", chain[-1], cite=[]))
    with Team(shared) as team:
        team.human.revise(chain[0].ref, "Another root.")
    with Team(shared) as team:
        assert team.states(*chain[1:]) == ["stale"] * 30


def test_an_atom_is_outdated_neither_by_its_own_commit_nor_by_its_earlier_revisions(team):
    source = team.human.write("Monday's notes.")
    topic = team.generate("Week, draft 0.", source)
    for n in (1, 2, 3):
        token = team.saw(topic, source)
        batch = [am.Revise(topic.ref, f"Week, draft {n}.", input=token), am.Create("An aside.", input=token)]
        topic, aside = team.agent.write_batch(batch).changes.values()
        assert team.states(topic, aside) == ["active", "active"]
    assert team.states(team.human.revise(topic.ref, "Week, proofread.")) == ["active"]


def test_a_topic_goes_stale_when_what_its_earlier_revision_rested_on_changes(team):
    monday, tuesday = team.human.write("Monday's notes."), team.human.write("Tuesday's notes.")
    topic = team.generate("The week so far.", monday)
    topic = team.agent.revise(topic.ref, "The week, extended.", input=team.saw(topic, tuesday))
    team.human.revise(monday.ref, "Monday's notes, amended.")
    assert team.states(topic) == ["stale"]


def test_what_was_made_from_a_stale_atom_is_stale_from_the_start(team):
    source = team.human.write("Apples.")
    summary = team.generate("Fruit.", source)
    team.human.revise(source.ref, "Beans.")
    assert team.generate("Dessert.", summary).state == "stale"
    assert team.generate("We once thought of fruit.", summary, basis="historical").state == "active"


def summary_of_members(team, group, **looking):
    token = team.agent.observe(team.agent.inspect(group.ref, **looking).receipt)
    return team.agent.write("The members so far.", links={"summarises": group.ref}, input=token)


def test_a_summary_of_incoming_links_goes_stale_when_a_relation_is_added(team):
    group = team.human.write("The choir.")
    summary = summary_of_members(team, group)
    team.human.write("Bo plays chess.", links={"group": team.human.write("The chess club.").ref})
    assert team.states(summary) == ["active"]
    relation = team.human.write("Bo sings.", links={"group": group.ref})
    assert team.states(summary) == ["stale"]
    assert team.human.inspect(summary.ref).stale_cause == relation.ref


def test_a_summary_of_incoming_links_goes_stale_when_one_is_retired_even_beyond_its_page(team):
    group = team.human.write("The choir.")
    relations = [team.human.write(f"Singer {n}.", links={"group": group.ref}) for n in range(3)]
    summary = summary_of_members(team, group, limit=1)
    team.human.retire(relations[-1].ref)
    assert team.states(summary) == ["stale"]


@pytest.mark.parametrize("looking", [{"limit": 0}, {"direction": "out"}, {"roles": ["leader"]}])
def test_a_relation_of_a_kind_that_was_not_read_outdates_nothing(team, looking):
    group = team.human.write("The choir.")
    summary = summary_of_members(team, group, **looking)
    team.human.write("Bo sings.", links={"group": group.ref})
    assert team.states(summary) == ["active"]


@any_change
@pytest.mark.parametrize("basis", ["current", "sources"])
def test_a_change_between_observe_and_commit_is_a_conflict(team, change, basis):
    source = team.human.write("Apples.")
    tokens = [team.saw(source, basis=basis), team.saw(team.generate("Fruit.", source), basis=basis)]
    change(team, source)
    for token in tokens:
        with pytest.raises(am.RevisionConflict):
            team.agent.write("Too late.", input=token)
    assert team.human.search("late").items == []


def test_a_relation_added_between_observe_and_commit_is_a_conflict(team):
    group = team.human.write("The choir.")
    token = team.agent.observe(team.agent.inspect(group.ref).receipt)
    team.human.write("An unrelated note.", links={"see": team.human.write("Elsewhere.").ref})
    assert team.agent.write("Nobody sings.", input=token).state == "active"
    team.human.write("Bo sings.", links={"group": group.ref})
    with pytest.raises(am.RevisionConflict):
        team.agent.write("Still nobody sings.", input=token)


def test_an_earlier_revision_is_an_input_only_as_history(team):
    old = team.human.write("Apples.")
    pointer = team.human.write("What we ate then.", links={"then": am.Link(old.ref, at="observed")})
    team.human.revise(old.ref, "Beans.")
    with pytest.raises(am.RevisionConflict):
        team.generate("Fruit.", old)
    assert team.generate("Fruit.", old, basis="historical").state == "active"
    through_link = team.agent.observe(team.agent.inspect(pointer.ref).receipt)
    assert team.agent.write("Fruit, once.", sources=[old.ref], input=through_link).state == "active"


@any_change
def test_a_historical_output_stays_readable_whenever_its_inputs_change(team, change):
    source = team.human.write("Apples.")
    token = team.saw(source, basis="historical")
    before = team.agent.write("Fruit, noted before.", input=token)
    change(team, source)
    after = team.agent.write("Fruit, noted after.", input=token)
    assert team.human.read("fruit").items == [before, after]


def test_under_the_sources_basis_only_a_change_to_a_source_outdates(team):
    source = team.human.write("Apples.")
    fact = team.generate("Fruit.", source, basis="historical")
    topic, token = team.generate("Dessert.", fact, basis="sources"), team.saw(fact, basis="sources")
    team.agent.revise(fact.ref, "Orchard fruit.", input=team.saw(source))
    late = team.agent.write("Pudding.", input=token)
    assert team.states(topic, late) == ["active", "active"]
    team.human.revise(source.ref, "Beans.")
    assert team.states(topic, late) == ["stale", "stale"]


def test_search_and_read_withhold_a_stale_atom_and_say_so(team):
    source = team.human.write("Invites last one day.")
    summary = team.generate("Invites are short-lived.", source)
    assert team.human.read("invites").diagnostics.derived == "ready"
    source = team.human.revise(source.ref, "Invites last a year.")

    for result in (team.human.search("invites"), team.human.read("invites")):
        assert (result.items, result.stale, result.diagnostics.derived) == ([source], [summary.ref], "pending")
    assert "short-lived" not in team.human.read("invites", pinned=am.Where(origin="derived")).text
    shown = team.human.inspect(summary.ref)
    assert (shown.atom.text, shown.atom.state, shown.stale_cause) == (summary.text, "stale", source.ref)


def test_current_sources_stand_in_with_the_required_atoms_when_only_the_stale_text_matched(team):
    changed, same, gone = (team.human.write(text) for text in ("One day.", "By email.", "By pigeon."))
    condition = team.human.write("An admin must agree.")
    fact = team.generate("An intermediate fact.", changed)
    team.generate("The invitation digest.", fact, same, gone, links=required(condition))
    team.human.revise(changed.ref, "One week.")
    team.human.retire(gone.ref)
    assert texts(team.human.read("digest", depth=0)) == {"One week.", "By email.", "An admin must agree."}


def test_sources_do_not_stand_in_without_the_stale_atoms_condition(team):
    source, condition = team.human.write("One day."), team.human.write("An admin must agree.")
    team.generate("The invitation digest.", source, links=required(condition))
    team.human.revise(source.ref, "One week.")
    team.human.retire(condition.ref)
    assert team.human.read("digest", depth=0).items == []


def test_only_a_revision_with_a_fresh_token_cures_a_stale_atom(team):
    source = team.human.write("One day.")
    summary = team.generate("Invites are brief.", source)
    source = team.human.revise(source.ref, "One year.")
    summary = team.human.revise(summary.ref, "Invites are very brief.")
    assert summary.state == team.latest(summary).state == "stale"

    cured = team.agent.revise(summary.ref, "Invites last long.", input=team.saw(summary, source))
    recall = team.human.read("invites")
    assert (recall.items, recall.stale, recall.diagnostics.derived) == ([cured], [], "ready")


def test_as_of_shows_a_summary_from_before_it_went_stale(team):
    source = team.human.write("One day.")
    summary, then = team.generate("Invites are brief.", source), team.now
    team.now += timedelta(hours=1)
    team.human.revise(source.ref, "One year.")
    assert team.human.search("invites", as_of=then).items == [summary]


LOSSES = {
    "retired": lambda team, source, condition: team.human.retire(condition.ref),
    "stale": lambda team, source, condition: team.human.revise(source.ref, "New minutes."),
    "purged": lambda team, source, condition: team.human.purge(condition.ref),
}


@pytest.mark.parametrize("at", ["logical", "observed"])
@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
def test_a_claim_is_left_out_when_a_condition_is_lost_at_any_remove(team, lose, at):
    source = team.human.write("Minutes.")
    condition = team.generate("An admin must agree.", source)
    claim = team.human.write("Guests may join.", links=required(condition, at=at))
    further = team.human.write("Guests may post.", links=required(claim))
    assert len(team.human.read("guests", depth=0).items) == 3

    lose(team, source, condition)
    recall = team.human.read("guests", depth=0)
    assert (recall.text, recall.items) == ("", [])
    assert set(recall.omitted) == {am.Omitted(claim.ref, "condition"), am.Omitted(further.ref, "condition")}


@pytest.mark.parametrize("at", ["logical", "observed"])
def test_a_superseded_condition_is_replaced_by_its_last_successor(team, at):
    condition = team.human.write("An admin must agree.")
    team.human.write("Guests may join.", links=required(condition, at=at))
    team.supersede(team.supersede(condition, "Two admins must agree."), "The owner must agree.")
    assert texts(team.human.read("guests", depth=0)) == {"Guests may join.", "The owner must agree."}
