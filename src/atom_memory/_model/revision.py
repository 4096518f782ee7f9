"""A revision as it is stored: the one shape that storage, the indexes and the rules share."""

import json
from typing import Any, NamedTuple

from .atoms import Origin
from .refs import format_ref

ORIGINS: tuple[Origin, ...] = ("source", "extraction", "organization", "derived", "hypothesis")
SOURCE = 0
ACTIVE, RETIRED, SUPERSEDED = 0, 1, 2
PLAIN, REQUIRED, CORRECTS = 0, 1, 2


class StoredLink(NamedTuple):
    role: str
    root: int
    pinned: int | None  # the seq of the observed revision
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
    state: int = ACTIVE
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
    stale_at: int | None = None  # joined from the stale marks

    @property
    def ref(self) -> str:
        return format_ref(self.uid, self.tag)

    @property
    def links(self) -> list[StoredLink]:
        return [StoredLink(*link) for link in json.loads(self.links_json)] if self.links_json else []

    @property
    def cites(self) -> list[StoredCite]:
        return [StoredCite(*cite) for cite in json.loads(self.cites_json)] if self.cites_json else []

    @property
    def extra(self) -> dict[str, Any]:
        """`successor` and `retained` if superseded, `blob` for a blob, `surplus` for a passage that an edit cut off."""
        return json.loads(self.extra_json) if self.extra_json else {}
