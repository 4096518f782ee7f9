"""Forgetting, organising and copying from the command line."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from loopback import Loopback, completion

import atom_memory as am

HISTORY = Path(__file__).parent.parent / "examples" / "history.jsonl"
FACT = b'{"changes": [{"op": "create", "text": "Backups are kept.", "cites": [1]}]}'


def test_forget_shows_what_will_go_and_asks_first(ok, run):
    secret = ok("add", "The door code is 4417.")
    ok("add", "A note about it.", "--source", secret)

    for answer in (b"", b"n\n"):
        status, _, err = run("forget", secret, stdin=answer)
        assert status == 1
        assert "A note about it." in err and "2 would be erased" in err and "--yes" in err
    assert "4417" in ok("forget", secret, "--dry-run")
    assert run("forget", secret, stdin=b"y\n")[:2] == (0, "2 erased\n")
    assert ok("search", "door", "--json")["items"] == []


def test_forget_takes_filters_or_a_whole_policy_but_never_nothing(ok, run):
    ok("import", HISTORY)
    ok("add", "Kept.", "--policy", "other")
    assert run("forget", "--yes").status == 2
    erased = ok("forget", "--author", "Noor", "--yes", "--json")["erased"]
    assert ok("import", HISTORY, "--json")["reasons"] == {"purged": len(erased)}
    assert ok("forget", "--all", "--yes") == f"{14 - len(erased)} erased"
    assert "Kept." in ok("read", "kept", "--policy", "other")


def test_show_says_why_an_atom_is_stale(ok, path):
    source = ok("add", "Invites last a day.")
    with am.MemoryHost(path, embedder=None) as host:
        agent = host.connect(am.Grant("bot", ["default"], ["default"]), write_policy="default", actor="agent")
        token = agent.observe(agent.get(source).receipt)
        summary = agent.write("A day.\n└── forged", sources=[am.Cite(source, 13, 18)], input=token)
    revised = ok("revise", source, "Invites last a week.")

    lines = ok("show", summary.ref).split("\n")
    assert "(stale)" in lines[0]
    assert lines[1:3] == ["    A day.", "    └── forged"]
    cause, sources = lines.index("├── stale because"), lines.index("└── sources")
    assert lines[cause + 1].startswith(f"│   └── {revised}")
    assert lines[cause + 2].endswith("Invites last a week.")
    assert source in lines[sources + 1] and "(bytes 13 to 18)" in lines[sources + 1]


def test_a_dry_run_lists_threads_and_leaves_no_store(ok, path):
    out = ok("import", HISTORY, "--dry-run", "--skip-thread", "総務")
    assert "ops" in out and "総務" not in out and "thread not chosen" in out
    assert not path.exists()


def test_organize_needs_a_named_model_but_estimates_without_one(ok, run):
    ok("import", HISTORY)
    assert "--model" in run("organize").err
    estimate = ok("organize", "--estimate", "--max-messages", 7, "--json")
    assert (estimate["messages"], estimate["periods"], estimate["calls"]) == (14, 2, 4)
    assert ok("organize", "--estimate", "--since", "2030-01-01", "--json")["calls"] == 0


def test_an_outside_agent_organises_step_by_step(ok, run):
    ok("import", HISTORY)
    step, steps = ok("organize", "--next", "--json"), []
    assert run("organize", "--reply", "0" * 12, stdin=FACT).status == 1
    while step["request"]:
        steps.append(step["request"]["step"])
        reply = FACT if steps[-1] == "extract" else b'{"changes": []}'
        step = ok("organize", "--reply", step["request"]["id"], "--json", stdin=reply)
    assert (steps, step["pending"]) == (["extract", "consolidate"], 0)
    assert "(generated) Backups are kept." in ok("read", "backups")


def test_status_shows_the_backlog_and_why_a_period_failed(ok):
    ok("import", HISTORY)
    step = ok("organize", "--next", "--json")
    for _ in range(2):
        step = ok("organize", "--reply", step["request"]["id"], "--json", stdin=b"Certainly!")
    assert step["request"] is None
    status = ok("status")
    assert "0 periods, 14 messages pending" in status
    assert "period 1 (14 messages), at extract" in status and "one JSON object" in status


def test_export_restore_and_backup_keep_refs(ok, run, tmp_path):
    ref = ok("add", "Escape \x1b and \u2028 survive.")
    (tmp_path / "piped.jsonl").write_text(ok("export") + "\n", encoding="utf-8")
    assert "does not reach" in run("export", tmp_path / "file.jsonl").err
    assert "restore" in run("import", tmp_path / "file.jsonl").err
    assert ok("backup", tmp_path / "backup.db", "--json") == {"path": str(tmp_path / "backup.db")}
    for name in ("piped", "file"):
        assert ok("restore", tmp_path / f"{name}.jsonl", "--db", tmp_path / f"{name}.db") == "1 revisions restored"
    for name in ("piped", "file", "backup"):
        assert ok("show", ref, "--db", tmp_path / f"{name}.db", "--json") == ok("show", ref, "--json")


def test_check_fails_on_a_damaged_index_and_rebuilds_it(ok, run, path, tmp_path):
    (tmp_path / "long.jsonl").write_text(json.dumps({"text": "Some words. " * 50_000}))
    ok("import", tmp_path / "long.jsonl")
    assert ok("check") == "ok"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE segments SET data = x'00'")
    status, out, err = run("check")
    assert (status, "segment" in out, "--rebuild" in err) == (1, True, True)
    assert ok("check", "--rebuild") == "ok"
    assert ok("search", "words", "--json")["items"]


def test_organize_calls_the_named_endpoint_within_its_budget(ok, run):
    ok("import", HISTORY)
    with Loopback() as endpoint:
        endpoint.script += [completion(FACT.decode()), completion('{"changes": []}')]
        command = ["organize", "--model", "small", "--base-url", endpoint.url]
        status, out, err = run(*command, "--max-calls", 1)
        assert (status, "14 messages pending" in out, "budget" in err) == (0, True, True)
        assert ok(*command, "--concurrency", 2, "--json").items() >= {"calls": 1, "pending": 0}.items()
    assert [request.body["model"] for request in endpoint.received] == ["small", "small"]


def test_organize_fails_when_a_period_does(ok, run):
    ok("import", HISTORY)
    with Loopback() as endpoint:
        endpoint.script += [completion("Certainly!")] * 2
        status, _, err = run("organize", "--model", "small", "--base-url", endpoint.url)
    assert (status, "failed: period 1" in err) == (1, True)


def test_forget_and_correct_say_what_they_leave(run, ok):
    said = ok("add", "Backups last 35 days.", "--author", "Mei")
    fact = ok("add", "35 days of backups.", "--source", said)
    assert said in run("correct", fact, "It is 60.").err
    assert "letter case" in run("forget", "--author", "mei", "--yes").err
    assert "--contains" in run("forget", "--author", "Mei", "--yes").err
