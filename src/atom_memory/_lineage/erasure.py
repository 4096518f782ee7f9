"""What a purge takes with it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest

from .._model.revision import Revision
from .._storage.log import Log
from .._storage.records import Records

_MESSAGES_AT_ONCE = 256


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


def spanning(log: Log, messages: Sequence[int], text: str) -> Iterator[int]:
    """Those of these long messages that have ever had the text, even across the cut between two passages."""
    for start in range(0, len(messages), _MESSAGES_AT_ONCE):
        some = messages[start : start + _MESSAGES_AT_ONCE]
        rows = sorted(log.passages(some), key=lambda row: (row.message, row.seq))
        for message, revisions in groupby(rows, lambda row: row.message or 0):
            if any(text in version for version in _versions(list(revisions))):
                yield message


def _versions(rows: Sequence[Revision]) -> Iterator[str]:
    """An edit revises passages in order, so a version is whole where the next revision goes back."""
    passages: dict[int, str] = {}
    for row, following in zip_longest(rows, rows[1:]):
        passages[row.part or 0] = row.text
        if following is None or (following.part or 0) <= (row.part or 0):
            yield "".join(passages[part] for part in sorted(passages))
