import gc
import io
import json
import os
import secrets
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import cluster
import platforms
import psycopg
import pytest
from helpers import Clock, WordEmbedder
from saving import as_bytes

import atom_memory as am
from atom_memory.cli import main

# These files start first, so that no worker is left alone with one of them at the end.
SLOWEST = ["state_machine", "docs", "local_embedder", "http", "faults", "postgres_faults", "links", "inspector"]
# These test what happens to files, so theirs are on a real disk.
ON_DISK = ["backups", "erasure", "faults", "file_safety", "signals", "storage"]
RAM = Path("/dev/shm")


def subject(item):
    return item.path.stem.removeprefix("test_")


def pytest_configure(config):
    # Otherwise pytest-xdist starts the files that have the most tests first.
    config.option.loadscopereorder = False
    # In each process that the tests start, NumPy's threads would spin on cores that the other workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)


def pytest_collection_finish():
    # The tests import several large frameworks, which each full garbage collection would go through again.
    gc.freeze()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: SLOWEST.index(subject(item)) if subject(item) in SLOWEST else len(SLOWEST))
    for item in items:
        if reason := platforms.reason_to_skip(item):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session", autouse=True)
def default_model():
    """No write or search waits for the download, so what a test found would depend on how far that had come."""
    # Without a network, the tests that need the model fail and say why. The others still run.
    with suppress(am.EmbedderError):
        am.LocalEmbedder().embed([], "query")


@pytest.fixture(scope="session")
def postgres_programs():
    if sys.platform != "linux":
        pytest.skip("needs Debian's PostgreSQL")
    if not cluster.programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server programs are not installed")


@pytest.fixture(scope="session")
def postgres(postgres_programs):
    with cluster.running("fsync=off", "full_page_writes=off", "update_process_title=off") as server:
        yield server


@pytest.fixture(scope="session")
def janitor(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def url(postgres, janitor):
    cluster.empty(janitor)
    return postgres.url


@pytest.fixture
def new_database(postgres):
    def create(options=""):
        name = f"db_{secrets.token_hex(4)}"
        postgres.sql(f"CREATE DATABASE {name} {options}")
        return postgres.url.removesuffix("postgres") + name

    return create


def store_of(request):
    return ":memory:" if request.param == "memory" else request.getfixturevalue(request.param)


@pytest.fixture(params=["memory", "path", "url"])
def target(request):
    """Every storage back end."""
    return store_of(request)


@pytest.fixture(params=["path", "url"])
def shared(request):
    """Every back end that can be reopened, and used by several processes."""
    return store_of(request)


@pytest.fixture
def tmp_path(request):
    """In memory, where a commit waits for no disk. With `--basetemp`, it is in that folder and is kept."""
    # A container may have only a few megabytes there, and some tests download the model.
    has_room = os.access(RAM, os.W_OK) and shutil.disk_usage(RAM).free > 4 << 30
    # The workers of pytest-xdist always have the option set, so this looks at what was typed.
    is_kept = any(str(argument).startswith("--basetemp") for argument in request.config.invocation_params.args)
    if has_room and not is_kept and subject(request.node) not in ON_DISK:
        with tempfile.TemporaryDirectory(prefix="atom-test-", dir=RAM) as folder:
            yield Path(folder).resolve()
    else:
        yield request.getfixturevalue("tmp_path_factory").mktemp(subject(request.node))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def memory(target):
    with am.open(target, embedder=None) as memory:
        yield memory


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def embedder():
    return WordEmbedder()


@pytest.fixture
def open_memory(target, clock):
    """Opens the store with host options: by default with no embedder, and on `clock`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(am.open(target, **{"embedder": None, "clock": clock, **options}))


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(path, monkeypatch, capsys):
    monkeypatch.setenv("ATOM_MEMORY_DB", str(path))
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "none")

    def run(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as caught:
            main([str(argument) for argument in arguments])
        return Result(caught.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def ok(run):
    def ok(*arguments, **options):
        result = run(*arguments, **options)
        assert (result.status, result.err) == (0, "")
        return json.loads(result.out) if "--json" in arguments else result.out.strip()

    return ok


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
        return path

    return save
