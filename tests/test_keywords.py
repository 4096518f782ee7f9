"""The spelled-out keywords: what `help` and a type checker show, and that they agree with the types behind them."""

import inspect
import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import get_type_hints

import pytest

import atom_memory as am
from atom_memory._host.inspecting import InspectRequest
from atom_memory._host.reading import SearchRequest
from atom_memory._write.changes import ContentOptions

COMMON = ["write", "revise", "correct", "search", "read", "inspect", "list", "ingest", "purge"]


def keywords(source, without=""):
    hints = get_type_hints(source.__init__ if source is am.MemoryHost else source)
    parameters = inspect.signature(source).parameters
    return {name: (hints[name], p.default) for name, p in parameters.items() if name not in ("self", *without.split())}


@pytest.mark.parametrize(
    ("call", "only_in_call", "kind", "only_in_kind"),
    [
        (am.open, "policy", am.MemoryHost, ""),
        (am.Memory.write, "idempotency_key", am.Create, "id corrects"),
        (am.Memory.revise, "idempotency_key", am.Revise, "id"),
        (am.Memory.correct, "refs idempotency_key", am.Create, "id corrects"),
        (am.Memory.search, "limit cursor", SearchRequest, ""),
        (am.Memory.read, "tokens context thought observations pinned", SearchRequest, ""),
        (am.Memory.inspect, "limit cursor", InspectRequest, ""),
        (am.Draft.search, "", am.Memory.search, ""),
        (am.Draft.inspect, "", am.Memory.inspect, ""),
    ],
)
def test_a_calls_keywords_have_the_names_types_and_defaults_of_the_type_behind_it(
    call, only_in_call, kind, only_in_kind
):
    assert keywords(call, only_in_call) == keywords(kind, only_in_kind)


def test_a_draft_and_a_blob_take_the_keywords_of_a_write():
    expected = keywords(am.Memory.write, "text idempotency_key")
    assert get_type_hints(ContentOptions) == {name: hint for name, (hint, _) in expected.items()}


@pytest.mark.parametrize("call", [am.open, *(getattr(am.Memory, name) for name in COMMON)])
def test_a_common_call_explains_each_of_its_keywords(call):
    assert keywords(call).keys() - set(re.findall(r"\w+", call.__doc__)) == set()


def test_every_keyword_of_a_write_reaches_the_atom():
    given = {"author": "A", "author_id": "1", "thread": "t", "thread_name": "T", "metadata": {"a": 1}}
    given["time"] = datetime(2025, 3, 4, tzinfo=UTC)
    with am.open(embedder=None) as memory:
        first, second = memory.write("first"), memory.write("second")
        more = {"links": {"about": first.ref}, "sources": [first.ref], **given}
        for atom in (
            memory.write("a", **more),
            memory.correct(first.ref, "b", **more),
            memory.revise(second.ref, "c", **more),
        ):
            assert {name: getattr(atom, name) for name in given} == given
            assert (atom.links[0].role, atom.sources[0].ref) == ("about", first.ref)


def test_an_id_is_an_unknown_keyword_like_any_other():
    with am.open(embedder=None) as memory:
        with pytest.raises(TypeError, match=r"write\(\) got an unexpected keyword argument 'id'"):
            memory.write("Hello.", id="note-1")
        assert memory.list().items == []


PROGRAM = """\
import atom_memory as am

async def use(memory: am.AsyncMemory) -> str:
    am.Writer(memory.sync)
    print(am.Wirter)  # attr-defined
    am.open(embeder=None)  # call-arg
    memory.sync.write("tea", id="1")  # call-arg
    await memory.write("tea", auther="Aki")  # call-arg
    await memory.search("tea", limit="5")  # arg-type
    (await memory.read("tea", tokens=5)).txt  # attr-defined
    return (await memory.write("tea", author="Aki")).ref
"""


def test_a_type_checker_finds_a_mistyped_name_or_keyword():
    pytest.importorskip("mypy")
    # Without the installed packages, mypy does not spend its time on numpy and pydantic.
    command = [sys.executable, "-m", "mypy", "--config-file=", "--no-site-packages", "--follow-imports=silent"]
    environment = os.environ | {"MYPYPATH": str(Path(am.__file__).parent.parent)}
    result = subprocess.run(
        [*command, f"--cache-dir={os.devnull}", "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    expected = [(str(n), line.split("# ")[1]) for n, line in enumerate(PROGRAM.splitlines(), 1) if "# " in line]
    assert re.findall(r":(\d+): error: .*\[(.*)\]", result.stdout) == expected, result.stdout + result.stderr
