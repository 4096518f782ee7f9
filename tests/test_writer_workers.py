"""Leases, calls side by side, the stepwise form, and following live messages."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from scripted import (
    NOTHING,
    Scripted,
    assert_settled,
    chat,
    facts,
    meanwhile,
    message,
    named,
    picture,
    prompt,
    said,
    topics,
    uninterrupted,
)
from team import NoiseEmbedder, team_fixture  # noqa: F401

import atom_memory as am

# Only so that a broken test ends.
PATIENCE = 20


def writer(memory, model=None, **options):
    return am.Writer(memory, model, **{"max_messages": 1, **options})


def test_a_leased_period_is_left_alone_until_its_lease_expires(team):
    team.inbox.ingest(chat(2))
    writer(team.agent).next_request()
    model = Scripted()
    assert writer(team.agent, model).run().pending == 1
    team.now += timedelta(seconds=119)
    assert writer(team.agent, model).run().pending == 1
    team.now += timedelta(seconds=2)
    assert writer(team.agent, model).run().pending == 0
    assert model.transcripts == [["boats n1"], ["apples n0"]]


@pytest.mark.parametrize("call", [1, 2])
def test_a_worker_that_lost_its_lease_cannot_commit(team, call):
    def take_over():
        team.now += timedelta(minutes=3)
        assert writer(team.agent, Scripted()).run().periods == 1

    team.inbox.ingest(chat(1))
    report = writer(team.agent, Scripted({call: meanwhile(take_over)})).run()
    assert (report.periods, report.calls, report.pending, report.failed) == (0, call, 0, 0)
    assert picture(team.human) == uninterrupted(chat(1))


def test_the_backlog_refuses_a_commit_under_a_lost_lease(team):
    team.inbox.ingest(chat(1))
    slow = team.agent.backlog()
    period = slow.take()
    team.now += timedelta(minutes=3)
    assert team.agent.backlog().take().id == period.id
    with pytest.raises(am.LeaseLost):
        slow.commit(period, [])


def test_asking_again_renews_a_lease(team):
    team.inbox.ingest(chat(1))
    holder = writer(team.agent)
    for _ in range(3):
        assert holder.next_request() is not None
        team.now += timedelta(seconds=90)
        assert writer(team.agent).next_request() is None


def test_only_one_worker_consolidates_in_a_policy(team):
    team.inbox.ingest(chat(2))
    first, second = writer(team.agent), writer(team.agent)
    requests = first.next_request(), second.next_request()
    consolidation = first.submit(requests[0].id, facts(requests[0]))
    assert second.submit(requests[1].id, facts(requests[1])) is None
    assert first.submit(consolidation.id, topics(consolidation)).step == "consolidate"


@pytest.mark.parametrize("call", [1, 2, 3])
def test_an_interrupted_worker_releases_its_leases(memory, call):
    memory.ingest(chat(2))
    with pytest.raises(KeyboardInterrupt):
        writer(memory, Scripted({call: KeyboardInterrupt()})).run()
    assert writer(memory, Scripted()).run().calls == 5 - call
    assert picture(memory) == uninterrupted(chat(2), max_messages=1)


def test_workers_with_their_own_hosts_share_the_work(shared):
    def work(_):
        with am.open(shared, embedder=None) as own:
            return writer(own, model).run().periods

    together = threading.Barrier(2, timeout=PATIENCE)
    model = Scripted(dict.fromkeys([1, 2], meanwhile(together.wait)))
    with am.open(shared, embedder=None) as memory, ThreadPoolExecutor(2) as pool:
        memory.ingest(chat(8))
        assert sum(pool.map(work, range(2))) == 8
        assert len(model.requests) == 16
        assert len(said(memory, "organization")) == 3
        assert_settled(memory)


def test_extractions_that_end_out_of_order_give_the_same_memory(memory):
    overtaken = threading.Event()

    def extract(request):
        if "n0" in prompt(request):
            assert overtaken.wait(PATIENCE)
        elif "n8" in prompt(request):
            overtaken.set()
        return facts(request)

    memory.ingest(chat(16))
    assert writer(memory, Scripted(extract=extract), max_messages=2, concurrency=3).run().calls == 16
    assert picture(memory) == uninterrupted(chat(16), max_messages=2)


def test_a_finished_period_is_indexed(target):
    with am.open(target, embedder=NoiseEmbedder()) as memory:
        memory.ingest(chat(3))
        assert writer(memory, Scripted()).run().periods == 3
        assert [(status.pending_vectors, status.index) for status in memory.status()] == [(0, "ready")]


def test_the_stepwise_form_gives_the_same_memory_as_a_run(memory):
    memory.ingest(chat(4))
    model, stepwise = Scripted({1: "broken"}), writer(memory)
    request = stepwise.next_request()
    while request is not None:
        assert stepwise.next_request() == request
        request = stepwise.submit(request.id, model(request))
    assert picture(memory) == uninterrupted(chat(4), max_messages=1)


def test_each_step_can_be_taken_by_a_new_writer_on_a_reopened_store(shared):
    def step(method, *args):
        with am.open(shared, embedder=None) as memory:
            stepwise = writer(memory)
            request = method(stepwise, *args)
            stepwise.close()
            return request

    with am.open(shared, embedder=None) as memory:
        memory.ingest(chat(4))
    script = {1: "broken", 5: '{"changes": [], "lookups": ["apples"]}', 6: "broken"}
    model, request = Scripted(script), step(am.Writer.next_request)
    while request is not None:
        assert step(am.Writer.next_request) == request
        request = step(am.Writer.submit, request.id, model(request))
    assert len(model.requests) == 11
    with am.open(shared, embedder=None) as memory:
        assert picture(memory) == uninterrupted(chat(4), Scripted(script), max_messages=1)


def test_an_answered_or_outdated_request_is_refused(memory):
    memory.ingest(chat(1))
    stepwise = writer(memory)
    outdated = stepwise.next_request()
    memory.ingest([message(0, "apples edited")])
    with pytest.raises(am.RevisionConflict):
        stepwise.submit(outdated.id, facts(outdated))
    request = stepwise.next_request()
    stepwise.submit(request.id, facts(request))
    with pytest.raises(am.RevisionConflict):
        stepwise.submit(request.id, facts(request))
    assert said(memory) == ["apples edited!"]


def test_the_stepwise_form_passes_over_a_failed_period(memory):
    memory.ingest(chat(2))
    stepwise = writer(memory)
    request = stepwise.submit(stepwise.submit(stepwise.next_request().id, "broken").id, "broken")
    assert "boats n1" in prompt(request)
    assert stepwise.submit(request.id, NOTHING) is None
    assert stepwise.next_request() is None
    assert len(memory.backlog().status().failures) == 1


@pytest.fixture
def stop():
    event = threading.Event()
    timer = threading.Timer(PATIENCE, event.set)
    timer.start()
    yield event
    timer.cancel()


def test_a_watch_follows_new_messages_and_gathers_changes_into_one_rerun(memory, stop):
    memory.ingest(chat(3))
    model = Scripted()
    watch = am.Writer(memory, model).watch(quiet=0.02, stop=stop)
    assert next(watch).periods == 1
    memory.ingest([message(0, "apples edited")])
    memory.purge(named(1))
    assert next(watch).periods == 1
    memory.ingest([message(3)])
    assert next(watch).calls == 6
    stop.set()
    assert list(watch) == []
    assert model.transcripts[1:] == [["apples edited", "cellos n2"], ["apples n3"]]


def test_a_watch_finds_new_policies_and_does_not_keep_paying_for_a_failed_period(team, stop):
    team.inbox.ingest(chat(1))
    watch = am.Writer(team.host, Scripted({1: "broken", 2: "broken"})).watch(quiet=0.02, stop=stop)
    assert next(watch).failed == 1
    team.host.operate("new").ingest(chat(1))
    report = next(watch)
    assert (report.periods, report.calls, report.failed) == (1, 4, 1)


def test_a_watch_ends_with_its_budget(memory, stop):
    memory.ingest(chat(1))
    watch = am.Writer(memory, Scripted(), max_calls=3).watch(quiet=0.02, stop=stop)
    assert next(watch).stopped is None
    memory.ingest([message(1)])
    assert [(report.stopped, report.calls) for report in watch] == [("budget", 3)]


def test_a_worker_plans_anew_when_its_policy_is_purged_and_filled_again(memory):
    memory.ingest([am.Message(f"Old {n}.") for n in range(3)])
    backlog = memory.backlog(bounds=am.PeriodBounds(max_messages=1))
    backlog.take()
    memory.purge_policy()
    memory.write_batch([am.Create("A note.")] * 3)
    memory.ingest([am.Message("New.")])
    assert [atom.text for atom in backlog.atoms(backlog.take(), "messages").items] == ["New."]
    assert backlog.take() is None
