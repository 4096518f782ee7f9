"""What an earlier format version wrote opens whole. The files under stores/ are never changed."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import psycopg
import pytest
from helpers import WordEmbedder, sql
from scripted import Scripted
from team import shrink_segments

import atom_memory as am
from atom_memory._db import schema
from atom_memory.serialising import as_dict

STORES = Path(__file__).with_name("stores")


@pytest.fixture(params=sorted(folder.name for folder in STORES.glob("[0-9]*")))
def folder(request):
    return STORES / request.param


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, folder, path):
    if request.param == "sqlite":
        return shutil.copyfile(folder / "store.sqlite", path)
    url = request.getfixturevalue("new_database")()
    with psycopg.connect(url) as connection:
        connection.execute((folder / "postgres.sql").read_text("utf-8"))
    return url


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text("utf-8"))


def assert_whole(host, folder):
    memory, expected = host.operate("team"), expected_in(folder)
    assert host.check().ok
    for state in ("active", "stale", "retired", "superseded"):
        histories = [memory.revisions(atom.ref) for atom in memory.list(state=state).items]
        found = json.loads(json.dumps([[as_dict(atom) for atom in atoms] for atoms in histories], default=str))
        assert len(found) == len(expected[state]) > 0
        for now, then in zip(found, expected[state], strict=True):
            assert [{field: atom[field] for field in then[0]} for atom in now] == then
    text = memory.read("Can I invite a guest?", depth=0).text
    assert "An admin must approve." in text and "Only one guest a month." in text
    assert memory.search("京都").items
    [handbook] = memory.list(state="superseded").items
    assert len(memory.inspect(handbook.ref, history="retained").neighbors) == 2
    [blob] = [atom for atom in memory.list().items if atom.media_type]
    assert memory.inspect(blob.ref, range=(0, 4)).content.data == b"\x89PNG"
    assert memory.ingest([am.Message("secret plans", id="2", thread="talk")]).reasons == {"purged": 1}
    assert memory.backlog().status().pending > 0
    ann = host.connect(am.Grant("ann", ["team"], ["team"]), write_policy="team")
    again = am.Create("An admin must approve.", metadata={"tags": ["rule", 1.5]})
    assert ann.write_batch([again], idempotency_key="rule").repeated
    assert len(memory.purge(am.Where(text="An admin")).erased) == 2


def test_an_old_store_opens_whole(old, folder):
    with am.MemoryHost(old, embedder=WordEmbedder(dimensions=8)) as host:
        assert host.policies() == ["other", "team"]
        assert host.tokens.resolve(expected_in(folder)["token"]).subject == "reader"
        assert host.operate("team").status()[0].index == "ready"
        assert_whole(host, folder)


def test_an_old_export_restores_whole(target, folder):
    with am.MemoryHost(target, embedder=None) as host:
        host.operate("team").restore(folder / "export.jsonl")
        assert_whole(host, folder)


def test_a_migrated_store_has_the_tables_of_a_new_one(path, folder):
    migrated = shutil.copyfile(folder / "store.sqlite", path.with_name("migrated.db"))
    for store in (path, migrated):
        am.open(store, embedder=None).close()
    tables = """SELECT replace(sql, '"', '') FROM sqlite_schema WHERE type <> 'view' AND sql NOT NULL ORDER BY name"""
    assert sql(path, tables) == sql(migrated, tables)


def test_a_migration_commits_together_with_its_version(old, folder, monkeypatch):
    step, change = schema.FORMAT_VERSION + 1, "ALTER TABLE stale ADD COLUMN note TEXT"
    with monkeypatch.context() as later:
        later.setattr(schema, "FORMAT_VERSION", step)
        later.setitem(schema.MIGRATIONS, step, f"{change}; SELECT no_such_function()")
        with pytest.raises(am.StorageError):
            am.open(old, embedder=None)
        # Adding the column twice would fail, whether the first attempt had left it or the second were repeated.
        later.setitem(schema.MIGRATIONS, step, change)
        for _ in range(2):
            am.open(old, embedder=None).close()
    with pytest.raises(am.StorageError, match="Upgrade"):
        am.open(old, embedder=None)


def test_a_process_of_the_first_release_is_told_to_restart_once_its_store_is_migrated(old, folder):
    """Each of its calls starts with this statement, before it reads or writes anything."""
    is_url = isinstance(old, str)
    first = (
        f"SELECT policy, position FROM {'atom_memory.' * is_url}policies WHERE name = '{{}}'{' FOR UPDATE' * is_url}"
    )
    with closing(psycopg.connect(old, autocommit=True) if is_url else apsw.Connection(str(old))) as lingering:
        assert len(lingering.execute(first.format("team")).fetchall()) == 1
        with am.MemoryHost(old, embedder=None) as host:
            for name in ("team", "a new policy"):
                with pytest.raises((psycopg.Error, apsw.Error), match="upgraded this store"):
                    lingering.execute(first.format(name)).fetchall()
            assert_whole(host, folder)


def test_a_migrated_store_is_not_embedded_or_organised_again(old, folder, monkeypatch):
    shrink_segments(monkeypatch, 1000)
    embedder, model = WordEmbedder(dimensions=8), Scripted()
    with am.MemoryHost(old, embedder=embedder) as host:
        assert host._store.db.query("SELECT count(*) FROM segments")[0][0] > 0
        memory = host.operate("team")
        assert (memory.update_index().embedded, embedder.documents) == (0, [])
        unfinished = am.Writer(memory, model).estimate().periods
        report = am.Writer(memory, model).run()
        assert (report.periods, report.pending) == (unfinished, 0) == (2, 0)
        assert memory.backlog().status().periods_done > 1
