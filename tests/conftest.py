import pytest

import atom_memory as am


@pytest.fixture(params=["memory", "file"])
def target(request, tmp_path):
    """Every storage back end. Tests that reopen a store or start processes use `path`."""
    return ":memory:" if request.param == "memory" else tmp_path / "store.db"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def memory(target):
    with am.open(target, embedder=None) as memory:
        yield memory
