"""An atom with its revisions, links, sources and staleness, as a tree."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from atom_memory import Atom, Inspection, Memory, Neighbor
from atom_memory._values.escaping import one_line

from .layout import summary, table

_CHARACTERS = 300
_DEEPEST_CAUSE = 10


class Node(NamedTuple):
    text: str
    children: Sequence["Node"] = ()


def atom_tree(memory: Memory, found: Inspection, revisions: Sequence[Atom]) -> str:
    atom = found.atom
    cited = memory.get([cite.ref for cite in atom.sources]).items
    facts = [
        ("policy", atom.policy),
        ("origin", f"{atom.origin}, by {atom.producer}"),
        ("time", atom.time and atom.time.isoformat(timespec="seconds")),
        ("message", atom.message_id),
        ("metadata", json.dumps(atom.metadata, ensure_ascii=False) if atom.metadata else None),
        ("revised as", None if revisions[-1].ref == atom.ref else revisions[-1].ref),
        ("successor", atom.successor),
        *(("requires" if to.required else "link", f"{to.role}={to.ref or '(erased)'}") for to in atom.links),
    ]
    sources = [
        _leaf(source, None if cite.start is None else f"bytes {cite.start} to {cite.end}")
        for cite, source in zip(atom.sources, cited, strict=True)
    ]
    branches = [
        Node("stale because", _causes(memory, found, _DEEPEST_CAUSE)),
        Node("revisions", [_leaf(old, f"revision {n}") for n, old in enumerate(revisions, 1) if len(revisions) > 1]),
        Node("sources", sources),
        Node("linked", _linked(found.neighbors)),
    ]
    children = [*map(Node, table(facts).split("\n")), *(branch for branch in branches if branch.children)]
    return "\n".join([summary(atom), *_draw(children)])


def _leaf(atom: Atom, note: str | None, children: Sequence[Node] = ()) -> Node:
    return Node(summary(atom, note, limit=_CHARACTERS), children)


def _causes(memory: Memory, found: Inspection, depth: int) -> list[Node]:
    if not found.atom.stale or not depth:
        return []
    if found.stale_cause is None:
        return [Node("something changed that has since been erased")]
    cause = memory.inspect(found.stale_cause, limit=0)
    is_first = memory.revisions(found.stale_cause)[0].ref == found.stale_cause
    note = "this was in view" if cause.atom.stale else "this relation was added" if is_first else "an input became this"
    return [_leaf(cause.atom, note, _causes(memory, cause, depth - 1))]


def _linked(neighbors: Sequence[Neighbor]) -> list[Node]:
    """Each neighbour goes under the atom that links to it, or at the top if that atom is not among them."""
    top: list[Node] = []
    below: dict[str, list[Node]] = {}
    for neighbor in neighbors:
        ways = ", ".join(dict.fromkeys(f"{via.direction}: {one_line(via.role)}" for via in neighbor.via))
        siblings = below.get(neighbor.via[0].ref, top) if neighbor.via else top
        siblings.append(_leaf(neighbor.atom, ways, below.setdefault(neighbor.atom.ref, [])))
    return top


def _draw(nodes: Sequence[Node]) -> Iterator[str]:
    """With a stack, since a chain of links can be deeper than Python's recursion."""
    waiting = [(node, "", node is nodes[-1]) for node in reversed(nodes)]
    while waiting:
        node, indent, is_last = waiting.pop()
        first, *rest = node.text.split("\n")
        inner = indent + ("    " if is_last else "│   ")
        yield f"{indent}{'└── ' if is_last else '├── '}{first}"
        yield from (inner + line for line in rest)
        waiting += [(child, inner, child is node.children[-1]) for child in reversed(node.children)]
