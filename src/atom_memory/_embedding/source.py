"""The model's published files, from a local folder or the Hugging Face Hub."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from atom_memory._embedding import spec
from atom_memory._model.errors import EmbedderError

Files = dict[spec.SourceFile, Path]

_PROBE_SECONDS = 5
_WANTED = f"{spec.WEIGHTS.name} and {spec.VOCABULARY.name} from {spec.REPOSITORY} (revision {spec.REVISION[:8]})"


def in_folder(folder: Path) -> Files:
    files = {file: folder / file.name for file in spec.SOURCE_FILES}
    for file, path in files.items():
        if not path.is_file() or path.stat().st_size != file.size:
            raise EmbedderError(
                f"{path} is missing, incomplete or from another model. Put {_WANTED} in that folder, "
                "or name no folder (unset ATOM_MEMORY_MODEL) to download them."
            )
    return files


def verify(files: Files) -> None:
    """Other weights would put vectors of another space under this embedder's id."""
    for file, path in files.items():
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:
                raise EmbedderError(
                    f"{path} is damaged or from another model. Replace it: the embedder needs {_WANTED}."
                )


def download() -> Files:
    try:
        with _hub_telemetry_off():
            return {file: _fetch(file.name) for file in spec.SOURCE_FILES}
    # The client's errors share no base class, and its HTTP library differs between versions.
    except Exception as error:
        raise EmbedderError(
            f"The embedding model cannot be downloaded ({type(error).__name__}: {error}). Run once with network "
            f"access and without HF_HUB_OFFLINE, or set ATOM_MEMORY_MODEL to a folder that holds {_WANTED}."
        ) from error


def _fetch(name: str) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(spec.REPOSITORY, name, revision=spec.REVISION)
    if isinstance(cached, str):
        return Path(cached)
    # Without a network, the download retries for a long time before giving up. This request fails at once.
    url = hub.hf_hub_url(spec.REPOSITORY, name, revision=spec.REVISION)
    hub.get_hf_file_metadata(url, token=False, timeout=_PROBE_SECONDS)
    return Path(hub.hf_hub_download(spec.REPOSITORY, name, revision=spec.REVISION, token=False))


@contextmanager
def _hub_telemetry_off() -> Iterator[None]:
    """The client reads its environment once, at import, so its settings are switched and then handed back."""
    from huggingface_hub import constants

    before = constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_DISABLE_XET
    # Xet is a native downloader with settings of its own; plain HTTPS leaves only one client to silence.
    constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_XET = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_DISABLE_XET = before
