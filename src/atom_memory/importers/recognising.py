"""What a module in `formats` declares, and what it is given to recognise a file by."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from atom_memory import InvalidInput, Message

from .fields import has_messages
from .files import File
from .jsonfile import JSON_SUFFIXES, JsonFile, is_by_line, looks_like_json
from .state import ImportState

_HEAD_CHARACTERS = 1 << 16


class Unrecognised(InvalidInput):
    """The file holds nothing to import. In a folder or zip it is skipped; named on its own, it is an error."""


class Candidate:
    """A file whose format is not known yet. What is read of it is kept, so the formats share that work."""

    def __init__(self, file: File, telling_keys: Collection[str]) -> None:
        self.file, self.suffix = file, file.path.suffix.lower()
        self._telling_keys = telling_keys
        with file.text() as stream:
            self.head = stream.read(_HEAD_CHARACTERS)
        self.is_json = looks_like_json(self.suffix, self.head)

    @cached_property
    def json(self) -> JsonFile:
        return JsonFile(self.file, by_line=is_by_line(self.suffix, self.head))

    @cached_property
    def keys(self) -> set[str]:
        """The field names of the first JSON records. Empty for a file that is not JSON."""
        if not self.is_json:
            return set()
        return self.json.first_keys(lambda keys: has_messages(keys) or not keys.isdisjoint(self._telling_keys))


Reader = Callable[[Candidate, ImportState], Iterator[Message]]


class Export(NamedTuple):
    """The files that matter in a folder or zip that an app exported. All others are skipped."""

    files: Sequence[File]
    consulted: Sequence[File] = ()  # used, but without messages, such as a list of users
    read: Reader | None = None  # replaces the format's own reader, to use what was consulted


@dataclass(frozen=True)
class Format:
    """`read` gets a file that `recognises` accepted. It may still refuse it, by raising InvalidInput."""

    name: str
    recognises: Callable[[Candidate], bool]
    read: Reader
    # In a folder or zip, only files with a suffix that some format lists are opened.
    suffixes: tuple[str, ...] = JSON_SUFFIXES
    # `Candidate.keys` looks no further than the first record that has one of these fields, or a text field.
    telling_keys: tuple[str, ...] = ()
    # Gets all the files of a folder or zip, and returns None unless they are this app's export.
    find_export: Callable[[Sequence[File]], Export | None] | None = None
