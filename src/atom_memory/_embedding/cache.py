"""The converted model's folder in the user's cache: it is either complete or absent."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from atom_memory._embedding import source, spec
from atom_memory._model.errors import EmbedderError

_STAGING = ".partial-"
_ABANDONED_SECONDS = 3600


def ensure_built(model: spec.Model, cache: Path, folder: Path | None) -> Path:
    """Return the converted model's folder, first making it from `folder` or a download if it is absent."""
    built = cache / model.build_name
    try:
        # Checked even when the build exists, so that naming another model's folder never passes silently.
        local_files = source.in_folder(model, folder) if folder else None
        if not built.is_dir():
            cache.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(cache)
            _build(model, local_files or source.download(model), built)
    except OSError as error:
        raise EmbedderError(
            f"The {model.role} cannot be prepared in {cache} ({error}). "
            "Fix that, or set ATOM_MEMORY_CACHE to a writable folder with 120 MB free."
        ) from error
    return built


def _build(model: spec.Model, files: source.Files, built: Path) -> None:
    from atom_memory._embedding.convert import convert

    source.verify(model, files)
    with tempfile.TemporaryDirectory(prefix=built.name + _STAGING, dir=built.parent) as temporary:
        # A subfolder gets ordinary permissions, so an image built by one user can be run by another.
        staging = Path(temporary, built.name)
        staging.mkdir()
        convert(model, files[model.weights], staging)
        shutil.copyfile(files[spec.VOCABULARY], staging / spec.VOCABULARY.name)
        for path in staging.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        try:
            staging.rename(built)
        except OSError:
            # Losing the race to another first start is fine: it built the same files.
            if not built.is_dir():
                raise


def _remove_abandoned(cache: Path) -> None:
    """Remove what killed builds left behind. A build takes seconds, so an old one has no owner."""
    for staging in cache.glob(f"*{_STAGING}*"):
        with suppress(FileNotFoundError):
            if time.time() - staging.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(staging)
