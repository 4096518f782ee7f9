"""What other programs and people do to a store's files: copying, replacing, deleting and looking."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from helpers import ordered, run, sql, write_all

import atom_memory as am
from atom_memory._db import sqlite

pytestmark = pytest.mark.skipif(os.name != "posix", reason="deletes and copies open files")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs open file description locks")
VERSION_1 = Path(__file__).with_name("stores") / "1" / "store.sqlite"


def opened(path):
    return am.open(path, embedder=None)


def texts(path):
    with am.MemoryHost(path, embedder=None) as host:
        assert host.check().ok
        return ordered(host.operate("default").list(limit=1000))


def log_of(path):
    return Path(f"{path}-wal")


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.name.endswith("-shm")}


def as_after_a_kill(live, path):
    """The files of a store that is open and idle are just what a kill would leave."""
    for suffix in ("", "-wal", "-shm"):
        shutil.copyfile(f"{live}{suffix}", f"{path}{suffix}")


@pytest.fixture
def killed(path, tmp_path_factory):
    """`path` has "one" and "two" in its file, and "three" in its log. Gives a folder of files to put in its place."""
    folder = tmp_path_factory.mktemp("others")
    with opened(live := folder / "live") as memory:
        memory.write("one")
    shutil.copyfile(live, folder / "older copy")
    with opened(live) as memory:
        memory.write("two")
    shutil.copyfile(live, folder / "latest copy")
    with am.MemoryHost(live, embedder=None) as host:
        host.backup(folder / "backup")
        host.backup(folder / "opened backup")
        host.operate("default").write("three")
        as_after_a_kill(live, path)
    for name in ("opened backup", "another store"):
        opened(folder / name).close()
    shutil.copyfile(VERSION_1, folder / "version 1")
    (folder / "empty file").touch()
    return folder


@pytest.mark.parametrize(
    "name", ["backup", "opened backup", "older copy", "latest copy", "another store", "version 1", "empty file"]
)
def test_a_log_is_not_applied_to_a_file_that_was_copied_into_its_stores_place(path, killed, name):
    shutil.copyfile(killed / name, path)
    before = files_in(path.parent)
    with pytest.raises(am.StorageError, match=r"delete store\.db-wal"):
        opened(path)
    assert files_in(path.parent) == before
    log_of(path).unlink()
    assert "three" not in texts(path)


def test_a_log_waits_for_the_file_that_was_moved_away_from_it(path, killed):
    path.rename(killed / "moved")
    with pytest.raises(am.StorageError, match="put that file back"):
        opened(path)
    assert not path.exists()
    (killed / "moved").rename(path)
    assert texts(path) == ["one", "two", "three"]


@pytest.mark.parametrize("share", [slice(0), slice(1), slice(None, None, 2), slice(1, None), slice(None)])
@pytest.mark.parametrize("version", [1, 2])
def test_a_log_is_applied_however_far_a_checkpoint_had_come(path, tmp_path_factory, share, version):
    live = tmp_path_factory.mktemp("live") / "store.db"
    if version == 1:
        shutil.copyfile(VERSION_1, live)
        with closing(apsw.Connection(str(live))) as old:
            old.execute("PRAGMA journal_mode=WAL; INSERT INTO policies (policy, name) VALUES (7, 'default')").fetchall()
            old.execute("UPDATE credentials SET rights = rights || printf('%50000s', '')")
            as_after_a_kill(live, path)
    else:
        with opened(live) as memory:
            write_all(memory, ["long " * 5000] * 2)
            memory.purge(memory.write("short " * 5000).ref)
            write_all(memory, ["long " * 5000] * 3)
            as_after_a_kill(live, path)
    before, after = path.read_bytes(), live.read_bytes()
    with path.open("r+b") as file:
        for at in [at for at in range(0, len(after), 4096) if before[at : at + 4096] != after[at : at + 4096]][share]:
            os.pwrite(file.fileno(), after[at : at + 4096], at)
    assert len(texts(path)) == (0 if version == 1 else 5)
    assert ("default",) in sql(path, "SELECT name FROM log_heads")


def test_a_log_whose_first_transaction_is_torn_refuses_nothing(path, killed):
    with log_of(path).open("r+b") as log:
        os.pwrite(log.fileno(), b"torn", 100)
    shutil.copyfile(killed / "older copy", path)
    assert texts(path) == ["one"]


@pytest.mark.parametrize("name", ["backup", "another store"])
def test_a_log_of_version_1_is_not_applied_to_another_file(path, killed, name):
    shutil.copyfile(VERSION_1, live := killed / "old")
    with closing(apsw.Connection(str(live))) as old:
        old.execute("PRAGMA journal_mode=WAL; VACUUM").fetchall()
        as_after_a_kill(live, path)
    with opened(killed / "another store") as memory:
        memory.write("mine")
    shutil.copyfile(killed / name, path)
    with pytest.raises(am.StorageError, match="no longer at"):
        opened(path)
    assert path.read_bytes() == (killed / name).read_bytes()


def look_through_sqlite3(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("SELECT count(*) FROM revisions").fetchall()


def in_another_process(path, statement):
    code = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], timeout=0); c.execute(sys.argv[2]); c.close()"
    subprocess.run([sys.executable, "-S", "-c", code, path, statement], check=True)


def read_every_file(path):
    for file in path.parent.iterdir():
        file.read_bytes()
    in_another_process(path, "SELECT count(*) FROM revisions")


@linux
@pytest.mark.parametrize("look", [look_through_sqlite3, read_every_file])
def test_a_look_at_an_open_store_from_the_same_process_loses_no_write(path, tmp_path_factory, look):
    copy = tmp_path_factory.mktemp("copy") / "store.db"
    with opened(path) as memory:
        with opened(path) as second:
            second.write("before")
        look(path)
        memory.write("after")
        assert log_of(path).exists()
        as_after_a_kill(path, copy)
    assert texts(copy) == ["before", "after"]
    assert list(path.parent.iterdir()) == [path]


@linux
def test_a_look_in_the_middle_of_a_write_lets_no_second_writer_in(path):
    code = """
        memory = am.open(sys.argv[1], embedder=None)
        am._db.sqlite.time.sleep = lambda seconds: sys.exit(print("waits"))
        print(memory.write("intruder").text)
    """
    with am.MemoryHost(path, embedder=None) as host, host._store.db.write():
        Path(f"{path}-shm").read_bytes()
        assert run(code, path) == "waits"


def test_without_such_locks_the_write_after_a_look_fails(path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with opened(path) as memory:
        memory.write("before")
        read_every_file(path)
        with pytest.raises(am.StorageError, match="deleted, moved or replaced"):
            memory.write("after")
    assert texts(path) == ["before"]


@pytest.mark.parametrize("suffixes", [[""], ["-wal"], ["-shm"], ["-wal", "-shm"], ["", "-wal", "-shm"]], ids=str)
def test_a_write_fails_once_a_file_of_the_store_is_deleted(path, suffixes):
    with opened(path) as memory:
        memory.write("before")
        for suffix in suffixes:
            Path(f"{path}{suffix}").unlink()
        left, lines = set(path.parent.iterdir()), memory.export_lines()
        for _ in range(2):
            with pytest.raises(am.StorageError, match="deleted, moved or replaced"):
                memory.write("after")
            # The export keeps a connection busy, so the second write needs a new one.
            next(lines)
        assert set(path.parent.iterdir()) == left
    if path.exists():
        assert texts(path) == ["before"]


@pytest.mark.parametrize("put", [shutil.copyfile, os.replace])
@pytest.mark.parametrize("name", ["backup", "older copy", "another store"])
def test_a_write_fails_once_the_store_is_replaced_and_closing_spares_the_new_file(path, killed, name, put):
    new = (killed / name).read_bytes()
    with opened(path) as memory:
        put(killed / name, path)
        with pytest.raises(am.StorageError, match="deleted, moved or replaced"):
            memory.write("after")
    assert path.read_bytes() == new


def test_nothing_that_is_created_can_be_read_by_others_whatever_the_umask(tmp_path):
    umask = os.umask(0)
    try:
        with am.MemoryHost(tmp_path / "a" / "b" / "store.db", embedder=None) as host:
            host.operate("default").write("cat")
            host.operate("default").export(tmp_path / "export")
            host.backup(tmp_path / "backup")
            host.copy_to(tmp_path / "c" / "copy.db")
            assert [file.stat().st_mode & 0o77 for file in tmp_path.rglob("*")] == [0] * 9
    finally:
        os.umask(umask)


def test_closing_in_the_middle_of_a_call_leaves_one_whole_file(path):
    with opened(path) as memory:
        memory.write("cat")
        next(lines := memory.export_lines())
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(am.StorageError, match="closed"):
        list(lines)


def test_a_program_that_never_closes_its_store_leaves_one_whole_file(path):
    run("memory = am.open(sys.argv[1], embedder=None); memory.write('cat')", path)
    assert list(path.parent.iterdir()) == [path]


def fill(memory):
    return memory.ingest_blob(b"scan " * 600_000, "image/png").ref


@pytest.mark.parametrize("whole_policy", [False, True])
@pytest.mark.parametrize("start", ["new", "backup", "version 1"])
def test_the_file_shrinks_after_a_purge(path, start, whole_policy, monkeypatch):
    if start != "new":
        shutil.copyfile(VERSION_1, path)
    if start == "backup":
        with am.MemoryHost(path, embedder=None) as host:
            host.backup(path := path.with_name("backup.db"))
    if start != "version 1":
        monkeypatch.setattr(sqlite, "REWRITE_BYTES", 0, raising=False)
    with opened(path) as memory:
        ref = fill(memory)
    with opened(path) as memory, opened(path) as other:
        assert path.stat().st_size > 3_000_000
        memory.purge_policy() if whole_policy else memory.purge(ref)
        assert sum(file.stat().st_size for file in (path, log_of(path))) < 400_000
        other.write("goes on")
    assert texts(path) == ["goes on"]


def test_a_large_file_of_version_1_reuses_its_free_pages(path, monkeypatch):
    monkeypatch.setattr(sqlite, "REWRITE_BYTES", 0, raising=False)
    with opened(shutil.copyfile(VERSION_1, path)) as memory:
        for _ in range(2):
            memory.purge(fill(memory))
    assert 3_000_000 < path.stat().st_size < 3_500_000
