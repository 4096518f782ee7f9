"""Keeps an embedder's vectors on disk, so that repeated runs pay for the model once."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import apsw
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

if TYPE_CHECKING:
    from atom_memory import Embedder


class CachingEmbedder:
    """An embedder that asks `inner` only for texts that it has not seen under the same id and purpose."""

    def __init__(self, inner: Embedder, path: Path | None = None) -> None:
        self.id = inner.id
        self.dimensions = inner.dimensions
        self._inner = inner
        self._lock = threading.Lock()
        path = path or user_cache_path("atom-memory-benchmarks", ensure_exists=True) / "vectors.db"
        self._db = apsw.Connection(str(path))
        self._db.set_busy_timeout(60_000)
        self._db.pragma("journal_mode", "wal")
        self._db.pragma("synchronous", "normal")
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS vectors (embedder, purpose, text, vector, UNIQUE (embedder, purpose, text))"
        )

    def embed(self, texts: Sequence[str], purpose: Literal["query", "document"]) -> NDArray[np.float32]:
        with self._lock:
            select = "SELECT text, vector FROM vectors WHERE embedder = ? AND purpose = ? AND text = ?"
            known: dict[str, bytes] = dict(self._db.executemany(select, [(self.id, purpose, text) for text in texts]))
            missing = [text for text in dict.fromkeys(texts) if text not in known]
            if missing:
                vectors = self._inner.embed(missing, purpose)
                known |= {text: vector.tobytes() for text, vector in zip(missing, vectors, strict=True)}
                rows = [(self.id, purpose, text, known[text]) for text in missing]
                with self._db:
                    self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)", rows)
        joined = bytearray().join(known[text] for text in texts)
        return np.frombuffer(joined, dtype=np.float32).reshape(len(texts), self.dimensions)
