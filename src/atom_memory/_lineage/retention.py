"""What a superseded atom was composed of, kept for a while."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from .._model.errors import HistoryExpired, HistoryIncomplete
from .._model.revision import Revision
from .._storage.snapshot import Snapshot
from .composition import Reached, Rule, Step, compose


def retain(before: Snapshot, old: Revision, plan: Sequence[Rule], until: int, manifest_limit: int | None) -> Any:
    """The log keeps every revision, so the position is enough. Without snapshots, the result itself is listed."""
    retained: dict[str, Any] = {"position": before.position, "plan": plan, "until": until}
    if manifest_limit is not None:
        retained["manifest"] = list(islice(compose(before, old, plan), manifest_limit + 1))
        if len(retained["manifest"]) > manifest_limit:
            raise HistoryIncomplete(
                f"The composition has more than {manifest_limit} atoms, which is all that a manifest holds, so nothing "
                "was changed. Narrow the plan, raise Limits.manifest, or turn snapshots on."
            )
    return retained


def retained(now: Snapshot, head: Revision, time: int) -> tuple[Snapshot, Revision, Iterator[Reached]]:
    """The state before the succession, the atom as it then was, and its composition."""
    record = head.extra.get("retained")
    if record is None:
        raise HistoryIncomplete("This atom has not been superseded, so no history was retained. Use `composition`.")
    if time >= record["until"]:
        raise HistoryExpired("This atom's composition is no longer retained. `revisions` still has its own text.")
    before = Snapshot(now.log.db, now.policy, record["position"])
    old = before.head(head.root) or head
    if "manifest" in record:
        listed = (Reached(seq, depth, [Step(*s) for s in steps]) for seq, depth, steps in record["manifest"])
        return before, old, listed
    return before, old, compose(before, old, [Rule(*rule) for rule in record["plan"]])
