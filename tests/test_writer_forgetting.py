"""What edits, retirements and purges do to the Writer's outputs, its queue and its calls."""

import random

import pytest
from scripted import (
    NOTHING,
    Scripted,
    assert_settled,
    change,
    chat,
    facts,
    lines,
    meanwhile,
    message,
    named,
    outputs,
    plan,
    prompt,
    said,
    source,
    topics,
)

import atom_memory as am

SECRET = "zanzibarquux"


def edit(memory, number):
    memory.ingest([message(number, f"{source(memory, number).text}x")])


def retire(memory, number):
    memory.retire(source(memory, number).ref)


def purge(memory, number):
    memory.purge(named(number))


each_change = pytest.mark.parametrize("alter", [edit, retire, purge])


@pytest.fixture
def memory():
    """One back end is enough for these many cases. The byte searches use a file."""
    with am.open(embedder=None) as memory:
        yield memory


def organise(memory, model=None, **options):
    return am.Writer(memory, model or Scripted(), **{"max_messages": 3, **options}).run()


def assert_facts_follow_the_messages(memory):
    messages = memory.list(am.Where(origin="source")).items
    assert said(memory, "extraction") == sorted(f"{atom.text}!" for atom in messages)


def assert_topics_follow_the_messages(memory):
    mentioned = {word for text in said(memory, "organization") for word in text.split()[2:]}
    assert mentioned == {f"{atom.text.split()[1]}!" for atom in memory.list(am.Where(origin="source")).items}


def stored_bytes(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


@each_change
@pytest.mark.parametrize("number", [0, 4, 8])
def test_a_changed_message_repeats_one_extraction_and_leaves_nothing_old(memory, alter, number):
    memory.ingest(chat(9))
    organise(memory)
    alter(memory, number)
    assert memory.backlog().status().pending > 0
    model = Scripted()
    organise(memory, model)
    assert model.steps.count("extract") == 1
    assert_facts_follow_the_messages(memory)
    assert_topics_follow_the_messages(memory)
    assert len(said(memory, "organization")) == 3
    assert_settled(memory)


@each_change
def test_a_period_of_one_message_is_tidied_up(memory, alter):
    memory.ingest(chat(4))
    organise(memory, max_messages=1)
    alter(memory, 0)
    organise(memory)
    assert_facts_follow_the_messages(memory)
    assert_topics_follow_the_messages(memory)
    assert_settled(memory)


def test_a_message_that_is_brought_back_is_organised_again(memory):
    memory.ingest(chat(3))
    organise(memory)
    retired = memory.retire(source(memory, 1).ref)
    organise(memory)
    memory.revise(retired.ref, "boats back")
    organise(memory)
    assert_facts_follow_the_messages(memory)
    assert_settled(memory)


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_changes_settles_in_one_run(seed):
    chance, numbers = random.Random(seed), list(range(10))
    with am.open(embedder=None) as memory:
        memory.ingest(chat(10))
        for turn in range(3):
            organise(memory, max_messages=2, max_calls=chance.choice([None, None, 3]), concurrency=1 + seed % 2)
            for number in chance.sample(numbers, 2):
                alter = chance.choice([edit, retire, purge])
                alter(memory, number)
                if alter is not edit:
                    numbers.remove(number)
            memory.ingest([message(10 + turn)])
        organise(memory, max_messages=2)
        assert_facts_follow_the_messages(memory)
        assert_topics_follow_the_messages(memory)
        assert_settled(memory)


def superseding(request):
    """The latest fact outdates the first earlier line."""
    old = [line for line in lines(request) if not line.new]
    return plan(change(f"now {lines(request)[0].text}", 1, op="supersede", target=old[0].number)) if old else NOTHING


@each_change
@pytest.mark.parametrize("number", range(6))
def test_changes_settle_among_superseded_outputs(alter, number):
    with am.open(embedder=None) as memory:
        memory.ingest([message(number, f"launch n{number}") for number in range(6)])
        organise(memory, Scripted(consolidate=superseding), max_messages=2)
        alter(memory, number)
        report = organise(memory, Scripted(consolidate=superseding))
        assert (report.pending, report.failed) == (0, 0)
        assert not [text for text in said(memory) if f"n{number}!" in text]
        assert_settled(memory)


def test_a_period_is_consolidated_again_after_one_of_its_facts_was_superseded(memory):
    memory.ingest(chat(2))
    organise(memory)
    fact, topic = outputs(memory, "extraction")[0], outputs(memory, "organization")[1]
    with memory.edit() as draft:
        draft.supersede(fact.ref, draft.write("apples are gone").ref)
    memory.purge(topic.ref)
    assert organise(memory).calls == 1
    assert "boats topic n1!" in said(memory)
    assert_settled(memory)


@pytest.mark.parametrize("numbers", [[0], [4], [8], [3, 4, 5], [1, 7], list(range(9))])
def test_a_dry_run_says_how_many_calls_the_rerun_takes(memory, numbers):
    memory.ingest(chat(9))
    organise(memory)
    refs = [source(memory, number).ref for number in numbers]
    dry = memory.purge(refs, dry_run=True)
    assert_settled(memory)
    memory.purge(refs)
    model = Scripted()
    assert organise(memory, model).calls == dry.calls
    assert (model.steps.count("extract"), model.steps.count("consolidate")) == (dry.extractions, dry.consolidations)
    assert_settled(memory)


@pytest.mark.parametrize("call", [1, 2])
def test_a_purge_erases_a_saved_reply(path, call):
    with am.open(path, embedder=None) as memory:
        memory.ingest(chat(2))
        organise(memory, Scripted({call: f"not JSON, but {SECRET}"}), max_calls=call)
        assert SECRET.encode() in stored_bytes(path)
        purge(memory, 0)
        assert SECRET.encode() not in stored_bytes(path)
        model = Scripted()
        organise(memory, model)
        assert SECRET not in str(model.requests)
        assert_settled(memory)


def test_a_purge_erases_a_failure_that_quotes_the_message(path):
    with am.open(path, embedder=None) as memory:
        memory.ingest([message(0, f"apples {SECRET}"), message(1)])
        report = organise(memory, Scripted(extract=lambda request: am.RequestRejected(prompt(request))))
        assert SECRET in report.failures[0].reason
        purge(memory, 0)
        assert SECRET.encode() not in stored_bytes(path)


@pytest.mark.parametrize("call", [1, 2, 4])
@pytest.mark.parametrize("outcome", ["reply", "malformed", "rejection", "outage"])
def test_a_call_in_flight_during_a_purge_leaves_no_trace(path, call, outcome):
    def purging(request):
        assert SECRET in prompt(request)
        purge(memory, 0)
        bad = {"malformed": SECRET, "rejection": am.RequestRejected(SECRET), "outage": ConnectionError()}
        return bad.get(outcome)

    with am.open(path, embedder=None) as memory:
        memory.ingest([message(0, f"apples {SECRET}"), *chat(4)[1:]])
        model = Scripted({call: purging})
        organise(memory, model, backoff=0.01)
        assert SECRET.encode() not in stored_bytes(path)
        organise(memory, model)
        assert SECRET not in str(model.requests[call:])
        assert_facts_follow_the_messages(memory)
        assert_settled(memory)


def test_a_request_that_was_made_before_a_purge_is_not_sent_after_it(memory):
    memory.ingest([message(0, f"apples {SECRET}"), message(1)])
    model = Scripted()
    am.Writer(memory, model).run(progress=lambda periods, calls: purge(memory, 0))
    assert model.transcripts == [["boats n1"]]


@pytest.mark.parametrize("call", [1, 2])
def test_a_policy_that_is_purged_during_a_call_stays_empty(target, call):
    with am.MemoryHost(target, embedder=None) as host:
        memory = host.operate("gone")
        memory.ingest(chat(5))
        report = organise(memory, Scripted({call: meanwhile(memory.purge_policy)}))
        assert (report.calls, report.pending) == (call, 0)
        assert host.policies() == []


@each_change
@pytest.mark.parametrize("call", [1, 2, 3, 4])
def test_a_reply_is_discarded_when_a_head_moves_during_its_call(memory, alter, call):
    memory.ingest(chat(6))
    organise(memory, Scripted({call: meanwhile(alter, memory, 0)}))
    organise(memory)
    assert_facts_follow_the_messages(memory)
    assert_topics_follow_the_messages(memory)
    assert_settled(memory)


def test_a_topic_that_is_retired_during_the_call_is_not_shown_again(memory):
    memory.ingest(chat(4))
    model = Scripted({4: meanwhile(lambda: memory.retire(outputs(memory, "organization")[0].ref))})
    organise(memory, model)
    assert ["apples topic n0!" in prompt(request) for request in model.requests[3:5]] == [True, False]


def test_a_period_that_changes_during_every_call_is_left_for_later(memory):
    def editing(request):
        edit(memory, 0)
        return facts(request)

    memory.ingest(chat(2))
    report = organise(memory, Scripted(extract=editing, consolidate=topics))
    assert (report.periods, report.pending, said(memory)) == (0, 2, [])
    assert report.calls < 10
    assert organise(memory).periods == 1


@pytest.mark.parametrize("call", [1, 2])
def test_nothing_is_committed_after_a_revocation_during_the_call(target, call):
    with am.MemoryHost(target, embedder=None) as host:
        owner, auth = host.operate("team"), host.authority.issue("bot", read=["team"], write=["team"])
        owner.ingest(chat(1))
        bot = host.connect(auth, write_policy="team", actor="agent")
        with pytest.raises(am.AccessDenied):
            organise(bot, Scripted({call: meanwhile(host.authority.revoke, auth)}))
        assert said(owner) == ["apples n0!"][: call - 1]
        assert organise(owner).periods == 1
