"""Whatever is parsed gives a result or one of our errors, however it has been mangled.

ATOM_MEMORY_TEST_MUTANTS sets how many inputs each test tries.
"""

import json
import os
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import tries
from scripted import Scripted, facts, topics
from team import Team

import atom_memory as am
from atom_memory._host import cursors
from atom_memory.importers import History, import_history
from benchmarks.import_files import WRITERS, messages

MUTANTS = int(os.environ.get("ATOM_MEMORY_TEST_MUTANTS", tries(60)))
JUNK = [
    *(None, True, 0, 1, 2, -1, 2**31, 2**63, 10**30, -(10**18), 0.5, 1e308, float("nan")),
    *("", " ", "1", "\0", "\ud800", "٣", "²", "9" * 5000, "0000-00-00", "9999-12-31T23:59:59-23:59", "1e999"),
    *([], {}, [None], [[]], [{}], [1, "a"], {"": None}, {"text": {}}, {"id": []}),
]
BYTES = [b"", b"\0", b"\xff", b'"', b"\\", b"\n", b"\r", b"\t", b",", b"[", b"}", b"9" * 30, b"-", b"/", b":", b"#"]


def mangled_value(value, chance):
    """One node is replaced by junk or by a sibling, or dropped."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(JUNK)
    value = value.copy()
    key, other = chance.choices(list(value) if isinstance(value, dict) else range(len(value)), k=2)
    if (luck := chance.random()) < 0.1:
        del value[key]
    else:
        value[key] = value[other] if luck < 0.15 else mangled_value(value[key], chance)
    return value


def mangled(data, chance):
    lines = data.splitlines()
    if data[:1] in b"[{" and not data.startswith(b"[LINE") and chance.random() < 0.8:
        place = chance.randrange(len(lines))
        lines[place] = json.dumps(mangled_value(json.loads(lines[place]), chance)).encode()
        return b"\n".join(lines)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        data = data[:start] + chance.choice(BYTES) + data[start + chance.choice([0, 1, 2, 10, 1000]) :]
    return data


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_mangled_import_is_read_or_refused_whole(kind, tmp_path):
    chance, path = random.Random(kind), WRITERS[kind](tmp_path, messages(["Tea at noon.", "京都です。"], 3))
    path = next(path.iterdir()) if path.is_dir() else path
    clean, members = path.read_bytes(), {}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(MUTANTS):
        if members and chance.random() < 0.6:
            zipped(path, members | {(name := chance.choice(list(members))): mangled(members[name], chance)})
        else:
            path.write_bytes(mangled(clean, chance))
        with am.open(embedder=None) as memory:
            try:
                import_history(memory, History(path))
            except am.InvalidInput:
                assert memory.status()[0].revisions == 0
            else:
                assert memory.read("tea 京都 in March").token_count <= 2000


def test_a_mangled_export_is_refused_whole_or_gives_a_sound_store(tmp_path):
    chance, path = random.Random(0), tmp_path / "export.jsonl"
    clean = (Path(__file__).with_name("stores") / "1" / "export.jsonl").read_bytes()
    for _ in range(5 * MUTANTS):
        path.write_bytes(mangled(clean, chance))
        with am.MemoryHost(embedder=None) as host:
            memory = host.operate("default")
            try:
                memory.restore(path)
            except am.InvalidInput:
                assert host.policies() == []
                continue
            assert host.check().ok
            memory.read("guest invite handbook 京都 apples in March")
            am.Writer(memory, Scripted()).run()
            for state in ("active", "stale", "retired", "superseded"):
                for atom in memory.list(state=state).items:
                    with suppress(am.HistoryIncomplete, am.HistoryExpired):
                        memory.inspect(atom.ref, history="retained" if state == "superseded" else None, range=(0, 9))
            assert memory.purge(am.Where(origin="source")).erased and host.check().ok


def test_a_mangled_ref_names_nothing(memory):
    chance, atom = random.Random(0), memory.write("cat")
    refs = [mangled(atom.ref.encode(), chance).decode(errors="surrogateescape") for _ in range(MUTANTS)]
    for ref in [*refs, *JUNK, f"{atom.ref}\n", "v" * 12 + "." + "v" * 6]:
        for call in (memory.inspect, memory.retire, memory.revisions, lambda ref: memory.get([ref, ref])):
            if ref != atom.ref:
                with pytest.raises((am.NotFound, am.InvalidInput)):
                    call(ref)


def test_a_mangled_or_forged_cursor_gives_a_page_of_our_own_atoms_or_is_refused(target, monkeypatch):
    # The seal has no secret, so a client can put any numbers under it.
    monkeypatch.setattr(cursors, "_seal", lambda query, body: bytes(8))
    chance = random.Random(0)
    with Team(target) as team:
        hub, memory = team.human.write("cat"), team.human
        memory.write_batch([am.Create(f"cat {n}", links={"whole": hub.ref, "part": hub.ref}) for n in range(5)])
        team.join("other", "other").write("cat secret")
        plan = [am.Compose("whole", "part")]
        for call in (
            lambda **page: memory.search("cat", **page),
            lambda **page: memory.list(**page),
            lambda **page: memory.list(newest_first=True, **page),
            lambda **page: memory.inspect(hub.ref, depth=2, **page),
            lambda **page: memory.inspect(hub.ref, composition=plan, **page),
        ):
            forged = [
                cursors.write_cursor("", chance.choices([0, 1, 2, 6, 7, 2**31, 2**32 - 1], k=chance.randrange(7)))
                for _ in range(MUTANTS)
            ]
            for cursor in [*forged, *JUNK, *(mangled(c.encode(), chance).decode("latin-1") for c in forged)]:
                with suppress(am.CursorExpired, am.NotFound):
                    assert "secret" not in repr(call(limit=2, cursor=cursor))


def test_a_mangled_plan_is_committed_or_fails_its_period():
    chance = random.Random(0)

    def model(request):
        plan = json.loads((facts if request.step == "extract" else topics)(request))
        for change in plan["changes"]:
            change.update(id=f"c{change['cites'][0]}", links=[{"role": "condition", "to": "1", "required": True}])
            if request.step == "consolidate" and chance.random() < 0.3:
                change.update(op="supersede", target=chance.randint(1, 4))
        reply = json.dumps(plan | {"lookups": ["apples"]}).encode()
        return (mangled(reply, chance) if chance.random() < 0.6 else reply).decode(errors="surrogateescape")

    for _ in range(MUTANTS):
        with am.MemoryHost(embedder=None) as host:
            memory = host.operate("default")
            memory.ingest([am.Message(f"apples {n}", id=str(n), author="Ann") for n in range(4)])
            report = am.Writer(memory, model, max_messages=2).run()
            assert report.periods + report.failed == 2 and host.check().ok
