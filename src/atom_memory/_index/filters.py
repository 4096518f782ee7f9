"""`Where` as a mask over a policy's revisions."""

import json
from dataclasses import replace

import numpy as np

from .._model.checks import check_metadata, to_json
from .._model.revision import ORIGINS
from .._model.times import Calendar
from .._model.where import Where
from .._storage.snapshot import Snapshot
from .arrays import Array
from .policy import PolicyIndex
from .segment import NAMED

_SCANS_KEPT = 16


def matching(index: PolicyIndex, snapshot: Snapshot, where: Where, calendar: Calendar) -> Array:
    """True for each revision of the snapshot that matches, whether or not it is live."""
    size = snapshot.end
    columns = index.columns
    mask: Array = columns["present"][:size].copy()
    policies = where.values("policy")
    if policies is not None and snapshot.policy.name not in policies:
        mask[:] = False
    for name in NAMED:
        if (values := where.values(name)) is not None:
            mask &= _among(columns[name][:size], [index.names[value] for value in values if value in index.names])
    if (origins := where.values("origin")) is not None:
        mask &= _among(columns["origin"][:size], [code for code, origin in enumerate(ORIGINS) if origin in origins])
    if where.since is not None:
        mask &= columns["time"][:size] >= calendar.encode(where.since, "Where.since")[0]
    if where.until is not None:
        mask &= columns["time"][:size] < calendar.encode(where.until, "Where.until")[0]
    threads, ids = where.values("thread"), where.values("message_id")
    if threads is not None and ids is not None and all(ids):
        # With its thread, storage finds a message without a scan.
        stored = (row for thread in threads for row in snapshot.log.of_messages(thread, ids))
        seqs = [row.seq for row in stored if row.seq < snapshot.position]
        named = np.zeros(size, bool)
        named[seqs + [row.seq for row in snapshot.staged if row.message_id in ids]] = True
        mask &= named
        where = replace(where, message_id=None)
    if where.text or where.metadata or where.message_id is not None:
        mask &= _scanned(index, snapshot, where)
    return mask


def _among(column: Array, codes: list[int]) -> Array:
    among: Array = column == codes[0] if len(codes) == 1 else np.isin(column, codes)
    return among


def _scanned(index: PolicyIndex, snapshot: Snapshot, where: Where) -> Array:
    """The conditions that only storage can answer. Revisions never change, so each is looked at once."""
    text, ids = where.text or "", where.values("message_id")
    metadata = json.loads(check_metadata(where.metadata or {}) or "{}")
    key = to_json([text, ids, metadata])
    known = index.scans.pop(key, np.zeros(0, bool))
    mask = np.zeros(max(snapshot.end, len(known)), bool)
    mask[: len(known)] = known

    fragments = [f"{to_json(k)}:{to_json(v) if isinstance(v, str) else ''}" for k, v in metadata.items()][:8]
    stored = snapshot.log.containing(len(known), snapshot.position, text=text, metadata=fragments, message_ids=ids)
    wanted_ids = None if ids is None else set(ids)
    for rows in (stored, snapshot.staged):
        for row in rows:
            found = json.loads(row.metadata) if metadata and row.metadata else {}
            mask[row.seq] = (
                text in row.text
                and (wanted_ids is None or row.message_id in wanted_ids)
                and all(k in found and _same(found[k], v) for k, v in metadata.items())
            )

    index.scans[key] = mask[: max(snapshot.position, len(known))]
    if len(index.scans) > _SCANS_KEPT:
        del index.scans[next(iter(index.scans))]
    return mask[: snapshot.end]


def _same(stored: object, wanted: object) -> bool:
    """Python takes True for 1, and JSON does not."""
    return stored == wanted and isinstance(stored, bool) == isinstance(wanted, bool)
