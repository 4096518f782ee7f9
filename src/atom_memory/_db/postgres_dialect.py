"""The shared statements and tables, as PostgreSQL spells them.

Nothing depends on the session's state, so a pooler may run each transaction on another connection.
"""

import re
from functools import lru_cache
from itertools import count

from .database import ANY_OF, ANY_TEXT, FOR_UPDATE, SERVER, SKIP_LOCKED
from .schema import CREDENTIALS, FORMAT_VERSION, REFUSE_OLD_RELEASE, SHORTENED_DIGEST, UPGRADED, Schema

NAMESPACE = "atom_memory"

_SPELLINGS = {
    # A list whose length the planner cannot see is taken for a short one, and so is looked up in the index.
    ANY_OF: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)::bigint))",
    ANY_TEXT: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)))",
    FOR_UPDATE: "FOR UPDATE",
    SKIP_LOCKED: "FOR UPDATE SKIP LOCKED",
    SERVER: "(extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint",
    SHORTENED_DIGEST: "('x' || substr(digest, 1, 15))::bit(60)::bigint",
    REFUSE_OLD_RELEASE: f"'{UPGRADED}'::text::boolean",
    "instr(": "strpos(",
    " WITHOUT ROWID": "",
    " BLOB": " BYTEA",
    # Byte order, as in SQLite, and indexes that an upgrade of the C library cannot invalidate.
    " TEXT": ' TEXT COLLATE "C"',
    # A thread and an id together can be longer than an index entry may be.
    "(policy, thread, message_id)": "(policy, message_id, md5(thread))",
}
_THREAD = re.compile(r"r\.thread = (\$\d+)")
# Any name in such a place is one of our tables, unless it is the server's own, a function or qualified already.
_TABLE = re.compile(r"\b(FROM|INTO|JOIN|ON|TABLE|UPDATE|VIEW) (?!pg_)([a-z_]+)\b(?![(.])")
_PLAIN_INSERT = re.compile(r"INSERT INTO (\w+(?: \([^)]*\))?) VALUES \([?, ]*\)")


@lru_cache(1024)
def translate(sql: str) -> bytes:
    for shared, own in _SPELLINGS.items():
        sql = sql.replace(shared, own)
    numbers = count(1)
    sql = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
    sql = _THREAD.sub(r"r.thread = \1 AND md5(r.thread) = md5(\1)", sql)
    return _TABLE.sub(rf"\1 {NAMESPACE}.\2", sql).encode()


def as_copy(sql: str) -> bytes | None:
    """The COPY that does the work of a plain INSERT of many rows."""
    match = _PLAIN_INSERT.fullmatch(sql)
    return f"COPY {NAMESPACE}.{match[1]} FROM STDIN".encode() if match else None


def unmeasured(schema: Schema) -> str:
    """Turns the planner's statistics off for two kinds of column.

    With statistics on `policy`, it expects one row of a policy that is new since the last ANALYZE, and then reads all
    of that policy to find any one key. Those on text would keep samples of what is purged.
    """
    return "".join(
        f"ALTER TABLE {name} ALTER {column} SET STATISTICS 0;"
        for name, table in schema.tables.items()
        for column in ("policy", *table.texts)
    )


def creation(schema: Schema) -> str:
    return f"""
{schema.statements}
{CREDENTIALS};
CREATE TABLE commits (
    policy BIGINT NOT NULL, minute BIGINT NOT NULL, id BIGINT NOT NULL, committed BOOLEAN NOT NULL,
    PRIMARY KEY (policy, minute, id)
);
CREATE TABLE format (version INTEGER NOT NULL);
INSERT INTO format VALUES ({FORMAT_VERSION});
{unmeasured(schema)}
ALTER TABLE commits ALTER policy SET STATISTICS 0;
ALTER TABLE vectors ALTER data SET STORAGE EXTERNAL;
ALTER TABLE segments ALTER data SET STORAGE EXTERNAL;
"""
