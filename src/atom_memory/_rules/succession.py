"""What an atom is composed of, and how that is retained for a while after the atom is superseded."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from .._db.log import Pointer, Snapshot
from .._values.atoms import Revision
from .._values.checks import check_list, check_name
from .._values.errors import HistoryExpired, HistoryIncomplete, InvalidInput
from . import standing

_RELATIONS_AT_ONCE = 256


@dataclass(frozen=True)
class Compose:
    """A composition rule: from an atom in a relation's `parent` role to the atoms in its `children` roles."""

    parent: str
    children: str | Sequence[str]
    recursive: bool = False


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
    """Yields each relation and child of `top` once, breadth first. It never walks from a child to other parents."""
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
                if head is None or child is None or not standing.is_findable(head):
                    continue
                if child.root not in seen:
                    seen.add(child.root)
                    yield Reached(child.seq, depth + 2, [Step(link.role, True, relation.seq)])
                if child.root not in expanded and any(rule.recursive for rule in applying):
                    expanded.add(child.root)
                    parents.append((child, depth + 2))


def _relations(snapshot: Snapshot, root: int, roles: set[str]) -> Iterator[Revision]:
    after = -1
    while batch := snapshot.pointing_at(Pointer.LINK, [root], roles=roles, after=after, limit=_RELATIONS_AT_ONCE):
        snapshot.preload_targets(batch)
        yield from batch
        after = batch[-1].root


def retain(before: Snapshot, old: Revision, plan: Sequence[Rule], until: int, manifest_limit: int | None) -> Any:
    """What to store with a superseded atom, so that its composition can be shown later as it was.

    The log keeps every revision, so the position is enough. A host with snapshots turned off passes `manifest_limit`,
    and the members themselves are then listed, in a manifest.
    """
    retained: dict[str, Any] = {"position": before.position, "plan": plan, "until": until}
    if manifest_limit is not None:
        retained["manifest"] = list(islice(compose(before, old, plan), manifest_limit + 1))
        if len(retained["manifest"]) > manifest_limit:
            raise HistoryIncomplete(
                f"The composition has more than {manifest_limit} atoms, which is all that a manifest holds, so nothing "
                "was changed. Narrow the plan, raise Limits.manifest, or turn snapshots on."
            )
    return retained


def retained(now: Snapshot, head: Revision, time: int) -> tuple[Snapshot, Revision, Iterator[Reached]]:
    """Returns the snapshot before the atom was superseded, the atom as it then was, and its composition."""
    record = head.extra.get("retained")
    if record is None:
        raise HistoryIncomplete("This atom has not been superseded, so no history was retained. Use `composition`.")
    if time >= record["until"]:
        raise HistoryExpired("This atom's composition is no longer retained. `revisions` still has its own text.")
    before = Snapshot(now.log.db, now.policy, record["position"])
    old = before.head(head.root) or head
    if "manifest" in record:
        listed = (Reached(seq, depth, [Step(*s) for s in steps]) for seq, depth, steps in record["manifest"])
        return before, old, listed
    return before, old, compose(before, old, [Rule(*rule) for rule in record["plan"]])
