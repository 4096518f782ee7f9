from datetime import UTC, datetime
from pathlib import Path

import pytest

HISTORY = Path(__file__).parent.parent / "examples" / "history.jsonl"


def texts(result):
    return [atom["text"] for atom in result["items"]]


def test_add_stores_every_option_and_reads_standard_input(ok):
    other = ok("add", "other")
    atom = ok(
        *("add", "-", "--author", "森", "--thread", "t", "--time", "2025-03-01 09:30", "--timezone", "Asia/Tokyo"),
        *("--link", f"see={other}", "--source", other, "--metadata", "a=b=c", "--metadata", '{"n": 1}', "--json"),
        stdin="一行目\n二行目\n".encode(),
    )
    assert (atom["text"], atom["author"], atom["thread"]) == ("一行目\n二行目", "森", "t")
    assert (atom["time"], atom["metadata"]) == ("2025-03-01T09:30:00+09:00", {"a": "b=c", "n": 1})
    assert atom["links"] == [{"role": "see", "ref": other, "required": False, "at": "logical"}]
    assert atom["sources"][0]["ref"] == other


def test_a_repeated_key_stores_one_atom(ok):
    assert ok("add", "once", "--idempotency-key", "k") == ok("add", "once", "--idempotency-key", "k")


def test_read_gives_a_claim_with_its_condition_or_says_what_it_needs(ok, run):
    rule = ok("add", "Keep the receipt.")
    claim = ok("add", "Taxis are refunded.", "--requires", f"condition={rule}")
    recall = ok("read", "taxis", "--json")
    assert recall["refs"] == [claim, rule]
    assert ok("read", "taxis", "--refs") == f"{recall['text']}\n\n[1] {claim}\n[2] {rule}"
    status, out, err = run("read", "taxis", "--depth", 0, "--tokens", recall["token_count"] - 1)
    assert (status, out) == (0, "")
    assert f"--tokens {recall['token_count']}" in err


def test_pinned_atoms_are_read_without_matching(ok):
    ok("add", "Answer briefly.", "--metadata", "kind=profile")
    assert texts(ok("read", "weather", "--pinned", "kind=profile", "--json")) == ["Answer briefly."]


def test_revise_keeps_what_is_not_mentioned(ok):
    rule = ok("add", "rule")
    ref = ok("add", "claim", "--author", "Mei", "--source", rule)
    atom = ok("revise", ref, "--requires", f"if={rule}", "--json")
    assert (atom["text"], atom["author"], len(atom["sources"]), atom["links"][0]["required"]) == (
        "claim",
        "Mei",
        1,
        True,
    )
    atom = ok("revise", atom["ref"], "new claim", "--json")
    assert (atom["text"], len(atom["links"])) == ("new claim", 1)
    assert ok("revise", atom["ref"], "--no-links", "--json")["links"] == []


def test_a_retired_atom_is_hidden_until_it_is_revised(ok, run):
    retired = ok("retire", ok("add", "tea"))
    assert run("search", "tea") == (0, "", "Nothing matches.\n")
    ok("revise", retired)
    assert texts(ok("search", "tea", "--json")) == ["tea"]


def test_a_correction_is_read_with_each_atom_that_it_corrects(ok):
    ok("correct", ok("add", "Lunch is at noon."), ok("add", "Doors open at noon."), "Make that one o'clock.")
    assert "Make that one o'clock." in ok("read", "doors", "--depth", 0)


def test_show_gives_links_neighbours_and_revisions(ok):
    rule = ok("add", "old rule")
    claim = ok("add", "claim", "--requires", f"if={rule}")
    newer = ok("revise", rule, "new rule")
    assert f"requires   if={newer}" in ok("show", claim)
    shown = ok("show", rule)
    assert f"revised as {newer}" in shown
    assert "(in: if)\n            claim" in shown
    assert "(revision 2)\n│           new rule" in shown
    found = ok("show", rule, "--latest", "--json")
    assert (found["atom"]["ref"], [atom["ref"] for atom in found["revisions"]]) == (newer, [rule, newer])


def test_filters_limits_and_cursors_narrow_a_search(ok):
    ok("add", "tea one", "--author", "Mei", "--time", "2025-01-01", "--metadata", "k=v")
    between = datetime.now(UTC).isoformat()
    ok("add", "tea two", "--thread", "ops", "--time", "2025-02-01")
    for option in (["--author", "Mei"], ["--until", "2025-02-01"], ["--metadata", "k=v"], ["--as-of", between]):
        assert texts(ok("search", "tea", *option, "--json")) == ["tea one"]
    for option in (["--thread", "ops"], ["--since", "2025-02-01"], ["--contains", "two"]):
        assert texts(ok("read", "tea", *option, "--json")) == ["tea two"]
    first = ok("search", "tea", "--limit", 1, "--json")
    second = ok("search", "tea", "--limit", 1, "--cursor", first["cursor"], "--json")
    assert sorted(texts(first) + texts(second)) == ["tea one", "tea two"]


def test_another_policy_is_read_only_when_named(ok, run):
    ok("add", "my tea")
    ok("add", "our tea", "--policy", "team")
    assert texts(ok("search", "tea", "--json")) == ["my tea"]
    assert sorted(texts(ok("search", "tea", "--read-policy", "team", "--json"))) == ["my tea", "our tea"]
    assert "The policy 'taem' is empty" in run("search", "tea", "--policy", "taem").err


def test_import_counts_messages_and_index_embeds_them_later(ok, run, monkeypatch):
    counts = {"added": 14, "revised": 0, "unchanged": 0, "skipped": 0, "reasons": {}, "indexing": "off"}
    assert ok("import", HISTORY, "--json").items() >= counts.items()
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "default")
    assert ok("import", HISTORY, "--no-embed", "--json")["indexing"] == "pending"
    assert "vectors    14 pending" in ok("status")
    assert "matched by words only" in run("search", "backup").err
    assert ok("index", "--limit", 3) == "3 embedded, 11 pending"
    assert ok("index", "--json") == {"embedded": 11, "pending": 0, "state": "ready"}
    assert ok("status", "--json")["policies"][0]["atoms"] == 14
    assert "グリーン車" in ok("search", "first class train seats on business trips", "--limit", 3)


def test_import_names_the_fields_that_it_leaves_out(run, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "hi", "when": "2025-03-01"}\n{"text": ""}')
    status, out, err = run("import", tmp_path / "a.jsonl")
    assert (status, out) == (0, "1 added, 0 revised, 0 unchanged, 1 skipped (empty: 1)\n")
    assert "not imported: 'when'" in err


def test_a_bad_line_past_the_first_batch_leaves_no_store(run, path, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "hi"}\n' * 10_001 + '{"text": "\\u0000"}')
    status, out, err = run("import", tmp_path / "a.jsonl")
    assert (status, out, path.exists()) == (1, "", False)
    assert err.startswith(f"error [INVALID_INPUT]: {tmp_path / 'a.jsonl'}, line 10002: ")


@pytest.mark.parametrize("command", ["read q", "search q", "show r", "status", "index", "retire r", "revise r t"])
def test_a_mistyped_path_is_an_error_and_creates_nothing(run, tmp_path, command):
    status, _, err = run(*command.split(), "--db", tmp_path / "typo" / "x.db")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "There is no store at" in err


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["show", "nonsense"], 1, "[NOT_FOUND]"),
        (["add", " "], 1, "[INVALID_INPUT]"),
        (["add", "-"], 1, "not UTF-8"),
        (["add", "x", "--timezone", "Mars"], 1, "not a time zone"),
        (["status", "--db", __file__], 1, "[STORAGE_ERROR]"),
        (["read", "x", "--tokens", "-1"], 1, "at least 0"),
        (["index", "--limit", "-1"], 1, "at least 0"),
        (["add", "x", "--link", "norole"], 2, "equals sign"),
        (["add", "x", "--metadata", "{broken"], 2, "--metadata"),
        (["add", "x", "--time", "soon"], 2, "not a whole date"),
    ],
)
def test_an_error_names_its_cause_on_standard_error(ok, run, arguments, status, cause):
    ok("add", "something")
    result = run(*arguments, stdin=b"\xff")
    assert (result.status, result.out) == (status, "")
    assert cause in result.err


def test_stored_text_is_never_markup_or_a_terminal_escape(ok, run):
    text = "tea [bold]x[/nope] :smile: \x1b]0;title\x07 \x9b2J \u202e\rend"
    ref = ok("add", text, "--author", text, "--thread", text, "--metadata", f"k={text}")
    for command in (["read", "tea"], ["search", "tea"], ["show", ref], ["show", ref, "--json"]):
        out = run(*command).out
        assert r"[bold]x[/nope] :smile: \u001b]0;title\u0007 \u009b2J \u202e" in out
        assert out.replace("\n", "").isprintable()
    assert ok("show", ref, "--json")["atom"]["text"] == text
