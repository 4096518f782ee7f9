"""Cursors: a few numbers, with a checksum that ties them to the query that they continue. They grant no rights."""

import base64
import struct
from collections.abc import Sequence
from hashlib import blake2b

from .._values.errors import CursorExpired

_SEAL = 8


def _seal(query: object, body: bytes) -> bytes:
    return blake2b(ascii(query).encode() + body, digest_size=_SEAL).digest()


def write_cursor(query: object, numbers: Sequence[int]) -> str:
    body = struct.pack(f"<{len(numbers)}I", *numbers)
    return base64.urlsafe_b64encode(_seal(query, body) + body).decode().rstrip("=")


def read_cursor(query: object, cursor: str, least: int) -> list[int]:
    try:
        data = base64.urlsafe_b64decode(cursor + "==")
    except (ValueError, TypeError):
        raise expired() from None
    seal, body = data[:_SEAL], data[_SEAL:]
    if seal != _seal(query, body) or len(body) % 4 or len(body) < 4 * least:
        raise expired()
    return list(struct.unpack(f"<{len(body) // 4}I", body))


def expired() -> CursorExpired:
    return CursorExpired("This cursor does not continue this query. Repeat the query without a cursor.")
