"""The bodies of REST requests. The library checks their values."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

import atom_memory as am
from atom_memory._values.checks import check_metadata

from .sizes import READ_TOKENS

T = TypeVar("T")
# Pydantic would otherwise keep an error of about a kilobyte for each invalid item.
Items = Annotated[list[T], Field(fail_fast=True)]

_MESSAGES = 25_000
_STORED_CHARACTERS = 64 << 20
# A long message is cut into passages of up to 800 characters, which are seldom less than half full.
_CHARACTERS_IN_A_PASSAGE = 400
# Vectors for more than this are left to the background, so that the request returns soon.
_MESSAGES_EMBEDDED_AT_ONCE, _CHARACTERS_EMBEDDED_AT_ONCE = 32, 16_000


class Body(BaseModel):
    # A mistyped filter must not widen a search or a purge.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_surplus_keys(cls, given: object) -> object:
        """Pydantic keeps an error for each unknown key. One more key than there are fields is enough to be refused."""
        if isinstance(given, dict) and len(given) > len(known := cls.model_fields):
            unknown = next(key for key in given if key not in known)
            return {key: given[key] for key in (*known, unknown) if key in given}
        return given

    def keywords(self, *without: str) -> dict[str, Any]:
        """Its fields as the library's arguments."""
        values = {name: getattr(self, name) for name in type(self).model_fields if name not in without}
        return {name: value.where() if isinstance(value, Filter) else value for name, value in values.items()}


class Filter(Body):
    author: str | Items[str] | None = None
    author_id: str | Items[str] | None = None
    thread: str | Items[str] | None = None
    message_id: str | Items[str] | None = None
    origin: str | Items[str] | None = None
    policy: str | Items[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    text: str | None = None
    metadata: dict[str, Any] | None = None

    def where(self) -> am.Where:
        return am.Where(**self.keywords())


class Question(Body):
    query: str
    depth: int = 2
    where: Filter | None = None
    exclude: Filter | None = None
    as_of: datetime | None = None
    asker: str = "user"
    min_similarity: float | None = None


class Read(Question):
    tokens: int = Field(2000, le=READ_TOKENS)
    context: str | Items[str] | None = None
    pinned: Filter | None = None


class Search(Question):
    limit: int = 10
    cursor: str | None = None


class Listing(Body):
    where: Filter | None = None
    state: Literal["active", "stale", "retired", "superseded"] = "active"
    newest_first: bool = False
    limit: int = 100
    cursor: str | None = None


class Get(Body):
    refs: Items[str]
    version: Literal["observed", "latest"] = "observed"


class LinkTo(Body):
    role: str
    ref: str
    required: bool = False
    at: Literal["logical", "observed"] = "logical"


class Content(Body):
    """`sources` are the refs that the text rests on. For an agent's token, they are its whole lineage."""

    text: str
    links: Items[LinkTo] | None = None
    sources: Items[str] = []
    author: str | None = None
    author_id: str | None = None
    time: datetime | None = None
    thread: str | None = None
    thread_name: str | None = None
    metadata: dict[str, Any] | None = None
    idempotency_key: str | None = None

    def content(self) -> dict[str, Any]:
        links = None if self.links is None else [am.AtomLink(**link.keywords()) for link in self.links]
        return self.keywords("sources") | {"links": links}


class Correction(Content):
    refs: Items[str]


class Said(Body):
    text: str
    id: str | None = None
    author: str | None = None
    author_id: str | None = None
    time: datetime | None = None
    edited_at: datetime | None = None
    thread: str | None = None
    thread_name: str | None = None
    reply_to: str | None = None
    metadata: dict[str, Any] | None = None
    deleted: bool = False

    def stored_characters(self) -> int:
        """Each passage of a long message gets its own copy of the other fields."""
        copies = len(self.text) // _CHARACTERS_IN_A_PASSAGE
        return len(self.text) + (copies and copies * self._shared_characters())

    def _shared_characters(self) -> int:
        names = (self.id, self.author, self.author_id, self.thread, self.thread_name)
        return sum(len(name or "") for name in names) + len(check_metadata(self.metadata or {}) or "")


class Ingest(Body):
    messages: Items[Said]

    @model_validator(mode="before")
    @classmethod
    def _not_too_many(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(said := given.get("messages"), list) and len(said) > _MESSAGES:
            raise am.LimitExceeded(f"A request may have {_MESSAGES:,} messages. Split them over several requests.")
        return given

    def arguments(self) -> dict[str, Any]:
        if sum(said.stored_characters() for said in self.messages) > _STORED_CHARACTERS:
            raise am.LimitExceeded(
                "Each passage of a long message repeats its names and metadata, and these would take more than "
                f"{_STORED_CHARACTERS >> 20} MiB. Give long messages less metadata, or send fewer at a time."
            )
        embed = (
            len(self.messages) <= _MESSAGES_EMBEDDED_AT_ONCE
            and sum(len(said.text) + len(said.author or "") for said in self.messages) <= _CHARACTERS_EMBEDDED_AT_ONCE
        )
        return {"messages": [am.Message(**said.keywords()) for said in self.messages], "embed": embed}


class Purge(Body):
    """Give `refs` or `where`."""

    refs: Items[str] | None = None
    where: Filter | None = None
    dry_run: bool = False


class Use(Body):
    refs: Items[str]
    event_id: str
