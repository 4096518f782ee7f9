"""One policy as it stood at one position of its log."""

from collections.abc import Collection, Iterable

from .._model.refs import not_found, parse_ref
from .._model.revision import ACTIVE, SUPERSEDED, Revision
from .database import Executor
from .log import Log, pointers_of
from .policies import Policy


class Snapshot:
    """Fetches revisions in bulk and remembers them, so it should live for one call only.

    Revisions that are staged but not committed lie on top, numbered on from the position.
    """

    def __init__(self, db: Executor, policy: Policy, position: int | None = None) -> None:
        self.policy = policy
        self.position = policy.position if position is None else position
        self.log = Log(db, policy.id)
        self.staged: list[Revision] = []
        self._staged_heads: dict[int, Revision] = {}
        self._rows: dict[int, Revision | None] = {}
        self._heads: dict[int, Revision | None] = {}
        self._found: dict[tuple[int, int], Revision | None] = {}
        self._ends: dict[int, Revision | None] = {}  # of chains of successors, by root

    @property
    def end(self) -> int:
        return self.position + len(self.staged)

    def stage(self, row: Revision) -> None:
        """Add the next revision, or replace one that is staged."""
        place = row.seq - self.position
        self.staged[place : place + 1] = [row]
        self._rows[row.seq] = self._heads[row.root] = self._staged_heads[row.root] = row
        self._found[row.uid, row.tag] = row
        self._ends.clear()

    def rows(self, seqs: Collection[int]) -> dict[int, Revision]:
        if missing := [seq for seq in seqs if seq not in self._rows]:
            self._rows.update(dict.fromkeys(missing))
            self._rows.update((row.seq, row) for row in self.log.rows(missing) if row.seq < self.position)
        return {seq: row for seq in seqs if (row := self._rows[seq]) is not None}

    def row(self, seq: int) -> Revision | None:
        return self.rows([seq]).get(seq)

    def heads(self, roots: Collection[int]) -> dict[int, Revision]:
        if missing := [root for root in roots if root not in self._heads]:
            self._heads.update(dict.fromkeys(missing))
            for head in self.log.heads(missing, self.position):
                self._heads[head.root] = self._rows[head.seq] = head
        return {root: row for root in roots if (row := self._heads[root]) is not None}

    def know_heads(self, seqs: Collection[int]) -> None:
        """These fetched revisions are known to be their atoms' heads, which saves asking."""
        self._heads.update((row.root, row) for row in self.rows(seqs).values())

    def head(self, root: int) -> Revision | None:
        return self.heads([root]).get(root)

    def preload_refs(self, refs: Iterable[str]) -> list[Revision]:
        """Those of these revisions that exist, in one query instead of one for each."""
        keys = list(map(parse_ref, refs))
        if missing := {key for key in keys if key not in self._found}:
            self._found.update(dict.fromkeys(missing))
            self._found.update({(row.uid, row.tag): row for row in self.log.find(missing) if row.seq < self.position})
        return [row for key in keys if (row := self._found[key]) is not None]

    def find(self, ref: str) -> Revision | None:
        return next(iter(self.preload_refs([ref])), None)

    def require(self, ref: str) -> Revision:
        if (row := self.find(ref)) is None:
            raise not_found()
        return row

    def history(self, root: int) -> list[Revision]:
        return list(self.rows(sorted(seq for _, seq in self.log.seqs_of([root]))).values())

    def pointing_at(
        self,
        kind: int,
        targets: Collection[int],
        *,
        roles: Collection[str] | None = None,
        after: int = -1,
        limit: int | None = None,
    ) -> list[Revision]:
        """The heads that point at any of these atoms, in the order of their roots."""
        staged = self._staged_heads
        wanted = None if limit is None else limit + len(staged)
        seqs = self.log.pointing_at(kind, targets, self.position, roles=roles, after=after, limit=wanted)
        found = [row for row in self.rows(seqs).values() if row.root not in staged]
        found += [
            row
            for row in staged.values()
            if row.root > after
            and any(k == kind and t in targets and (roles is None or r in roles) for k, t, r in pointers_of(row))
        ]
        return sorted(found, key=lambda row: row.root)[:limit]

    def is_stale(self, row: Revision) -> bool:
        return row.stale_at is not None and row.stale_at < self.end and row.state == ACTIVE

    def current(self, row: Revision | None) -> Revision | None:
        """Follow a head's successors to the end. None if that is retired or purged; it may be stale."""
        passed = []
        while row is not None and row.state == SUPERSEDED:
            passed.append(row.root)
            row = self._ends[row.root] if row.root in self._ends else self.head(row.extra["successor"])
        if passed:
            self._ends.update(dict.fromkeys(passed, row))
        return row if row is not None and row.state == ACTIVE else None

    def preload_targets(self, rows: Iterable[Revision]) -> None:
        """Fetch what these revisions link to and cite, in two queries instead of one for each."""
        roots: list[int] = []
        seqs: list[int] = []
        for row in rows:
            if row.links_json or row.cites_json:
                links = row.links
                roots += [link.root for link in links]
                seqs += [link.pinned for link in links if link.pinned is not None]
                seqs += [cite.seq for cite in row.cites]
        self.heads(roots)
        self.rows(seqs)
