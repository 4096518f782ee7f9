"""What has to be shown together: a claim, all that it requires, and its corrections."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .._lineage.sources import cited_behind
from .._model.revision import CORRECTS, REQUIRED, Revision, StoredLink
from .._storage.log import CORRECTION
from .._storage.snapshot import Snapshot

Key = tuple[int, int]  # the place of the policy among those read, and a seq
CORRECTED_BY = None  # stands where a link's role would, and so cannot be forged by one


@dataclass(slots=True)
class Entry:
    """One numbered item of a context. `needs` are the entries that must be shown with it, each under a role."""

    scope: int
    row: Revision
    needs: list[tuple[str | None, Key]] = field(default_factory=list)
    earlier: bool = False
    temporary: bool = False
    key: Key = field(init=False)

    def __post_init__(self) -> None:
        self.key = (self.scope, self.row.seq)


class Requirements:
    """Follows required links and corrections within one policy."""

    def __init__(self, scope: int, snapshot: Snapshot, corrected: Collection[int]) -> None:
        self.scope = scope
        self.snapshot = snapshot
        self._corrected = corrected
        self._corrections: dict[int, list[Revision]] = {}
        self._behind: dict[int, tuple[int, ...]] = {}

    def preload(self, rows: Sequence[Revision]) -> None:
        self.snapshot.preload_targets(rows)
        self._load_corrections([row.root for row in rows] + [cite.root for row in rows for cite in row.cites])

    def _load_corrections(self, roots: Iterable[int]) -> None:
        if missing := {root for root in roots if root in self._corrected and root not in self._corrections}:
            self._corrections.update({root: [] for root in missing})
            for correction in self.snapshot.pointing_at(CORRECTION, missing):
                for root in {link.root for link in correction.links if link.kind == CORRECTS} & missing:
                    self._corrections[root].append(correction)

    def _corrected_behind(self, top: Revision) -> tuple[int, ...]:
        """The corrected atoms among this one and all that it cites at any remove. A read walks each citation once."""
        for row in sorted([top, *cited_behind(self.snapshot, top, self._behind)]):
            roots = [root for cite in row.cites for root in self._behind.get(cite.seq, ())]
            self._behind[row.seq] = tuple(dict.fromkeys([row.root] * (row.root in self._corrected) + roots))
        return self._behind[top.seq]

    def unit(
        self,
        claim: Revision,
        *,
        instead_of: Revision | None = None,
        shown: Mapping[Key, Entry] | None = None,
        give_up: Callable[[Entry, Collection[Entry]], bool] | None = None,
    ) -> list[Entry] | None:
        """The claim first, then all that goes with it. None when any of that is retired, stale or purged.

        A claim that stands in for a stale atom needs what that atom needed too. The walk stops at what is `shown`
        already, which has all that it needs. `give_up` sees each further entry and the unit so far, and may end it.
        """
        entries = {claim.seq: Entry(self.scope, claim)}
        waiting = [entries[claim.seq]]
        while waiting:
            entry = waiting.pop()
            if entry.row is not claim and give_up is not None and give_up(entry, entries.values()):
                break
            needed = self._needs(entry.row, self._required(entry.row))
            if instead_of is not None and entry.row is claim:
                needed += self._needs(instead_of, self._still_required(instead_of))
            for role, row in needed:
                if row is None or self.snapshot.is_stale(row):
                    return None
                if row.seq not in entries and shown and (self.scope, row.seq) in shown:
                    entries[row.seq] = shown[self.scope, row.seq]
                elif row.seq not in entries:
                    head = self.snapshot.head(row.root)
                    entries[row.seq] = Entry(self.scope, row, earlier=head is None or head.seq != row.seq)
                    waiting.append(entries[row.seq])
                if row.seq != entry.row.seq:
                    entry.needs.append((role, (self.scope, row.seq)))
        return list(entries.values())

    def _needs(self, row: Revision, required: list[StoredLink]) -> list[tuple[str | None, Revision | None]]:
        if not required and not row.cites_json and row.root not in self._corrected:
            return []
        self.snapshot.heads([link.root for link in required])
        needed: list[tuple[str | None, Revision | None]] = [(link.role, self._target(link)) for link in required]
        roots = self._corrected_behind(row) if self._corrected else ()
        self._load_corrections(roots)
        for root in roots:
            for correction in self._corrections.get(root, ()):
                if (current := self.snapshot.current(correction)) is not None:
                    needed.append((CORRECTED_BY, current))
        return needed

    @staticmethod
    def _required(row: Revision) -> list[StoredLink]:
        return [link for link in row.links if link.kind == REQUIRED]

    def _still_required(self, stale: Revision) -> list[StoredLink]:
        """At their current revisions. A cited source that has been withdrawn is why the atom is stale, and is gone."""
        cited = {cite.root for cite in stale.cites}
        links = [link._replace(pinned=None) for link in self._required(stale)]
        return [link for link in links if link.root not in cited or self._target(link) is not None]

    def _target(self, link: StoredLink) -> Revision | None:
        current = self.snapshot.current(self.snapshot.head(link.root))
        if current is not None and current.root == link.root and link.pinned is not None:
            return self.snapshot.row(link.pinned)
        return current
