"""The append-only log of revisions, and the pointers that lead back from a target to what names it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from .._model.refs import format_ref
from .._model.revision import ACTIVE, CORRECTS, RETIRED, SUPERSEDED, Revision
from .database import ANY_OF, ANY_TEXT, Executor, Transaction, many

LINK, CORRECTION, CITATION, SUCCESSION = range(4)

_STORED = Revision._fields[:-1]
_SELECT = (
    f"SELECT {', '.join('r.' + name for name in _STORED)},"
    " CASE WHEN r.record IS NOT NULL THEN (SELECT at FROM stale s WHERE s.policy = r.policy AND s.seq = r.seq) END"
    " FROM revisions r WHERE r.policy = ?"
)
_INSERT = f"INSERT INTO revisions ({', '.join(_STORED)}, policy) VALUES ({', '.join('?' * (len(_STORED) + 1))})"
# `root <> seq` lets these use the index of later revisions.
_LATER = "FROM revisions n WHERE n.policy = {0}.policy AND n.root = {0}.root AND n.root <> n.seq AND n.seq < ?"
_IS_HEAD = f"NOT EXISTS (SELECT 1 {_LATER} AND n.seq > {{0}}.seq)"
_SCAN = 4096


class Log:
    """Reads one policy's revisions. Purged ones are simply absent."""

    def __init__(self, db: Executor, policy_id: int) -> None:
        self.db = db
        self.policy_id = policy_id

    def _select(self, condition: str, *params: Any) -> list[Revision]:
        return list(map(Revision._make, self.db.query(f"{_SELECT} AND {condition}", (self.policy_id, *params))))

    def rows(self, seqs: Iterable[int]) -> list[Revision]:
        return self._select(f"r.seq {ANY_OF}", many(seqs))

    def between(self, start: int, stop: int) -> Iterator[Revision]:
        while start < stop:
            rows = self._select("r.seq >= ? AND r.seq < ? ORDER BY r.seq LIMIT ?", start, stop, _SCAN)
            yield from rows
            start = rows[-1].seq + 1 if len(rows) == _SCAN else stop

    def changes_since(self, position: int) -> list[Revision]:
        """The revisions that can outdate something: those that replace another or carry links."""
        return self._select("r.seq >= ? AND (r.root <> r.seq OR r.links_json IS NOT NULL) ORDER BY r.seq", position)

    def find(self, keys: Collection[tuple[int, int]]) -> list[Revision]:
        """The revisions with these pairs of uid and tag, and by chance perhaps others."""
        uids, tags = zip(*keys, strict=True)
        if len(keys) == 1:
            return self._select("r.uid = ? AND r.tag = ?", *uids, *tags)
        # The plus keeps the database from looking up every uid with every tag.
        return self._select(f"r.uid {ANY_OF} AND +r.tag {ANY_OF}", many(uids), many(tags))

    def heads(self, roots: Iterable[int], position: int) -> list[Revision]:
        return self._select(
            f"r.seq IN (SELECT coalesce((SELECT max(n.seq) {_LATER.format('f')}), f.seq)"
            f" FROM revisions f WHERE f.policy = ? AND f.seq {ANY_OF} AND f.seq < ?)",
            position,
            self.policy_id,
            many(roots),
            position,
        )

    def seqs_of(self, roots: Collection[int]) -> list[tuple[int, int]]:
        """The root and seq of every revision of these atoms."""
        later = self.db.query(
            f"SELECT root, seq FROM revisions WHERE policy = ? AND root <> seq AND root {ANY_OF}",
            (self.policy_id, many(roots)),
        )
        return [(root, root) for root in roots] + later

    def of_messages(self, thread: str, ids: Iterable[str]) -> list[Revision]:
        return self._select(f"r.thread = ? AND r.message_id <> '' AND r.message_id {ANY_TEXT}", thread, many(ids))

    def passages(self, messages: Iterable[int]) -> list[Revision]:
        return self._select(f"r.message IS NOT NULL AND r.message {ANY_OF}", many(messages))

    def containing(
        self, start: int, stop: int, *, text: str, metadata: Sequence[str], message_ids: Sequence[str] | None
    ) -> Iterator[Revision]:
        """The revisions that have `text` in their text, each of `metadata` in their JSON, and one of the ids."""
        condition = "r.seq >= ? AND r.seq < ?" + " AND instr(r.metadata, ?) > 0" * len(metadata)
        params: list[Any] = [*metadata]
        if text:
            condition += " AND instr(r.text, ?) > 0"
            params.append(text)
        if message_ids is not None:
            condition += f" AND r.message_id {ANY_TEXT}"
            params.append(many(message_ids))
        for low in range(start, stop, 8 * _SCAN):
            yield from self._select(condition, low, min(low + 8 * _SCAN, stop), *params)

    def pointing_at(
        self,
        kind: int,
        targets: Collection[int],
        position: int,
        *,
        roles: Collection[str] | None = None,
        after: int = -1,
        limit: int | None = None,
    ) -> list[int]:
        """The heads that point at any of these atoms, as seqs in the order of their roots."""
        # With one target, equality lets the database stream a hub's pointers in order instead of sorting them.
        one = len(targets) == 1
        sql = (
            f"SELECT DISTINCT p.root, p.seq FROM pointers p WHERE p.policy = ? AND p.kind = ?"
            f" AND p.target {'= ?' if one else ANY_OF} AND p.root > ? AND p.seq < ? AND {_IS_HEAD.format('p')}"
        )
        params = [self.policy_id, kind, *(targets if one else [many(targets)]), after, position, position]
        if roles is not None:
            sql += f" AND p.role {ANY_TEXT}"
            params.append(many(roles))
        sql += " ORDER BY p.root, p.seq"
        if limit is not None:
            sql += " LIMIT ?"
            params.append(limit)
        return [seq for _, seq in self.db.query(sql, params)]

    def ever_citing(self, targets: Iterable[int]) -> list[int]:
        """The atoms of which any revision cites one of these."""
        rows = self.db.query(
            f"SELECT root FROM pointers WHERE policy = ? AND kind = ? AND target {ANY_OF}",
            (self.policy_id, CITATION, many(targets)),
        )
        return [root for (root,) in rows]

    def stale_heads(self, position: int) -> list[int]:
        rows = self.db.query(
            "SELECT r.seq FROM stale s CROSS JOIN revisions r WHERE s.policy = ? AND s.at < ?"
            f" AND r.policy = s.policy AND r.seq = s.seq AND r.state = {ACTIVE} AND {_IS_HEAD.format('r')}",
            (self.policy_id, position, position),
        )
        return [seq for (seq,) in rows]

    def marked_stale(self, seqs: Iterable[int], position: int) -> list[int]:
        rows = self.db.query(
            f"SELECT seq FROM stale WHERE policy = ? AND seq {ANY_OF} AND at < ?",
            (self.policy_id, many(seqs), position),
        )
        return [seq for (seq,) in rows]

    def count_unretired(self) -> int:
        """Of revisions. Only a later one can be retired, so this reads little but indexes."""
        [(count,)] = self.db.query(
            "SELECT (SELECT count(*) FROM revisions WHERE policy = ?)"
            f" - (SELECT count(*) FROM revisions WHERE policy = ? AND root >= 0 AND root <> seq AND state = {RETIRED})",
            (self.policy_id, self.policy_id),
        )
        return int(count)

    def unretired(self, start: int, stop: int) -> list[int]:
        rows = self.db.query(
            f"SELECT seq FROM revisions WHERE policy = ? AND seq >= ? AND seq < ? AND state <> {RETIRED} ORDER BY seq",
            (self.policy_id, start, stop),
        )
        return [seq for (seq,) in rows]

    def all_refs(self) -> list[str]:
        """The latest ref of every atom."""
        rows = self.db.query("SELECT uid, tag FROM revisions WHERE policy = ? ORDER BY seq", (self.policy_id,))
        return [format_ref(uid, tag) for uid, tag in dict(rows).items()]

    def operation(self, key: bytes) -> range | None:
        """The seqs that were committed under an idempotency key."""
        rows = self.db.query(
            "SELECT start, stop FROM operations WHERE policy = ? AND key_digest = ?", (self.policy_id, key)
        )
        return range(*rows[0]) if rows else None


def pointers_of(row: Revision) -> set[tuple[int, int, str]]:
    """Kind, target and role of everything that a revision points at. Only an active atom's links count."""
    pointers = {(CITATION, cite.root, "") for cite in row.cites}
    for link in row.links:
        if row.state == ACTIVE:
            pointers.add((LINK, link.root, link.role))
        if link.kind == CORRECTS and row.state in (ACTIVE, SUPERSEDED):
            pointers.add((CORRECTION, link.root, ""))
    if row.state == SUPERSEDED:
        pointers.add((SUCCESSION, row.extra["successor"], ""))
    return pointers


def pointer_rows(policy_id: int, rows: Iterable[Revision]) -> list[tuple[int, int, int, str, int, int]]:
    return [
        (policy_id, *pointer, row.root, row.seq)
        for row in rows
        if row.links_json or row.cites_json or row.extra_json
        for pointer in pointers_of(row)
    ]


def append(transaction: Transaction, policy_id: int, rows: Sequence[Revision]) -> None:
    transaction.run_each(_INSERT, [(*row[:-1], policy_id) for row in rows])
    if pointers := pointer_rows(policy_id, rows):
        transaction.run_each(
            "INSERT INTO pointers (policy, kind, target, role, root, seq) VALUES (?, ?, ?, ?, ?, ?)", pointers
        )


def note_edit(db: Executor, policy_id: int, seq: int, edited: int) -> None:
    """The one column that changes in place. Only `ingest` reads it, so no snapshot or index can tell."""
    db.query("UPDATE revisions SET edited = ? WHERE policy = ? AND seq = ?", (edited, policy_id, seq))


def save_operation(transaction: Transaction, policy_id: int, key: bytes, seqs: range) -> None:
    transaction.query("INSERT INTO operations VALUES (?, ?, ?, ?)", (policy_id, key, seqs.start, seqs.stop))
