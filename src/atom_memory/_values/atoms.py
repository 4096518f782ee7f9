"""Atoms: their refs, the values that callers see, and a revision as it is stored."""

import json
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from .errors import InvalidInput, NotFound

_DIGITS = "0123456789abcdefghijklmnopqrstuv"
_PAIRS = [first + second for first in _DIGITS for second in _DIGITS]
REF = re.compile(r"([0-9a-v]{12})\.([0-9a-v]{6})")
_UID_MASK = (1 << 60) - 1

Origin = Literal["source", "extraction", "organization", "derived", "hypothesis"]
StateName = Literal["active", "stale", "retired", "superseded", "temporary"]
At = Literal["logical", "observed"]
# The optional names that a change, a message, a revision and an atom all carry. They are stored as "" when absent.
LABELS = ("author", "author_id", "thread", "thread_name")

ORIGINS: tuple[Origin, ...] = ("source", "extraction", "organization", "derived", "hypothesis")


# The numbers of the next three enums are stored in the database, so they must never change.
class OriginCode(IntEnum):
    """The stored number of each origin, in the order of `ORIGINS`."""

    SOURCE = 0
    EXTRACTION = 1
    ORGANIZATION = 2
    DERIVED = 3
    HYPOTHESIS = 4


class State(IntEnum):
    """Only `standing` and storage look at a revision's state. All other code asks `standing` what it means."""

    ACTIVE = 0
    RETIRED = 1
    SUPERSEDED = 2


class LinkKind(IntEnum):
    PLAIN = 0
    REQUIRED = 1
    CORRECTS = 2


def new_uid() -> int:
    return secrets.randbits(60)


def next_uid(uid: int) -> int:
    """The uids of one commit count up from a random start, so that they share pages of the database's index."""
    return (uid + 1) & _UID_MASK


def new_tag() -> int:
    return int.from_bytes(os.urandom(4)) >> 2


def next_tag(tag: int) -> int:
    """The tag of an atom's next revision. It never repeats within 2^30 edits, whereas random tags could collide."""
    return (tag + 0x278DDE6D) & (1 << 30) - 1


def format_ref(uid: int, tag: int) -> str:
    """A ref has two parts: the uid, which names the atom, and the tag, which names one of its revisions."""
    p = _PAIRS
    return (
        f"{p[uid >> 50]}{p[uid >> 40 & 1023]}{p[uid >> 30 & 1023]}{p[uid >> 20 & 1023]}{p[uid >> 10 & 1023]}"
        f"{p[uid & 1023]}.{p[tag >> 20]}{p[tag >> 10 & 1023]}{p[tag & 1023]}"
    )


def parse_ref(ref: object) -> tuple[int, int]:
    if not isinstance(ref, str):
        raise InvalidInput(f"A ref is a string, not {type(ref).__name__}. Pass an atom's `.ref`.")
    match = REF.fullmatch(ref)
    if match is None:
        raise not_found()
    return int(match[1], 32), int(match[2], 32)


def atom_id(ref: str) -> str:
    """The part of a ref that all revisions of an atom share."""
    return ref.partition(".")[0]


def not_found() -> NotFound:
    """One message for every cause, so that it tells nothing about other policies or purged atoms."""
    return NotFound("No atom has this ref in the policies that this call can use. Search for it to get a current ref.")


@dataclass(frozen=True, slots=True)
class Link:
    """A link target. `required` makes `read` pack it with the atom; `at="observed"` pins this revision."""

    ref: str
    required: bool = False
    at: At = "logical"


@dataclass(frozen=True, slots=True)
class Local:
    """A link target that is another change of the same batch."""

    change_id: str
    required: bool = False
    at: At = "logical"


@dataclass(frozen=True, slots=True)
class Cite:
    """A citation of one revision: all of it, or the UTF-8 bytes from `start` up to `end`."""

    ref: str
    start: int | None = None
    end: int | None = None


@dataclass(frozen=True, slots=True)
class AtomLink:
    """A stored link. `ref` is None when its target was purged."""

    role: str
    ref: str | None
    required: bool = False
    at: At = "logical"

    @property
    def available(self) -> bool:
        return self.ref is not None


@dataclass(frozen=True, slots=True)
class Atom:
    """One revision of a piece of text with its links."""

    ref: str
    policy: str
    text: str
    links: tuple[AtomLink, ...]
    sources: tuple[Cite, ...]
    origin: Origin
    producer: str
    state: StateName
    author: str | None
    author_id: str | None
    time: datetime | None
    thread: str | None
    thread_name: str | None
    message_id: str | None
    metadata: Mapping[str, Any] = field(hash=False)
    successor: str | None = None
    media_type: str | None = None
    score: float | None = field(default=None, compare=False)
    similarity: float | None = field(default=None, compare=False)

    # What the state and the origin mean to a reader. `marks` is empty for an active source.
    active: bool = field(default=True, compare=False, repr=False)
    stale: bool = field(default=False, compare=False, repr=False)
    marks: tuple[str, ...] = field(default=(), compare=False, repr=False)


class StoredLink(NamedTuple):
    role: str
    root: int
    pinned: int | None  # the seq of the revision that an observed link is fixed to
    kind: int


class StoredCite(NamedTuple):
    seq: int
    root: int
    start: int | None
    end: int | None
    verbatim: bool  # the citing text is exactly this span


class Revision(NamedTuple):
    """`seq` numbers a policy's revisions from 0 in commit order. An atom is known by `root`, its first seq.

    A position is a count of revisions: a snapshot at position p holds those with seq < p.
    """

    seq: int
    root: int
    uid: int
    tag: int
    committed: int
    origin: int
    producer: str
    text: str
    time: int
    utc_offset: int | None = None  # None when nobody knew the time, and `time` is that of arrival
    state: int = State.ACTIVE
    author: str = ""
    author_id: str = ""
    thread: str = ""
    thread_name: str = ""
    message_id: str = ""
    part: int | None = None  # the passage's number, for ingested messages only
    message: int | None = None  # the root of the first passage, when a message has several
    edited: int | None = None
    digest: int | None = None  # of the ingested message, or of the change in a batch with an idempotency key
    record: int | None = None
    metadata: str | None = None
    links_json: str | None = None
    cites_json: str | None = None
    extra_json: str | None = None
    stale_at: int | None = None  # the position at which it went stale; read from the table `stale`

    @property
    def ref(self) -> str:
        return format_ref(self.uid, self.tag)

    @property
    def message_root(self) -> int:
        """The root of its message's first passage, which is its own unless the message is long."""
        return self.root if self.message is None else self.message

    @property
    def links(self) -> list[StoredLink]:
        return [StoredLink(*link) for link in json.loads(self.links_json)] if self.links_json else []

    @property
    def cites(self) -> list[StoredCite]:
        return [StoredCite(*cite) for cite in json.loads(self.cites_json)] if self.cites_json else []

    @property
    def extra(self) -> dict[str, Any]:
        """The fields that only a few revisions have, which share one JSON column.

        `successor` and `retained` if superseded, `blob` for a blob, `surplus` for a passage that an edit cut off, and
        `by_hand` where a person changed a generated atom.
        """
        return json.loads(self.extra_json) if self.extra_json else {}
