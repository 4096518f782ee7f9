"""What a model was shown, and which generated atoms a change outdates.

A commit follows its changes forwards and leaves a mark on each outdated revision. Reading then costs one look at that
mark, however many inputs an atom had.
"""

import secrets
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from .._db.log import Log, Pointer, Snapshot
from .._db.records import Records
from .._values.atoms import OriginCode, Revision
from .._values.checks import check_choice
from .._values.errors import AccessDenied, InvalidInput, NotFound, RevisionConflict
from .._values.inputs import Basis, InputToken, Receipt, Watch
from . import standing

# Maps a revision, or whatever else was reached, to the seq of the latest change that reached it.
Causes = dict[int, int]

_MOST_INPUTS = 1000


class Reach(NamedTuple):
    """What a set of changes affects. `relations` has the atoms, by role, that gained or lost an incoming link."""

    changed: Causes  # replaced, or outdated
    source_changed: Causes  # a replaced source, or generated from one at any remove
    outdated: Causes
    relations: dict[Watch, int]


def reach_of(log: Log, changes: Sequence[Revision]) -> Reach:
    """Works out which stored revisions these changes replace or outdate. The changes may be staged or committed."""
    records = Records(log.db, log.policy_id)
    latest = {row.root: row for row in changes if row.root != row.seq}
    history: dict[int, list[int]] = {}
    for root, seq in sorted(log.seqs_of(latest)) if latest else ():
        history.setdefault(root, []).append(seq)
    replaced = {seq: row.seq for root, row in latest.items() for seq in history[root] if seq < row.seq}
    sources = {
        seq: replaced[seq]
        for r, row in latest.items()
        if standing.counts_as_source(row)
        for seq in history[r]
        if seq in replaced
    }
    relations = _changed_relations(log, changes, history)

    source_changed = _latest(sources, _spread(records, sources, None))
    outdated = _outputs(records, _viewers(records, source_changed, Basis.SOURCES))
    if relations:
        watchers = records.watching({watch.root for watch in relations})
        pairs = [(record, relations[key]) for root, role, record in watchers if (key := Watch(root, role)) in relations]
        outdated = _latest(outdated, _outputs(records, _highest(pairs)))
    outdated = _latest(outdated, _spread(records, _latest(replaced, outdated), Basis.CURRENT))
    return Reach(_latest(replaced, outdated), source_changed, outdated, relations)


def _changed_relations(log: Log, changes: Sequence[Revision], history: Mapping[int, list[int]]) -> dict[Watch, int]:
    """The links that these changes add or withdraw. Each is listed under its role and under "", meaning any role."""
    before = {
        row.seq: history[row.root][bisect_left(history[row.root], row.seq) - 1]
        for row in changes
        if row.root != row.seq
    }
    stored = {row.seq: row for row in log.rows(before.values())} if before else {}
    relations = {}
    for row in changes:
        previous = stored.get(before.get(row.seq, -1))
        for root, role in _active_links(row) ^ _active_links(previous):
            relations[Watch(root, role)] = relations[Watch(root, "")] = row.seq
    return relations


def _active_links(row: Revision | None) -> set[tuple[int, str]]:
    return {(link.root, link.role) for link in row.links} if row is not None and standing.is_active(row) else set()


def _spread(records: Records, start: Causes, basis: Basis | None) -> Causes:
    """Finds what was generated from these revisions under this basis, then what was generated from that, and so on."""
    reached: Causes = {}
    frontier = start
    while frontier:
        outputs = _outputs(records, _viewers(records, frontier, basis))
        frontier = {seq: cause for seq, cause in outputs.items() if cause > reached.get(seq, -1)}
        reached.update(frontier)
    return reached


def _viewers(records: Records, revisions: Causes, basis: Basis | None) -> Causes:
    return _highest((record, revisions[seq]) for seq, record in records.viewing(revisions, basis)) if revisions else {}


def _outputs(records: Records, of: Causes) -> Causes:
    return {seq: of[record] for record, seq, _ in records.outputs(of)} if of else {}


def _highest(pairs: Iterable[tuple[int, int]]) -> Causes:
    return dict(sorted(pairs))


def _latest(first: Causes, second: Causes) -> Causes:
    return _highest([*first.items(), *second.items()])


def check_basis(name: str) -> Basis:
    return Basis[check_choice(name, "basis", [basis.name.lower() for basis in Basis]).upper()]


def digest_payload(payload: object) -> str | None:
    if not isinstance(payload, str | bytes | None):
        raise InvalidInput(f"The payload is the prompt as a string or bytes, not {type(payload).__name__}.")
    if payload is None:
        return None
    return sha256(payload.encode(errors="surrogatepass") if isinstance(payload, str) else payload).hexdigest()


def make_token(
    subject: str, receipts: Iterable[Receipt], basis: Basis, inherit: Iterable[InputToken], payload_digest: str | None
) -> InputToken:
    """Joins receipts and earlier tokens into one input token. A revision seen twice keeps its earlier position."""
    policy_ids: set[int] = set()
    inputs: list[tuple[tuple[int, Basis], int]] = []
    watches: list[tuple[Watch, int]] = []
    drafted: set[tuple[str, Basis]] = set()
    for token in inherit:
        drafted |= token.drafted
        policy_ids |= token.policy_ids
        inputs += token.inputs.items()
        watches += token.watches.items()
    for policy_id, position, seqs, past, watched, refs in (shown for receipt in receipts for shown in receipt.shown):
        drafted.update((ref, basis) for ref in refs)
        if seqs or past:
            policy_ids.add(policy_id)
        inputs += [((seq, basis), position) for seq in seqs] + [((seq, Basis.HISTORICAL), position) for seq in past]
        watches += [(watch, position) for watch in watched if basis == Basis.CURRENT]
    return InputToken(
        subject,
        payload_digest,
        secrets.randbits(62) * 2,
        frozenset(policy_ids),
        dict(sorted(inputs, reverse=True)),
        dict(sorted(watches, reverse=True)),
        frozenset(drafted),
    )


def with_drafted(snapshot: Snapshot, token: InputToken) -> InputToken:
    """Adds the draft revisions that the model saw to the token's inputs, now that the snapshot gives them seqs."""
    inputs = {}
    for ref, basis in token.drafted:
        if (row := snapshot.find(ref)) is None:
            raise NotFound(
                "The model saw an atom of a draft that is not in this policy: it is uncommitted, was discarded or "
                "purged, or belongs to another. Discard the output and read again."
            )
        inputs[row.seq, basis] = row.seq + 1
    return replace(token, inputs={**inputs, **token.inputs}) if inputs else token


def as_historical(token: InputToken) -> InputToken:
    """A copy of the token whose outputs never go stale when its inputs change, as a correction needs.

    The copy needs its own `InputRecord`, and so its own id. `make_token` gives only even ids, so the next odd one is
    free.
    """
    inputs = {(seq, Basis.HISTORICAL): position for (seq, _), position in token.inputs.items()}
    return replace(token, id=token.id | 1, inputs=inputs, watches={})


def verify(snapshot: Snapshot, token: InputToken, changing: Collection[int]) -> int | None:
    """Refuse a token whose inputs have changed. Returns the seq of an input that was stale when shown, if any.

    `snapshot` has nothing staged, and `changing` are the atoms that this commit revises.
    """
    if token.policy_ids - {snapshot.policy.id}:
        raise AccessDenied(
            f"This token saw atoms that are not in the policy {snapshot.policy.name!r}, so its outputs cannot be "
            "stored there. Generate from a connection that reads only that policy, and read again if it has "
            "been purged."
        )
    # Inputs past the snapshot's position belong to this very commit: the model saw them in its draft.
    stored = {key: position for key, position in token.inputs.items() if key[0] < snapshot.position}
    seqs = {seq for seq, _ in stored}
    rows = snapshot.rows(seqs)
    if len(rows) < len(seqs):
        raise NotFound("Something that the model saw has been purged since. Discard its output and read again.")
    watched = {key: position for key, position in stored.items() if key[1] != Basis.HISTORICAL}
    if not watched:
        return None

    since = min(*watched.values(), *token.watches.values(), snapshot.position)
    if since < snapshot.position:
        reach = reach_of(snapshot.log, snapshot.log.changes_since(since))
        for (seq, basis), position in watched.items():
            if (reach.changed if basis == Basis.CURRENT else reach.source_changed).get(seq, -1) >= position:
                raise _moved(f"The input {rows[seq].ref}, or something behind it, changed after it was read.")
        if any(reach.relations.get(watch, -1) >= position for watch, position in token.watches.items()):
            raise _moved("A relation was added to an input, or withdrawn from it, after its links were read.")

    heads = snapshot.heads({rows[seq].root for seq, _ in watched})
    stale_input = None
    for seq, basis in watched:
        row, head = rows[seq], heads[rows[seq].root]
        if head.seq not in seqs and (basis == Basis.CURRENT or standing.counts_as_source(head)):
            raise _moved(f"The input {row.ref} is an earlier revision, and the model did not see the latest.")
        if head.seq == seq and row.root not in changing and standing.is_stale(snapshot, row):
            stale_input = seq
    return stale_input


def _moved(cause: str) -> RevisionConflict:
    return RevisionConflict(f"{cause} Read again and generate anew, or observe with basis='historical'.")


def current_inputs(snapshot: Snapshot, stale: Revision) -> list[Revision]:
    """The current revisions from which a stale atom can be generated again. A stale input is replaced by its own.

    The list is empty when no input is left, or when there are too many for one call of a model.
    """
    records = Records(snapshot.log.db, snapshot.policy.id)
    found: dict[int, Revision] = {}
    outdated, expanded = [stale], {stale.seq}
    while outdated:
        candidates = []
        for record in records.read({row.record for row in outdated if row.record is not None}):
            seen = list(snapshot.rows([seq for seq, _ in record.inputs]).values())
            former, members = set[int](), []
            for root, role in record.watches:
                for relation in seen:
                    if any(link.root == root and role in ("", link.role) for link in relation.links):
                        former |= {relation.root, *(link.root for link in relation.links)} - {root}
                relations = snapshot.pointing_at(
                    Pointer.LINK, [root], roles=[role] if role else None, limit=_MOST_INPUTS + 1
                )
                relations = [relation for relation in relations if relation.root != stale.root]
                members += [*(row.root for row in relations), *(link.root for row in relations for link in row.links)]
            heads = snapshot.heads([row.root for row in seen if row.root not in former] + members)
            candidates += [standing.current(snapshot, head) for head in heads.values() if head.root != stale.root]
            candidates += [row for row in seen if row.root == stale.root]
        outdated = []
        for row in candidates:
            if row is not None and row.root != stale.root and not standing.is_stale(snapshot, row):
                found[row.seq] = row
            elif row is not None and row.seq not in expanded:
                expanded.add(row.seq)
                outdated.append(row)
        if len(found) > _MOST_INPUTS:
            return []
    return sorted(found.values(), key=lambda row: (row.time, row.root))


def cited_sources(snapshot: Snapshot, row: Revision) -> list[Revision]:
    """The source revisions that it cites, directly or through generated atoms."""
    return [cited for cited in snapshot.cited_behind([row]) if cited.origin == OriginCode.SOURCE]
