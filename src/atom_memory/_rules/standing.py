"""STANDING"""

import json
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .._db.log import CORRECTION, Snapshot
from .._db.records import Records
from .._values.atoms import CORRECTS, ORIGINS, REQUIRED, SOURCE, Atom, AtomLink, Cite, Revision, State, StoredLink
from .._values.checks import Calendar
from .._values.results import DerivedState

_STATES: tuple[State, ...] = ("active", "retired", "superseded")

_MOST_STAND_INS = 1000

Key = tuple[int, int]  # the place of the policy among those read, and a seq
CORRECTED_BY = None  # stands where a link's role would, and so cannot be forged by one


def derived_state(rows: Sequence[Revision], stale: int, regenerated: int = 0) -> DerivedState:
    if stale:
        return "regenerated" if regenerated == stale else "pending"
    return "ready" if any(row.record is not None for row in rows) else "unused"


def present(
    snapshot: Snapshot, row: Revision, calendar: Calendar, score: float | None = None, similarity: float | None = None
) -> Atom:
    """Call `snapshot.preload_targets` first when presenting many."""
    successor = media_type = None
    if row.extra_json:
        extra = row.extra
        successor = _ref(snapshot.head(extra["successor"])) if "successor" in extra else None
        media_type = extra["blob"][0] if "blob" in extra else None
    return Atom(
        row.ref,
        snapshot.policy.name,
        row.text,
        _links(snapshot, row) if row.links_json else (),
        _sources(snapshot, row) if row.cites_json else (),
        ORIGINS[row.origin],
        row.producer,
        state := "stale" if snapshot.is_stale(row) else _STATES[row.state],
        row.author or None,
        row.author_id or None,
        None if row.utc_offset is None else calendar.decode(row.time, row.utc_offset),
        row.thread or None,
        row.thread_name or None,
        row.message_id or None,
        json.loads(row.metadata) if row.metadata else {},
        successor,
        media_type,
        score,
        similarity if similarity == similarity else None,  # NaN stands for no vector
        state == "active",
        state == "stale",
        tuple(mark for mark in (state, ORIGINS[row.origin]) if mark not in ("active", "source")),
    )


def present_all(snapshot: Snapshot, rows: list[Revision], calendar: Calendar) -> list[Atom]:
    snapshot.preload_targets(rows)
    return [present(snapshot, row, calendar) for row in rows]


def _ref(row: Revision | None) -> str | None:
    return None if row is None else row.ref


def _links(snapshot: Snapshot, row: Revision) -> tuple[AtomLink, ...]:
    return tuple(
        AtomLink(role, _ref(snapshot.head(root)), kind == REQUIRED)
        if pinned is None
        else AtomLink(role, _ref(snapshot.row(pinned)), kind == REQUIRED, "observed")
        for role, root, pinned, kind in row.links
    )


def _sources(snapshot: Snapshot, row: Revision) -> tuple[Cite, ...]:
    return tuple(Cite(cited.ref, cite.start, cite.end) for cite in row.cites if (cited := snapshot.row(cite.seq)))


def cited_behind(snapshot: Snapshot, row: Revision, known: Container[int] = ()) -> list[Revision]:
    """The revisions that it cites, and those that they cite in turn. The walk stops at the `known` seqs."""
    found: dict[int, Revision] = {}
    citing = [row]
    while seqs := [seq for row in citing for seq, *_ in row.cites if seq not in found and seq not in known]:
        cited = snapshot.rows(seqs)
        found.update(cited)
        citing = list(cited.values())
    return list(found.values())


def cited_sources(snapshot: Snapshot, row: Revision) -> list[Revision]:
    """The source revisions that it cites, directly or through generated atoms."""
    return [cited for cited in cited_behind(snapshot, row) if cited.origin == SOURCE]


def inputs_of(snapshot: Snapshot, rows: list[Revision]) -> list[Revision]:
    records = Records(snapshot.log.db, snapshot.policy.id).read({row.record for row in rows if row.record is not None})
    return list(snapshot.rows([seq for record in records for seq, _ in record.inputs]).values())


def stale_cause(snapshot: Snapshot, row: Revision) -> Revision | None:
    cause = Records(snapshot.log.db, snapshot.policy.id).stale_cause(row.seq) if snapshot.is_stale(row) else None
    return None if cause is None else snapshot.row(cause)


def current_sources(snapshot: Snapshot, stale: Revision, seen: set[int]) -> list[Revision]:
    """What can stand in for a stale atom: the change that outdated it, then what it cites or, failing that, saw.

    It passes over the seqs that are in `seen`, and adds those that it visits.
    """
    cause = stale_cause(snapshot, stale)
    behind = ([] if cause is None else [cause]) + _made_from(snapshot, [stale])
    seen.add(stale.seq)
    found: dict[int, Revision] = {}
    while behind and len(found) < _MOST_STAND_INS:
        heads = snapshot.heads([row.root for row in behind])
        outdated = []
        for row in behind:
            current = snapshot.current(heads.get(row.root))
            # Its own earlier revisions and its predecessors are never shown, but lead on to their sources.
            if its_own := current is not None and current.root == stale.root:
                current = row
            if current is None or current.seq in seen:
                continue
            seen.add(current.seq)
            if its_own or snapshot.is_stale(current):
                outdated.append(current)
            else:
                found[current.seq] = current
        behind = _made_from(snapshot, outdated)
    return list(found.values())


def _made_from(snapshot: Snapshot, rows: list[Revision]) -> list[Revision]:
    cited = snapshot.rows([cite.seq for row in rows for cite in row.cites])
    uncited = [row for row in rows if not row.cites_json]
    return [*cited.values(), *(inputs_of(snapshot, uncited) if uncited else ())]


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
