"""From a valid plan to one batch, which also replaces what an earlier pass over the period left."""

from collections.abc import Sequence
from typing import Any

from atom_memory._values.atoms import atom_id

from .library import Atom, Create, InputToken, Link, Local, Retire, Revise, Supersede
from .plans import Plan, PlannedChange, shown_target

Change = Create | Revise | Retire | Supersede
_CITATIONS_KEPT = 64


def carried_citations(plan: Plan, shown: Sequence[Atom]) -> list[str]:
    """A revised topic goes on citing what it cited, so that corrections of those still accompany it."""
    return [ref for change in plan.changes if change.op == "revise" for ref in _kept(_target(change, shown))]


def _kept(topic: Atom) -> list[str]:
    return [cite.ref for cite in topic.sources[:_CITATIONS_KEPT]]


def _target(change: PlannedChange, shown: Sequence[Atom]) -> Atom:
    return shown[(change.target or 0) - 1]


def batch_for(plan: Plan, shown: Sequence[Atom], earlier: Sequence[Atom], token: InputToken) -> list[Change]:
    """`earlier` are the period's outputs from before. One that says the same again is revised, so that its ref, its
    corrections and the links to it last. The others are retired if they are stale or extracts.
    """
    local_ids = {change.id: str(place) for place, change in enumerate(plan.changes) if change.id}
    targeted = {_target(change, shown).ref for change in plan.changes if change.op != "create"}
    unclaimed = {atom.ref: atom for atom in earlier if atom.ref not in targeted}
    reused = _match_earlier(plan, shown, unclaimed)

    batch: list[Change] = []
    for place, change in enumerate(plan.changes):
        cited = [shown[number - 1] for number in dict.fromkeys(change.cites)]
        target = None if change.op == "create" else _target(change, shown)
        sources = [atom.ref for atom in cited]
        if target is not None and change.op == "revise":
            sources = list(dict.fromkeys([*(ref for ref in sources if ref != target.ref), *_kept(target)]))
        content: dict[str, Any] = {
            "id": str(place),
            "input": token,
            "sources": sources,
            "links": _links(change, shown, cited, target, local_ids),
            **_setting(cited),
        }
        revised = target if change.op == "revise" else reused.get(place)
        batch.append(Create(change.text, **content) if revised is None else Revise(revised.ref, change.text, **content))
        if target is not None and change.op == "supersede":
            batch.append(Supersede(target.ref, Local(str(place)), id=f"supersede {place}", input=token))
    leftovers = [atom for atom in unclaimed.values() if atom.stale or atom.origin == "extraction"]
    return batch + [Retire(atom.ref, id=atom.ref, input=token) for atom in leftovers]


def _match_earlier(plan: Plan, shown: Sequence[Atom], unclaimed: dict[str, Atom]) -> dict[int, Atom]:
    """By text, then by what is cited. Takes the matches out of `unclaimed`."""
    reused: dict[int, Atom] = {}
    creates = [(place, change) for place, change in enumerate(plan.changes) if change.op == "create"]
    by_text = {atom.text: atom for atom in unclaimed.values()}
    for place, change in creates:
        if (same := by_text.pop(change.text, None)) is not None:
            reused[place] = unclaimed.pop(same.ref)
    by_citations = {frozenset(atom_id(cite.ref) for cite in atom.sources): atom for atom in unclaimed.values()}
    for place, change in creates:
        citations = frozenset(atom_id(shown[number - 1].ref) for number in change.cites)
        if place not in reused and (same := by_citations.pop(citations, None)) is not None:
            reused[place] = unclaimed.pop(same.ref)
    return reused


def _links(
    change: PlannedChange, shown: Sequence[Atom], cited: Sequence[Atom], target: Atom | None, local_ids: dict[str, str]
) -> list[tuple[str, Link | Local]]:
    """What the model asked for, and a link to each condition of what the text rests on.

    `read` enforces those conditions with or without the links, which let `inspect` and the next prompt show them.
    """
    links: list[tuple[str, Link | Local]] = []
    for link in change.links or ():
        atom = None if link.to in local_ids else shown_target(link, shown)
        if link.to != change.id and (atom is None or atom is not target):
            to = Local(local_ids[link.to], link.required) if atom is None else Link(atom.ref, link.required)
            links.append((link.role, to))
    rests_on = [atom for atom in cited if atom is not target] + ([target] if target and change.op == "revise" else [])
    conditions = [link for atom in rests_on for link in atom.links if link.required]
    links += [(link.role, Link(link.ref, True)) for link in conditions if link.ref]
    return list(dict.fromkeys(links))


def _setting(cited: Sequence[Atom]) -> dict[str, Any]:
    """An output is as recent as the last thing that it cites, and is in their thread when they share one."""
    shared = len({atom.thread for atom in cited}) == 1
    return {
        "time": max((atom.time for atom in cited if atom.time), default=None),
        "thread": (shared and cited[0].thread) or "",
        "thread_name": (shared and cited[0].thread_name) or "",
    }
