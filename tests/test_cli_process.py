"""What only a real process shows: locales, signals, pipes, terminals and imports."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

HISTORY = Path(__file__).parent.parent / "examples" / "history.jsonl"
COMMAND = [sys.executable, "-m", "atom_memory"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, locales and terminals")


@pytest.fixture(autouse=True)
def environment(path, monkeypatch):
    monkeypatch.setenv("ATOM_MEMORY_DB", str(path))
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "none")


def run(*arguments, **environment):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, encoding="utf-8", env=os.environ | environment)


def test_help_loads_nothing_heavy():
    result = run("--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "import" in result.stdout
    assert "click" in loaded
    assert not loaded & {"onnx", "onnxruntime", "faiss", "pydantic", "huggingface_hub", "sentencepiece", "rich"}


@pytest.mark.skipif(sys.platform != "linux", reason="sets the data folder the Linux way")
def test_the_default_store_is_in_the_data_folder(tmp_path):
    assert run("add", "hello", ATOM_MEMORY_DB="", XDG_DATA_HOME=str(tmp_path)).returncode == 0
    assert (tmp_path / "atom-memory" / "memory.db").is_file()


@posix_only
def test_japanese_works_under_an_ascii_locale(tmp_path):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    file = tmp_path / "議事録.jsonl"
    file.write_text('{"text": "会議室は三階です。"}', "utf-8")
    run("import", file, **ascii_locale)
    run("add", "会議は水曜です。", "--author", "佐藤", **ascii_locale)
    shown = run("read", "会議", **ascii_locale).stdout
    assert "佐藤: 会議は水曜です。" in shown
    assert "議事録.jsonl\n[1] 会議室は三階です。" in shown
    assert json.loads(run("import", file, "--json").stdout)["unchanged"] == 1
    assert "無い.jsonl" in run("import", "無い.jsonl", **ascii_locale).stderr


def test_without_the_model_each_command_works_by_words_and_says_so_once(tmp_path):
    offline = {
        "ATOM_MEMORY_EMBEDDER": "default",
        "ATOM_MEMORY_MODEL": "",
        "ATOM_MEMORY_CACHE": str(tmp_path / "cache"),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "1",
    }
    results = [
        run(*arguments, **offline) for arguments in (["import", HISTORY, "--json"], ["add", "tea"], ["read", "backup"])
    ]
    for result in results:
        assert (result.returncode, result.stderr.count("warning:"), result.stderr.count("by words")) == (0, 1, 1)
    assert json.loads(results[0].stdout)["indexing"] == "pending"
    assert "nightly backup" in results[2].stdout
    failed = run("index", **offline)
    assert (failed.returncode, failed.stderr.startswith("error [EMBEDDER_ERROR]")) == (1, True)


@posix_only
def test_a_closed_pipe_ends_the_command_in_silence():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*COMMAND, "add", "tea"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, b"")


@posix_only
def test_ctrl_c_ends_the_command_without_a_traceback():
    with subprocess.Popen(
        [*COMMAND, "add", "-"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # More than a pipe holds, so the command is reading by the time that this returns.
        process.stdin.write(b"a" * 500_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert (process.returncode, err.strip()) == (130, b"Interrupted. What was committed is kept.")


@posix_only
def test_import_draws_its_progress_on_a_terminal_and_keeps_it_out_of_the_result():
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "ATOM_MEMORY_EMBEDDER": "default"}
    arguments = [*COMMAND, "import", HISTORY, "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        drawn = b""
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                drawn += chunk
        os.close(screen)
        report = json.load(process.stdout)
    assert (report["added"], report["indexing"]) == (14, "ready")
    assert all(label in drawn for label in (b"Checking", b"Storing", b"Embedding"))


def test_a_store_may_have_a_japanese_name_under_an_ascii_locale(tmp_path):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run("add", "tea", "--db", tmp_path / "記憶.db", **ascii_locale).returncode == 0
    assert "tea" in run("read", "tea", "--db", tmp_path / "記憶.db").stdout
