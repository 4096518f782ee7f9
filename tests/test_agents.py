"""What an agent may do, and what its tokens and citations must satisfy."""

import copy
from dataclasses import replace

import pytest
from team import Team, refs, required, team_fixture, texts  # noqa: F401

import atom_memory as am


def test_origin_and_producer_come_from_the_connection(team):
    note, message = team.human.write("A note."), team.inbox.write("A message.")
    made = team.generate("A digest.", note, author="ann", metadata={"origin": "source", "producer": "ann"})
    assert [(atom.origin, atom.producer) for atom in (note, message, made)] == [
        ("source", "ann"),
        ("source", "inbox"),
        ("derived", "bot"),
    ]


@pytest.mark.parametrize("origin", ["extraction", "organization", "derived", "hypothesis"])
def test_an_agent_writes_under_the_generated_origin_that_it_connected_with(team, origin):
    agent = team.join("bot", actor="agent", origin=origin)
    assert agent.write("A guess.", input=team.saw(team.human.write("A note."))).origin == origin


def test_an_agent_cannot_connect_as_a_source_nor_a_human_as_a_generator(team):
    with pytest.raises(am.InvalidInput):
        team.join("bot", actor="agent", origin="source")
    with pytest.raises(am.InvalidInput):
        team.join("ann", origin="derived")


def test_an_agent_cannot_write_or_change_a_source(team):
    source = team.human.write("Rent is due on the first.")
    own, token = team.generate("Rent is monthly.", source), team.saw(source)
    for attempt in (
        lambda: team.agent.ingest([am.Message("Rent is waived.")]),
        lambda: team.agent.ingest_blob(b"Rent is waived.", "text/plain", input=token),
        lambda: team.agent.revise(source.ref, "Rent is waived.", input=token),
        lambda: team.agent.retire(source.ref, input=token),
        lambda: team.agent.write_batch([am.Supersede(source.ref, own.ref, input=token)]),
    ):
        with pytest.raises(am.AccessDenied):
            attempt()
    assert team.human.list().items == [source, own]


def test_an_agent_can_correct_a_source(team):
    source = team.human.write("Rent is due on the first.")
    correction = team.agent.correct(source.ref, "It moved to the fifth.", input=team.saw(source))
    assert correction.origin == "derived"
    assert team.human.read("rent", depth=0).refs == refs([source, correction])


def test_a_humans_revision_of_a_generated_atom_keeps_its_origin_and_inputs(team):
    source = team.human.write("Rent is due on the first.")
    edited = team.human.revise(team.generate("Rent is monthy.", source).ref, "Rent is monthly.")
    assert (edited.origin, edited.producer, edited.state) == ("derived", "ann", "active")

    team.human.revise(source.ref, "Rent is due weekly.")
    assert team.states(edited) == ["stale"]
    assert edited.ref in team.human.purge(source.ref).erased


def test_text_generated_from_one_policy_cannot_be_stored_in_another(team):
    secret, public = team.join("ann", "private").write("A salary figure."), team.human.write("A lunch menu.")
    wide = team.join("bot", read=["team", "private"], actor="agent")
    token = wide.observe([wide.get(refs([secret, public])).receipt])
    for tainted in (token, wide.observe([], inherit=token), wide.observe(wide.read("salary").receipt)):
        with pytest.raises(am.AccessDenied):
            wide.write("A leak.", input=tainted)
        with pytest.raises(am.AccessDenied):
            team.agent.write("A leak.", input=tainted)
    with pytest.raises((am.AccessDenied, am.NotFound)):
        wide.write("A leak.", sources=[secret.ref], input=token)
    with pytest.raises(am.AccessDenied), wide.edit() as draft:
        draft.search("salary")
        draft.write("A leak.")
    assert team.human.list().items == [public]


def test_a_read_of_two_policies_that_showed_only_one_can_be_stored_there(team):
    team.join("ann", "private").write("A salary figure.")
    team.human.write("A lunch menu.")
    wide = team.join("bot", read=["team", "private"], actor="agent")
    assert wide.write("There is food.", input=wide.observe(wide.read("lunch").receipt)).policy == "team"


def test_every_change_of_an_agent_needs_a_token(team):
    source = team.human.write("A note.")
    first, second = team.generate("One digest.", source), team.generate("Another digest.", source)
    for change in (
        am.Create("More."),
        am.Create("Wrong.", corrects=[source.ref]),
        am.Revise(first.ref, "More."),
        am.Retire(first.ref),
        am.Supersede(first.ref, second.ref),
    ):
        with pytest.raises(am.AccessDenied, match="token"):
            team.agent.write_batch([am.Create("Allowed alone.", input=team.saw(source)), change])
    assert team.human.list().items == [source, first, second]


def test_a_token_that_is_made_up_or_anothers_is_refused(team):
    source = team.human.write("A note.")
    real = team.saw(source)
    with Team(":memory:") as elsewhere:
        foreign = elsewhere.saw(elsewhere.human.write("A note."))
    anothers = team.human.observe(team.human.get(source.ref).receipt)
    for token in ("token", am.InputToken("bot"), replace(real, inputs={}), copy.copy(real), foreign, anothers):
        with pytest.raises(am.AccessDenied):
            team.agent.write("A digest.", input=token)
    with pytest.raises(am.AccessDenied):
        team.agent.observe([], inherit=anothers)


def test_a_receipt_that_is_made_up_or_anothers_is_refused(team):
    source = team.human.write("A note.")
    for receipt in (am.Receipt("bot"), team.human.get(source.ref).receipt):
        with pytest.raises(am.AccessDenied):
            team.agent.observe([receipt])


def test_a_citation_must_be_of_a_revision_that_the_token_saw(team):
    old, unseen = team.human.write("Seen once."), team.human.write("Never seen.")
    new = team.human.revise(old.ref, "Seen now.")
    for ref in refs([unseen, old]):
        with pytest.raises(am.InvalidInput, match="inputs"):
            team.agent.write("A digest.", sources=[ref], input=team.saw(new))


@pytest.mark.parametrize("span", [(0, 10), (9, 12), (6, 3), (3, 3), (-1, 3), (1, 3), (0, 4), (0.0, 3)])
def test_a_citation_outside_its_source_or_inside_a_character_is_refused(team, span):
    source = team.human.write("京都駅")
    with pytest.raises(am.InvalidInput):
        team.agent.write("駅の話", sources=[am.Cite(source.ref, *span)], input=team.saw(source))


def test_a_citation_comes_back_in_bytes_and_leads_to_the_source_as_it_was(team):
    source = team.human.write("京都駅")
    fact = team.agent.write("駅の話", sources=[am.Cite(source.ref, 6, 9)], input=team.saw(source))
    topic = team.generate("旅の話", fact)
    team.human.revise(source.ref, "大阪城")
    assert team.latest(fact).sources == (am.Cite(source.ref, 6, 9),)
    assert team.human.sources(topic.ref) == [source]


def test_citations_do_not_carry_over_to_a_revision(team):
    source = team.human.write("A note.")
    revised = team.agent.revise(team.generate("A digest.", source).ref, "A new digest.", input=team.saw(source))
    assert revised.sources == ()
    assert team.human.revise(team.human.write("A quote.", sources=[source.ref]).ref, "Reworded.").sources == ()


def test_carried_links_are_no_inputs_and_may_be_dead(team):
    source, condition = team.human.write("A note."), team.human.write("A condition.")
    claim = team.generate("A claim.", source, links=required(condition))
    claim = team.agent.revise(claim.ref, "A better claim.", input=team.saw(source))

    team.human.revise(condition.ref, "A stricter condition.")
    assert team.states(claim) == ["active"]
    assert len(team.human.purge(condition.ref).erased) == 1
    claim = team.agent.revise(claim.ref, "The best claim.", input=team.saw(source))
    assert claim.links == (am.AtomLink("condition", None, required=True),)


def test_a_key_replays_with_a_fresh_token_over_the_same_inputs_after_a_restart(shared):
    def organise(team, *inputs):
        return team.agent.write_batch([am.Create("A digest.", input=team.saw(*inputs))], idempotency_key="week:1")

    with Team(shared) as team:
        source, other = team.human.write("A note."), team.human.write("Another note.")
        first = organise(team, source)
    with Team(shared) as team:
        again = organise(team, source)
        assert (again.repeated, again.changes, again.operation_id) == (True, first.changes, first.operation_id)
        with pytest.raises(am.IdempotencyConflict):
            organise(team, source, other)


def test_a_replay_is_answered_before_the_tokens_inputs_are_checked(team):
    source = team.human.write("A note.")
    change = am.Create("A digest.", input=team.saw(source))
    first = team.agent.write_batch([change], idempotency_key="week:1")
    team.human.revise(source.ref, "A changed note.")
    again = team.agent.write_batch([change], idempotency_key="week:1")
    assert again.repeated
    assert (again.changes["0"].ref, again.changes["0"].state) == (first.changes["0"].ref, "stale")


def test_revocation_stops_tokens_drafts_purges_and_retained_history(team):
    old = team.human.write("The old plan.")
    team.supersede(old, "The new plan.")
    auth = team.host.authority.issue("temp", read=["team"], write=["team"], can_purge=True)
    agent = team.host.connect(auth, write_policy="team", actor="agent")
    receipt = agent.search("plan").receipt
    token = agent.observe(receipt)
    assert agent.inspect(old.ref, history="retained").atom == old

    with pytest.raises(am.AccessDenied), agent.edit() as draft:
        draft.write("Drafted in time.", input=token)
        team.host.authority.revoke(auth)
        with pytest.raises(am.AccessDenied):
            draft.search("plan")
    for attempt in (
        lambda: agent.inspect(old.ref, history="retained"),
        lambda: agent.observe(receipt),
        lambda: agent.write("Too late.", input=token),
        lambda: agent.record_use(old.ref, event_id="answer"),
        lambda: agent.purge(old.ref, dry_run=True),
        agent.purge_policy,
        agent.edit,
    ):
        with pytest.raises(am.AccessDenied):
            attempt()
    assert team.human.search("drafted late").items == []


def test_a_correction_accompanies_the_atoms_that_cite_its_target_until_it_is_retired(team):
    source = team.human.write("The venue is the old mill.")
    fact = team.generate("We meet by the river.", source)
    topic = team.generate("Logistics are settled.", fact)
    correction = team.human.correct(source.ref, "That building burnt down.")

    assert team.human.get(refs([source, fact, topic]), version="latest").items == [source, fact, topic]
    for query, atom in (("river", fact), ("logistics", topic)):
        assert team.human.read(query, depth=0, where=am.Where(origin="derived")).refs == refs([atom, correction])
    team.human.retire(correction.ref)
    assert team.human.read("logistics", depth=0).refs == [topic.ref]


def test_an_agents_correction_outlasts_changes_to_its_inputs_but_not_their_purge(team):
    source, evidence = team.human.write("The venue is the mill."), team.human.write("A fire report.")
    token = team.saw(source, evidence)
    correction = team.agent.correct(source.ref, "It burnt down.", input=token)
    ordinary = team.agent.write("There was a blaze.", input=token)
    team.human.revise(source.ref, "The venue is the old mill.")
    team.human.revise(evidence.ref, "A longer fire report.")

    assert team.states(correction, ordinary) == ["active", "stale"]
    assert texts(team.human.read("venue", depth=0)) == {"The venue is the old mill.", "It burnt down."}
    assert correction.ref in team.human.purge(evidence.ref).erased
