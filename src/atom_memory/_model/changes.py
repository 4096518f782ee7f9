"""What callers hand in to be stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Any, TypedDict

from .atoms import AtomLink, Cite, Link, Local
from .inputs import InputToken

Target = str | Link | Local
Links = Mapping[str, Target | Sequence[Target]] | Iterable[tuple[str, Target] | AtomLink]
DEFAULT_RETENTION = timedelta(days=30)


class ContentOptions(TypedDict, total=False):
    """The keywords that `write`, `revise` and `correct` share with `Create` and `Revise`."""

    links: Links | None
    sources: Sequence[str | Cite] | None
    input: InputToken | None
    author: str | None
    author_id: str | None
    time: datetime | None
    thread: str | None
    thread_name: str | None
    metadata: Mapping[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class Content:
    id: str | None = None
    links: Links | None = None
    sources: Sequence[str | Cite] | None = None
    input: InputToken | None = None
    author: str | None = None
    author_id: str | None = None
    time: datetime | None = None
    thread: str | None = None
    thread_name: str | None = None
    metadata: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Create(Content):
    """A new atom. With `corrects`, it accompanies those atoms in every `read` until it is retired."""

    text: str
    _: KW_ONLY
    corrects: Sequence[str] = ()


@dataclass(frozen=True)
class Revise(Content):
    """A new revision. What is left as None is kept; `{}` and `""` clear. Citations never carry over."""

    ref: str
    text: str


@dataclass(frozen=True)
class Retire:
    """Hides an atom from search and read. Erases nothing."""

    ref: str
    _: KW_ONLY
    id: str | None = None
    input: InputToken | None = None


@dataclass(frozen=True)
class Compose:
    """A composition rule: from an atom in a relation's `parent` role to the atoms in its `children` roles."""

    parent: str
    children: str | Sequence[str]
    recursive: bool = False


@dataclass(frozen=True)
class Supersede:
    """Adopts `new` as the one successor of `old`, and retains what `composition` reaches from `old`."""

    old: str
    new: str | Local
    _: KW_ONLY
    composition: Sequence[Compose] = ()
    retain_for: timedelta = DEFAULT_RETENTION
    id: str | None = None
    input: InputToken | None = None


Change = Create | Revise | Retire | Supersede


@dataclass(frozen=True, slots=True)
class Message:
    """A chat message. `thread` and `id` identify it.

    `reply_to`, and each value of `links` under its role, is the id of a message in the same thread. One that is not
    there when this message is added gives no link.

    `deleted` says that it is gone where it came from. That retires it until it is ingested with other text or a newer
    `edited_at`.
    `former_id` is an id that earlier imports knew it by. If that was purged, this stays away too.
    """

    text: str
    id: str | None = None
    author: str | None = None
    author_id: str | None = None
    time: datetime | None = None
    edited_at: datetime | None = None
    thread: str | None = None
    thread_name: str | None = None
    reply_to: str | None = None
    metadata: Mapping[str, Any] | None = None
    links: Mapping[str, str] | None = None
    deleted: bool = False
    former_id: str | None = None
