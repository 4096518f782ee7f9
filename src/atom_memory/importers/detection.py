"""Hands each file to the first registered format that recognises it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from atom_memory import InvalidInput, Message

from .files import File
from .formats import FORMATS
from .recognising import Candidate, Format, Unrecognised
from .state import ImportState

_SUFFIXES = {suffix for format in FORMATS for suffix in format.suffixes}
_TELLING_KEYS = {key for format in FORMATS for key in format.telling_keys}


def read_files(files: Sequence[File], together: bool, state: ImportState) -> Iterator[Message]:
    """`together` says that they came in a folder or zip, where a file in no known format is skipped."""
    chosen, formats = _choose(files, state)
    for file in chosen:
        try:
            if together and file.path.suffix.lower() not in _SUFFIXES:
                raise Unrecognised(file.label)
            candidate = Candidate(file, _TELLING_KEYS)
            format = _format_of(candidate, formats)
            messages = format.read(candidate, state)
        except Unrecognised:
            if not together:
                raise
            state.skip("other file")
        else:
            state.formats[format.name] = None
            yield from messages


def _choose(files: Sequence[File], state: ImportState) -> tuple[Sequence[File], Sequence[Format]]:
    """The files to read and the formats to try. If the files fit two apps' exports, the one registered later wins."""
    for owner in reversed(FORMATS):
        if owner.find_export and (export := owner.find_export(files)):
            state.skip("other file", len(files) - len(export.files) - len(export.consulted))
            prepared = replace(owner, read=export.read or owner.read)
            return export.files, [prepared if format is owner else format for format in FORMATS]
    return files, FORMATS


def _format_of(candidate: Candidate, formats: Sequence[Format]) -> Format:
    head, label = candidate.head, candidate.file.label
    if "\0" in head[:200] and (candidate.suffix not in _SUFFIXES or head.count("\0") > len(head) // 4):
        raise InvalidInput(f"{label} is not UTF-8 text. If it is UTF-16, say so with --encoding utf-16-le.")
    for format in formats:
        if format.recognises(candidate):
            return format
    cause = "is in no format that can be imported" if head.strip() else "is empty"
    raise Unrecognised(f"{label} {cause}. Chat exports, JSONL, JSON, CSV, Markdown and .txt files can be.")
