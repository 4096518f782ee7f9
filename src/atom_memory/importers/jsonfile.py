"""The records of a JSON or JSONL file, one at a time."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, TextIO

import ijson

from atom_memory import InvalidInput, LimitExceeded
from atom_memory._values.escaping import one_line

from .files import File, check_length

NESTING = 200
_LINE_SUFFIXES = (".jsonl", ".ndjson")
JSON_SUFFIXES = (".json", *_LINE_SUFFIXES)
_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*\{)')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
_LISTS = ("messages", "results", "records", "conversations", "memories", "data", "items", "data_files")


def looks_like_json(suffix: str, head: str) -> bool:
    return bool(_START.match(head) or (suffix in JSON_SUFFIXES and head.strip()))


def is_by_line(suffix: str, head: str) -> bool:
    """Whether to read it as JSON Lines. The streaming parser reads those too, but cannot name a fault's line."""
    first, _, rest = head.lstrip().partition("\n")
    if not first.startswith("{") or first.strip() == "{":
        return False
    if suffix in _LINE_SUFFIXES:
        return True
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return False
    return bool(rest.strip())


class _Utf8:
    """Feeds the parser, and counts the characters since the last record, to refuse one that is too long."""

    def __init__(self, stream: TextIO, file: File) -> None:
        self._stream, self._file = stream, file
        self.taken = 0
        self.undecodable = False

    def read(self, size: int) -> bytes:
        # The parser scans an unfinished string again for each piece, so the pieces grow with it.
        text = self._take(size and max(size, self.taken // 4))
        while "\\" in text[-len(r"\ud83d") :] and (more := self._take(len(text) // 16 + 1)):
            text += more
        # Apps cut emoji in half. The parser fails on one half, and makes a wrong character of the other.
        if _SURROGATE.search(text):
            text = _ESCAPES.sub(lambda escape: escape[1] or "\ufffd", text)
        return text.encode()

    def _take(self, size: int) -> str:
        try:
            text = self._stream.read(size)
        except UnicodeError:
            self.undecodable = True
            raise
        self.taken += len(text)
        check_length(self.taken, f"One record of {self._file.label}")
        return text


def _too_deep(place: str) -> LimitExceeded:
    return LimitExceeded(f"{place} is nested more than {NESTING} levels deep, which is the limit.")


def _shallow(events: Iterator[tuple[str, Any]], file: File) -> Iterator[tuple[str, Any]]:
    depth = 0
    for event in events:
        kind = event[0]
        if kind in {"start_map", "start_array"}:
            depth += 1
            if depth > NESTING:
                raise _too_deep(file.label)
        elif kind in {"end_map", "end_array"}:
            depth -= 1
        yield event


class JsonFile:
    """Records are a file's lines, the items of its array or of the list that its object wraps, or else that object.

    `header` has the plain values that come before a wrapped list, by their dotted paths.
    """

    def __init__(self, file: File, *, by_line: bool) -> None:
        self.file = file
        self.header: dict[str, Any] = {}
        self._by_line = by_line
        self._prefix = "" if by_line else self._find_records()

    def _parsed(self, prefix: str | None) -> Generator[Any, None, None]:
        """The values at a prefix or, with None, the parser's events."""
        with self.file.text() as stream:
            feed, count = _Utf8(stream, self.file), 0
            events = ijson.parse(_shallow(ijson.basic_parse(feed, multiple_values=True, use_float=True), self.file))
            try:
                for value in events if prefix is None else ijson.items(events, prefix):
                    feed.taken, count = 0, count + (prefix is not None)
                    yield value
            except (ijson.JSONError, ValueError) as error:
                if feed.undecodable:
                    raise
                cause = str(error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error)
                place = f"in or after record {count + 1}"
                raise InvalidInput(f"{self.file.label} is not valid JSON {place}: {one_line(cause)[:200]}") from None

    def _find_records(self) -> str:
        with closing(self._parsed(None)) as events:
            for prefix, event, value in events:
                if event == "start_array" and (not prefix or prefix.lower() in _LISTS):
                    return f"{prefix}.item".lstrip(".")
                if event == "end_map" and not prefix:
                    break
                if event in ("string", "number") and prefix.count(".") <= 1:
                    self.header[prefix] = value
        return ""

    def records(self) -> Generator[tuple[str, Any], None, None]:
        """Each record with its place in the file, for error messages."""
        if not self._by_line:
            for number, record in enumerate(self._parsed(self._prefix), 1):
                yield f"{self.file.label}, record {number}", record
            return
        for number, line in enumerate(self.file.lines(), 1):
            if line.strip():
                place = f"{self.file.label}, line {number}"
                try:
                    yield place, json.loads(line.lstrip("\ufeff").rstrip())
                except ValueError as error:
                    cause = str(error).replace("line 1 ", "")
                    raise InvalidInput(f"{place}: this is not valid JSON ({cause}).") from None
                except RecursionError:
                    raise _too_deep(place) from None

    def first_keys(self, enough: Callable[[set[str]], bool]) -> set[str]:
        """The keys of the first records, until they are `enough`. An odd first record must not hide the format."""
        keys: set[str] = set()
        with closing(self.records()) as records:
            for _, record in islice(records, 8):
                keys.update(record if isinstance(record, dict) else ())
                if enough(keys):
                    break
        return keys
