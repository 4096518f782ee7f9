"""The changes that callers hand in, and their checks, which run before any lock is taken."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from hashlib import blake2b, sha256
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from .._rules.succession import Compose, Rule, check_plan
from .._values.atoms import (
    LABELS,
    AtomLink,
    Cite,
    Link,
    LinkKind,
    Local,
    new_tag,
    not_found,
    parse_ref,
)
from .._values.checks import (
    MICROSECOND,
    Calendar,
    check_choice,
    check_count,
    check_label,
    check_list,
    check_metadata,
    check_name,
    check_text,
    to_json,
)
from .._values.errors import InvalidInput
from .._values.inputs import InputToken
from .._values.passages import PASSAGE_CHARACTERS
from .._values.settings import Limits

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


class LinkTarget(NamedTuple):
    """A ref or, when `local`, the id of a change in the same batch."""

    name: str
    local: bool = False


class LinkIntent(NamedTuple):
    role: str
    target: LinkTarget
    pinned: bool
    kind: int


@dataclass(slots=True)
class Intent:
    """A checked change. `values` has the columns that it sets. A draft uses `uid` and `tag` to give a ref early."""

    op: Literal["create", "revise", "retire", "supersede"]
    id: str | None
    token: InputToken | None
    ref: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    links: list[LinkIntent] | None = None
    cites: list[Cite] = field(default_factory=list)
    successor: LinkTarget | None = None
    plan: list[Rule] = field(default_factory=list)
    retain_for: int = 0
    uid: int | None = None
    tag: int = field(default_factory=new_tag)

    @property
    def corrects(self) -> bool:
        return any(link.kind == LinkKind.CORRECTS for link in self.links or ())

    def refs(self) -> list[str]:
        """The stored revisions that it changes, links to or cites."""
        linked = [link.target.name for link in self.links or () if not link.target.local]
        return [*([self.ref] if self.ref else []), *linked, *(cite.ref for cite in self.cites)]

    def digest(self) -> int:
        """A digest that tells a repeated write from another. A fresh token over the same inputs does not change it."""
        values = {**self.values, "metadata": json.loads(self.values.get("metadata") or "null")}
        cites = [(cite.ref, cite.start, cite.end) for cite in self.cites]
        inputs = self.token and (sorted(self.token.inputs), sorted(self.token.watches), sorted(self.token.drafted))
        content = [self.op, self.id, self.ref, values, self.links, cites, self.successor, self.plan, self.retain_for]
        return digest_of(json.dumps([*content, "metadata" in self.values, inputs], sort_keys=True))


def digest_of(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def check_change(change: object, limits: Limits, calendar: Calendar) -> Intent:
    if not isinstance(change, Create | Revise | Retire | Supersede):
        raise InvalidInput(f"A change is a Create, Revise, Retire or Supersede, not {type(change).__name__}.")
    change_id = None if change.id is None else check_name(change.id, "A change's id")
    if isinstance(change, Retire):
        return Intent("retire", change_id, change.input, _ref(change.ref))
    if isinstance(change, Supersede):
        if not isinstance(change.retain_for, timedelta) or change.retain_for < timedelta(0):
            raise InvalidInput("retain_for must be a timedelta of at least zero.")
        return Intent(
            "supersede",
            change_id,
            change.input,
            _ref(change.old),
            successor=_link("successor", change.new).target,
            plan=check_plan(change.composition),
            retain_for=change.retain_for // MICROSECOND,
        )

    values = {"text": check_text(change.text, "The text", limits.text_bytes), **check_values(change, limits, calendar)}
    links = None if change.links is None else _links(change.links, limits.links)
    cites = [_cite(source) for source in check_list(change.sources, "sources", (str, Cite), limits.links)]
    if isinstance(change, Create) and change.corrects:
        corrected = [LinkTarget(_ref(ref)) for ref in check_list(change.corrects, "corrects")]
        links = [*(links or ()), *(LinkIntent("corrects", target, False, LinkKind.CORRECTS) for target in corrected)]
    check_count(len(links or ()) + len(cites), "The number of links and sources", 0, limits.links)
    if isinstance(change, Create):
        return Intent("create", change_id, change.input, "", values, links, cites)
    return Intent("revise", change_id, change.input, _ref(change.ref), values, links, cites)


class Dated(Protocol):
    """A change or a message. Both also have an attribute for each of the `LABELS`."""

    @property
    def time(self) -> datetime | None: ...
    @property
    def metadata(self) -> Mapping[str, Any] | None: ...


def check_values(content: Dated, limits: Limits, calendar: Calendar) -> dict[str, Any]:
    """Checks the labels, time and metadata, and returns a column's value for each that is given."""
    values: dict[str, Any] = {
        name: check_label(value, name) for name in LABELS if (value := getattr(content, name)) is not None
    }
    if content.time is not None:
        values["time"], values["utc_offset"] = calendar.encode(content.time, "time")
    if content.metadata is not None:
        values["metadata"] = check_metadata(content.metadata, limits.metadata_bytes)
    return values


def _ref(ref: Any) -> str:
    parse_ref(ref)
    return str(ref)


def _links(links: Any, limit: int) -> list[LinkIntent]:
    pairs: Iterable[Any] = links.items() if isinstance(links, Mapping) else check_list(links, "links", (), limit)
    checked: list[LinkIntent] = []
    for pair in pairs:
        if isinstance(pair, AtomLink):
            if pair.ref is None:
                raise not_found()
            pair = (pair.role, Link(pair.ref, pair.required, pair.at))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidInput("links is a mapping from role to targets, or a list of (role, target) pairs.")
        role = check_name(pair[0], "A link's role")
        targets = pair[1] if isinstance(pair[1], list | tuple) else [pair[1]]
        check_count(len(checked) + len(targets), "The number of links", 0, limit)
        checked += [_link(role, target) for target in targets]
    return checked


def _link(role: str, target: Any) -> LinkIntent:
    if not isinstance(target, Link | Local):
        return LinkIntent(role, LinkTarget(_ref(target)), False, LinkKind.PLAIN)
    named = (
        LinkTarget(_ref(target.ref))
        if isinstance(target, Link)
        else LinkTarget(check_name(target.change_id, "Local"), True)
    )
    pinned = check_choice(target.at, "A link's `at`", ("logical", "observed")) == "observed"
    return LinkIntent(role, named, pinned, LinkKind.REQUIRED if target.required else LinkKind.PLAIN)


def _cite(source: Any) -> Cite:
    if not isinstance(source, Cite):
        return Cite(_ref(source))
    _ref(source.ref)
    for bound in (source.start, source.end):
        if bound is not None:
            check_count(bound, "A citation's byte offset", 0)
    return source


def describe_blob(data: object, media_type: str, limits: Limits) -> tuple[str, str]:
    """The atom's default text, and its `extra_json`."""
    if not isinstance(data, bytes):
        raise InvalidInput(f"A blob is bytes, not {type(data).__name__}. Encode text as UTF-8.")
    check_count(len(data), "The blob's size in bytes", 1, limits.blob_bytes)
    essence = check_name(media_type, "media_type").partition(";")[0].strip().lower()
    is_text = essence.startswith("text/") or essence.endswith(("/json", "+json", "/xml", "+xml", "/jsonl", "/yaml"))
    try:
        start = data.decode()[:PASSAGE_CHARACTERS].replace("\0", " ") if is_text else ""
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"This {essence} blob is not UTF-8 at byte {error.start}. Convert it, or store it as "
            "application/octet-stream."
        ) from None
    text = start if start.strip() else f"{essence}, {len(data)} bytes"
    return text, to_json({"blob": [media_type, len(data), is_text, sha256(data).hexdigest()]})
