"""A blob: bytes that are stored beside an atom, which describes them."""

from hashlib import sha256

from .._model.checks import check_count, check_name, to_json
from .._model.errors import InvalidInput
from .._model.passages import PASSAGE_CHARACTERS
from .._model.settings import Limits


def describe_blob(data: object, media_type: str, limits: Limits) -> tuple[str, str]:
    """The atom's default text, and its `extra_json`."""
    if not isinstance(data, bytes):
        raise InvalidInput(f"A blob is bytes, not {type(data).__name__}. Encode text as UTF-8.")
    check_count(len(data), "The blob's size in bytes", 1, limits.blob_bytes)
    essence = check_name(media_type, "media_type").partition(";")[0].strip().lower()
    is_text = essence.startswith("text/") or essence.endswith(("/json", "+json", "/xml", "+xml", "/jsonl", "/yaml"))
    try:
        start = data.decode()[:PASSAGE_CHARACTERS].replace("\0", " ") if is_text else ""
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"This {essence} blob is not UTF-8 at byte {error.start}. Convert it, or store it as "
            "application/octet-stream."
        ) from None
    text = start if start.strip() else f"{essence}, {len(data)} bytes"
    return text, to_json({"blob": [media_type, len(data), is_text, sha256(data).hexdigest()]})
