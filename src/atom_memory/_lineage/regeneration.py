"""What a stale atom would be made from today."""

from .._model.revision import Revision
from .._storage.log import LINK
from .._storage.records import Records
from .._storage.snapshot import Snapshot

_MOST_INPUTS = 1000


def current_inputs(snapshot: Snapshot, stale: Revision) -> list[Revision]:
    """Empty when nothing is left, or too much for one call. An input that is itself stale gives way to its own."""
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
                relations = snapshot.pointing_at(LINK, [root], roles=[role] if role else None, limit=_MOST_INPUTS + 1)
                relations = [relation for relation in relations if relation.root != stale.root]
                members += [*(row.root for row in relations), *(link.root for row in relations for link in row.links)]
            heads = snapshot.heads([row.root for row in seen if row.root not in former] + members)
            candidates += [snapshot.current(head) for head in heads.values() if head.root != stale.root]
            candidates += [row for row in seen if row.root == stale.root]
        outdated = []
        for row in candidates:
            if row is not None and row.root != stale.root and not snapshot.is_stale(row):
                found[row.seq] = row
            elif row is not None and row.seq not in expanded:
                expanded.add(row.seq)
                outdated.append(row)
        if len(found) > _MOST_INPUTS:
            return []
    return sorted(found.values(), key=lambda row: (row.time, row.root))
