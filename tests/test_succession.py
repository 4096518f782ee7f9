from datetime import timedelta

import pytest
from team import Team, refs, team_fixture, texts  # noqa: F401

import atom_memory as am
from atom_memory._db import postgres, sqlite

PLAN = [am.Compose("whole", ["part"])]
RECURSIVE = [am.Compose("whole", ["part"], recursive=True)]


@pytest.fixture(params=[True, False], ids=["snapshots", "manifest"])
def keeper(request, target):
    with Team(target, snapshots=request.param) as team:
        yield team


def attach(team, whole, part):
    return team.human.write(f"{whole.text} has {part.text}", links={"whole": whole.ref, "part": part.ref})


def with_parts(team, count):
    """The whole, and one relation that names all of its parts."""
    whole = team.human.write("Manual")
    parts = team.human.write_batch([am.Create(f"Page {n}") for n in range(count)]).changes.values()
    team.human.write("Contents", links={"whole": whole.ref, "part": refs(parts)})
    return whole


def history(team, atom, **looking):
    return team.human.inspect(atom.ref, history="retained", **looking)


def test_a_query_for_the_old_atom_returns_the_end_of_its_chain(team):
    old = team.human.write("Send a fax.")
    middle = team.supersede(old, "Send a fax or an email.")
    last = team.supersede(middle, "Use the portal.")
    assert team.human.search("fax", depth=0).items == [last]
    assert team.human.read("fax", depth=0).items == [last]
    assert (team.latest(old).state, team.latest(old).successor) == ("superseded", team.latest(middle).ref)


def test_a_role_name_adopts_no_successor(team):
    old = team.human.write("Send a fax.")
    team.human.write("Use the portal.", links={"supersedes": old.ref, "successor": old.ref})
    assert team.human.search("fax", depth=0).items == [old]


def test_superseding_outdates_dependants_but_adds_no_lineage_to_the_old_atom(team):
    then, now = team.human.write("Last year's rules."), team.human.write("This year's rules.")
    old = team.generate("Send a fax.", then)
    dependant = team.generate("Buy toner.", old)
    token = team.saw(old, now)
    batch = [am.Create("Use the portal.", id="new", input=token), am.Supersede(old.ref, am.Local("new"), input=token)]
    new = team.agent.write_batch(batch).changes["new"]

    assert team.states(old, dependant, new) == ["superseded", "stale", "active"]
    assert team.human.purge(now.ref).erased == refs([now, new])
    assert team.human.inspect(old.ref).atom.text == "Send a fax."


@pytest.mark.parametrize("loss", ["stale", "retired", "purged"])
def test_predecessors_stay_hidden_when_the_end_of_the_chain_is_lost(team, loss):
    source, first = team.human.write("Minutes."), team.human.write("Send a fax.")
    middle, last = team.supersede(first, "Send a colour fax."), team.generate("Use the portal.", source)
    team.human.write_batch([am.Supersede(middle.ref, last.ref)])
    if loss == "stale":
        team.human.retire(source.ref)
    else:
        (team.human.retire if loss == "retired" else team.human.purge)(last.ref)

    for result in (team.human.search("fax"), team.human.read("fax")):
        assert (result.items, result.stale) == ([], [last.ref] if loss == "stale" else [])


def test_a_predecessor_does_not_stand_in_for_a_stale_successor_that_was_made_from_it(team):
    old, reason = team.human.write("Send a fax."), team.human.write("Paper is dear.")
    new = team.generate("Use the portal.", old, reason)
    team.human.write_batch([am.Supersede(old.ref, new.ref)])
    recall = team.human.read("fax portal", depth=0)
    assert (recall.items, recall.stale) == ([reason], [new.ref])


@pytest.mark.parametrize("pair", ["ac", "cb", "ba", "cc"], ids=["second successor", "rival", "cycle", "itself"])
def test_a_succession_that_is_not_one_to_one_undoes_the_whole_edit(team, pair):
    atoms = {name: team.human.write(f"Plan {name}") for name in "abc"}
    team.human.write_batch([am.Supersede(atoms["a"].ref, atoms["b"].ref)])
    before = team.human.status()
    with pytest.raises(am.SuccessorConflict), team.human.edit() as draft:
        draft.write("A companion.")
        draft.supersede(*(atoms[name].ref for name in pair))
    assert team.human.status() == before


@pytest.mark.parametrize("pairs", ["ab ac", "ac bc", "ab bc ca"])
def test_successions_within_one_batch_conflict_too(team, pairs):
    named = {name: team.human.write(f"Plan {name}").ref for name in "abc"}
    with pytest.raises(am.SuccessorConflict):
        team.human.write_batch([am.Supersede(named[old], named[new]) for old, new in pairs.split()])
    assert refs(team.human.list().items) == list(named.values())


def test_a_rival_that_commits_first_undoes_the_slower_edit(team):
    old = team.human.write("Old plan")
    with pytest.raises(am.SuccessorConflict), team.human.edit() as draft:
        draft.supersede(old.ref, draft.write("Slow plan").ref)
        team.supersede(old, "Quick plan")
    assert texts(team.human.search("plan")) == {"Quick plan"}


def test_retained_history_is_the_composition_before_the_change(keeper):
    manual, revised, retired, detached = map(keeper.human.write, ("Manual", "Intro", "Index", "Notes"))
    relations = [attach(keeper, manual, part) for part in (revised, retired, detached)]
    with keeper.human.edit() as draft:
        draft.revise(revised.ref, "A new intro")
        draft.supersede(manual.ref, draft.write("Handbook").ref, composition=PLAN)
    keeper.human.retire(retired.ref)
    keeper.human.retire(relations[2].ref)
    attach(keeper, manual, keeper.human.write("Appendix"))

    past = history(keeper, manual)
    assert past.atom == manual
    assert {neighbor.atom for neighbor in past.neighbors} == {revised, retired, detached, *relations}


@pytest.mark.parametrize("plan", [PLAN, RECURSIVE])
def test_a_shared_child_does_not_lead_into_another_parent(keeper, plan):
    manual, other, shared, foreign = map(keeper.human.write, ("Manual", "Other", "Shared", "Foreign"))
    for whole, part in ((manual, shared), (other, shared), (other, foreign)):
        attach(keeper, whole, part)
    keeper.supersede(manual, "Handbook", composition=plan)
    assert texts(history(keeper, manual)) == {"Manual has Shared", "Shared"}


def test_only_a_recursive_rule_reaches_grandchildren(keeper):
    manual, chapter, page = map(keeper.human.write, ("Manual", "Chapter", "Page"))
    attach(keeper, manual, chapter)
    attach(keeper, chapter, page)
    assert "Page" in texts(keeper.human.inspect(manual.ref, composition=RECURSIVE))
    keeper.supersede(manual, "Handbook", composition=PLAN)
    assert texts(history(keeper, manual)) == {"Manual has Chapter", "Chapter"}


def test_a_recursive_rule_pages_to_any_depth_and_stops_at_a_cycle(keeper):
    ring = [am.Create(f"Level {n}", id=str(n)) for n in range(60)]
    ring += [
        am.Create("has", links={"whole": am.Local(str(n)), "part": am.Local(str((n + 1) % 60))}) for n in range(60)
    ]
    top, *rest = keeper.human.write_batch(ring).changes.values()
    keeper.supersede(top, "Handbook", composition=RECURSIVE)

    pages = [history(keeper, top, limit=25)]
    while pages[-1].cursor:
        keeper.human.write("A latecomer", links={"whole": top.ref})
        pages.append(history(keeper, top, limit=25, cursor=pages[-1].cursor))
    assert sorted(neighbor.atom.ref for page in pages for neighbor in page.neighbors) == sorted(refs(rest))


def test_recording_a_snapshot_reads_no_more_for_many_children_than_for_few(team, monkeypatch):
    few, many = with_parts(team, 2), with_parts(team, 400)
    fetched = []

    def counting(query, *arguments):
        rows = query(*arguments)
        fetched[-1] += len(rows)
        return rows

    with monkeypatch.context() as patch:
        for kind in (sqlite.Connection, postgres.Connection):
            patch.setattr(kind, "query", lambda *arguments, query=kind.query: counting(query, *arguments))
        for whole in (few, many):
            fetched.append(0)
            team.supersede(whole, "Handbook", composition=PLAN)
    assert 0 < fetched[1] <= fetched[0]
    assert len(history(team, many, limit=1000).neighbors) == 401


@pytest.mark.parametrize(("limits", "most"), [(None, 256), (am.Limits(manifest=5), 5)])
def test_a_composition_too_large_for_a_manifest_undoes_the_whole_edit(target, limits, most):
    with Team(target, snapshots=False, limits=limits) as team:
        fitting, too_large = with_parts(team, most - 1), with_parts(team, most)
        team.supersede(fitting, "Handbook", composition=PLAN)
        assert len(history(team, fitting, limit=1000).neighbors) == most

        before = team.human.status()
        with pytest.raises(am.HistoryIncomplete) as refusal:
            team.supersede(too_large, "Encyclopedia", composition=PLAN)
        assert refusal.value.code == "HISTORY_INCOMPLETE"
        assert team.human.status() == before


@pytest.mark.parametrize(("retention", "days"), [({}, 30), ({"retain_for": timedelta(days=2)}, 2)])
def test_retained_history_expires(keeper, retention, days):
    manual = with_parts(keeper, 1)
    keeper.supersede(manual, "Handbook", composition=PLAN, **retention)
    keeper.now += timedelta(days=days, seconds=-1)
    assert texts(history(keeper, manual)) == {"Contents", "Page 0"}
    keeper.now += timedelta(seconds=2)
    with pytest.raises(am.HistoryExpired):
        history(keeper, manual)


def test_an_atom_that_was_never_superseded_has_no_retained_history(team):
    with pytest.raises(am.HistoryIncomplete):
        history(team, with_parts(team, 1))


@pytest.mark.parametrize("snapshots", [True, False])
def test_retained_history_survives_a_restart(shared, snapshots):
    with Team(shared, snapshots=snapshots) as team:
        manual = with_parts(team, 1)
        team.supersede(manual, "Handbook", composition=PLAN)
    with Team(shared) as team:
        assert texts(history(team, manual)) == {"Contents", "Page 0"}


def test_purge_wins_over_retention_and_leaves_the_rest_intact(keeper):
    unrelated, manual = keeper.human.write("Unrelated"), with_parts(keeper, 2)
    keeper.supersede(manual, "Handbook", composition=PLAN)
    before = history(keeper, manual).neighbors
    keeper.human.purge(unrelated.ref)
    assert history(keeper, manual).neighbors == before

    keeper.human.purge(am.Where(text="Page 0"))
    past = history(keeper, manual)
    assert texts(past) == {"Contents", "Page 1"}
    assert [link.available for link in past.neighbors[0].atom.links] == [True, False, True]
    keeper.human.purge(manual.ref)
    with pytest.raises(am.NotFound):
        history(keeper, manual)


def test_what_is_written_from_retained_history_stays_fresh_but_is_purged_with_it(keeper):
    manual = with_parts(keeper, 1)
    keeper.supersede(manual, "Handbook", composition=PLAN)
    past = keeper.agent.inspect(manual.ref, history="retained")
    memoir = keeper.agent.write("How it was.", input=keeper.agent.observe(past.receipt))
    page = keeper.human.revise(past.neighbors[-1].atom.ref, "Page zero")
    assert keeper.states(memoir) == ["active"]
    assert keeper.human.purge(page.ref).erased == refs([page, memoir])
