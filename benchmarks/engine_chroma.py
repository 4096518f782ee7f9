"""Chroma as the search benchmark drives it, with its telemetry off. It searches by vectors only."""

from __future__ import annotations

import os
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

os.environ["ANONYMIZED_TELEMETRY"] = "False"

import chromadb
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

_BATCH = 5000


def _open(folder: Path) -> chromadb.Collection:
    return chromadb.PersistentClient(folder).get_or_create_collection("messages", embedding_function=None)


def build(folder: Path, corpus: Corpus) -> float:
    start = perf_counter()
    collection = _open(folder)
    for first in range(0, len(corpus.turns), _BATCH):
        turns = corpus.turns[first : first + _BATCH]
        collection.add(
            ids=[turn.id for turn in turns],
            embeddings=corpus.vectors[first : first + _BATCH],
            documents=[turn.text for turn in turns],
            metadatas=[{"author": turn.author, "time": str(turn.time), "thread": turn.thread} for turn in turns],
        )
    return perf_counter() - start


class Engine:
    def __init__(self, folder: Path, dimensions: int) -> None:
        self._collection = _open(folder)

    def search(self, text: str, vector: NDArray[np.float32], limit: int, thread: str | None = None) -> int:
        where = {"thread": thread} if thread else None
        return len(self._collection.query([vector], n_results=limit, where=where)["ids"][0])

    def nearest(self, vectors: NDArray[np.float32], limit: int) -> list[set[str]]:
        return [set(ids) for ids in self._collection.query(vectors, n_results=limit, include=[])["ids"]]
