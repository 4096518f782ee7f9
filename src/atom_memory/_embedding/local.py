"""`LocalEmbedder` and `LocalReranker`, and the one copy of each model that all their instances share."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from atom_memory._embedding import cache, source, spec
from atom_memory._embedding.building import Build
from atom_memory._values.errors import EmbedderError, InvalidInput
from atom_memory._values.forks import ForkAware
from atom_memory._values.settings import Purpose

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from atom_memory._embedding.encoder import Encoder

RETRY_SECONDS = 60


class NotReady(EmbedderError):
    """The model is being downloaded or converted."""


class _LocalModel:
    _location: _Location

    def prepare(self) -> None:
        """Download and convert the model unless that has been done, and wait for it. Raises `EmbedderError`."""
        _shared(self._location).wait()


def check_ready(model: object, *, show_progress: bool = False) -> None:
    """Where using this model would wait for a download, start that in the background and raise `NotReady`."""
    if isinstance(model, _LocalModel):
        _shared(model._location).check(show_progress=show_progress)


class LocalEmbedder(_LocalModel):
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
        return _shared(self._location).encoder().encode(texts)


class LocalReranker(_LocalModel):
    """A multilingual cross-encoder on the CPU, loaded at the first `score`.

    `folder`, or else `ATOM_MEMORY_RERANKER_MODEL`, names a copy of its files to use instead of downloading them.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._location = _Location.of(spec.RERANKER, folder)

    def score(self, query: str, texts: Sequence[str]) -> NDArray[np.float32]:
        return _shared(self._location).encoder().encode(texts, query)[:, 0]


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


class _Shared(ForkAware):
    """One model on its way from absent, through built, to loaded."""

    def __init__(self, location: _Location) -> None:
        from platformdirs import user_cache_path

        self._model, named = location.model, location.cache
        self._cache = Path(named).expanduser() if named else user_cache_path("atom-memory", appauthor=False)
        self._folder = Path(location.folder).expanduser() if location.folder else None
        self._lock = threading.Lock()
        self._is_built = False
        self._build: Build | None = None
        self._failure: _Failure | None = None
        self._encoder: Encoder | None = None
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._lock, self._build = threading.Lock(), None

    def check(self, *, show_progress: bool) -> None:
        if not self._is_built and self._advance(show_progress):
            model = self._model
            step = "converted" if self._folder else f"downloaded ({round(sum(f.size for f in model.files) / 1e6)} MB)"
            raise NotReady(
                f"The {model.role} is being {step}. Until then, {model.meanwhile}. "
                f"That stops when this program ends. To wait for it, {model.to_wait}."
            )

    def wait(self) -> None:
        while not self._is_built and (build := self._advance(show_progress=True)):
            build.wait()

    def encoder(self) -> Encoder:
        while self._encoder is None:
            self.wait()
            with self._lock:
                if self._encoder is None and self._is_built:
                    self._load()
        return self._encoder

    def _advance(self, show_progress: bool) -> Build | None:
        """The build that is under way, started here if need be, or None when the model is built."""
        with self._lock:
            if self._failure and monotonic() < self._failure.retry_at:
                raise EmbedderError(self._failure.message)
            if self._build is not None and self._build.is_running():
                return self._build
            ended, self._build = self._build, None
            if ended is not None and ended.error:
                raise self._failed(ended.error)
            try:
                with cache.explaining_errors(self._model, self._cache):
                    # Checked even when the build exists, so that naming another model's folder never passes silently.
                    if self._folder:
                        source.in_folder(self._model, self._folder)
                    cache.sweep(self._cache)
                    self._is_built = (self._cache / self._model.build_name).is_dir()
                    if not self._is_built:
                        self._cache.mkdir(parents=True, exist_ok=True)
                        self._build = Build(self._model, self._cache, self._folder, show_progress)
            except EmbedderError as error:
                raise self._failed(str(error)) from error
            return self._build

    def _load(self) -> None:
        try:
            with cache.explaining_errors(self._model, self._cache):
                from atom_memory._embedding.encoder import Encoder

                self._encoder = Encoder(self._cache / self._model.build_name)
        except EmbedderError as error:
            raise self._failed(str(error)) from error

    def _failed(self, cause: str) -> EmbedderError:
        self._is_built = False
        self._failure = _Failure(f"{cause} Until then, {self._model.meanwhile}.", monotonic() + RETRY_SECONDS)
        return EmbedderError(self._failure.message)


_models: dict[_Location, _Shared] = {}


def _shared(location: _Location) -> _Shared:
    return _models.get(location) or _models.setdefault(location, _Shared(location))
