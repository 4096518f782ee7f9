"""`Where` as a mask over a policy's revisions."""

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .._db.log import Snapshot
from .._values.atoms import ORIGINS, Revision
from .._values.checks import Calendar, check_metadata, to_json
from .._values.where import Where
from .arrays import NONE, Array
from .loader import PolicyIndex
from .segments import NAMED

_SCANS_KEPT = 16
# Storage looks up every pair of thread and id, so we ask it only when one of the two lists is this short.
_LOOKED_UP = 8


def matching(
    index: PolicyIndex, snapshot: Snapshot, where: Where, calendar: Calendar, among: Array | None = None
) -> Array:
    """True for each of the snapshot's slots that matches, live or not. With `among`, for each of those slots."""
    slots = slice(index.slots.before(snapshot.end)) if among is None else among
    columns = index.columns
    mask: Array = columns["present"][slots].copy()
    policies = where.values("policy")
    if policies is not None and snapshot.policy.name not in policies:
        mask[:] = False
    for name in NAMED:
        if (values := where.values(name)) is not None:
            mask &= _among(columns[name][slots], [index.names[value] for value in values if value in index.names])
    if (origins := where.values("origin")) is not None:
        mask &= _among(columns["origin"][slots], [code for code, origin in enumerate(ORIGINS) if origin in origins])
    if where.since is not None:
        mask &= columns["time"][slots] >= calendar.encode(where.since, "Where.since")[0]
    if where.until is not None:
        mask &= columns["time"][slots] < calendar.encode(where.until, "Where.until")[0]
    threads, ids = where.values("thread"), where.values("message_id")
    if threads is not None and ids is not None and all(ids) and min(len(threads), len(ids)) <= _LOOKED_UP:
        mask &= _named(index, snapshot, threads, set(ids))[slots]
        where = replace(where, message_id=None)
    if where.text or where.metadata or where.message_id is not None:
        mask &= _scanned(index, snapshot, where)[slots]
    return mask


def _named(index: PolicyIndex, snapshot: Snapshot, threads: Iterable[str], ids: set[str]) -> Array:
    """A mask, by slot, of the messages with these ids. Given their threads, storage finds them without a scan."""
    stored = (row for thread in threads for row in snapshot.log.of_messages(thread, ids))
    seqs = [row.seq for row in stored if row.seq < snapshot.position]
    named = np.zeros(index.slots.size + 1, bool)
    named[index.slots.of(seqs + [row.seq for row in snapshot.staged if row.message_id in ids])] = True
    return named


def _among(column: Array, codes: list[int]) -> Array:
    among: Array = column == codes[0] if len(codes) == 1 else np.isin(column, codes)
    return among


def _scanned(index: PolicyIndex, snapshot: Snapshot, where: Where) -> Array:
    """A mask, by slot, for the conditions that the index has no column for: text, metadata and message id.

    Revisions never change, so the mask is kept in `index.scans`, and a later call scans only what is new.
    """
    text, ids = where.text or "", where.values("message_id")
    metadata = json.loads(check_metadata(where.metadata or {}) or "{}")
    key = to_json([text, ids, metadata])
    fragments = [f"{to_json(k)}:{to_json(v) if isinstance(v, str) else ''}" for k, v in metadata.items()][:8]
    wanted_ids = None if ids is None else set(ids)

    def matches(row: Revision) -> bool:
        found = json.loads(row.metadata) if metadata and row.metadata else {}
        return (
            text in row.text
            and (wanted_ids is None or row.message_id in wanted_ids)
            and all(k in found and _same(found[k], v) for k, v in metadata.items())
        )

    known = index.scans.pop(key, np.zeros(0, bool))
    if len(known) < (size := index.slots.before(snapshot.position)):
        start = int(index.slots.seqs[len(known)])
        stored = snapshot.log.containing(start, snapshot.position, text=text, metadata=fragments, message_ids=ids)
        slots = index.slots.of([row.seq for row in stored if matches(row)])
        known = np.append(known, np.zeros(size - len(known), bool))
        known[slots[slots != NONE]] = True
    index.scans[key] = known
    if len(index.scans) > _SCANS_KEPT:
        del index.scans[next(iter(index.scans))]
    return np.append(known[:size], list(map(matches, snapshot.staged))) if snapshot.staged else known


def _same(stored: object, wanted: object) -> bool:
    """Python takes True for 1, and JSON does not."""
    return stored == wanted and isinstance(stored, bool) == isinstance(wanted, bool)
