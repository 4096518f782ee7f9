"""LanceDB as the search benchmark drives it: hybrid search over FTS, IvfSq and Bitmap indexes.

Its default vector index, IvfPq, trades away too much recall to be a fair comparison.
"""

from __future__ import annotations

import os
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

# Selecting columns in a hybrid search logs two deprecation warnings a query, and logging them would be timed.
os.environ.setdefault("LANCEDB_LOG", "error")

import lancedb
import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from lancedb.index import FTS, Bitmap, IvfSq
from numpy.typing import NDArray

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus
    from benchmarks.datasets import Turn

_TABLE = "messages"
# What an atom carries too. Fetching the vectors as well would slow LanceDB for nothing.
_COLUMNS = ["text", "id", "author", "time", "thread"]


def build(folder: Path, corpus: Corpus) -> float:
    """Store and index the corpus, and return the seconds taken."""
    columns = {name: [getattr(turn, name) for turn in corpus.turns] for name in _COLUMNS}
    vectors = pa.FixedSizeListArray.from_arrays(corpus.vectors.ravel(), corpus.vectors.shape[1])
    rows = pa.table({**columns, "vector": vectors})
    start = perf_counter()
    table = lancedb.connect(folder).create_table(_TABLE, rows)
    for column, config in (("text", FTS()), ("vector", IvfSq()), ("thread", Bitmap())):
        table.create_index(column, config=config)
    return perf_counter() - start


class Engine:
    def __init__(self, folder: Path, dimensions: int) -> None:
        self._table: Any = lancedb.connect(folder).open_table(_TABLE)

    def search(self, text: str, vector: NDArray[np.float32], limit: int, thread: str | None = None) -> int:
        """Run a hybrid search and return the number of results."""
        query = self._table.search(query_type="hybrid").vector(vector).text(text).select(_COLUMNS).limit(limit)
        if thread is not None:
            query = query.where(f"thread = '{thread}'", prefilter=True)
        return len(query.to_arrow())

    def write(self, turn: Turn, vector: NDArray[np.float32]) -> None:
        self._table.add([{**turn._asdict(), "vector": vector}])

    def nearest(self, vectors: NDArray[np.float32], limit: int) -> list[set[str]]:
        """The ids that the vector index alone finds for each vector. Its default, L2, orders unit vectors by cosine."""
        queries = (self._table.search(vector).select(["id", "_distance"]).limit(limit) for vector in vectors)
        return [set(query.to_arrow()["id"].to_pylist()) for query in queries]
