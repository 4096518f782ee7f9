"""Walks the links around one atom, a page at a time."""

from collections.abc import Collection, Iterator
from typing import Literal

from .._lineage.composition import Reached, Step
from .._model.revision import RETIRED, Revision
from .._storage.log import LINK
from .._storage.snapshot import Snapshot

Direction = Literal["both", "in", "out"]


class Walk:
    """Neighbours come in order of distance and then of age, so a page resumes from those two numbers."""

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
            frontier = {root: row for root, row in level.items() if row.state != RETIRED}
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
            rows := self._snapshot.pointing_at(LINK, frontier, roles=self._roles, after=after, limit=batch)
        ):
            yield from rows
            after, batch = rows[-1].root, batch * 4

    def _follows(self, role: str) -> bool:
        return self._roles is None or role in self._roles
