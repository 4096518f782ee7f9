"""Runs a composition plan: from a parent, through the relations that name it, to its children."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._model.changes import Compose
from .._model.checks import check_list, check_name
from .._model.errors import InvalidInput
from .._model.revision import RETIRED, Revision
from .._storage.log import LINK
from .._storage.snapshot import Snapshot

_RELATIONS_AT_ONCE = 256


class Rule(NamedTuple):
    parent: str
    children: list[str]
    recursive: bool


class Step(NamedTuple):
    """A link that led to a revision, from the revision `source`."""

    role: str
    outwards: bool
    source: int


class Reached(NamedTuple):
    seq: int
    depth: int
    steps: list[Step]


def check_plan(composition: Sequence[Compose] | Compose) -> list[Rule]:
    rules = []
    for rule in check_list(composition, "composition", Compose):
        if not isinstance(rule, Compose):
            raise InvalidInput(f"A composition is a list of Compose, not of {type(rule).__name__}.")
        children = [check_name(role, "A child role") for role in check_list(rule.children, "Compose.children")]
        if not children:
            raise InvalidInput("Compose.children is empty. Name at least one role.")
        rules.append(Rule(check_name(rule.parent, "Compose.parent"), children, bool(rule.recursive)))
    return rules


def compose(snapshot: Snapshot, top: Revision, plan: Sequence[Rule]) -> Iterator[Reached]:
    """Each relation and child once, breadth first. A child leads on only to its own children, never to its parents."""
    seen, expanded = {top.root}, {top.root}
    parents = deque([(top, 0)])
    while parents:
        parent, depth = parents.popleft()
        for relation in _relations(snapshot, parent.root, {rule.parent for rule in plan}):
            links = relation.links
            roles = {link.role for link in links if link.root == parent.root}
            rules = [rule for rule in plan if rule.parent in roles]
            if relation.root not in seen:
                seen.add(relation.root)
                yield Reached(relation.seq, depth + 1, [Step(rule.parent, False, parent.seq) for rule in rules])
            for link in links:
                applying = [rule for rule in rules if link.role in rule.children]
                head = snapshot.head(link.root) if applying else None
                child = head if link.pinned is None else snapshot.row(link.pinned)
                if head is None or child is None or head.state == RETIRED:
                    continue
                if child.root not in seen:
                    seen.add(child.root)
                    yield Reached(child.seq, depth + 2, [Step(link.role, True, relation.seq)])
                if child.root not in expanded and any(rule.recursive for rule in applying):
                    expanded.add(child.root)
                    parents.append((child, depth + 2))


def _relations(snapshot: Snapshot, root: int, roles: set[str]) -> Iterator[Revision]:
    after = -1
    while batch := snapshot.pointing_at(LINK, [root], roles=roles, after=after, limit=_RELATIONS_AT_ONCE):
        snapshot.preload_targets(batch)
        yield from batch
        after = batch[-1].root
