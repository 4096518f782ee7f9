"""A Writer that is killed at any boundary between its steps loses no saved reply and ends with the same memory."""

import json
import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from scripted import Scripted, chat, facts, message, picture, plan, prompt, topics, uninterrupted

import atom_memory as am

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
CHANGING = ("take", "save", "begin_consolidation", "commit", "index", "finish")


def extract(request):
    """The first period needs a repair."""
    return "broken" if "n0" in prompt(request) and len(request.messages) == 2 else facts(request)


def consolidate(request):
    """The second period asks for a look-up."""
    shown = prompt(request)
    return plan(lookups=["boats"]) if "n3" in shown and "boats" not in shown else topics(request)


def organise(path, model):
    with am.open(path, embedder=None) as memory:
        report = am.Writer(memory, model, max_messages=2).run()
        assert (report.pending, report.failed) == (0, 0)
        return picture(memory)


def prepare(path, scenario):
    with am.open(path, embedder=None) as memory:
        memory.ingest(chat(4))
        if scenario == "rerun":
            am.Writer(memory, Scripted(), max_messages=2).run()
            memory.ingest([message(1, "boats edited")])


def run_until(boundary, path):
    """Kills this process at that boundary, after noting each one that it passes."""
    passed = count()

    def reach(name):
        with path.with_suffix(".log").open("a") as log:
            print(name, file=log)
        if next(passed) == boundary:
            os.kill(os.getpid(), signal.SIGKILL)

    def fenced(name, call):
        def between_boundaries(*args, **kwargs):
            reach(f"before {name}")
            result = call(*args, **kwargs)
            reach(f"after {name}")
            return result

        return between_boundaries

    for name in CHANGING:
        setattr(am.Backlog, name, fenced(name, getattr(am.Backlog, name)))
    organise(path, fenced("model", Scripted(extract=extract, consolidate=consolidate)))


def kill_at_every_boundary(original):
    """Runs in a fresh interpreter, where forking is safe: starting one for each kill would be slow."""
    uninterrupted(chat(2))  # Loads once what each child would load lazily.
    for boundary in count():
        path = original.with_name(f"{boundary}.db")
        path.write_bytes(original.read_bytes())
        if (child := os.fork()) == 0:
            run_until(boundary, path)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            return {"kills": boundary, "last_exit": code}


@pytest.mark.parametrize("scenario", ["first run", "rerun"])
def test_a_killed_writer_resumes_to_the_same_memory_and_repeats_no_saved_call(path, scenario):
    prepare(path, scenario)
    outcome = json.loads(subprocess.check_output([sys.executable, __file__, path], timeout=300))
    assert outcome["last_exit"] == 0
    whole = Scripted(extract=extract, consolidate=consolidate)
    expected, killed_at = organise(path, whole), set()

    for boundary in range(outcome["kills"]):
        passed = path.with_name(f"{boundary}.log").read_text().splitlines()
        killed_at.add(passed[-1])
        model = Scripted(extract=extract, consolidate=consolidate)
        assert organise(path.with_name(f"{boundary}.db"), model) == expected, passed
        unsaved = whole.requests[passed.count("after save") :]
        assert [request.messages for request in model.requests] == [request.messages for request in unsaved], passed
    assert killed_at == {f"{side} {name}" for side in ("before", "after") for name in (*CHANGING, "model")}


if __name__ == "__main__":
    print(json.dumps(kill_at_every_boundary(Path(sys.argv[1]))))
