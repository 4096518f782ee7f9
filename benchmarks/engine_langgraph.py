"""LangGraph's `SqliteStore` as the search benchmark drives it. It searches by vectors only."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore
from numpy.typing import NDArray

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

_BATCH = 2000


def _open(folder: Path, dimensions: int, embed: Callable[[list[str]], list[list[float]]]) -> SqliteStore:
    connection = sqlite3.connect(folder / "store.db", check_same_thread=False, isolation_level=None)
    store = SqliteStore(connection, index={"dims": dimensions, "embed": embed, "text_fields": ["text"]})
    store.setup()
    return store


def build(folder: Path, corpus: Corpus) -> float:
    rows = {turn.text: row for row, turn in enumerate(corpus.turns)}
    puts = [
        PutOp(("chat", turn.thread), turn.id, {"text": turn.text, "author": turn.author, "time": str(turn.time)})
        for turn in corpus.turns
    ]
    start = perf_counter()
    store = _open(folder, corpus.vectors.shape[1], lambda texts: corpus.vectors[[rows[t] for t in texts]].tolist())
    for first in range(0, len(puts), _BATCH):
        store.batch(puts[first : first + _BATCH])
    store.conn.close()
    return perf_counter() - start


class Engine:
    def __init__(self, folder: Path, dimensions: int) -> None:
        self._query: list[float] = []
        self._store = _open(folder, dimensions, lambda texts: [self._query])

    def search(self, text: str, vector: NDArray[np.float32], limit: int, thread: str | None = None) -> int:
        self._query = vector.tolist()
        return len(self._store.search(("chat", thread) if thread else ("chat",), query=text, limit=limit))
