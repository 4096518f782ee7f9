"""Atoms, and the ways in which they point at each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Origin = Literal["source", "extraction", "organization", "derived", "hypothesis"]
State = Literal["active", "stale", "retired", "superseded", "temporary"]
At = Literal["logical", "observed"]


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
    state: State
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

    @property
    def stale(self) -> bool:
        return self.state == "stale"
