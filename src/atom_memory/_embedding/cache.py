"""The converted model's folder in the user's cache: it is either complete or absent."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from atom_memory._embedding import source, spec
from atom_memory._values.errors import EmbedderError

if TYPE_CHECKING:
    from filelock import BaseFileLock


@contextmanager
def explaining_errors(model: spec.Model, cache: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise EmbedderError(
            f"The {model.role} cannot be prepared in {cache} ({error}). Fix that, or set ATOM_MEMORY_CACHE to a "
            f"writable folder with {model.weights.size // 10**6 + 130} MB free."
        ) from error
    except ImportError as error:
        raise EmbedderError(
            f"A library that the {model.role} needs cannot be imported ({error}). Reinstall atom-memory."
        ) from error


class Workshop:
    """The files of an unfinished build. They belong to whoever holds the lock, which ends with its process."""

    def __init__(self, model: spec.Model, cache: Path) -> None:
        from filelock import FileLock

        self._model, self._cache = model, cache
        self._lock: BaseFileLock = FileLock(cache / f"{model.build_name}.lock")

    def build(self, folder: Path | None) -> None:
        """From `folder` or a download. If another process is at it, wait for that one instead."""
        model, built = self._model, self._cache / self._model.build_name
        work = self._cache / f"{model.build_name}.partial"
        with explaining_errors(model, self._cache), self._lock:
            try:
                if not built.is_dir():
                    shutil.rmtree(work, ignore_errors=True)
                    (staging := work / "converted").mkdir(parents=True)
                    _convert(
                        model, source.in_folder(model, folder) if folder else source.download(model, work), staging
                    )
                    staging.rename(built)
            finally:
                self.clear()

    def clear(self) -> None:
        """Does nothing without the lock."""
        if self._lock.is_locked:
            for work in self._cache.glob(f"{self._model.build_name}.partial*"):
                shutil.rmtree(work, ignore_errors=True)
            # Windows refuses, and there the lock removes its own file.
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()

    def clear_if_abandoned(self) -> None:
        # Another process holds the lock, or this user may only read the cache.
        with suppress(OSError), self._lock.acquire(blocking=False):
            self.clear()


def sweep(cache: Path) -> None:
    """Remove what killed builds left behind."""
    for model in spec.MODELS.values():
        if any(cache.glob(f"{model.build_name}.*")):
            Workshop(model, cache).clear_if_abandoned()


def _convert(model: spec.Model, files: source.Files, staging: Path) -> None:
    from atom_memory._embedding.convert import convert

    source.verify(model, files)
    convert(model, files[model.weights], staging)
    shutil.copyfile(files[spec.VOCABULARY], staging / spec.VOCABULARY.name)
    for path in staging.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
