"""A command that is told to end leaves one whole file, and nothing half written."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import warm
from helpers import ordered

import atom_memory as am

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals, and files without a name")


@pytest.fixture(autouse=True)
def store(path, monkeypatch):
    monkeypatch.setenv("ATOM_MEMORY_DB", str(path))
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "none")
    monkeypatch.chdir(path.parent)
    am.open(path).close()


def names():
    return sorted(file.name for file in Path().iterdir())


@contextmanager
def started(command, ignored):
    def hand_down():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number == ignored else signal.SIG_DFL)

    arguments = [sys.executable, "-m", "atom_memory", *command.split()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(arguments, text=True, preexec_fn=hand_down, **pipes) as process:
        try:
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=process.stdin, flush=True)
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "ignored", "ending"),
    [("serve --port 0 --json", signal.SIGHUP, signal.SIGTERM), ("mcp", signal.SIGINT, signal.SIGHUP)],
)
def test_a_server_ends_with_one_whole_file_even_when_its_terminal_has_gone(path, command, ignored, ending):
    with started(command, ignored) as process:
        with am.open(path) as memory:
            memory.write("cat")
        if command != "mcp":
            assert "token" in process.stderr.readline()
        process.stderr.close()
        process.send_signal(ignored)
        process.send_signal(ending)
        assert process.wait(30) == 128 + ending
    assert names() == [path.name]
    with am.open(path) as memory:
        assert ordered(memory.list()) == ["cat"]


def signalled(number, statement, *command):
    """Runs the command, which gets the signal just after that statement."""
    code = """
        import signal
        from atom_memory._db.sqlite_connection import Connection
        from atom_memory.cli import main

        def query(self, sql, params=(), query=Connection.query):
            rows = query(self, sql, params)
            if sys.argv[2] in sql:
                signal.raise_signal(int(sys.argv[1]))
            return rows

        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        Connection.query = query
        main(sys.argv[3:])
    """
    with warm.python(code, int(number), statement, *command) as process:
        return process.wait(60)


@pytest.mark.parametrize(
    ("number", "statement", "command"),
    [(signal.SIGTERM, "FROM records", "export"), (signal.SIGHUP, "VACUUM", "backup")],
)
def test_a_copy_that_is_told_to_end_leaves_no_file(path, number, statement, command):
    assert signalled(number, statement, command, "out") == 128 + number
    assert names() == [path.name]


def test_a_killed_export_leaves_no_file():
    assert signalled(signal.SIGKILL, "FROM records", "export", "out") == -signal.SIGKILL
    assert [name for name in names() if "out" in name] == []


def test_what_a_killed_backup_left_goes_with_the_next_one(path):
    assert signalled(signal.SIGKILL, "VACUUM", "backup", "out") == -signal.SIGKILL
    with am.MemoryHost(path) as host:
        host.backup("out")
    assert names() == ["out", path.name]
