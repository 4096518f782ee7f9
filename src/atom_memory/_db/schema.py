"""The tables, and the migrations of older ones. Apart from the credentials, every key starts with the policy."""

import re
from typing import NamedTuple

from .._values.errors import StorageError

APPLICATION_ID = int.from_bytes(b"Atom")
FORMAT_VERSION = 2

# Fragments of the migrations that `postgres_dialect` replaces.
# The first 15 hexadecimal digits of the column `digest`, as a number.
SHORTENED_DIGEST = "json_extract('0x' || substr(digest, 1, 15), '$')"
# A condition that fails with this message when it is evaluated.
UPGRADED = "A newer atom-memory has upgraded this store. Restart this program with that release."
REFUSE_OLD_RELEASE = f"json_extract('{{}}', '{UPGRADED}')"

# Tables with small rows are WITHOUT ROWID, which stores them once instead of twice.
_CORE = """
CREATE TABLE log_heads (
    policy BIGINT NOT NULL,
    name TEXT NOT NULL UNIQUE,
    position BIGINT NOT NULL DEFAULT 0,
    committed BIGINT NOT NULL DEFAULT 0,
    weight BIGINT NOT NULL DEFAULT 0,
    purges BIGINT NOT NULL DEFAULT 0,
    vector_serial BIGINT NOT NULL DEFAULT 0,
    use_serial BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (policy)
) WITHOUT ROWID;

CREATE TABLE revisions (
    policy BIGINT NOT NULL, seq BIGINT NOT NULL, root BIGINT NOT NULL, uid BIGINT NOT NULL, tag BIGINT NOT NULL,
    committed BIGINT NOT NULL, origin INTEGER NOT NULL, producer TEXT NOT NULL, text TEXT NOT NULL,
    time BIGINT NOT NULL, utc_offset INTEGER, state INTEGER NOT NULL,
    author TEXT NOT NULL, author_id TEXT NOT NULL, thread TEXT NOT NULL, thread_name TEXT NOT NULL,
    message_id TEXT NOT NULL, part INTEGER, message BIGINT, edited BIGINT, digest BIGINT, record BIGINT,
    metadata TEXT, links_json TEXT, cites_json TEXT, extra_json TEXT,
    PRIMARY KEY (policy, seq)
);
CREATE UNIQUE INDEX revisions_by_ref ON revisions (policy, uid, tag);
CREATE INDEX later_revisions ON revisions (policy, root, seq) WHERE root <> seq;
CREATE INDEX revisions_by_message_id ON revisions (policy, thread, message_id) WHERE message_id <> '';
CREATE INDEX passages ON revisions (policy, message) WHERE message IS NOT NULL;
CREATE INDEX outputs ON revisions (policy, record, seq, root) WHERE record IS NOT NULL;

CREATE TABLE pointers (
    policy BIGINT NOT NULL, kind INTEGER NOT NULL, target BIGINT NOT NULL,
    root BIGINT NOT NULL, seq BIGINT NOT NULL, role TEXT NOT NULL,
    PRIMARY KEY (policy, kind, target, root, seq, role)
) WITHOUT ROWID;

CREATE TABLE operations (
    policy BIGINT NOT NULL, key_digest BLOB NOT NULL, start BIGINT NOT NULL, stop BIGINT NOT NULL,
    PRIMARY KEY (policy, key_digest)
) WITHOUT ROWID;

CREATE TABLE records (
    policy BIGINT NOT NULL, record BIGINT NOT NULL, token BIGINT NOT NULL, payload_digest TEXT,
    inputs BLOB NOT NULL, watches TEXT,
    PRIMARY KEY (policy, record)
);
CREATE UNIQUE INDEX records_by_token ON records (policy, token);

CREATE TABLE inputs (
    policy BIGINT NOT NULL, seq BIGINT NOT NULL, record BIGINT NOT NULL, basis INTEGER NOT NULL,
    PRIMARY KEY (policy, seq, record, basis)
) WITHOUT ROWID;

CREATE TABLE watches (
    policy BIGINT NOT NULL, root BIGINT NOT NULL, role TEXT NOT NULL, record BIGINT NOT NULL,
    PRIMARY KEY (policy, root, role, record)
) WITHOUT ROWID;

CREATE TABLE stale (
    policy BIGINT NOT NULL, seq BIGINT NOT NULL, at BIGINT NOT NULL, cause BIGINT NOT NULL,
    PRIMARY KEY (policy, seq)
) WITHOUT ROWID;

CREATE TABLE blobs (
    policy BIGINT NOT NULL, root BIGINT NOT NULL, chunk INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (policy, root, chunk)
);

CREATE TABLE tombstones (
    policy BIGINT NOT NULL, digest BIGINT NOT NULL, grid BIGINT NOT NULL,
    PRIMARY KEY (policy, digest, grid)
) WITHOUT ROWID;

CREATE TABLE erasures (
    policy BIGINT NOT NULL, purge BIGINT NOT NULL, seqs TEXT NOT NULL,
    PRIMARY KEY (policy, purge)
);

CREATE TABLE segments (
    policy BIGINT NOT NULL, start BIGINT NOT NULL, stop BIGINT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (policy, start)
);

CREATE TABLE vectors (
    policy BIGINT NOT NULL, block BIGINT NOT NULL, embedder TEXT NOT NULL, serial BIGINT NOT NULL,
    filled INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (policy, block, embedder)
);
CREATE INDEX filled_blocks ON vectors (policy, block, embedder, filled);
CREATE INDEX vector_feed ON vectors (policy, serial);

CREATE TABLE claims (
    policy BIGINT NOT NULL, start BIGINT NOT NULL, worker TEXT NOT NULL, lease_until BIGINT NOT NULL,
    PRIMARY KEY (policy, start)
) WITHOUT ROWID;
"""


CREDENTIALS = (
    "CREATE TABLE credentials (digest TEXT NOT NULL PRIMARY KEY, created BIGINT NOT NULL, rights TEXT NOT NULL)"
)

# Each migration is keyed by the version that it leads to, and is written in the same SQL as the tables above.
MIGRATIONS: dict[int, str] = {
    # Every call of the release before reads `policies` first. In its place is a view that fails with a message, so a
    # process of that release which still has the store open can neither misread nor damage it.
    2: f"""
ALTER TABLE policies RENAME TO log_heads;
CREATE VIEW policies AS SELECT * FROM log_heads WHERE {REFUSE_OLD_RELEASE};
CREATE TABLE queue_marks (
    policy BIGINT NOT NULL, start BIGINT NOT NULL,
    PRIMARY KEY (policy)
) WITHOUT ROWID;
DELETE FROM segments;
DELETE FROM erasures;
DELETE FROM vectors WHERE filled = 0;
CREATE TABLE migrating AS SELECT DISTINCT policy, {SHORTENED_DIGEST} AS digest FROM tombstones;
DROP TABLE tombstones;
CREATE TABLE tombstones (
    policy BIGINT NOT NULL, digest BIGINT NOT NULL, grid BIGINT NOT NULL,
    PRIMARY KEY (policy, digest, grid)
) WITHOUT ROWID;
INSERT INTO tombstones SELECT policy, digest, 0 FROM migrating;
DROP TABLE migrating;
DROP TABLE claims;
CREATE TABLE claims (
    policy BIGINT NOT NULL, start BIGINT NOT NULL, worker TEXT NOT NULL, lease_until BIGINT NOT NULL,
    PRIMARY KEY (policy, start)
) WITHOUT ROWID;
""",
}


class Table(NamedTuple):
    """A table's columns, apart from `policy`. The first `key` of them form the primary key, together with `policy`."""

    columns: list[str]
    key: int
    texts: list[str]  # the columns that hold text or bytes


def _table(definition: str, key: str) -> Table:
    keys = key.split(", ")[1:]
    others = re.findall(r"(\w+) (?:BIGINT|INTEGER|TEXT|BLOB|DOUBLE)", definition)[1:]
    return Table(list(dict.fromkeys(keys + others)), len(keys), re.findall(r"(\w+) (?:TEXT|BLOB)", definition))


def tables_of(statements: str) -> dict[str, Table]:
    found = re.findall(r"CREATE TABLE (\w+) \((.*?)PRIMARY KEY \((.*?)\)", statements, re.DOTALL)
    return {name: _table(definition, key) for name, definition, key in found}


class Schema:
    """The tables above and those of the log's followers. Copying or erasing a policy goes through all of `tables`."""

    def __init__(self, *of_followers: str) -> None:
        self.statements = "".join([_CORE, *of_followers])
        self.tables = tables_of(self.statements)


def upgrades(version: int, location: str) -> str:
    """The statements that bring a store up to date. They commit together with the new version number."""
    if version > FORMAT_VERSION:
        raise StorageError(
            f"{location} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade atom-memory."
        )
    if version < 1:
        raise StorageError(f"{location} is damaged: it has the format version {version}. Restore it from a backup.")
    return ";".join(MIGRATIONS[step] for step in range(version + 1, FORMAT_VERSION + 1))
