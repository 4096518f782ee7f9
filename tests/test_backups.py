"""Putting a backup or an export back."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import ordered, sql

import atom_memory as am
from atom_memory._index import upkeep

VERSION_1 = Path(__file__).with_name("stores") / "1" / "store.sqlite"


@pytest.fixture
def backup(tmp_path_factory):
    with am.MemoryHost(embedder=None) as host:
        host.operate("default").write("cat")
        host.tokens.issue(am.Grant("ann", ["default"]))
        host.backup(file := tmp_path_factory.mktemp("backups") / "backup.db")
    return file


def use(target):
    with am.open(target, embedder=None) as memory:
        memory.write("quokka")


def texts(target):
    with am.open(target, embedder=None) as memory:
        return ordered(memory.list())


def test_a_backup_replaces_all_of_a_store_that_another_host_has_open(shared, tmp_path_factory):
    backup = tmp_path_factory.mktemp("backups") / "backup.db"
    with am.MemoryHost(shared, embedder=None) as host:
        memory, token = host.operate("default"), host.tokens.issue(am.Grant("ann", ["default"]))
        cat = memory.write("cat")
        host.backup(backup)
        saved = backup.read_bytes()
        memory.write("quokka")
        host.operate("later").write("quokka")
        host.tokens.issue(am.Grant("bob", ["later"]))
        assert ordered(memory.search("quokka")) == ["quokka"]

        with pytest.raises(am.InvalidInput, match="replace=True"):
            am.restore_backup(backup, shared)
        assert ordered(memory.list()) == ["cat", "quokka"]
        assert am.restore_backup(backup, shared, replace=True) == host.policies() == ["default"]

        dog = memory.write("dog")
        assert [memory.search(word, depth=0).items for word in ("cat", "dog", "quokka")] == [[cat], [dog], []]
        assert (len(host.tokens.list()), host.tokens.resolve(token).subject) == (1, "ann")
        assert host.check().ok
        if isinstance(shared, Path):
            assert not [file for file in shared.parent.iterdir() if b"quokka" in file.read_bytes()]
    assert (list(backup.parent.iterdir()), backup.read_bytes()) == ([backup], saved)


def test_a_backup_of_version_1_is_restored_to_a_new_path_and_stays_as_it_was(path, backup):
    shutil.copyfile(VERSION_1, backup)
    assert am.restore_backup(backup, path) == ["other", "team"]
    assert (list(path.parent.iterdir()), backup.read_bytes()) == ([path], VERSION_1.read_bytes())


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def leave_only_the_log(file):
    with am.open(file, embedder=None) as memory:
        memory.write("quokka")
        log = Path(f"{file}-wal").read_bytes()
    Path(f"{file}-wal").write_bytes(log)
    file.unlink()


@pytest.mark.parametrize("harm", [cut, leave_only_the_log])
def test_a_backup_replaces_a_store_that_no_longer_opens(path, backup, harm):
    use(path)
    harm(path)
    with pytest.raises(am.InvalidInput, match="replace=True"):
        am.restore_backup(backup, path)
    am.restore_backup(backup, path, replace=True)
    assert list(path.parent.iterdir()) == [path]
    assert texts(path) == ["cat"]


@pytest.mark.parametrize(
    "harm",
    [
        cut,
        Path.unlink,
        lambda file: file.write_bytes(b""),
        lambda file: file.write_text("My diary.\n" * 100),
        lambda file: sql(file, "PRAGMA user_version=999"),
        lambda file: sql(file, "UPDATE log_heads SET position = 5; UPDATE revisions SET root = 3"),
        lambda file: Path(f"{file}-wal").write_text("later writes"),
    ],
    ids=["cut", "missing", "empty", "text", "newer", "inconsistent", "with a log"],
)
def test_a_bad_backup_is_refused_and_the_store_is_kept(path, backup, harm):
    use(path)
    harm(backup)
    with pytest.raises(am.AtomMemoryError, match=r"backup\.db"):
        am.restore_backup(backup, path, replace=True)
    assert (texts(path), list(path.parent.iterdir())) == (["quokka"], [path])


def test_a_file_of_another_program_is_never_replaced(path, backup):
    sql(path, "CREATE TABLE diary (entry)")
    with pytest.raises(am.StorageError, match="another program"):
        am.restore_backup(backup, path, replace=True)


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_path_is_refused(path, backup, blank, monkeypatch):
    monkeypatch.chdir(path.parent)
    with am.MemoryHost(embedder=None) as host:
        memory = host.operate("default")
        for call in (host.backup, host.copy_to, memory.export, memory.restore, am.open):
            with pytest.raises(am.InvalidInput, match="blank"):
                call(blank)
    for paths in ((blank, path), (backup, blank)):
        with pytest.raises(am.InvalidInput, match="blank"):
            am.restore_backup(*paths, replace=True)
    assert list(path.parent.iterdir()) == []


def test_the_restore_command_recognises_a_backup(ok, run, path, backup):
    use(path)
    assert "--replace" in run("restore", backup).err
    assert run("restore", backup, "--replace", "--policy", "default").status == 2
    assert run("restore", "", "--replace").status == 2
    assert texts(path) == ["quokka"]
    assert ok("restore", backup, "--replace", "--json") == {"policies": ["default"]}
    assert texts(path) == ["cat"]


def test_a_restore_that_has_committed_only_warns_when_it_cannot_save_its_index(path, monkeypatch, caplog):
    def full(*arguments):
        raise am.StorageError("The disk is full.")

    with am.open(path, embedder=None) as memory:
        monkeypatch.setattr(upkeep, "save_segments", full)
        assert memory.restore(VERSION_1.with_name("export.jsonl")) == memory.status()[0].revisions
    assert caplog.messages == ["The disk is full."]
