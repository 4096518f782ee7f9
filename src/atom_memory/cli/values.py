"""The types of arguments."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

from atom_memory import InvalidInput, LimitExceeded, Limits

from .terminal import rejoined


class _Value(click.ParamType):  # type: ignore[type-arg]  # Older versions of click take no type arguments.
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(rejoined(value)) if isinstance(value, str) else value
        except (InvalidInput, ValueError, RecursionError) as error:
            self.fail(str(error), param, ctx)


def _time(text: str) -> object:
    # The importers load their parsers, which most commands do not need.
    from atom_memory.importers import parse_time

    return parse_time(text)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError(f"{text!r} needs a name, an equals sign and a value.")
    return name, value


def _metadata(text: str) -> object:
    return json.loads(text) if text.lstrip().startswith("{") else dict([_pair(text)])


TEXT = _Value("text", str)
TIME = _Value("time", _time)
LINK = _Value("role=ref", _pair)
METADATA = _Value("key=value", _metadata)


def merged(metadata: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: value for some in metadata for key, value in some.items()}


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    limit = Limits().text_bytes
    data = sys.stdin.buffer.read(limit + 1) if sys.stdin else b""
    if len(data) > limit:
        raise LimitExceeded(f"Standard input has more than {limit:,} bytes. Shorten or split it.")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"Standard input is not UTF-8 at byte {error.start}. Convert it to UTF-8.") from None
