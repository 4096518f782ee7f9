"""Standing: whether a revision may be served, how it is marked, and what must come with it.

This is the only judge of those. Outside this module and storage, no code looks at a revision's state.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._db.log import Pointer, Snapshot
from .._db.records import Records, inputs_of
from .._values.atoms import ORIGINS, Atom, AtomLink, Cite, LinkKind, OriginCode, Revision, State, StateName, StoredLink
from .._values.checks import Calendar
from .._values.results import DerivedState

Key = tuple[int, int]  # the place of the policy among those read, and a seq
ListedState = Literal["active", "stale", "retired", "superseded"]
Columns = Mapping[str, Any]  # an index's arrays

# Plain numbers, which Python and NumPy compare more quickly.
_ACTIVE, _RETIRED, _SUPERSEDED = map(int, State)
STATE_NAMES: tuple[StateName, ...] = ("active", "retired", "superseded")
LISTED = {"active": _ACTIVE, "stale": _ACTIVE, "retired": _RETIRED, "superseded": _SUPERSEDED}
_MOST_STAND_INS = 1000


def is_active(row: Revision) -> bool:
    """Neither retired nor superseded. It may still be stale."""
    return row.state == _ACTIVE


def is_findable(row: Revision) -> bool:
    """Whether it is indexed and its links are walked. A superseded atom is, so that it can lead to its successor."""
    return row.state != _RETIRED


def successor_of(row: Revision) -> int | None:
    return row.extra["successor"] if row.state == _SUPERSEDED else None


def is_consistent(row: Revision) -> bool:
    return (row.state == _SUPERSEDED) == ("successor" in row.extra)


def is_stale(snapshot: Snapshot, row: Revision) -> bool:
    return row.stale_at is not None and row.stale_at < snapshot.end and row.state == _ACTIVE


def keeps_stale_mark(row: Revision) -> bool:
    """Whether a new revision has its predecessor's stale mark, which only a fresh input token clears."""
    return row.stale_at is not None


def counts_as_source(row: Revision) -> bool:
    """Whether a person wrote or changed it. Then editing it outdates all made from it, and no agent can hide it."""
    return row.origin == OriginCode.SOURCE or (row.extra_json is not None and "by_hand" in row.extra)


def are_findable(columns: Columns, slots: object) -> Any:
    return columns["state"][slots] != _RETIRED


def are_listed_as(state: ListedState, columns: Columns, slots: object) -> Any:
    """An index does not know which atoms are stale, so those pass as `active`, and active ones as `stale`."""
    return columns["state"][slots] == LISTED[state]


def current(snapshot: Snapshot, row: Revision | None) -> Revision | None:
    """Follows a head's successors to the last one, which may be stale. None if that one is retired or purged."""
    passed = []
    while row is not None and row.state == _SUPERSEDED:
        passed.append(row.root)
        ends = snapshot.chain_ends
        row = ends[row.root] if row.root in ends else snapshot.head(row.extra["successor"])
    if passed:
        snapshot.chain_ends.update(dict.fromkeys(passed, row))
    return row if row is not None and row.state == _ACTIVE else None


def stale_cause(snapshot: Snapshot, row: Revision) -> Revision | None:
    cause = Records(snapshot.log.db, snapshot.policy.id).stale_cause(row.seq) if is_stale(snapshot, row) else None
    return None if cause is None else snapshot.row(cause)


def derived_state(rows: Sequence[Revision], stale: int, regenerated: int = 0) -> DerivedState:
    if stale:
        return "regenerated" if regenerated == stale else "pending"
    return "ready" if any(row.record is not None for row in rows) else "unused"


def present(
    snapshot: Snapshot,
    row: Revision,
    calendar: Calendar,
    score: float | None = None,
    similarity: float | None = None,
    temporary: bool = False,
) -> Atom:
    """A revision as callers see it. Call `snapshot.preload_targets` first when presenting many."""
    successor = media_type = None
    if row.extra_json:
        extra = row.extra
        successor = _ref(snapshot.head(extra["successor"])) if "successor" in extra else None
        media_type = extra["blob"][0] if "blob" in extra else None
    state = "temporary" if temporary else "stale" if is_stale(snapshot, row) else STATE_NAMES[row.state]
    origin = ORIGINS[row.origin]
    return Atom(
        row.ref,
        snapshot.policy.name,
        row.text,
        _links(snapshot, row) if row.links_json else (),
        _sources(snapshot, row) if row.cites_json else (),
        origin,
        row.producer,
        state,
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
        (state,) * (state != "active") + (origin,) * (origin != "source"),
    )


def present_all(snapshot: Snapshot, rows: list[Revision], calendar: Calendar) -> list[Atom]:
    snapshot.preload_targets(rows)
    return [present(snapshot, row, calendar) for row in rows]


def _ref(row: Revision | None) -> str | None:
    return None if row is None else row.ref


def _links(snapshot: Snapshot, row: Revision) -> tuple[AtomLink, ...]:
    return tuple(
        AtomLink(role, _ref(snapshot.head(root)), kind == LinkKind.REQUIRED)
        if pinned is None
        else AtomLink(role, _ref(snapshot.row(pinned)), kind == LinkKind.REQUIRED, "observed")
        for role, root, pinned, kind in row.links
    )


def _sources(snapshot: Snapshot, row: Revision) -> tuple[Cite, ...]:
    return tuple(Cite(cited.ref, cite.start, cite.end) for cite in row.cites if (cited := snapshot.row(cite.seq)))


@dataclass(slots=True)
class Entry:
    """One numbered item of a context.

    `needs` must be shown with it, each under a link's role or, for a correction, under None. `disputes` are agents'
    corrections of it that could not be required.
    """

    scope: int
    row: Revision
    needs: list[tuple[str | None, Key]] = field(default_factory=list)
    disputes: Sequence[Revision] = ()
    earlier: bool = False
    temporary: bool = False
    key: Key = field(init=False)

    def __post_init__(self) -> None:
        self.key = (self.scope, self.row.seq)

    def marks(self, shown: Collection[Key]) -> list[str]:
        """The marks that a model sees before its text, apart from links. `shown` are the entries of the context."""
        row, marks = self.row, []
        if self.temporary:
            marks.append("temporary")
        elif row.origin:
            marks.append("hypothesis" if row.origin == OriginCode.HYPOTHESIS else "generated")
        if row.extra_json and "blob" in row.extra:
            marks.append(f"stands for a blob of {row.extra['blob'][1]} bytes")
        if self.earlier:
            marks.append("earlier version")
        if row.links_json and any(link.kind == LinkKind.CORRECTS for link in row.links):
            marks.append("correction")
        if self.disputes and any((self.scope, correction.seq) not in shown for correction in self.disputes):
            marks.append("disputed")
        return marks


# A condition is a required link: its target must be shown whenever the atom that has the link is.
Conditions = tuple[StoredLink, ...]


class _Inherited(NamedTuple):
    """The corrections and conditions that a revision takes over from what it cites, directly or indirectly."""

    corrected: tuple[int, ...]  # the roots of the corrected atoms, its own included
    conditions: Conditions


_NOTHING = _Inherited((), ())


def _required(row: Revision) -> Conditions:
    return tuple(link for link in row.links if link.kind == LinkKind.REQUIRED) if row.links_json else ()


class Standing:
    """Works out, for one read of one policy, what has to be shown together.

    `corrected` and `conditioned` are the roots that have ever had a correction or a required link. They spare most
    reads any look-up.
    """

    def __init__(
        self, scope: int, snapshot: Snapshot, corrected: Collection[int], conditioned: Collection[int]
    ) -> None:
        self.scope, self.snapshot = scope, snapshot
        self._corrected, self._conditioned = corrected, conditioned
        self._corrections: dict[int, list[Revision]] = {}
        self._inherited: dict[int, _Inherited] = {}
        self._stood_in: set[tuple[int, Conditions]] = set()

    def preload(self, rows: Sequence[Revision]) -> None:
        self.snapshot.preload_targets(rows)
        if self._corrected or self._conditioned:
            self._inherit([row for row in rows if row.cites_json or row.root in self._corrected])

    def _inherit(self, rows: list[Revision]) -> None:
        """Notes what these rows inherit. A generated atom restates what it cites, so their conditions apply to it."""
        snapshot, known = self.snapshot, self._inherited
        if not (rows := [row for row in rows if row.seq not in known]):
            return
        rows = sorted([*rows, *snapshot.cited_behind(rows, known)])
        self._load_corrections(row.root for row in rows)
        snapshot.heads([row.root for row in rows if row.root in self._conditioned])
        for row in rows:
            corrected, conditions = [row.root] * (row.root in self._corrected), list[StoredLink]()
            for cite in row.cites:
                behind = known.get(cite.seq, _NOTHING)
                corrected += behind.corrected
                if row.origin == OriginCode.SOURCE or not (behind.conditions or cite.root in self._conditioned):
                    continue
                # A successor inherits no conditions from the atom that it supersedes: its point may be to lift them.
                if (head := snapshot.head(cite.root)) is not None and successor_of(head) != row.root:
                    conditions += behind.conditions + (() if cite.root == row.root else _required(head))
            known[row.seq] = _Inherited(tuple(dict.fromkeys(corrected)), tuple(dict.fromkeys(conditions)))

    def _behind(self, row: Revision) -> _Inherited:
        if row.root not in self._corrected and not (row.cites_json and (self._corrected or self._conditioned)):
            return _NOTHING
        self._inherit([row])
        return self._inherited[row.seq]

    def _load_corrections(self, roots: Iterable[int]) -> None:
        if missing := {root for root in roots if root in self._corrected and root not in self._corrections}:
            self._corrections.update({root: [] for root in missing})
            for correction in self.snapshot.pointing_at(Pointer.CORRECTION, missing):
                for root in {link.root for link in correction.links if link.kind == LinkKind.CORRECTS} & missing:
                    self._corrections[root].append(correction)

    def unit(
        self,
        claim: Revision,
        handed: Conditions = (),
        *,
        disputing: bool = False,
        shown: Mapping[Key, Entry] | None = None,
        give_up: Callable[[Entry, Collection[Entry]], bool] | None = None,
    ) -> list[Entry] | None:
        """The claim, then all that must be shown with it. None when any of that is retired, stale or purged.

        A stand-in is `handed` the conditions of the stale atom. With `disputing`, agents' corrections become marks.
        The walk stops at what is `shown` already, which has all that it needs, or when `give_up` says so.
        """
        first = Entry(self.scope, claim)
        entries, waiting = {claim.seq: first}, [first]
        while waiting:
            entry = waiting.pop()
            if entry is not first and give_up is not None and give_up(entry, entries.values()):
                break
            for role, row in self._needs(entry, handed if entry is first else (), disputing):
                if row is None or is_stale(self.snapshot, row):
                    return None
                key = (self.scope, row.seq)
                if row.seq not in entries and shown and key in shown:
                    entries[row.seq] = shown[key]
                elif row.seq not in entries:
                    head = self.snapshot.head(row.root)
                    entries[row.seq] = Entry(self.scope, row, earlier=head is None or head.seq != row.seq)
                    waiting.append(entries[row.seq])
                if row.seq != entry.row.seq:
                    entry.needs.append((role, key))
        return list(entries.values())

    def _needs(self, entry: Entry, handed: Conditions, disputing: bool) -> list[tuple[str | None, Revision | None]]:
        behind = self._behind(entry.row)
        conditions = _required(entry.row) + behind.conditions + handed
        if not conditions and not behind.corrected:
            return []
        self.snapshot.heads([link.root for link in conditions])
        needed: list[tuple[str | None, Revision | None]] = [(link.role, self._target(link)) for link in conditions]
        disputes = entry.disputes = []
        for correction in (correction for root in behind.corrected for correction in self._corrections.get(root, ())):
            if (row := current(self.snapshot, correction)) is None:
                continue
            if disputing and not (counts_as_source(correction) and counts_as_source(row)):
                disputes.append(row)
            else:
                needed.append((None, row))
        return needed

    def _target(self, link: StoredLink) -> Revision | None:
        row = current(self.snapshot, self.snapshot.head(link.root))
        if row is not None and row.root == link.root and link.pinned is not None:
            return self.snapshot.row(link.pinned)
        return row

    def may_be_disputed(self, claim: Revision) -> bool:
        """Whether a claim that was left out is worth another try with `disputing`."""
        return bool(self._corrections) and counts_as_source(claim)

    def still_required(self, stale: Revision) -> Conditions:
        """A stale atom's conditions, unpinned. One on a cited source that has since been retired no longer applies."""
        cited = {cite.root for cite in stale.cites}
        links = [link._replace(pinned=None) for link in _required(stale)]
        return tuple(link for link in links if link.root not in cited or self._target(link) is not None)

    def stand_ins(self, stale: Revision) -> list[tuple[Revision, Conditions]]:
        """What a stale atom cites, as it is now, each with those of the stale atom's conditions that concern it.

        A cited atom that is stale itself gives way to its own sources. What was given before is not given again.
        """
        snapshot, found = self.snapshot, list[tuple[Revision, Conditions]]()
        behind = self._made_from(stale, (), self.still_required(stale))
        while behind and len(found) < _MOST_STAND_INS:
            heads, further = snapshot.heads([row.root for row, _ in behind]), []
            for cited, handed in behind:
                row = current(snapshot, heads.get(cited.root))
                # Its own earlier revisions and its predecessors are never shown, but lead on to their sources.
                if its_own := row is not None and row.root == stale.root:
                    row = cited
                if row is None or (row.seq, handed) in self._stood_in:
                    continue
                self._stood_in.add((row.seq, handed))
                if its_own or is_stale(snapshot, row):
                    further += self._made_from(row, handed, () if its_own else self.still_required(row))
                else:
                    found.append((row, handed))
            behind = further
        return found

    def _made_from(self, row: Revision, handed: Conditions, own: Conditions) -> list[tuple[Revision, Conditions]]:
        """The sources of an atom, each with the conditions to hand to it.

        An atom that cites nothing is taken to rest on all that its model saw, and on the change that outdated it.
        """
        if row.cites_json:
            sources = list(self.snapshot.rows([cite.seq for cite in row.cites]).values())
        else:
            sources = [*filter(None, [stale_cause(self.snapshot, row)]), *inputs_of(self.snapshot, [row])]
        if own:
            # A condition that one of the sources has is about that source, and comes with it alone.
            theirs = {link.root for source in sources for link in _required(source) + self._behind(source).conditions}
            handed = tuple(dict.fromkeys([*handed, *(link for link in own if link.root not in theirs)]))
        return [(source, handed) for source in sources]
