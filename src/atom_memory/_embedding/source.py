"""The model's published files, from a local folder or the Hugging Face Hub."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from atom_memory._embedding import spec
from atom_memory._values.errors import EmbedderError

Files = dict[spec.SourceFile, Path]

_PROBE_SECONDS = 5


def _wanted(model: spec.Model) -> str:
    return f"{model.weights.name} and {spec.VOCABULARY.name} from {model.repository} (revision {model.revision[:8]})"


def in_folder(model: spec.Model, folder: Path) -> Files:
    files = {file: folder / file.name for file in model.files}
    for file, path in files.items():
        if not path.is_file() or path.stat().st_size != file.size:
            raise EmbedderError(
                f"{path} is missing, incomplete or from another model. Put {_wanted(model)} in that folder, "
                f"or name no folder (unset {model.folder_variable}) to download them."
            )
    return files


def verify(model: spec.Model, files: Files) -> None:
    """Other weights would put vectors of another space under this embedder's id."""
    for file, path in files.items():
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:
                raise EmbedderError(
                    f"{path} is damaged or from another model. Replace it: it must be {_wanted(model)}."
                )


def download(model: spec.Model, folder: Path) -> Files:
    """Reads the Hugging Face cache but never writes there, so that removing `folder` removes every trace."""
    try:
        with _hub_telemetry_off():
            return {file: _fetch(model, file.name, folder) for file in model.files}
    # The client's errors share no base class, and its HTTP library differs between versions.
    except Exception as error:
        raise EmbedderError(
            f"The {model.role} cannot be downloaded ({type(error).__name__}: {error}). Run once with network "
            f"access and without HF_HUB_OFFLINE, or set {model.folder_variable} to a folder that holds "
            f"{_wanted(model)}."
        ) from error


def _fetch(model: spec.Model, name: str, folder: Path) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(model.repository, name, revision=model.revision)
    if isinstance(cached, str):
        return Path(cached)
    # Without a network, the download retries for a long time before giving up. This request fails at once.
    url = hub.hf_hub_url(model.repository, name, revision=model.revision)
    hub.get_hf_file_metadata(url, token=False, timeout=_PROBE_SECONDS)
    return Path(hub.hf_hub_download(model.repository, name, revision=model.revision, token=False, cache_dir=folder))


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
