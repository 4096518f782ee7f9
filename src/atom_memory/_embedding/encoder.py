"""Runs the converted model."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atom_memory._embedding import spec
from atom_memory._embedding.tokenizer import Tokenizer
from atom_memory._values.errors import EmbedderError

_MAX_THREADS = 16
# Bounds the pending futures of a long list.
_TEXTS_PER_ROUND = 1024


class Encoder:
    """Each text runs alone on one core.

    Activations are quantised over all that a run holds, so in a batch a text's vector would depend on its
    neighbours. Running alone also spends nothing on padding.
    """

    def __init__(self, built: Path) -> None:
        runtime = _import_runtime()
        options = runtime.SessionOptions()
        # With one thread the runtime makes no pool, so nothing spins after a call or outlives it.
        options.intra_op_num_threads = 1
        # The graph is written with its operators already fused.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # A memory plan would be kept for each text length.
        options.enable_mem_pattern = False
        try:
            self._tokenizer = Tokenizer(built / spec.VOCABULARY.name)
            self._table = np.asarray(np.load(built / spec.TOKEN_TABLE_FILE, mmap_mode="r"))
            # With its fallback on, the runtime reports a failure on standard output.
            self._session = runtime.InferenceSession(
                built / spec.GRAPH_FILE, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        # The runtime's errors have no base class below Exception.
        except Exception as error:
            raise EmbedderError(
                f"The model in {built} cannot be loaded ({error}). Delete that folder to have it rebuilt."
            ) from error

    def encode(self, texts: Sequence[str], query: str | None = None) -> NDArray[np.float32]:
        """A row for each text: its vector or, from the reranker, its relevance to the query."""
        vectors = np.empty((len(texts), spec.DIMENSIONS if query is None else 1), np.float32)

        def fill(row: int) -> None:
            vectors[row] = self._vector(texts[row], query)

        rows = range(len(texts))
        threads = min(len(texts), _usable_cores(), _MAX_THREADS)
        if threads <= 1:
            for row in rows:
                fill(row)
            return vectors
        with ThreadPoolExecutor(threads, "atom-memory-embed") as pool:
            for start in rows[::_TEXTS_PER_ROUND]:
                list(pool.map(fill, rows[start : start + _TEXTS_PER_ROUND]))
        return vectors

    def _vector(self, text: str, query: str | None) -> NDArray[np.float32]:
        tokens = self._table[self._tokenizer.token_ids(text, query)]
        embedded = tokens["values"] * tokens["scale"]
        vector: NDArray[np.float32] = self._session.run(["vector"], {"tokens": embedded[np.newaxis]})[0]
        return vector


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _import_runtime() -> Any:
    # Official builds upload usage events, on Linux too. Only this variable, set before the runtime starts, stops the
    # uploader and its device id. The call covers Windows tracing and a runtime that the application started earlier.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
