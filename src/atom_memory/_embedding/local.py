"""`LocalEmbedder` and `LocalReranker`, and the one copy of each model that all their instances share."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from atom_memory._embedding import spec
from atom_memory._model.embedder import Purpose
from atom_memory._model.errors import EmbedderError, InvalidInput

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from atom_memory._embedding.encoder import Encoder

RETRY_SECONDS = 60


class LocalEmbedder:
    """Granite's multilingual model on the CPU, loaded at the first `embed`.

    `folder`, or else `ATOM_MEMORY_MODEL`, names a copy of the model's files to use instead of downloading them.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._location = _Location.of(spec.EMBEDDER, folder)

    @property
    def id(self) -> str:
        return spec.EMBEDDER.repository

    @property
    def dimensions(self) -> int:
        return spec.DIMENSIONS

    def embed(self, texts: Sequence[str], purpose: Purpose) -> NDArray[np.float32]:
        """Return a unit vector for each text's first 512 tokens. This model treats queries and documents alike."""
        if isinstance(texts, str):
            raise InvalidInput("embed() takes a sequence of texts, not one string. Pass [text].")
        return _shared_encoder(self._location).encode(texts)


class LocalReranker:
    """A multilingual cross-encoder on the CPU, loaded at the first `score`.

    `folder`, or else `ATOM_MEMORY_RERANKER_MODEL`, names a copy of its files to use instead of downloading them.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._location = _Location.of(spec.RERANKER, folder)

    def score(self, query: str, texts: Sequence[str]) -> NDArray[np.float32]:
        return _shared_encoder(self._location).encode(texts, query)[:, 0]


class _Location(NamedTuple):
    model: spec.Model
    folder: str | None
    cache: str | None

    @classmethod
    def of(cls, model: spec.Model, folder: str | os.PathLike[str] | None) -> _Location:
        named = os.environ.get(model.folder_variable) if folder is None else os.fspath(folder)
        return cls(model, named, os.environ.get("ATOM_MEMORY_CACHE"))


class _Failure(NamedTuple):
    message: str
    retry_at: float


_loading = threading.Lock()
_encoders: dict[_Location, Encoder] = {}
_failures: dict[_Location, _Failure] = {}


def _shared_encoder(location: _Location) -> Encoder:
    if encoder := _encoders.get(location):
        return encoder
    with _loading:
        if encoder := _encoders.get(location):
            return encoder
        failure = _failures.get(location)
        if failure and monotonic() < failure.retry_at:
            raise EmbedderError(failure.message)
        try:
            encoder = _encoders[location] = _load(location)
        except EmbedderError as error:
            message = f"{error} Until then, {location.model.meanwhile}."
            _failures[location] = _Failure(message, monotonic() + RETRY_SECONDS)
            raise EmbedderError(message) from error
        return encoder


def _load(location: _Location) -> Encoder:
    try:
        from platformdirs import user_cache_path

        from atom_memory._embedding.cache import ensure_built
        from atom_memory._embedding.encoder import Encoder

        cache = Path(location.cache).expanduser() if location.cache else user_cache_path("atom-memory", appauthor=False)
        folder = Path(location.folder).expanduser() if location.folder else None
        return Encoder(ensure_built(location.model, cache, folder))
    except ImportError as error:
        raise EmbedderError(
            f"A library that the {location.model.role} needs cannot be imported ({error}). Reinstall atom-memory."
        ) from error
