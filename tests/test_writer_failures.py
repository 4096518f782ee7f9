"""Unusable replies, outages and budgets."""

import threading

import pytest
from scripted import NOTHING, Scripted, assert_settled, change, chat, facts, picture, plan, said, uninterrupted

import atom_memory as am

GOOD = change("apples fine", 1)
UNUSABLE = {
    "malformed": '{"changes": [',
    "empty": "",
    "prose": f"Here you are: {NOTHING}",
    "cut off": am.ModelReply(NOTHING, truncated=True),
    "no object": "[]",
    "line not shown": plan(GOOD, change("apples wrong", 2)),
    "line zero": plan(change("apples wrong", 0)),
    "no citation": plan(change("apples wrong")),
    "blank text": plan(change(" \u3000\n", 1)),
    "separator for text": plan(change("\x1f", 1)),
    "null byte": plan(change("a\0b", 1)),
    "lone surrogate": plan(change("\ud800", 1)),
    "same id": plan(change("one", 1, id="a"), change("two", 1, id="a")),
    "unknown link": plan(change("one", 1, links=[{"role": "about", "to": "9"}])),
    "blank role": plan(change("one", 1, links=[{"role": "\x1f", "to": "1"}])),
    "revision of a source or fact": plan(change("one", 1, op="revise", target=1)),
    "target not shown": plan(change("one", 1, op="supersede", target=7)),
    "unknown op": plan(change("one", 1, op="retire", target=1)),
    "deep nesting": "[" * 100_000,
}


def organise(memory, model, **options):
    return am.Writer(memory, model, **{"max_messages": 1, "backoff": 0.01, **options}).run()


@pytest.mark.parametrize("reply", UNUSABLE.values(), ids=UNUSABLE)
@pytest.mark.parametrize(("call", "step"), [(1, "extract"), (2, "consolidate")])
def test_a_period_fails_after_one_repair_and_the_others_go_on(reply, call, step):
    with am.open(embedder=None) as memory:
        memory.ingest(chat(2))
        report = organise(memory, Scripted({call: reply, call + 1: reply}))
        assert (report.periods, report.calls, report.pending, report.failed) == (1, call + 3, 1, 1)
        assert (report.failures[0].step, report.failures[0].messages) == (step, 1)
        assert said(memory) == ["apples n0!", "boats n1!", "boats topic n1!"][2 - call :]
        assert organise(memory, Scripted()).calls == 3 - call
        assert_settled(memory)


def test_a_repair_shows_the_bad_reply_and_its_error(memory):
    memory.ingest(chat(1))
    model = Scripted({1: UNUSABLE["line not shown"]})
    assert organise(memory, model).failed == 0
    first, repair = model.requests[:2]
    assert repair.messages[:3] == [*first.messages, {"role": "assistant", "content": UNUSABLE["line not shown"]}]
    assert "cites 2" in repair.messages[3]["content"]
    assert picture(memory) == uninterrupted(chat(1))


ODD = {
    "code fence": f"```json\n{plan(GOOD)}\n```",
    "link to itself": plan(change("one", 1, id="a", links=[{"role": "condition", "to": "a", "required": True}])),
    "cycle": plan(*(change(a, 1, id=a, links=[{"role": "c", "to": b, "required": True}]) for a, b in ("ab", "ba"))),
    "repeated citation": plan(change("one", 1, 1)),
    "same link twice": plan(change("one", 1, links=[{"role": "r", "to": 1, "required": r} for r in (True, False)])),
    "long text": plan(change("あ" * 20_000, 1)),
    "long role": plan(change("one", 1, links=[{"role": "あ" * 100, "to": 1}])),
    "many changes": plan(*(change(f"fact {number}", 1) for number in range(300))),
}


@pytest.mark.parametrize("reply", ODD.values(), ids=ODD)
def test_an_odd_but_valid_plan_is_committed(reply):
    with am.open(embedder=None) as memory:
        memory.ingest(chat(1))
        report = organise(memory, Scripted(extract=reply, consolidate=reply))
        assert (report.periods, report.calls) == (1, 2)
        assert said(memory, "extraction") == said(memory, "organization") != []


def test_a_plan_that_the_store_refuses_fails_only_its_period(target):
    with am.open(target, embedder=None, limits=am.Limits(batch=2)) as memory:
        memory.ingest(chat(2))
        reply = plan(*(change(f"fact {number}", 1) for number in range(3)))
        report = organise(memory, Scripted({1: reply, 2: reply}))
        assert (report.periods, report.failed) == (1, 1)
        assert organise(memory, Scripted()).periods == 1


def test_a_rejected_period_is_cut_again_under_lower_bounds(memory):
    memory.ingest(chat(4))
    report = organise(memory, Scripted(extract=am.RequestRejected("too long")), max_messages=4)
    assert [failure.reason for failure in report.failures] == ["too long"]
    assert organise(memory, Scripted(), max_messages=2).periods == 2
    assert_settled(memory)


def test_a_model_that_rejects_everything_ends_the_run(memory):
    memory.ingest(chat(9))
    model = Scripted(extract=am.RequestRejected("no schemas here"))
    with pytest.raises(am.ModelError, match="no schemas here"):
        organise(memory, model)
    assert len(model.requests) == 3


@pytest.mark.parametrize("outage", [am.ModelUnavailable("busy", 0.02), ConnectionError(), TimeoutError()])
def test_an_outage_is_waited_out(memory, outage):
    memory.ingest(chat(2))
    model = Scripted(dict.fromkeys([1, 2, 4, 5], outage))
    report = organise(memory, model, retries=2)
    assert (report.periods, report.calls, report.stopped) == (2, 4, None)
    assert model.requests[0] == model.requests[2]
    assert picture(memory) == uninterrupted(chat(2), max_messages=1)


@pytest.mark.parametrize(("retry_after", "attempts"), [(None, 3), (86_400, 1)])
def test_a_lasting_outage_stops_the_run_and_keeps_the_queue(memory, retry_after, attempts):
    memory.ingest(chat(2))
    model = Scripted(consolidate=am.ModelUnavailable("down", retry_after))
    report = organise(memory, model, retries=2)
    assert (report.stopped, report.pending, report.failed) == ("unavailable", 2, 0)
    assert model.steps.count("consolidate") == attempts
    assert organise(memory, Scripted()).calls == 3


@pytest.mark.parametrize(("reply", "error"), [(ValueError("a bug"), ValueError), ({"changes": []}, am.InvalidInput)])
def test_a_fault_in_the_model_is_raised_and_keeps_the_queue(memory, reply, error):
    memory.ingest(chat(2))
    with pytest.raises(error):
        organise(memory, Scripted({2: reply}))
    assert organise(memory, Scripted()).calls == 3


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("most", [0, 1, 4, 7])
def test_a_budget_in_calls_is_kept_and_wastes_none(memory, most, concurrency):
    memory.ingest(chat(4))
    model = Scripted()
    report = organise(memory, model, max_calls=most, concurrency=concurrency)
    assert (report.stopped, report.calls, len(model.requests)) == ("budget", most, most)
    report = organise(memory, model, max_calls=8 - most, concurrency=concurrency)
    assert (report.stopped, report.pending) == (None, 0)
    assert picture(memory) == uninterrupted(chat(4), max_messages=1)


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("most", [100, 3000, 12_000])
def test_a_budget_in_tokens_holds_when_every_reply_is_as_long_as_allowed(memory, most, concurrency):
    memory.ingest(chat(6))
    model = Scripted(extract=lambda request: am.ModelReply(facts(request), None, request.max_output_tokens))
    report = organise(memory, model, max_tokens=most, concurrency=concurrency)
    assert (report.stopped, report.failed) == ("budget", 0)
    assert report.input_tokens + report.output_tokens <= most
    assert (report.calls > 0) == (most > 100)


def test_a_reply_that_the_budget_cut_off_is_no_failure(memory):
    memory.ingest(chat(1))
    report = organise(memory, Scripted({1: am.ModelReply("{", truncated=True)}), max_tokens=3000)
    assert (report.stopped, report.calls, report.failed) == ("budget", 1, 0)


def test_a_run_that_is_asked_to_stop_keeps_the_reply_in_flight(memory):
    memory.ingest(chat(2))
    stop = threading.Event()
    report = am.Writer(memory, Scripted({1: lambda request: stop.set()}), max_messages=1).run(stop=stop)
    assert (report.stopped, report.calls) == ("asked", 1)
    assert organise(memory, Scripted()).calls == 3
