"""The bytes of a revision: its text or, for a blob, the chunks that are stored beside it."""

from .._values.atoms import Revision, not_found
from .database import Transaction
from .log import Snapshot

CHUNK = 256 << 10


class Contents:
    def __init__(self, snapshot: Snapshot, row: Revision) -> None:
        self._log = snapshot.log
        self._root = row.root
        blob = row.extra.get("blob")
        self.is_blob = blob is not None
        self._text = b"" if blob else row.text.encode()
        self.size: int = blob[1] if blob else len(self._text)
        self.is_text: bool = blob[2] if blob else True

    def read(self, start: int, end: int) -> bytes:
        if not self.is_blob or start >= end:
            return self._text[start:end]
        chunks = self._log.db.query(
            "SELECT data FROM blobs WHERE policy = ? AND root = ? AND chunk BETWEEN ? AND ? ORDER BY chunk",
            (self._log.policy_id, self._root, start // CHUNK, (end - 1) // CHUNK),
        )
        if not chunks:
            raise not_found()
        return b"".join(data for (data,) in chunks)[start % CHUNK :][: end - start]

    def boundary(self, offset: int) -> int:
        """Returns the offset at which the UTF-8 character that holds this byte starts."""
        if not self.is_text or offset >= self.size:
            return min(offset, self.size)
        for byte in reversed(self.read(max(offset - 3, 0), offset + 1)):
            if byte & 0xC0 != 0x80:
                break
            offset -= 1
        return offset


def save_blob(transaction: Transaction, policy_id: int, root: int, data: bytes) -> None:
    chunks = enumerate(range(0, len(data), CHUNK))
    transaction.run_each(
        "INSERT INTO blobs VALUES (?, ?, ?, ?)", ((policy_id, root, n, data[at : at + CHUNK]) for n, at in chunks)
    )
