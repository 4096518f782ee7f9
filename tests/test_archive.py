import json
import sqlite3
import stat
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from helpers import tries
from hypothesis import given, settings
from hypothesis import strategies as st

import atom_memory as am
from atom_memory._index import segments, upkeep

NOW = datetime(2025, 3, 1, tzinfo=UTC)
WORDS = ["apple", "bridge", "京都", "猫", "dinner", "envoy"]
OPERATIONS = ["write", "link", "ingest", "revise", "retire", "correct", "generate", "supersede", "purge", "blob", "use"]


def host_at(target=":memory:", **options):
    return am.MemoryHost(target, **{"embedder": None, "clock": lambda: NOW, **options})


def agent_of(host, policy):
    return host.connect(am.Grant("bot", [policy], [policy]), write_policy=policy, actor="agent")


def everything(memory):
    return [atom for state in ("active", "stale", "retired", "superseded") for atom in memory.list(state=state).items]


def apply(host, operation, word, first, second):
    memory, agent = host.operate("team"), agent_of(host, "team")
    atoms = everything(memory) or [memory.write("first apple")]
    one, other = atoms[first % len(atoms)].ref, atoms[second % len(atoms)].ref
    if operation == "write":
        memory.write(f"{word} note", author="Aki", metadata={"n": first}, idempotency_key=f"{word}{first}")
    elif operation == "link":
        target = am.Link(one, required=bool(first % 2), at="observed" if second % 2 else "logical")
        memory.write(f"{word} claim", links={"part": target, "whole": other})
    elif operation == "ingest":
        memory.ingest([am.Message(f"{word} said. " * (1 + 99 * (second % 2)), id=str(first % 3), thread="t")])
    elif operation == "revise":
        memory.revise(one, f"{word} revised")
    elif operation == "retire":
        memory.retire(one)
    elif operation == "correct":
        memory.correct(one, f"{word} corrected")
    elif operation == "generate":
        basis = ["current", "sources", "historical"][second % 3]
        token = agent.observe([agent.inspect(one).receipt, agent.get(other).receipt], payload=word, basis=basis)
        agent.write(f"{word} summary", sources=[one], input=token)
    elif operation == "supersede":
        memory.write_batch([am.Supersede(one, other, composition=[am.Compose("whole", "part")])])
    elif operation == "purge":
        memory.purge(one)
    elif operation == "blob":
        memory.ingest_blob(word.encode() * 3, "text/plain")
    else:
        memory.record_use(one, event_id=word)


def behaviour(memory):
    """All that a user can see of a policy."""
    atoms = everything(memory)
    reads = [memory.read(word, tokens=400) for word in WORDS]
    retained = [memory.inspect(a.ref, history="retained").neighbors for a in atoms if a.state == "superseded"]
    return {
        "atoms": atoms,
        "revisions": [memory.revisions(atom.ref) for atom in atoms],
        "surroundings": [memory.inspect(atom.ref, range=(0, 99)).neighbors for atom in atoms],
        "contents": [memory.inspect(atom.ref, range=(0, 99)).content for atom in atoms],
        "reads": [(read.text, read.refs, read.stale, [atom.score for atom in read.items]) for read in reads],
        "cascades": [memory.purge(atom.ref, dry_run=True).erased for atom in atoms],
        "retained": retained,
        "import": memory.ingest([am.Message("late", id=str(n), thread="t") for n in range(3)]),
        "outdated by it": len(memory.list(state="stale").items),
    }


steps = st.tuples(st.sampled_from(OPERATIONS), st.sampled_from(WORDS), st.integers(0, 50), st.integers(0, 50))


@settings(max_examples=tries(40), deadline=None, derandomize=True)
@given(st.lists(steps, min_size=5, max_size=30), st.booleans())
def test_a_restored_export_behaves_like_the_original(tmp_path_factory, history, snapshots):
    file = tmp_path_factory.mktemp("export") / "team.jsonl"
    with host_at(snapshots=snapshots) as original, host_at() as restored:
        for step in history:
            with suppress(am.RevisionConflict, am.SuccessorConflict, am.InvalidInput, am.NotFound):
                apply(original, *step)
        original.operate("team").export(file)
        restored.operate("team").restore(file)

        assert list(restored.operate("team").export_lines()) == file.read_text(encoding="utf-8").split("\n")[:-1]
        assert original.check().ok and restored.check().ok
        assert behaviour(restored.operate("team")) == behaviour(original.operate("team"))


@pytest.fixture
def exported(tmp_path):
    with host_at() as host:
        for operation in OPERATIONS[:7]:
            apply(host, operation, "apple", 1, 2)
        host.operate("team").export(tmp_path / "team.jsonl")
    return tmp_path / "team.jsonl"


def test_an_export_is_private_and_never_overwrites(memory, exported):
    assert stat.S_IMODE(exported.stat().st_mode) == 0o600
    before = exported.read_bytes()
    with pytest.raises(am.InvalidInput, match="exists"):
        memory.export(exported)
    assert exported.read_bytes() == before


def test_an_export_holds_no_other_policy(target):
    with host_at(target) as host:
        host.operate("other").write("a secret")
        host.operate("team").write("a note")
        text = "".join(host.operate("team").export_lines())
    assert "a note" in text
    assert "secret" not in text


def test_restore_takes_a_file_with_a_byte_order_mark_and_crlf(memory, exported):
    lines = exported.read_bytes().count(b'"type":"revision"')
    exported.write_bytes(b"\xef\xbb\xbf" + exported.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert memory.restore(exported) == lines


def test_restore_needs_an_unused_policy(memory, exported):
    memory.write("already here")
    with pytest.raises(am.InvalidInput, match="has been used"):
        memory.restore(exported)
    memory.purge_policy()
    assert memory.restore(exported) > 0


@pytest.mark.parametrize("rights", [{"can_purge": True}, {"can_ingest_source": True}])
def test_restore_needs_source_and_purge_rights(exported, rights):
    with host_at() as host, pytest.raises(am.AccessDenied):
        host.connect(am.Grant("aki", ["p"], ["p"], **rights), write_policy="p").restore(exported)


def changed(line, **fields):
    return json.dumps({**json.loads(line), **fields})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines[:-1], "cut off"),
        (lambda lines: lines[:2] + lines[3:], "added or removed"),
        (lambda lines: [lines[0], lines[1], lines[1], *lines[3:]], "twice"),
        (lambda lines: [lines[0], lines[1][:40], *lines[2:]], "line 2"),
        (lambda lines: [lines[0], changed(lines[1], text="a\0b"), *lines[2:]], "NUL"),
        (lambda lines: [lines[0], changed(lines[1], root=5), *lines[2:]], "no first revision"),
        (lambda lines: [lines[0], changed(lines[1], links=[["r", 999, None, "plain"]]), *lines[2:]], "past the end"),
        (lambda lines: [lines[0], changed(lines[1], state="superseded"), *lines[2:]], "successor"),
        (lambda lines: [changed(lines[0], position=2_000_000_000), *lines[1:]], "limit"),
        (lambda lines: [changed(lines[0], version=3), *lines[1:]], "Upgrade"),
        (lambda lines: ['{"text": "a chat message"}'], "use import"),
    ],
)
def test_a_damaged_export_is_refused_with_its_cause_and_stores_nothing(target, exported, damage, cause):
    exported.write_text("\n".join(damage(exported.read_text(encoding="utf-8").split("\n")[:-1])), encoding="utf-8")
    with host_at(target) as host:
        with pytest.raises(am.InvalidInput, match=cause):
            host.operate("team").restore(exported)
        assert host.policies() == []


def test_the_writer_goes_on_after_a_restore_without_repeating_a_call(memory, tmp_path):
    seen = []

    def model(request):
        seen.append(request.messages[1]["content"])
        return '{"changes": [{"op": "create", "text": "A fact.", "cites": [1]}]}'

    with am.open(embedder=None) as original:
        original.ingest([am.Message(f"message {n}", id=str(n), author="Aki") for n in range(4)])
        am.Writer(original, model, max_messages=2, max_calls=3).run()
        original.export(tmp_path / "half.jsonl")
    memory.restore(tmp_path / "half.jsonl")

    report = am.Writer(memory, model, max_messages=2).run()
    assert (report.calls, report.pending) == (1, 0)
    assert len(set(seen)) == 4


def test_a_backup_of_a_store_in_use_is_whole_and_private(target, tmp_path):
    with host_at(target) as host:
        memory, stop = host.operate("team"), threading.Event()

        def write_pairs():
            while not stop.is_set():
                memory.write_batch([am.Create("claim", links={"if": am.Local("c")}), am.Create("condition", id="c")])

        memory.write_batch([am.Create("claim"), am.Create("condition")])
        writer = threading.Thread(target=write_pairs)
        writer.start()
        try:
            host.backup(tmp_path / "copy.db")
        finally:
            stop.set()
            writer.join()

    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == 0o600
    with host_at(tmp_path / "copy.db") as copy:
        assert copy.check().ok
        [status] = copy.operate("team").status()
        assert status.atoms >= 2
        assert status.atoms % 2 == 0


class Flat:
    id, dimensions = "flat", 4

    def embed(self, texts, purpose):
        return [[1, 2, 3, len(text)] for text in texts]


@pytest.fixture
def filled(path, monkeypatch):
    for module in (segments, upkeep):
        monkeypatch.setattr(module, "SEGMENT_WEIGHT", 400)
    with host_at(path, embedder=Flat()) as host:
        for word in WORDS:
            for operation in ("write", "link", "generate", "blob"):
                apply(host, operation, word, 2, 3)
        host.operate("team").purge(host.operate("team").write("gone", author="Ren").ref)
        assert host.check() == am.CheckReport(["team"], [], [])
    return path


def tamper(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        assert connection.execute(sql).rowcount


@pytest.mark.parametrize(
    "sql", ["DELETE FROM pointers", "DELETE FROM inputs", "DELETE FROM records", "DELETE FROM blobs"]
)
def test_check_finds_tables_that_disagree_with_the_log(filled, sql):
    tamper(filled, sql)
    with host_at(filled) as host:
        assert host.check().storage


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE segments SET data = x'00'",
        "UPDATE vectors SET data = x'00'",
        "UPDATE revisions SET text = 'other words' WHERE seq = 0",
    ],
)
def test_check_finds_wrong_indexes_and_rebuilds_them(filled, sql):
    tamper(filled, sql)
    with host_at(filled, embedder=Flat()) as host:
        report = host.check()
        assert report.indexes and not report.storage
        assert host.check(rebuild=True).ok
        assert host.operate("team").update_index().embedded > 0
        assert "京都" in host.operate("team").search("京都").items[0].text


def test_check_reports_a_damaged_file(filled):
    with closing(sqlite3.connect(filled)) as connection:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'pointers'")
    data = bytearray(filled.read_bytes())
    data[(page - 1) * 4096 : page * 4096] = b"\xff" * 4096
    filled.write_bytes(data)
    with host_at(filled) as host:
        assert host.check().storage


def test_a_deleted_message_is_retired_and_an_old_export_does_not_bring_it_back(memory):
    message = am.Message("long text. " * 200, id="1", thread="t")
    memory.ingest([message])
    assert memory.ingest([am.Message("", id="1", thread="t", deleted=True)]).retired == 1
    assert memory.ingest([am.Message("", id="1", thread="t", deleted=True), message]).unchanged == 2
    assert memory.list().items == []

    assert memory.ingest([am.Message(message.text, id="1", thread="t", edited_at=NOW)]).revised == 1
    assert "".join(atom.text for atom in memory.list().items) == message.text


def test_an_export_shows_a_reader_only_its_own_use_and_the_operator_all(target):
    with am.MemoryHost(target, embedder=None) as host:
        notes = [host.operate("p").write(text) for text in ("How to report harassment.", "Lunch menu.")]
        alice, bob = (host.connect(am.Grant(name, ["p"])) for name in ("alice", "bob"))
        alice.record_use(notes[0].ref, event_id="e")
        bob.record_use(notes[1].ref, event_id="e")

        def used(memory):
            lines = map(json.loads, memory.export_lines())
            return [(line["type"], line["root"]) for line in lines if line.get("type") in ("use", "use_level")]

        assert used(bob) == [("use", 1), ("use_level", 1)]
        assert len(used(host.operate("p"))) == 4
