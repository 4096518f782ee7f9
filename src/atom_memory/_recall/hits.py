"""From ranked revisions to the atoms that may be returned for them."""

from collections.abc import Sequence

from .._model.results import DerivedState
from .._model.revision import Revision
from .ranking import Hit
from .scope import Scope


def rows_of(scopes: Sequence[Scope], hits: Sequence[Hit]) -> list[dict[int, Revision]]:
    """By scope and seq, in one query for each scope."""
    return [scope.fetch([hit.seq for hit in hits if hit.scope == place]) for place, scope in enumerate(scopes)]


def resolve(scopes: Sequence[Scope], hits: Sequence[Hit]) -> list[tuple[Hit, Revision]]:
    """A superseded atom gives way to the end of its chain. What has been purged since the ranking drops out."""
    rows = rows_of(scopes, hits)
    resolved = []
    for hit in hits:
        scope = scopes[hit.scope]
        row = scope.snapshot.current(rows[hit.scope].get(hit.seq))
        if row is not None and (row.seq == hit.seq or scope.allows(row)):
            resolved.append((hit, row))
    return resolved


def derived_state(rows: Sequence[Revision], stale: int, regenerated: int = 0) -> DerivedState:
    if stale:
        return "regenerated" if regenerated == stale else "pending"
    return "ready" if any(row.record is not None for row in rows) else "unused"
