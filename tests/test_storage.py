"""The file: durability, sharing it, and refusing what is not ours."""

import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import warm
from helpers import MONDAY, ordered, race, run, sql, tries, write_all

import atom_memory as am

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and limits")


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def fill(path):
    with am.open(path, embedder=None) as memory:
        write_all(memory, [f"note {n} " * 50 for n in range(500)])


def test_atoms_refs_and_cursors_survive_a_restart(shared):
    with am.open(shared, embedder=None) as memory:
        first = memory.write("one", author="Ann", time=MONDAY, metadata={"k": [1.5, None]})
        second = memory.write("two", links={"to": am.Link(first.ref, required=True, at="observed")})
        cursor = memory.list(limit=1).cursor
    with am.open(shared, embedder=None) as memory:
        assert memory.get([first.ref, second.ref]).items == [first, second]
        assert memory.list(cursor=cursor).items == [second]


def test_writes_that_returned_survive_a_kill_and_no_batch_is_torn(shared):
    code = """
        import itertools
        memory = am.open(sys.argv[1], embedder=None)
        for n in itertools.count():
            print(memory.write_batch([am.Create(f"round{sys.argv[2]}x{n} " * 500)] * 3).changes["2"].ref)
    """
    for attempt, wanted in enumerate((1, 40)):
        with warm.python(code, shared, attempt) as process:
            refs = [process.stdout.readline().strip() for _ in range(wanted)]
            process.kill()
            refs += process.stdout.read().split()
        with am.MemoryHost(shared, embedder=None) as host:
            memory = host.operate("default")
            for n, ref in enumerate(refs):
                assert ref in [atom.ref for atom in memory.search(f"round{attempt}x{n}").items]
            assert memory.status()[0].atoms % 3 == 0
            assert host.check().ok


def test_a_write_is_searchable_at_once_from_a_process_that_was_already_open(shared):
    code = """
        memory = am.open(sys.argv[1], embedder=None)
        for query in sys.stdin:
            print(*[atom.ref for atom in memory.search(query).items])
    """
    with am.open(shared, embedder=None) as memory, warm.python(code, shared) as process:

        def found_there(query):
            print(query, file=process.stdin, flush=True)
            return process.stdout.readline().split()

        assert found_there("cat") == []
        cat = memory.write("cat")
        assert found_there("cat") == [cat.ref]
        kyoto = memory.revise(cat.ref, "京都")
        assert (found_there("cat"), found_there("京都")) == ([], [kyoto.ref])
        memory.retire(kyoto.ref)
        assert found_there("京都") == []


def test_processes_that_create_and_fill_one_file_at_once_lose_nothing(shared):
    code = """
        from helpers import tries, WordEmbedder
        input("ready\\n")
        with am.open(sys.argv[1], embedder=WordEmbedder()) as memory:
            for n in range(20):
                atom = memory.write(f"note{sys.argv[2]}x{n}")
                assert memory.search(f"{atom.text}ish").items[0] == atom
            print(memory.update_index().state)
    """
    with ExitStack() as stack:
        race([stack.enter_context(warm.python(code, shared, number)) for number in range(3)])
    with am.MemoryHost(shared, embedder=None) as host:
        assert len(set(ordered(host.operate("default").list()))) == 60
        assert host.check().ok


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_opening_and_closing_leaks_no_thread_or_descriptor(path, embedder):
    def resources():
        return threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))

    with am.open(path, embedder=embedder) as memory:
        memory.write("cat")
    before, closed = resources(), []
    for _ in range(tries(500)):
        with am.open(path, embedder=embedder) as memory:
            memory.search("cat")
        # Kept, so that the garbage collector cannot make up for `close`.
        closed.append(memory)
    assert all(now <= then for now, then in zip(resources(), before, strict=True))
    assert list(path.parent.iterdir()) == [path]


def test_a_closed_store_says_so(memory):
    atom = memory.write("cat")
    memory.close()
    memory.close()
    for call in (memory.write, memory.search, memory.read, lambda _: memory.inspect(atom.ref)):
        with pytest.raises(am.StorageError, match="closed"):
            call("cat")


def test_with_the_model_downloaded_nothing_opens_a_socket(path):
    am.LocalEmbedder().embed(["fetch the model"], "query")
    code = """
        events = []
        sys.addaudithook(lambda event, _: event.startswith("socket.") and events.append(event))
        with am.open(sys.argv[1]) as memory:
            memory.write("cat")
            print(memory.read("kitten").diagnostics.index, events)
    """
    assert run(code, path, ATOM_MEMORY_EMBEDDER="default") == "ready []"


@posix
def test_a_new_file_and_its_side_files_are_for_their_owner_only(tmp_path):
    path = tmp_path / "new folder" / "記憶?.db"
    with am.open(path, embedder=None) as memory:
        memory.write("cat")
        assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3


def newer(path):
    fill(path)
    sql(path, "PRAGMA user_version = 999")


def truncated(path):
    fill(path)
    os.truncate(path, path.stat().st_size // 2)


def overwritten(path):
    fill(path)
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xa5" * (len(data) - 4096))


UNUSABLE = {
    "text": (lambda path: path.write_text("My diary.\n" * 100), "not an Atom Memory store"),
    "one byte": (lambda path: path.write_text("\n"), "not an Atom Memory store"),
    "foreign": (lambda path: sql(path, "CREATE TABLE diary (entry)"), "another program"),
    "foreign with a log": (lambda path: sql(path, "PRAGMA journal_mode=WAL; CREATE TABLE t (x)"), "another program"),
    "newer": (newer, "Upgrade"),
    "truncated": (truncated, "damaged"),
    "overwritten": (overwritten, "damaged"),
}


@pytest.mark.parametrize(("make", "cause"), UNUSABLE.values(), ids=UNUSABLE)
def test_a_file_that_cannot_be_used_is_refused_clearly_and_left_untouched(path, make, cause):
    make(path)
    before = files_in(path.parent)
    with pytest.raises(am.StorageError, match=cause):
        am.open(path, embedder=None)
    assert files_in(path.parent) == before


def test_a_folder_or_a_path_below_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "store.db"):
        with pytest.raises(am.StorageError, match="folder"):
            am.open(path, embedder=None)


@posix
def test_a_file_that_cannot_grow_gives_a_storage_error_and_loses_nothing(path):
    code = """
        from resource import RLIMIT_FSIZE, getrlimit, setrlimit
        memory, limits = am.open(sys.argv[1], embedder=None), getrlimit(RLIMIT_FSIZE)
        setrlimit(RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            while True:
                print(memory.write("filler " * 5000).ref)
        except am.StorageError as error:
            assert "space" in str(error)
        assert memory.search("filler").items
        setrlimit(RLIMIT_FSIZE, limits)
        print(memory.write("room again").ref)
    """
    acknowledged = warm.run(code, path).split()
    with am.MemoryHost(path, embedder=None) as host:
        assert [atom.ref for atom in host.operate("default").list().items] == acknowledged
        assert len(acknowledged) > 2 and host.check().ok
