"""Models that follow a script, and what the Writer's tests compare."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import atom_memory as am

START = datetime(2024, 1, 1, 12, tzinfo=UTC)
NOTHING = '{"changes": []}'
GENERATED = ("extraction", "organization")
SUBJECTS = ("apples", "boats", "cellos")


class Line(NamedTuple):
    number: int
    kind: str
    text: str
    new: bool


def prompt(request):
    return request.messages[1]["content"]


def lines(request):
    """The numbered lines. `kind` is the author in a transcript, and "fact" or "topic" in a listing."""
    pattern = r"(\d+) (.*?): (.*)" if request.step == "extract" else r"(\d+) \[(\w+).*?\] (.*?)(?: \(requires .*\))?"
    found, new = [], True
    for line in prompt(request).splitlines():
        new = new and line != "# Already in memory"
        if match := re.fullmatch(pattern, line):
            found.append(Line(int(match[1]), match[2], match[3], new))
    return found


def change(text, *cites, op="create", **fields):
    return {"op": op, "text": text, "cites": list(cites), **fields}


def plan(*changes, **fields):
    return json.dumps({"changes": changes, **fields})


def facts(request):
    """One for each line that is not a greeting."""
    return plan(*(change(f"{line.text}!", line.number) for line in lines(request) if line.text != "hi"))


def topics(request):
    """One for each first word, which gathers the new facts that start with it. An existing one is revised."""
    shown, changes = lines(request), []
    for subject in dict.fromkeys(line.text.split()[0] for line in shown if line.new):
        about = [line for line in shown if line.text.split()[0] == subject]
        new = [line for line in about if line.new]
        old = next((line for line in about if line.kind == "topic"), None)
        text = " ".join([old.text if old else f"{subject} topic", *(line.text.partition(" ")[2] for line in new)])
        revision = {"op": "revise", "target": old.number} if old else {}
        changes.append(change(text, *(line.number for line in new), **revision))
    return plan(*changes)


class Scripted:
    """Keeps its requests. `at` maps the number of a call, from 1, to a reply, an exception or a function.

    A function gets the request, and the usual reply is given if it returns None.
    """

    def __init__(self, at=None, *, extract=facts, consolidate=topics):
        self.requests = []
        self._at = at or {}
        self._steps = {"extract": extract, "consolidate": consolidate}
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            self.requests.append(request)
            special = self._at.get(len(self.requests))
        reply = special(request) if callable(special) else special
        if reply is None:
            reply = self._steps[request.step]
            reply = reply(request) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return reply

    @property
    def steps(self):
        return [request.step for request in self.requests]

    @property
    def transcripts(self):
        return [[line.text for line in lines(request)] for request in self.requests if request.step == "extract"]


def meanwhile(action, *args):
    """For `at`: something that happens during a call."""

    def act(request):
        action(*args)

    return act


def message(number, text=None, **fields):
    usual = {"id": str(number), "author": "Aki", "thread": "t", "time": START + timedelta(hours=number)}
    return am.Message(text or f"{SUBJECTS[number % 3]} n{number}", **{**usual, **fields})


def chat(count):
    return [message(number) for number in range(count)]


def named(number):
    return am.Where(thread="t", message_id=str(number))


def source(memory, number):
    [atom] = memory.list(named(number)).items
    return atom


def outputs(memory, origin=GENERATED, states=("active", "stale")):
    return [atom for state in states for atom in memory.list(am.Where(origin=origin), limit=1000, state=state).items]


def said(memory, origin=GENERATED):
    return sorted(atom.text for atom in outputs(memory, origin))


def picture(memory):
    """Every output's history, without the refs, which differ from store to store."""

    def texts(pointers):
        return [atom.text for atom in memory.get([pointer.ref for pointer in pointers]).items]

    return [
        [(row.origin, row.state, row.text, texts(row.sources), texts(row.links)) for row in memory.revisions(atom.ref)]
        for atom in outputs(memory, states=("active", "stale", "superseded", "retired"))
    ]


def uninterrupted(messages, model=None, **options):
    with am.open(embedder=None) as memory:
        memory.ingest(messages)
        am.Writer(memory, model or Scripted(), **options).run()
        return picture(memory)


def assert_settled(memory):
    """Nothing is pending, stale or stored twice, and another run calls no model."""
    assert [atom.text for atom in outputs(memory) if atom.stale] == []
    assert said(memory) == sorted(set(said(memory)))
    report = am.Writer(memory, Scripted()).run()
    assert (report.periods, report.calls, report.pending, report.failed) == (0, 0, 0, 0)
