from datetime import timedelta

import pytest
from team import NoiseEmbedder, Team, refs, team_fixture  # noqa: F401

import atom_memory as am


def twins(team):
    """The older of two equal matches, which ranks second."""
    return team.human.write_batch([am.Create("Ferry timetable.")] * 2).changes["0"]


def gain(memory, used):
    page = memory.search("ferry")
    [mine], [other] = ([atom.score for atom in page.items if (atom == used) == wanted] for wanted in (True, False))
    return mine / other - 1


def test_reading_changes_no_rank_and_no_byte(path):
    with Team(path, embedder=NoiseEmbedder(), generator=lambda request: "Afresh.") as team:
        used, source = twins(team), team.human.write("A pier.")
        team.generate("A harbour.", source)
        team.human.retire(team.supersede(source, "A quay.").ref)
        files = [path, path.with_name(path.name + "-wal")]
        before = [file.read_bytes() for file in files], [atom.score for atom in team.human.search("ferry").items]
        for _ in range(3):
            team.human.observe([team.human.read("ferry harbour").receipt, team.human.inspect(used.ref).receipt])
        after = [file.read_bytes() for file in files], [atom.score for atom in team.human.search("ferry").items]
    assert after == before


def test_use_raises_an_atom_once_for_each_event(team):
    used = twins(team)
    assert team.human.search("ferry").items[1] == used
    assert team.human.record_use([used.ref, used.ref], event_id="answer:1") == [used.ref]
    assert team.human.search("ferry").items[0] == used

    once = gain(team.human, used)
    assert team.human.record_use(used.ref, event_id="answer:1") == []
    assert gain(team.human, used) == once
    assert team.human.record_use(used.ref, event_id="answer:2") == [used.ref]
    assert gain(team.human, used) > once


def test_events_and_their_effect_belong_to_one_subject(team):
    used = twins(team)
    team.human.record_use(used.ref, event_id="answer")
    assert gain(team.agent, used) == 0
    assert team.agent.record_use(used.ref, event_id="answer") == [used.ref]
    assert gain(team.agent, used) == gain(team.human, used) > 0


def test_no_amount_of_use_adds_more_than_thirty_percent(team):
    used = twins(team)
    for n in range(30):
        team.human.record_use(used.ref, event_id=f"answer:{n}")
    assert gain(team.human, used) == pytest.approx(0.3, abs=1e-5)


@pytest.mark.parametrize(("ranking", "days"), [(None, 7), (am.Ranking(use_half_life=timedelta(days=1)), 1)])
def test_the_gain_halves_with_each_half_life(target, ranking, days):
    with Team(target, ranking=ranking) as team:
        used = twins(team)
        team.human.record_use(used.ref, event_id="answer")
        fresh = gain(team.human, used)
        team.now += timedelta(days=2 * days)
        assert gain(team.human, used) == pytest.approx(fresh / 4, abs=1e-5)


def test_use_alone_brings_in_no_unrelated_atom(team):
    twins(team)
    favourite = team.human.write("A soup recipe.")
    for n in range(5):
        team.human.record_use(favourite.ref, event_id=f"answer:{n}")
    assert favourite.ref not in refs(team.human.search("ferry").items) + team.human.read("ferry").refs


def test_use_and_its_events_survive_a_restart_and_a_revision(shared):
    with Team(shared) as team:
        used = twins(team)
        team.human.record_use(used.ref, event_id="answer")
        before = gain(team.human, used)
    with Team(shared) as team:
        used = team.human.revise(used.ref, used.text)
        assert team.human.record_use(used.ref, event_id="answer") == []
        assert gain(team.human, used) == before


def test_one_unknown_ref_records_nothing(team):
    used, foreign = twins(team), team.join("bo", "private").write("Elsewhere.")
    with pytest.raises(am.NotFound):
        team.human.record_use(refs([used, foreign]), event_id="answer")
    assert gain(team.human, used) == 0
