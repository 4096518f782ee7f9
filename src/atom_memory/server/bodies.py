"""The bodies of REST requests. The library checks their values."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

import atom_memory as am


class Body(BaseModel):
    # A mistyped filter must not widen a search or a purge.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def keywords(self, *without: str) -> dict[str, Any]:
        """Its fields as the library's arguments."""
        values = {name: getattr(self, name) for name in type(self).model_fields if name not in without}
        return {name: value.where() if isinstance(value, Filter) else value for name, value in values.items()}


class Filter(Body):
    author: str | list[str] | None = None
    author_id: str | list[str] | None = None
    thread: str | list[str] | None = None
    message_id: str | list[str] | None = None
    origin: str | list[str] | None = None
    policy: str | list[str] | None = None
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
    tokens: int = Field(2000, le=10_000_000)
    context: str | list[str] | None = None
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
    refs: list[str]
    version: Literal["observed", "latest"] = "observed"


class LinkTo(Body):
    role: str
    ref: str
    required: bool = False
    at: Literal["logical", "observed"] = "logical"


class Content(Body):
    """`sources` are the refs that the text rests on. For an agent's token, they are its whole lineage."""

    text: str
    links: list[LinkTo] | None = None
    sources: list[str] = []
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
    refs: list[str]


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


class Ingest(Body):
    messages: list[Said]


class Purge(Body):
    """Give `refs` or `where`."""

    refs: list[str] | None = None
    where: Filter | None = None
    dry_run: bool = False


class Use(Body):
    refs: list[str]
    event_id: str
