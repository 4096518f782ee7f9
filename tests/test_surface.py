"""The public names, what importing costs, and arguments of the wrong kind."""

from dataclasses import FrozenInstanceError
from datetime import date, datetime
from types import ModuleType

import pytest
from helpers import WordEmbedder, run

import atom_memory as am

HEAVY = ["faiss", "onnx", "onnxruntime", "sentencepiece", "huggingface_hub", "pydantic", "semantic_text_splitter"]


def test_the_public_names_are_exactly_those_exported():
    public = {name for name, value in vars(am).items() if name[0] != "_" and not isinstance(value, ModuleType)}
    assert public - {"TYPE_CHECKING", "import_module"} <= set(am.__all__)
    assert len(am.__all__) == len(set(am.__all__))
    assert all(getattr(am, name).__module__.startswith("atom_memory") for name in am.__all__)
    assert not hasattr(am, "missing")


def test_every_error_has_its_own_code():
    exported = [getattr(am, name) for name in am.__all__]
    errors = [value for value in exported if isinstance(value, type) and issubclass(value, Exception)]
    assert all(issubclass(error, am.AtomMemoryError) for error in errors)
    errors.remove(am.ReplayPurged)  # To a caller, it is a NotFound like any other.
    assert len({error.code for error in errors}) == len(errors) > 10


def test_importing_opening_and_searching_by_words_load_nothing_heavy():
    code = """
        am.open().list()
        memory = am.open(embedder=None)
        memory.ingest([am.Message("cat")])
        print(len(memory.read("cat").items), [name for name in sys.argv[1:] if name in sys.modules])
    """
    assert run(code, *HEAVY, ATOM_MEMORY_EMBEDDER="default") == "1 []"


def test_the_environment_can_select_words_only(monkeypatch):
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "none")
    with am.open() as memory:
        assert memory.status()[0].index == "off"
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", "nnoe")
    with pytest.raises(am.InvalidInput, match="ATOM_MEMORY_EMBEDDER"):
        am.open()


def test_an_atom_is_immutable_and_shares_nothing_with_the_store(memory):
    metadata = {"tags": ["a"]}
    atom = memory.write("cat", metadata=metadata)
    with pytest.raises(FrozenInstanceError):
        atom.text = "dog"
    metadata["tags"].append("b")
    memory.search("cat").items[0].metadata["tags"].append("c")
    assert {atom} == set(memory.search("cat").items)
    assert atom.metadata == {"tags": ["a"]}


def cyclic():
    metadata = {}
    metadata["self"] = metadata
    return metadata


BAD_VALUES = {
    "text": [None, 5, b"bytes", ["text"]],
    "author": [5, b"Ann", "a\0"],
    "thread": [5, "\ud800"],
    "time": ["2025-03-03", 1741000000, date(2025, 3, 3), datetime.min, datetime.max],
    "metadata": ["{}", [1], {1: 2}, {"a": {1}}, {"a": b"x"}, {"a": float("nan")}, {"a": "\ud800"}, cyclic()],
    "links": ["ref", 5, ["ref"], [("role",)], {"role": 5}, {"role": None}, {"": "ref"}, {5: "ref"}],
    "sources": [5, [5], {"a": 1}],
    "idempotency_key": [5, "", b"key"],
    "query": [None, 5, b"cat", ["cat"]],
    "limit": [-1, 1.5, "5", True, None, 10**30],
    "tokens": [-1, 1.5, "5", None],
    "depth": [-1, 1.5, "2", None],
    "where": ["Ann", {"author": "Ann"}],
    "exclude": ["Ann", {}],
    "pinned": ["Ann", {}],
    "as_of": ["yesterday", 5, date(2025, 3, 3)],
    "asker": [5, ""],
    "min_similarity": ["0.5", [0.5]],
    "context": [5, [5], b"bytes", [{"role": "user"}], "\0"],
    "observations": [5, [None]],
    "thought": [5],
    "ref": [None, 5, b"ref", ["ref"]],
    "refs": [5, [5], [None]],
    "version": ["newest", None, ["latest"]],
    "direction": ["up", None],
    "roles": [5, [5], [""]],
    "state": ["gone", None, []],
    "changes": [5, "text", am.Create("text"), [None]],
    "messages": [None, 5, "text", am.Message("text"), ["text"], [{"text": "x"}], [am.Message(None)]],
}
CALLS = {
    "write": ({"text": "cat"}, "text author thread time metadata links sources idempotency_key"),
    "revise": ({"ref": ..., "text": "cat"}, "ref text author time metadata links"),
    "retire": ({"ref": ...}, "ref idempotency_key"),
    "correct": ({"refs": ..., "text": "cat"}, "refs text links"),
    "write_batch": ({}, "changes"),
    "ingest": ({}, "messages"),
    "search": ({"query": "cat"}, "query limit depth where exclude as_of asker min_similarity"),
    "read": ({"query": "cat"}, "query tokens depth where exclude pinned as_of context observations thought"),
    "inspect": ({"ref": ...}, "ref limit depth version direction roles"),
    "list": ({}, "where limit state as_of"),
    "get": ({"refs": ...}, "refs version"),
    "revisions": ({}, "ref"),
}


@pytest.mark.parametrize(("method", "name"), [(method, name) for method in CALLS for name in CALLS[method][1].split()])
def test_an_argument_of_the_wrong_kind_is_invalid_input(method, name):
    with am.open(embedder=None) as memory:
        atom = memory.write("cat")
        good = {key: atom.ref if value is ... else value for key, value in CALLS[method][0].items()}
        for bad in BAD_VALUES[name]:
            with pytest.raises(am.InvalidInput):
                getattr(memory, method)(**{**good, name: bad})
        assert memory.list().items == [atom]


BAD_SETTINGS = [
    (am.Where, "author", 5),
    (am.Where, "thread", [None]),
    (am.Where, "origin", "human"),
    (am.Where, "text", ["a"]),
    (am.Where, "metadata", "a"),
    (am.Where, "since", "2025-03-03"),
    (am.Where, "until", date(2025, 3, 3)),
    (am.Ranking, "words", -1),
    (am.Ranking, "links", float("nan")),
    (am.Ranking, "roles", {"tag": "0"}),
    (am.Ranking, "roles", ["tag"]),
    (am.Limits, "page", 0),
    (am.open, "target", 5),
    (am.open, "target", ""),
    (am.open, "policy", ""),
    (am.open, "policy", ["a"]),
    (am.open, "timezone", "Mars/Olympus"),
    (am.open, "timezone", 9),
    (am.open, "embedder", "a model's name"),
    (am.open, "embedder", WordEmbedder(dimensions=0)),
    (am.open, "tokenizer", "cl100k_base"),
    (am.open, "clock", datetime(2025, 3, 3)),
    (am.open, "generator", "a model's name"),
    (am.open, "ranking", {"words": 1}),
    (am.open, "limits", {"page": 1}),
    (am.MemoryHost, "authority", "admin"),
]


@pytest.mark.parametrize(("make", "name", "bad"), BAD_SETTINGS, ids=[f"{m.__name__}-{n}" for m, n, _ in BAD_SETTINGS])
def test_a_setting_of_the_wrong_kind_is_refused_at_once(make, name, bad):
    with pytest.raises(am.InvalidInput):
        make(**{name: bad})


@pytest.mark.parametrize("rights", [{"read": 5}, {"write": [""]}, {"can_purge": "false"}, {"can_ingest_source": "no"}])
def test_a_grant_of_the_wrong_kind_is_refused(rights):
    with pytest.raises(am.InvalidInput):
        am.Grant("ann", **rights)


def test_a_tokenizer_that_returns_tokens_instead_of_a_count_is_named(open_memory):
    memory = open_memory(tokenizer=str.split)
    memory.write("cat")
    with pytest.raises(am.InvalidInput, match="tokenizer"):
        memory.read("cat")
