"""mem0 as the search benchmark drives it: its default local Qdrant, `infer=False`, and no model or telemetry."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import TYPE_CHECKING
from unittest.mock import patch

_HOME = tempfile.TemporaryDirectory()
os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=_HOME.name)

import numpy as np  # noqa: E402
from mem0.memory import main  # noqa: E402
from numpy.typing import NDArray  # noqa: E402

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

# It warns at every message that its optional language tools are missing, and that would be timed.
logging.getLogger("mem0").setLevel(logging.ERROR)


def _open(folder: Path, dimensions: int, embed: Callable[..., list[float]]) -> main.Memory:
    vectors = {"path": str(folder / "qdrant"), "embedding_model_dims": dimensions, "on_disk": True}
    config = {"vector_store": {"provider": "qdrant", "config": vectors}, "history_db_path": str(folder / "history.db")}
    with (
        patch.object(main.EmbedderFactory, "create", return_value=SimpleNamespace(embed=embed)),
        patch.object(main.LlmFactory, "create"),
    ):
        return main.Memory.from_config(config)


def build(folder: Path, corpus: Corpus) -> float:
    rows = {turn.text: row for row, turn in enumerate(corpus.turns)}
    start = perf_counter()
    memory = _open(folder, corpus.vectors.shape[1], lambda text, *_, **__: corpus.vectors[rows[text]].tolist())
    for turn in corpus.turns:
        message = {"role": "user", "content": turn.text, "name": turn.author}
        memory.add([message], user_id="chat", run_id=turn.thread, infer=False)
    memory.vector_store.client.close()
    return perf_counter() - start


class Engine:
    def __init__(self, folder: Path, dimensions: int) -> None:
        self._query: list[float] = []
        self._memory = _open(folder, dimensions, lambda *_, **__: self._query)

    def search(self, text: str, vector: NDArray[np.float32], limit: int, thread: str | None = None) -> int:
        self._query = vector.tolist()
        filters = {"user_id": "chat"} | ({"run_id": thread} if thread else {})
        return len(self._memory.search(text, top_k=limit, filters=filters)["results"])
