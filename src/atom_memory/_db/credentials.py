"""API keys, stored as hashes, with the rights that they carry. They belong to the store, and to no policy."""

from .database import FOR_UPDATE, Executor, Transaction


def add(transaction: Transaction, digest: str, created: int, grant_json: str) -> None:
    transaction.query("INSERT INTO credentials VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (digest, created, grant_json))


def find(db: Executor, digest: str) -> str | None:
    rows = db.query("SELECT rights FROM credentials WHERE digest = ?", (digest,))
    return rows[0][0] if rows else None


def every(db: Executor) -> list[tuple[str, int, str]]:
    return db.query("SELECT digest, created, rights FROM credentials ORDER BY created, digest")


def remove(transaction: Transaction, digest: str) -> None:
    transaction.query("DELETE FROM credentials WHERE digest = ?", (digest,))


def containing(transaction: Transaction, fragment: str) -> list[tuple[str, str]]:
    """Locks the API keys whose rights contain this JSON, and returns the digest and the rights of each."""
    select = f"SELECT digest, rights FROM credentials WHERE instr(rights, ?) > 0 ORDER BY digest {FOR_UPDATE}"
    return transaction.query(select, (fragment,))


def change(transaction: Transaction, digest: str, grant_json: str) -> None:
    transaction.query("UPDATE credentials SET rights = ? WHERE digest = ?", (grant_json, digest))
