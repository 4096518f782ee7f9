"""One policy's append-only log: its head, its revisions, and snapshots of it."""

import secrets
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from .._values.atoms import LinkKind, Revision, State, format_ref, not_found, parse_ref
from .database import ANY_OF, ANY_TEXT, FOR_UPDATE, SERVER, Executor, Transaction, many

_STORED = Revision._fields[:-1]
_SELECT = (
    f"SELECT {', '.join('r.' + name for name in _STORED)},"
    " CASE WHEN r.record IS NOT NULL THEN (SELECT at FROM stale s WHERE s.policy = r.policy AND s.seq = r.seq) END"
    " FROM revisions r WHERE r.policy = ?"
)
_SELECT_OUTLINES = _SELECT.replace("r.text", "''")
_INSERT = f"INSERT INTO revisions ({', '.join(_STORED)}, policy) VALUES ({', '.join('?' * (len(_STORED) + 1))})"
# `root <> seq` lets these two fragments use the partial index `later_revisions`.
_LATER = "FROM revisions n WHERE n.policy = {0}.policy AND n.root = {0}.root AND n.root <> n.seq AND n.seq < ?"
IS_HEAD = f"NOT EXISTS (SELECT 1 {_LATER} AND n.seq > {{0}}.seq)"
_SCAN = 4096


def weight_of(row: Revision) -> int:
    return 64 + len(row.text.encode()) + len(row.links_json or "")


class Pointer(IntEnum):
    """The ways in which one atom names another. The numbers are stored."""

    LINK = 0
    CORRECTION = 1
    CITATION = 2
    SUCCESSION = 3


class LogHead(NamedTuple):
    """A policy's own row. `id` is random, so a policy that is purged and used again is not taken for the old one."""

    id: int
    name: str
    position: int = 0
    committed: int = 0
    weight: int = 0  # about how many bytes were ever appended; it tells when to save a segment
    purges: int = 0
    vector_serial: int = 0
    use_serial: int = 0
    server: int = 0  # differs after a failover or a restore, which may have cut the log short

    @property
    def is_used(self) -> bool:
        return bool(self.position or self.purges)

    @property
    def version(self) -> tuple[int, ...]:
        return self.id, self.position, self.purges, self.server


ABSENT = -1
_SELECT_HEADS = (
    f"SELECT policy, name, position, committed, weight, purges, vector_serial, use_serial, {SERVER} FROM log_heads"
)


def read_policies(db: Executor, names: Sequence[str]) -> list[LogHead]:
    """Returns a `LogHead` for each name. A policy that nobody has written to yet is empty, with the id ABSENT."""
    if len(names) == 1:
        rows = db.query(f"{_SELECT_HEADS} WHERE name = ?", names)
    else:
        rows = db.query(f"{_SELECT_HEADS} WHERE name {ANY_TEXT}", (many(names),))
    found = {row[1]: LogHead(*row) for row in rows}
    return [found.get(name) or LogHead(ABSENT, name) for name in names]


def all_policies(db: Executor) -> list[LogHead]:
    return [LogHead(*row) for row in db.query(f"{_SELECT_HEADS} ORDER BY name")]


def lock_policy(transaction: Transaction, name: str, *, create: bool = True) -> LogHead:
    """Lock the policy for a write, and return its row.

    Seqs and serials are taken under this lock, which lasts until the commit is visible. So they appear in order, and a
    reader that has reached one never misses an earlier one, as it could with a sequence.
    """
    while not (rows := transaction.query(f"{_SELECT_HEADS} WHERE name = ? {FOR_UPDATE}", (name,))):
        if not create:
            return LogHead(ABSENT, name)
        transaction.query(
            "INSERT INTO log_heads (policy, name) VALUES (?, ?) ON CONFLICT DO NOTHING", (secrets.randbits(31), name)
        )
    policy = LogHead(*rows[0])
    transaction.policy_id = policy.id
    return policy


def save_policy(transaction: Transaction, policy: LogHead) -> None:
    transaction.query(
        "UPDATE log_heads SET position = ?, committed = ?, weight = ?, purges = ?, vector_serial = ?, use_serial = ?"
        " WHERE policy = ?",
        (*policy[2:-1], policy.id),
    )


def bump(transaction: Transaction, policy: LogHead, counter: Literal["purges", "vector_serial", "use_serial"]) -> int:
    value: int = getattr(policy, counter) + 1
    transaction.query(f"UPDATE log_heads SET {counter} = ? WHERE policy = ?", (value, policy.id))
    return value


class Log:
    """Reads one policy's revisions. Purged ones are simply absent."""

    def __init__(self, db: Executor, policy_id: int) -> None:
        self.db = db
        self.policy_id = policy_id

    def _select(self, condition: str, *params: Any) -> list[Revision]:
        return list(map(Revision._make, self.db.query(f"{_SELECT} AND {condition}", (self.policy_id, *params))))

    def rows(self, seqs: Iterable[int]) -> list[Revision]:
        return self._select(f"r.seq {ANY_OF}", many(seqs))

    def outlines(self, seqs: Iterable[int]) -> list[Revision]:
        """Like `rows`, but with empty texts, since the texts of many large revisions would not fit in memory."""
        select = f"{_SELECT_OUTLINES} AND r.seq {ANY_OF}"
        return list(map(Revision._make, self.db.query(select, (self.policy_id, many(seqs)))))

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
            f" AND p.target {'= ?' if one else ANY_OF} AND p.root > ? AND p.seq < ? AND {IS_HEAD.format('p')}"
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
            (self.policy_id, Pointer.CITATION, many(targets)),
        )
        return [root for (root,) in rows]

    def count_unretired(self) -> int:
        """Counts revisions that are not retired. An atom's first never is, so indexes answer most of this."""
        [(count,)] = self.db.query(
            "SELECT (SELECT count(*) FROM revisions WHERE policy = ?)"
            " - (SELECT count(*) FROM revisions WHERE policy = ? AND root >= 0 AND root <> seq"
            f" AND state = {State.RETIRED})",
            (self.policy_id, self.policy_id),
        )
        return int(count)

    def unretired(self, start: int, stop: int) -> list[int]:
        rows = self.db.query(
            "SELECT seq FROM revisions WHERE policy = ? AND seq >= ? AND seq < ?"
            f" AND state <> {State.RETIRED} ORDER BY seq",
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
    """Returns the kind, target and role of all that a revision points at. Only an active atom's links count."""
    pointers: set[tuple[int, int, str]] = {(Pointer.CITATION, cite.root, "") for cite in row.cites}
    for link in row.links:
        if row.state == State.ACTIVE:
            pointers.add((Pointer.LINK, link.root, link.role))
        if link.kind == LinkKind.CORRECTS and row.state in (State.ACTIVE, State.SUPERSEDED):
            pointers.add((Pointer.CORRECTION, link.root, ""))
    if row.state == State.SUPERSEDED:
        pointers.add((Pointer.SUCCESSION, row.extra["successor"], ""))
    return pointers


def pointer_rows(policy_id: int, rows: Iterable[Revision]) -> list[tuple[int, int, int, str, int, int]]:
    return [
        (policy_id, *pointer, row.root, row.seq)
        for row in rows
        if row.links_json or row.cites_json or row.extra_json
        for pointer in pointers_of(row)
    ]


def append_revisions(transaction: Transaction, policy_id: int, rows: Sequence[Revision]) -> None:
    transaction.run_each(_INSERT, [(*row[:-1], policy_id) for row in rows])
    if pointers := pointer_rows(policy_id, rows):
        transaction.run_each(
            "INSERT INTO pointers (policy, kind, target, role, root, seq) VALUES (?, ?, ?, ?, ?, ?)", pointers
        )


def note_edit(db: Executor, policy_id: int, seq: int, edited: int) -> None:
    """Sets `edited`, the one column that changes in place. Only `ingest` reads it, so no snapshot can tell."""
    db.query("UPDATE revisions SET edited = ? WHERE policy = ? AND seq = ?", (edited, policy_id, seq))


def save_operation(transaction: Transaction, policy_id: int, key: bytes, seqs: range) -> None:
    transaction.query("INSERT INTO operations VALUES (?, ?, ?, ?)", (policy_id, key, seqs.start, seqs.stop))


class Snapshot:
    """Fetches revisions in bulk and remembers them, so it should live for one call only.

    Revisions that are staged but not committed lie on top, numbered on from the position.
    """

    def __init__(self, db: Executor, policy: LogHead, position: int | None = None) -> None:
        self.policy = policy
        self.position = policy.position if position is None else position
        self.log = Log(db, policy.id)
        self.staged: list[Revision] = []
        self._staged_heads: dict[int, Revision] = {}
        self._rows: dict[int, Revision | None] = {}
        self._heads: dict[int, Revision | None] = {}
        self._found: dict[tuple[int, int], Revision | None] = {}
        self.chain_ends: dict[int, Revision | None] = {}  # by root, where each chain of successors was found to end

    @property
    def end(self) -> int:
        return self.position + len(self.staged)

    def stage(self, row: Revision) -> None:
        """Add the next revision, or replace one that is staged."""
        place = row.seq - self.position
        self.staged[place : place + 1] = [row]
        self._rows[row.seq] = self._heads[row.root] = self._staged_heads[row.root] = row
        self._found[row.uid, row.tag] = row
        self.chain_ends.clear()

    def rows(self, seqs: Collection[int]) -> dict[int, Revision]:
        if missing := [seq for seq in seqs if seq not in self._rows]:
            self._rows.update(dict.fromkeys(missing))
            self._rows.update((row.seq, row) for row in self.log.rows(missing) if row.seq < self.position)
        return {seq: row for seq in seqs if (row := self._rows[seq]) is not None}

    def row(self, seq: int) -> Revision | None:
        return self.rows([seq]).get(seq)

    def heads(self, roots: Collection[int]) -> dict[int, Revision]:
        if missing := [root for root in roots if root not in self._heads]:
            self._heads.update(dict.fromkeys(missing))
            for head in self.log.heads(missing, self.position):
                self._heads[head.root] = self._rows[head.seq] = head
        return {root: row for root in roots if (row := self._heads[root]) is not None}

    def know_heads(self, seqs: Collection[int]) -> None:
        """Notes that these revisions are their atoms' heads, which spares `heads` a query."""
        self._heads.update((row.root, row) for row in self.rows(seqs).values())

    def head(self, root: int) -> Revision | None:
        return self.heads([root]).get(root)

    def preload_refs(self, refs: Iterable[str]) -> list[Revision]:
        """Fetches the revisions with these refs in one query, and returns those that exist."""
        keys = list(map(parse_ref, refs))
        if missing := {key for key in keys if key not in self._found}:
            self._found.update(dict.fromkeys(missing))
            self._found.update({(row.uid, row.tag): row for row in self.log.find(missing) if row.seq < self.position})
        return [row for key in keys if (row := self._found[key]) is not None]

    def find(self, ref: str) -> Revision | None:
        return next(iter(self.preload_refs([ref])), None)

    def require(self, ref: str) -> Revision:
        if (row := self.find(ref)) is None:
            raise not_found()
        return row

    def history(self, root: int) -> list[Revision]:
        return list(self.rows(sorted(seq for _, seq in self.log.seqs_of([root]))).values())

    def pointing_at(
        self,
        kind: int,
        targets: Collection[int],
        *,
        roles: Collection[str] | None = None,
        after: int = -1,
        limit: int | None = None,
    ) -> list[Revision]:
        """The heads that point at any of these atoms, in the order of their roots."""
        staged = self._staged_heads
        wanted = None if limit is None else limit + len(staged)
        seqs = self.log.pointing_at(kind, targets, self.position, roles=roles, after=after, limit=wanted)
        found = [row for row in self.rows(seqs).values() if row.root not in staged]
        found += [
            row
            for row in staged.values()
            if row.root > after
            and any(k == kind and t in targets and (roles is None or r in roles) for k, t, r in pointers_of(row))
        ]
        return sorted(found, key=lambda row: row.root)[:limit]

    def cited_behind(self, rows: Sequence[Revision], known: Container[int] = ()) -> list[Revision]:
        """The revisions that these cite, and those that they cite in turn. The walk stops at the `known` seqs."""
        found: dict[int, Revision] = {}
        while seqs := [seq for row in rows for seq, *_ in row.cites if seq not in found and seq not in known]:
            found.update(cited := self.rows(seqs))
            rows = list(cited.values())
        return list(found.values())

    def preload_targets(self, rows: Iterable[Revision]) -> None:
        """Fetch what these revisions link to and cite, in two queries instead of one for each."""
        roots: list[int] = []
        seqs: list[int] = []
        for row in rows:
            if row.links_json or row.cites_json:
                links = row.links
                roots += [link.root for link in links]
                seqs += [link.pinned for link in links if link.pinned is not None]
                seqs += [cite.seq for cite in row.cites]
        self.heads(roots)
        self.rows(seqs)
