"""Kills, forks, interruptions and disks that refuse."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import warm
from cluster import free_port
from helpers import WordEmbedder, ordered, run

import atom_memory as am

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and /dev/full")
COMMAND = [sys.executable, "-m", "atom_memory"]


def test_random_kills_lose_nothing_and_leave_no_purge_half_done(tmp_path):
    printed = subprocess.check_output([sys.executable, Path(__file__).with_name("crashing.py"), tmp_path, "15"])
    report = json.loads(printed)
    assert report["kills"] == 15 and report["acknowledged"] >= 15


def test_a_child_that_was_forked_after_opening_keeps_its_writes_when_the_parent_closes(shared):
    code = """
        import multiprocessing, os, signal, threading
        from helpers import WordEmbedder

        memory, fork = am.open(sys.argv[1], embedder=WordEmbedder()), multiprocessing.get_context("fork")
        memory.ingest([am.Message(f"item{n}") for n in range(3000)])
        ready, parent_closed, stop = fork.Barrier(4), fork.Event(), threading.Event()

        def busy():
            while not stop.is_set():
                memory.purge(memory.write("busy").ref)
                memory.search("item1ish")

        def child(number):
            memory.write(f"before {number}")
            ready.wait(60)
            parent_closed.wait(60)
            memory.ingest([am.Message(f"more{n}") for n in range(600)])
            assert memory.search("item7ish").items[0].text == "item7"
            memory.write(f"after {number}")
            os.kill(os.getpid(), signal.SIGKILL)

        memory.search("item1ish")
        (thread := threading.Thread(target=busy)).start()
        children = [fork.Process(target=child, args=(number,)) for number in range(3)]
        for process in children:
            process.start()
        ready.wait(60)
        stop.set()
        thread.join()
        memory.close()
        parent_closed.set()
        print([process.join() or process.exitcode for process in children])
    """
    # NumPy's own threads must survive the fork too, and conftest.py switches them off.
    assert run(code, shared, OPENBLAS_NUM_THREADS="2") == "[-9, -9, -9]"
    with am.MemoryHost(shared, embedder=None) as host:
        written = ordered(host.operate("default").search("before after"))
        assert sorted(written) == [f"{when} {n}" for when in ("after", "before") for n in range(3)]
        assert host.check().ok


def test_threads_that_fork_at_once_hand_no_connection_to_their_children(path):
    code = """
        import os
        from concurrent.futures import ThreadPoolExecutor

        memory = am.open(sys.argv[1], embedder=None)

        def fork(number):
            memory.write("parent")
            if not (child := os.fork()):
                try:
                    memory.write("child")
                finally:
                    os._exit(0)
            os.waitpid(child, 0)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fork, range(100)))
        print(memory.status()[0].atoms)
    """
    assert run(code, path, PYTHONWARNINGS="ignore::DeprecationWarning") == "200"


def test_a_child_that_was_forked_in_the_middle_of_a_call_is_refused_the_file(path):
    code = """
        import os
        from atom_memory._db import sqlite

        sqlite.FORK_WAIT = 0
        memory = am.open(sys.argv[1], embedder=None)
        memory.write("cat")
        next(lines := memory.export_lines())
        if not os.fork():
            try:
                am.open(sys.argv[1], embedder=None)
            except am.StorageError as error:
                print(error)
            os._exit(0)
        os.wait()
        print(len(list(lines)), memory.write("dog").text)
    """
    refusal, parent = run(code, path).splitlines()
    assert "forked in the middle of a call" in refusal and parent == "2 dog"


def test_a_read_only_folder_is_refused_clearly_and_left_untouched():
    code = """
        import os
        am.open(embedder=None).write("loads what is needed")
        if os.geteuid() == 0:
            os.setuid(65534)
        for name in ("store.db", "new.db"):
            try:
                am.open(os.path.join(sys.argv[1], name), embedder=None).write("dog")
            except am.StorageError as error:
                print(error)
    """
    with tempfile.TemporaryDirectory() as folder:
        with am.open(path := Path(folder, "store.db"), embedder=None) as memory:
            memory.write("cat")
        before = path.read_bytes()
        path.chmod(0o444)
        path.parent.chmod(0o555)
        assert ["writable" in line for line in run(code, folder).splitlines()] == [True, True]
        assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.fixture
def filled(path, monkeypatch):
    monkeypatch.setenv("ATOM_MEMORY_DB", str(path))
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "none")
    monkeypatch.chdir(path.parent)
    with am.open(path, embedder=WordEmbedder()) as memory:
        memory.ingest([am.Message(f"message {n} " * 10, id=str(n), author="Ann") for n in range(300)])
        memory.export("export.jsonl")
    Path("chat.jsonl").write_text("".join(json.dumps({"text": f"line {n}"}) + "\n" for n in range(300)))
    return path


def intact(path):
    with am.MemoryHost(path, embedder=None) as host:
        return host.check().ok and host.policies() == ["default"] and host.operate("default").status()[0].atoms == 300


def test_output_to_a_full_disk_is_an_error(filled):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*COMMAND, "export"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and result.stderr.startswith("error [IO_ERROR]")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("command", ["export", "backup"])
def test_a_copy_that_runs_out_of_room_leaves_no_file(filled, command):
    code = """
        import resource
        from atom_memory.cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        sys.stderr = sys.stdout
        try:
            main(sys.argv[1:])
        except SystemExit as end:
            print(end.code)
    """
    before = set(filled.parent.iterdir())
    error, status = warm.run(code, command, "out").splitlines()
    assert status == "1" and "space" in error
    assert set(filled.parent.iterdir()) == before and intact(filled)


@pytest.mark.parametrize(
    ("command", "statement"),
    [
        ("import chat.jsonl", "UPDATE log_heads"),
        ("index", "UPDATE log_heads"),
        ("export out", "FROM records"),
        ("restore export.jsonl --policy other", "UPDATE log_heads"),
        ("backup out", "VACUUM"),
        ("copy store.db copy.db", "FROM vectors"),
        ("check --rebuild", "DELETE FROM vectors"),
        ("forget --author Ann --yes", "INSERT INTO erasures"),
        ("organize --next", "INSERT INTO periods"),
    ],
)
def test_ctrl_c_in_the_middle_of_a_command_leaves_the_store_whole(filled, command, statement):
    code = """
        import re, signal
        from atom_memory._db.sqlite_connection import Connection
        from atom_memory.cli import main

        def interrupted(self, sql, params=(), query=Connection.query):
            rows = query(self, sql, params)
            if re.search(sys.argv[1], sql):
                signal.raise_signal(signal.SIGINT)
            return rows

        signal.signal(signal.SIGINT, signal.default_int_handler)
        Connection.query, sys.stderr = interrupted, sys.stdout
        try:
            main(sys.argv[2:])
        except SystemExit as end:
            print(end.code)
    """
    embedder = "default" if command == "index" else "none"
    printed = warm.run(code, statement, *command.split(), ATOM_MEMORY_EMBEDDER=embedder)
    assert printed.splitlines() == ["Interrupted. What was committed is kept.", "130"]
    assert intact(filled) and not [file for file in filled.parent.iterdir() if "out" in file.name]


@pytest.mark.parametrize(
    "command", ["serve --port 0", "mcp", "organize --watch --since 2999-01-01 --model m --base-url URL"]
)
def test_ctrl_c_ends_a_command_that_runs_for_ever(filled, command):
    with subprocess.Popen(
        [*COMMAND, *command.replace("URL", f"http://127.0.0.1:{free_port()}").split()],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while not Path(f"{filled}-wal").exists() and process.poll() is None:
                time.sleep(0.02)
            time.sleep(0.7)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert intact(filled)
