"""The default embedder, with the real model. The first run downloads it."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub as hub
import numpy as np
import pytest
from helpers import finish, python

import atom_memory as am
from atom_memory._embedding import LocalEmbedder, local, spec
from atom_memory._values.errors import EmbedderError, InvalidInput

# Made by sentence-transformers: see benchmarks/embedder_check.py.
REFERENCE = json.loads(Path(__file__).with_name("embedder_reference.json").read_text(encoding="utf-8"))
TEXTS = [case["text"] * case["repeat"] for case in REFERENCE]

EMBED = """
from atom_memory._embedding import LocalEmbedder
from atom_memory._values.errors import EmbedderError
try:
    print(LocalEmbedder().embed(["hello"], "query").tobytes().hex())
except EmbedderError as error:
    print(error)
"""


def start(code, **environment):
    variables = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.Popen([sys.executable, "-c", code], env=variables, stdout=subprocess.PIPE, text=True)


def output(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return printed.strip()


def embed(*texts):
    return LocalEmbedder().embed(texts, "document")


@pytest.fixture(scope="module")
def hello():
    """What EMBED prints when it works."""
    return embed("hello").tobytes().hex()


@pytest.fixture(scope="module")
def model_folder():
    if named := os.environ.get("ATOM_MEMORY_MODEL"):
        return Path(named)
    model = spec.EMBEDDER
    paths = [hub.hf_hub_download(model.repository, file.name, revision=model.revision) for file in model.files]
    return Path(paths[0]).parent


@pytest.fixture(scope="module")
def converted(hello):
    return local._shared(LocalEmbedder()._location)._cache / spec.EMBEDDER.build_name


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATOM_MEMORY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def new_machine(tmp_path):
    """The environment of a process that has never seen the model."""
    return {
        "ATOM_MEMORY_CACHE": tmp_path / "cache",
        "ATOM_MEMORY_MODEL": "",
        "HF_HOME": tmp_path / "hub",
        "HF_HUB_CACHE": tmp_path / "hub",
        "HF_HUB_OFFLINE": "0",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture
def broken_hub():
    """The address of a hub that is down, and the headers of the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers)
            self.send_error(503)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_vectors_agree_with_sentence_transformers():
    expected = np.array([np.frombuffer(base64.b64decode(case["float16"]), "<f2") for case in REFERENCE])
    assert np.sum(embed(*TEXTS) * expected, axis=1).min() >= 0.99


def test_each_text_gets_a_float32_unit_vector():
    vectors = embed("plain", "", " \n", "nul\0", "lone \ud800 surrogate", "<s></s><mask>")
    assert (vectors.shape, vectors.dtype) == ((6, LocalEmbedder().dimensions), np.float32)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)


def test_no_texts_give_no_rows():
    assert embed().shape == (0, 384)


def test_a_bare_string_is_not_embedded_letter_by_letter():
    with pytest.raises(InvalidInput):
        LocalEmbedder().embed("hello", "query")


def test_a_vector_is_the_same_alone_in_a_batch_and_from_many_threads():
    alone = np.concatenate([embed(text) for text in TEXTS])
    with ThreadPoolExecutor(3) as pool:
        for batch in pool.map(lambda _: embed(*TEXTS), range(3)):
            assert np.array_equal(batch, alone)


def test_a_long_list_keeps_its_order():
    assert np.array_equal(embed(*["a", "b", "c"] * 350), np.tile(embed("a", "b", "c"), (350, 1)))


def test_text_counts_up_to_the_token_limit_and_no_further():
    huge, full, other_last_token = embed("cat " * 510 + "dog " * 2_000_000, "cat " * 510, "cat " * 509 + "dog")
    assert np.array_equal(huge, full)
    assert not np.array_equal(full, other_last_token)


def test_half_width_kana_mean_the_same_as_full_width():
    assert np.array_equal(embed("ﾊﾟｽﾜｰﾄﾞ"), embed("パスワード"))


def test_many_embedders_share_one_model_and_leave_no_threads(hello):
    before = dict(local._models), threading.active_count()
    for _ in range(50):
        embed("a", "b")
    assert (local._models, threading.active_count()) == before


def test_making_an_embedder_imports_nothing_heavy_and_writes_nothing(cache):
    code = """
import sys
from atom_memory._embedding import LocalEmbedder
embedder = LocalEmbedder()
embedder.id, embedder.dimensions
print(sorted({"onnx", "onnxruntime", "huggingface_hub", "sentencepiece"} & set(sys.modules)))
"""
    assert output(start(code)) == "[]"
    assert not cache.exists()


def test_a_later_start_loads_neither_the_downloader_nor_the_converter(hello):
    code = EMBED + 'import sys; print(sorted({"onnx", "huggingface_hub"} & set(sys.modules)))'
    assert output(start(code)).splitlines() == [hello, "[]"]


def test_a_frozen_application_builds_in_its_own_process_and_a_killed_build_is_cleared_up(hello, model_folder, cache):
    die_before_publishing = "import os, sys; sys.executable = 'app'; os.fsync = lambda descriptor: os._exit(9)" + EMBED
    with start(die_before_publishing, ATOM_MEMORY_MODEL=model_folder) as process:
        assert process.wait() == 9
    assert list(cache.iterdir()) and not (cache / spec.EMBEDDER.build_name).exists()
    assert LocalEmbedder(model_folder).embed(["hello"], "query").tobytes().hex() == hello
    assert [path.name for path in cache.iterdir()] == [spec.EMBEDDER.build_name]


def test_offline_mode_sends_nothing_and_says_what_to_do(new_machine, broken_hub):
    address, requests = broken_hub
    message = output(start(EMBED, **new_machine | {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "1"}))
    assert "OfflineModeIsEnabled" in message
    assert "ATOM_MEMORY_MODEL" in message
    assert "search works by words" in message
    assert requests == []


def test_a_refused_connection_is_an_embedder_error(new_machine):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert "cannot be downloaded (Connect" in output(start(EMBED, **new_machine, HF_ENDPOINT=address))


def test_a_broken_hub_is_asked_once_without_telemetry_or_the_users_token(new_machine, broken_hub):
    address, requests = broken_hub
    code = EMBED * 3 + "from huggingface_hub import constants; print(constants.HF_HUB_DISABLE_TELEMETRY)"
    settings = {"HF_ENDPOINT": address, "HF_TOKEN": "made-up", "AI_AGENT": "made-up"}
    settings |= dict.fromkeys(["HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK"], "0")
    printed = output(start(code, **new_machine | settings))
    assert printed.count("cannot be downloaded") == 3
    assert printed.endswith("False"), "the application's own setting is handed back"
    (headers,) = requests
    assert "agent/" not in headers["User-Agent"]
    assert "Authorization" not in headers


def test_a_failure_is_remembered_and_then_retried(model_folder, converted, cache, tmp_path, monkeypatch):
    cache.mkdir()
    (cache / converted.name).symlink_to(converted.resolve())
    folder = tmp_path / "model"
    embedder = LocalEmbedder(folder)
    with pytest.raises(EmbedderError, match="missing"):
        embedder.embed(["hello"], "query")
    folder.symlink_to(model_folder.resolve())
    with pytest.raises(EmbedderError, match="missing"):
        embedder.embed(["hello"], "query")
    later = local.monotonic() + local.RETRY_SECONDS + 1
    monkeypatch.setattr(local, "monotonic", lambda: later)
    assert embedder.embed(["hello"], "query").shape == (1, 384)


def test_other_weights_of_the_same_size_are_refused(cache, tmp_path):
    for file in spec.EMBEDDER.files:
        with (tmp_path / file.name).open("wb") as stream:
            stream.truncate(file.size)
    with pytest.raises(EmbedderError, match="damaged or from another model"):
        LocalEmbedder(tmp_path).embed(["hello"], "query")
    assert list(cache.iterdir()) == []


def test_a_damaged_build_names_the_folder_to_delete(cache):
    (cache / spec.EMBEDDER.build_name).mkdir(parents=True)
    with pytest.raises(EmbedderError, match=f"{spec.EMBEDDER.build_name}.*Delete that folder"):
        embed("hello")


def test_an_unusable_cache_names_the_setting(cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(EmbedderError, match="ATOM_MEMORY_CACHE"):
        embed("hello")


class Hub(ThreadingHTTPServer):
    """Serves the embedder's files. The weights stop after their first megabyte until `go_on` is set."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.folder, self.downloads = folder, []
        self.stalled, self.go_on = threading.Event(), threading.Event()

    def handle_error(self, request, address):
        """Clients are killed on purpose."""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        [self.model] = [model for model in (spec.EMBEDDER, spec.RERANKER) if model.repository in self.path]
        [self.file] = [file for file in self.model.files if self.path.endswith(file.name)]
        self.send_response(200)
        self.send_header("ETag", f'"{self.file.sha256}"')
        self.send_header("X-Repo-Commit", self.model.revision)
        self.send_header("Content-Length", self.file.size)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads.append(self.file.name)
        with (self.server.folder / self.file.name).open("rb") as stream:
            self.wfile.write(stream.read(1 << 20))
            if self.file == self.model.weights:
                self.server.stalled.set()
                self.server.go_on.wait()
            shutil.copyfileobj(stream, self.wfile)

    def log_message(self, *arguments):
        """Keeps the access log out of captured output."""


@pytest.fixture
def slow_hub(model_folder, new_machine, monkeypatch):
    """Every process that the test starts is on a new machine, and downloads from here."""
    with Hub(model_folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {**new_machine, "HF_ENDPOINT": address, "ATOM_MEMORY_EMBEDDER": "default"}.items():
            monkeypatch.setenv(name, str(value))
        yield server
        server.go_on.set()
        server.shutdown()


def left_behind(new_machine):
    return [path.name for name in ("ATOM_MEMORY_CACHE", "HF_HOME") for path in new_machine[name].glob("*")]


def command(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "atom_memory", *map(str, arguments)], text=True, **pipes)


@contextmanager
def ending(process):
    with process:
        try:
            yield process
        finally:
            process.kill()


WRITE_MEANWHILE = """
    import time
    memory = am.open()
    outcome = memory.write_batch([am.Create("The cat sleeps.")])
    page = memory.search("cat")
    print(outcome.indexing, len(page.items), page.diagnostics.index, *page.diagnostics.warnings)
    while memory.status()[0].pending_vectors:
        time.sleep(0.02)
    page = memory.search("kitten")
    print(page.items[0].text, page.diagnostics.index, page.diagnostics.warnings)
"""


def test_calls_go_on_during_one_shared_download_and_the_vectors_follow(slow_hub, new_machine):
    with python(WRITE_MEANWHILE) as first, python(WRITE_MEANWHILE) as second, ThreadPoolExecutor() as pool:
        try:
            for process in (first, second):
                line = pool.submit(process.stdout.readline).result(timeout=30)
                assert line.startswith("pending 1 pending The embedding model is being downloaded")
        finally:
            slow_hub.go_on.set()
        assert [finish(first), finish(second)] == ["The cat sleeps. ready ()"] * 2
    assert slow_hub.downloads == [file.name for file in spec.EMBEDDER.files]
    assert left_behind(new_machine) == [spec.EMBEDDER.build_name]


def test_a_short_command_waits_for_neither_model_and_says_what_to_run(slow_hub, new_machine, path):
    with am.open(path, embedder=None) as memory:
        memory.write("green tea")
    with ending(command("add", "black tea", "--db", path)) as adding:
        assert "run `atom-memory index`" in adding.communicate(timeout=30)[1]
    with ending(command("read", "tea", "--rerank", "--db", path)) as reading:
        found, warnings = reading.communicate(timeout=30)
    assert (adding.returncode, reading.returncode, found.count("tea")) == (0, 0, 2)
    assert warnings.count("\n") == 2 and "run `atom-memory index --rerank`" in warnings
    assert left_behind(new_machine) == []


def test_a_server_on_an_empty_store_starts_the_download_and_ends_cleanly(slow_hub, new_machine, path):
    with ending(command("mcp", "--db", path)) as server:
        assert slow_hub.stalled.wait(30)
        assert server.communicate(timeout=30) == ("", "")
    assert (server.returncode, left_behind(new_machine)) == (0, [])


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_download_leaves_nothing_behind(slow_hub, new_machine, name):
    # A test run in the background would hand down an ignored SIGINT.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + EMBED
    with ending(subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE)) as process:
        assert slow_hub.stalled.wait(30)
        process.send_signal(getattr(signal, name))
        process.communicate(timeout=30)
    assert left_behind(new_machine) == []
