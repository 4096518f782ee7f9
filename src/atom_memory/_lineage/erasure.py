"""What a purge takes with it."""

from collections.abc import Iterable

from .._model.revision import Revision
from .._storage.log import Log
from .._storage.records import Records


def doomed(log: Log, roots: Iterable[int]) -> list[Revision]:
    """Every revision of these atoms, of their messages' other passages, and of all that cites or saw any of them."""
    records = Records(log.db, log.policy_id)
    found: list[Revision] = []
    frontier = set(roots)
    atoms, viewers = set(frontier), set[int]()
    while frontier:
        rows = log.rows(seq for _, seq in log.seqs_of(frontier))
        found += rows
        new_viewers = {record for _, record in records.viewing(row.seq for row in rows)} - viewers
        viewers |= new_viewers
        reached = {root for _, _, root in records.outputs(new_viewers)}
        reached.update(log.ever_citing(frontier))
        reached.update(row.root for row in log.passages({row.message for row in rows if row.message is not None}))
        frontier = reached - atoms
        atoms |= frontier
    return sorted(found)
