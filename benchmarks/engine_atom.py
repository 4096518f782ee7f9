"""Atom Memory as the search benchmark drives it, with default settings and precomputed vectors."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import atom_memory as am
from benchmarks.checks import indexed_items

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus
    from benchmarks.datasets import Turn

FILE = "memory.db"


class PrecomputedEmbedder:
    """Looks documents up in a corpus, and answers any other text with `query`, which the caller sets beforehand.

    Queries are not looked up by text because the library may rewrite one before embedding it.
    """

    id = "precomputed"

    def __init__(self, dimensions: int, corpus: Corpus | None = None) -> None:
        self.dimensions = dimensions
        self.query: NDArray[np.float32] = np.zeros(dimensions, dtype=np.float32)
        self._vectors = corpus.vectors if corpus else np.empty((0, dimensions), dtype=np.float32)
        # The library embeds a message together with its author.
        self._rows = {f"{turn.author}: {turn.text}": row for row, turn in enumerate(corpus.turns if corpus else [])}

    def embed(self, texts: Sequence[str], purpose: str) -> NDArray[np.float32]:
        if purpose == "query" or not self._rows:
            return np.tile(self.query, (len(texts), 1))
        return self._vectors[[self._rows[text] for text in texts]]


def build(folder: Path, corpus: Corpus, embedder_id: str = PrecomputedEmbedder.id) -> float:
    """Store and index the corpus, and return the seconds taken."""
    embedder = PrecomputedEmbedder(corpus.vectors.shape[1], corpus)
    embedder.id = embedder_id
    messages = [am.Message(**turn._asdict()) for turn in corpus.turns]
    start = perf_counter()
    with am.open(folder / FILE, embedder=embedder) as memory:
        memory.ingest(messages)
        memory.update_index()
        memory.flush()
    return perf_counter() - start


class Engine:
    def __init__(self, folder: Path, dimensions: int) -> None:
        self._path = folder / FILE
        self._embedder = PrecomputedEmbedder(dimensions)
        self.memory = am.open(self._path, embedder=self._embedder)

    def search(self, text: str, vector: NDArray[np.float32], limit: int, thread: str | None = None) -> int:
        """Run a search and return the number of results."""
        self._embedder.query = vector
        where = None if thread is None else am.Where(thread=thread)
        return len(indexed_items(self.memory.search(text, limit=limit, where=where)))

    def read(self, text: str, vector: NDArray[np.float32], tokens: int) -> int:
        """Pack a context and return the number of its items."""
        self._embedder.query = vector
        return len(indexed_items(self.memory.read(text, tokens=tokens)))

    def write(self, turn: Turn, vector: NDArray[np.float32]) -> None:
        self._embedder.query = vector
        self.memory.write(turn.text, author=turn.author, time=turn.time, thread=turn.thread)

    def nearest(self, vectors: NDArray[np.float32], limit: int) -> list[set[str]]:
        """The ids that the vector index alone finds for each vector."""
        found = []
        with am.open(self._path, embedder=self._embedder, ranking=am.Ranking(words=0.0)) as memory:
            for n, vector in enumerate(vectors):
                self._embedder.query = vector
                # The text names no author or date, which would change the ranking.
                atoms = indexed_items(memory.search(f"probe{n}", limit=limit, depth=0))
                found.append({str(atom.message_id) for atom in atoms})
        return found

    def close(self) -> None:
        self.memory.close()
