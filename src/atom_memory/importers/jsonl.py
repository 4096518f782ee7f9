"""JSON Lines: one message, or one conversation, on each line."""

import json
from collections.abc import Iterator

from atom_memory import InvalidInput, LimitExceeded

from .fields import Mapper
from .source import Located, Source

LINE_BYTES = 64 << 20


def read(source: Source) -> Iterator[Located]:
    mapper = Mapper(source)
    with source.open() as stream:
        # Lines are cut as bytes, so that U+2028 ends none and a decoding error has a line number.
        for number, raw in enumerate(iter(lambda: stream.readline(LINE_BYTES + 1), b""), 1):
            place = f"line {number}"
            try:
                if line := _decoded(raw).strip():
                    for message in mapper.messages(_parsed(line)):
                        yield Located(place, message)
            except InvalidInput as error:
                raise source.blame(place, error) from None


def _decoded(raw: bytes) -> str:
    if len(raw) > LINE_BYTES:
        raise LimitExceeded(f"The line is longer than {LINE_BYTES >> 20} MiB. Put each message on a line of its own.")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("The text is not UTF-8. Save the file as UTF-8 JSON Lines.") from None


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError):
        cause = "a number is too long or the nesting too deep"
    raise InvalidInput(f"Invalid JSON: {cause}. Each line must hold one whole JSON object.")
