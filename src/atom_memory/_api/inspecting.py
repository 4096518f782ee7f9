"""`inspect`: one atom and what surrounds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypedDict

from .._lineage.composition import Reached, check_plan, compose
from .._lineage.retention import retained
from .._lineage.sources import stale_cause
from .._model.changes import Compose
from .._model.checks import check_choice, check_count, check_list, check_name
from .._model.errors import InvalidInput
from .._model.inputs import Shown, Watch
from .._model.results import Excerpt, Inspection, Neighbor, Via
from .._model.revision import Revision
from .._recall.neighbours import Direction, Walk
from .._recall.present import present_all
from .._storage.contents import Contents
from .._storage.snapshot import Snapshot
from .cursors import read_cursor, write_cursor
from .view import View


class InspectOptions(TypedDict, total=False):
    version: Literal["observed", "latest"]
    depth: int
    direction: Direction
    roles: str | Sequence[str] | None
    composition: Sequence[Compose] | None
    history: Literal["retained"] | None
    range: tuple[int, int] | None


@dataclass(frozen=True)
class Look:
    ref: str
    version: Literal["observed", "latest"] = "observed"
    depth: int = 1
    direction: Direction = "both"
    roles: str | Sequence[str] | None = None
    composition: Sequence[Compose] | None = None
    history: Literal["retained"] | None = None
    range: tuple[int, int] | None = None


def inspect(view: View, look: Look, limit: int, cursor: str | None) -> Inspection:
    store = view.store
    check_choice(look.version, "version", ("observed", "latest"))
    check_choice(look.direction, "direction", ("both", "in", "out"))
    check_choice(look.history, "history", (None, "retained"))
    check_count(look.depth, "depth", 0)
    check_count(limit, "limit", 0, store.limits.page)
    if look.history and look.composition is not None:
        raise InvalidInput("Retained history runs the composition that was recorded. Leave `composition` out.")
    position, *resume = [None, 0, 0] if cursor is None else read_cursor(look, cursor, 3)[:3]
    last = (resume[0] or 0, resume[1] or 0)

    now, row = view.find(look.ref, position)
    head = now.head(row.root) or row
    snapshot, row = now, head if look.version == "latest" else row
    watches: list[Watch] = []
    if look.history or look.composition is not None:
        if look.history:
            snapshot, row, members = retained(now, head, store.calendar.now()[0])
        else:
            plan = check_plan(look.composition or ())
            members = compose(snapshot, row, plan)
        page = list(islice(members, last[1], last[1] + limit + 1)) if limit else []
        following = (0, last[1] + limit)
        if limit and not look.history:
            recursive = [snapshot.row(m.seq) for m in page if m.depth % 2 == 0 and any(r.recursive for r in plan)]
            watches = [Watch(parent.root, rule.parent) for parent in (row, *recursive) if parent for rule in plan]
    else:
        roles = None if look.roles is None else {check_name(r, "A role") for r in check_list(look.roles, "roles")}
        walk = Walk(snapshot, look.direction, roles)
        page = list(islice(walk.around(row, look.depth, last, limit + 2), limit + 1)) if limit else []
        final = snapshot.row(page[limit - 1].seq) if len(page) > limit else None
        following = (page[limit - 1].depth, final.root) if final else last
        watches = [Watch(root, role) for root in walk.incoming_read for role in roles or ("",)]

    rows = snapshot.rows([reached.seq for reached in page[:limit]])
    atom, *atoms = present_all(snapshot, [row, *rows.values()], store.calendar)
    members_shown = [reached for reached in page[:limit] if reached.seq in rows]
    heads = now.heads([neighbour.root for neighbour in rows.values()])
    current = [] if look.history else [row.seq, *(s for s, r in rows.items() if heads.get(r.root, r).seq == s)]
    past = tuple({row.seq, *rows}.difference(current))
    cause = stale_cause(snapshot, row)
    return Inspection(
        atom,
        [Neighbor(atom, _via(snapshot, r), r.depth) for atom, r in zip(atoms, members_shown, strict=True)],
        write_cursor(look, [now.position, *following]) if len(page) > limit else None,
        view.receipt([Shown(now.policy.id, now.position, tuple(current), past, tuple(watches))]),
        None if look.range is None else _excerpt(snapshot, row, look.range),
        None if cause is None else cause.ref,
    )


def _via(snapshot: Snapshot, reached: Reached) -> tuple[Via, ...]:
    steps = [(step, snapshot.row(step.source)) for step in dict.fromkeys(reached.steps)]
    return tuple(Via(step.role, "out" if step.outwards else "in", source.ref) for step, source in steps if source)


def _excerpt(snapshot: Snapshot, row: Revision, span: tuple[int, int]) -> Excerpt:
    """Both ends move back to a character's start, so that successive ranges join without gap or overlap."""
    if not isinstance(span, tuple | list) or len(span) != 2:
        raise InvalidInput("range is a pair of byte offsets: (start, end).")
    start = check_count(span[0], "The start of the range", 0)
    end = check_count(span[1], "The end of the range", start)
    contents = Contents(snapshot, row)
    start, end = contents.boundary(start), contents.boundary(end)
    data = contents.read(start, end)
    return Excerpt(start, end, contents.size, data, data.decode() if contents.is_text else None)
