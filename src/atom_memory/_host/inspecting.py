"""`inspect`: one atom, and a page of what its links lead to."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from .._db.blobs import Contents
from .._db.log import Pointer, Snapshot
from .._rules import standing
from .._rules.standing import present_all, stale_cause
from .._rules.succession import Compose, Reached, Step, check_plan, compose, retained
from .._values.atoms import Revision
from .._values.checks import check_choice, check_count, check_list, check_name
from .._values.errors import InvalidInput
from .._values.inputs import Shown, Watch
from .._values.results import Excerpt, Inspection, Neighbor, Via
from .cursors import read_cursor, write_cursor
from .rights import View

Direction = Literal["both", "in", "out"]


class Walk:
    """Walks an atom's links. Neighbours come by distance and then by root, so a page resumes from those two numbers."""

    def __init__(self, snapshot: Snapshot, direction: Direction, roles: Collection[str] | None) -> None:
        self._snapshot = snapshot
        self._direction = direction
        self._roles = roles
        self.incoming_read: list[int] = []

    def around(self, top: Revision, depth: int, resume: tuple[int, int], batch: int) -> Iterator[Reached]:
        seen, frontier = {top.root}, {top.root: top}
        for distance in range(1, depth + 1):
            last_distance, last_root = resume
            if self._direction != "out":
                self.incoming_read += frontier
            # The last level is only read from where the page starts, so that paging through a hub stays cheap.
            skip = last_root if distance == last_distance else -1
            level = {}
            for row, steps in self._level(frontier, seen, skip if distance == depth else -1, batch):
                level[row.root] = row
                if (distance, row.root) > resume:
                    yield Reached(row.seq, distance, steps)
            seen |= level.keys()
            frontier = {root: row for root, row in level.items() if standing.is_findable(row)}
            if not frontier:
                return

    def _level(
        self, frontier: dict[int, Revision], seen: set[int], after: int, batch: int
    ) -> Iterator[tuple[Revision, list[Step]]]:
        outgoing = self._outgoing(frontier)
        targets = sorted((root for root in outgoing if root > after), reverse=True)
        for source in self._incoming(frontier, after, batch):
            while targets and targets[-1] < source.root:
                if (root := targets.pop()) not in seen:
                    yield outgoing[root]
            steps = [
                Step(link.role, False, frontier[link.root].seq)
                for link in source.links
                if link.root in frontier and self._follows(link.role)
            ]
            if targets and targets[-1] == source.root:
                steps = outgoing[targets.pop()][1] + steps
            if source.root not in seen:
                yield source, steps
        yield from (outgoing[root] for root in reversed(targets) if root not in seen)

    def _outgoing(self, frontier: dict[int, Revision]) -> dict[int, tuple[Revision, list[Step]]]:
        """An atom that is linked at several revisions shows the newest of them."""
        found: dict[int, tuple[Revision, list[Step]]] = {}
        if self._direction == "in":
            return found
        self._snapshot.preload_targets(frontier.values())
        for row in frontier.values():
            for link in row.links:
                target = self._snapshot.head(link.root) if link.pinned is None else self._snapshot.row(link.pinned)
                if target is not None and self._follows(link.role):
                    shown, steps = found.get(link.root, (target, []))
                    steps.append(Step(link.role, True, row.seq))
                    found[link.root] = (target if target.seq > shown.seq else shown, steps)
        return found

    def _incoming(self, frontier: dict[int, Revision], after: int, batch: int) -> Iterator[Revision]:
        while self._direction != "out" and (
            rows := self._snapshot.pointing_at(Pointer.LINK, frontier, roles=self._roles, after=after, limit=batch)
        ):
            yield from rows
            after, batch = rows[-1].root, batch * 4

    def _follows(self, role: str) -> bool:
        return self._roles is None or role in self._roles


@dataclass(frozen=True)
class InspectRequest:
    ref: str
    version: Literal["observed", "latest"] = "observed"
    depth: int = 1
    direction: Direction = "both"
    roles: str | Sequence[str] | None = None
    composition: Sequence[Compose] | None = None
    history: Literal["retained"] | None = None
    range: tuple[int, int] | None = None


def inspect(view: View, look: InspectRequest, limit: int, cursor: str | None) -> Inspection:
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
