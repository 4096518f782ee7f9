"""`record_use`."""

from collections.abc import Sequence

from .._model.checks import check_name
from .._recall.use import raised
from .._storage import uses
from .._storage.policies import lock_policy
from .._storage.snapshot import Snapshot
from .view import View


def record_use(view: View, refs: Sequence[str], event_id: str) -> list[str]:
    """Use counts for its own subject only, so the right to read an atom is enough."""
    store = view.store
    check_name(event_id, "event_id")
    by_policy: dict[tuple[int, str], dict[int, str]] = {}
    for ref, (snapshot, row) in zip(refs, view.find_all(refs), strict=True):
        by_policy.setdefault((snapshot.policy.id, snapshot.policy.name), {}).setdefault(row.root, ref)

    now, recorded = store.calendar.now()[0], set[str]()
    for (policy_id, name), by_root in by_policy.items():
        with store.db.write(name) as transaction:
            policy = lock_policy(transaction, name, create=False)
            unpurged = Snapshot(transaction, policy).rows(by_root) if policy.id == policy_id else {}
            if roots := uses.add_event(transaction, policy.id, view.subject, event_id, unpurged):
                levels = uses.read_levels(transaction, policy.id, view.subject, roots)
                raised_levels = {root: raised(levels.get(root), now, store.ranking) for root in roots}
                uses.save_levels(transaction, policy, view.subject, raised_levels)
        recorded.update(by_root[root] for root in roots)
    return [ref for ref in dict.fromkeys(refs) if ref in recorded]
