"""Checks that keep each rule with its one owner."""

import ast
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import atom_memory as am
from atom_memory._db.schema import tables_of
from atom_memory._followers import FOLLOWERS, SCHEMA
from atom_memory.writer import library

SOURCE = Path(am.__file__).parent
TREES = {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}


def is_state(node):
    """A revision's or an atom's state, its stale mark, a member of `State`, or an index's column of states."""
    match node:
        case ast.Attribute(value=ast.Name(id="report" | "request" | "app")):
            return False  # An index report's, and the web framework's.
        case ast.Attribute(attr="state" | "stale_at") | ast.Attribute(value=ast.Name(id="State")):
            return True
        case ast.Subscript(value=ast.Name(id="columns") | ast.Attribute(attr="columns"), slice=ast.Constant("state")):
            return True
    return False


def judgements(tree):
    """The lines where a state is compared, or decides a branch."""
    deciding = []
    for node in ast.walk(tree):
        match node:
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                deciding.append(node)
            case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Match(test):
                deciding.append(test)
            case ast.comprehension():
                deciding += node.ifs
    return sorted({part.lineno for node in deciding for part in ast.walk(node) if is_state(part)})


def test_only_standing_and_storage_judge_a_state():
    others = {name: tree for name, tree in TREES.items() if name != "_rules/standing.py" and name[:4] != "_db/"}
    assert {name: lines for name, tree in others.items() if (lines := judgements(tree))} == {}


@pytest.mark.parametrize(
    "code",
    [
        "row.state == 0",
        "atom.state in names",
        "x if row.state else y",
        'index.columns["state"][at] != 1',
        "n > State.ACTIVE",
    ],
)
def test_a_judgement_elsewhere_would_be_noticed(code):
    assert judgements(ast.parse(code)) == [1]


def imported_by(name):
    """Also inside functions, and for type checking."""
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("atom_memory")):
            parts = (node.module or "").split(".")
            base = [*name.split("/")[: -node.level], *filter(None, parts)] if node.level else parts[1:]
            for alias in node.names:
                paths = [
                    "/".join([*base, alias.name]) + ".py",
                    "/".join(base) + ".py",
                    "/".join([*base, "__init__.py"]),
                ]
                yield next(path for path in paths if path in TREES)


def test_no_imports_form_a_circle():
    order = TopologicalSorter({name: set(imported_by(name)) for name in TREES}).static_order()
    assert len(list(order)) == len(TREES)


def test_the_writer_is_built_on_public_names():
    assert all(name in am.__all__ and getattr(library, name) is getattr(am, name) for name in library.__all__)


def files_entered(operation):
    files = set()
    sys.setprofile(lambda frame, event, _: event == "call" and files.add(frame.f_code.co_filename))
    try:
        operation()
    finally:
        sys.setprofile(None)
    return sorted(Path(file).relative_to(SOURCE).as_posix() for file in files if Path(file).is_relative_to(SOURCE))


def test_a_write_and_a_read_can_be_followed_through_a_few_files(path):
    with am.open(path, embedder=None) as memory:
        memory.write("The cat sleeps.", author="Ann", thread="home")
        written = files_entered(lambda: memory.write("The dog barks."))
        memory.read("cat")
        read = files_entered(lambda: memory.read("dog"))
    assert 0 < len(written) <= 12, written
    assert 0 < len(read) <= 22, read


@pytest.mark.parametrize("follower", FOLLOWERS, ids=lambda follower: type(follower).__name__)
def test_a_followers_tables_are_in_the_schema_and_export_by_their_keys(follower):
    tables = tables_of(follower.schema)
    assert tables.items() <= SCHEMA.tables.items()
    for name, exported in follower.exported.items():
        columns, key, _ = tables[name]
        assert list(exported.columns)[:key] == columns[:key] and set(exported.columns) <= set(columns)
