"""Changes, checked and brought into one shape before any lock is taken."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from .._lineage.composition import Rule, check_plan
from .._model.atoms import AtomLink, Cite, Link, Local
from .._model.changes import Content, Create, Message, Retire, Revise, Supersede
from .._model.checks import (
    check_choice,
    check_count,
    check_label,
    check_list,
    check_metadata,
    check_name,
    check_text,
)
from .._model.errors import InvalidInput
from .._model.inputs import InputToken
from .._model.refs import new_tag, not_found, parse_ref
from .._model.revision import CORRECTS, PLAIN, REQUIRED
from .._model.settings import Limits
from .._model.times import MICROSECOND, Calendar

_LABELS = ("author", "author_id", "thread", "thread_name")


class Target(NamedTuple):
    """A ref or, when `local`, the id of a change in the same batch."""

    name: str
    local: bool = False


class LinkIntent(NamedTuple):
    role: str
    target: Target
    pinned: bool
    kind: int


@dataclass(slots=True)
class Intent:
    """`values` has the columns that it mentions. `uid` and `tag` make the ref, which a draft gives out early."""

    op: Literal["create", "revise", "retire", "supersede"]
    id: str | None
    token: InputToken | None
    ref: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    links: list[LinkIntent] | None = None
    cites: list[Cite] = field(default_factory=list)
    successor: Target | None = None
    plan: list[Rule] = field(default_factory=list)
    retain_for: int = 0
    uid: int | None = None
    tag: int = field(default_factory=new_tag)

    @property
    def corrects(self) -> bool:
        return any(link.kind == CORRECTS for link in self.links or ())

    def refs(self) -> list[str]:
        """The stored revisions that it changes, links to or cites."""
        linked = [link.target.name for link in self.links or () if not link.target.local]
        return [*([self.ref] if self.ref else []), *linked, *(cite.ref for cite in self.cites)]

    def digest(self) -> int:
        """Of the content alone: a fresh token over the same inputs gives the same digest."""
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
        corrected = [Target(_ref(ref)) for ref in check_list(change.corrects, "corrects")]
        links = [*(links or ()), *(LinkIntent("corrects", target, False, CORRECTS) for target in corrected)]
    check_count(len(links or ()) + len(cites), "The number of links and sources", 0, limits.links)
    if isinstance(change, Create):
        return Intent("create", change_id, change.input, "", values, links, cites)
    return Intent("revise", change_id, change.input, _ref(change.ref), values, links, cites)


def check_values(content: Content | Message, limits: Limits, calendar: Calendar) -> dict[str, Any]:
    """The columns for those of author, time, thread and metadata that are given."""
    values: dict[str, Any] = {
        name: check_label(value, name) for name in _LABELS if (value := getattr(content, name)) is not None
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
        return LinkIntent(role, Target(_ref(target)), False, PLAIN)
    named = (
        Target(_ref(target.ref)) if isinstance(target, Link) else Target(check_name(target.change_id, "Local"), True)
    )
    pinned = check_choice(target.at, "A link's `at`", ("logical", "observed")) == "observed"
    return LinkIntent(role, named, pinned, REQUIRED if target.required else PLAIN)


def _cite(source: Any) -> Cite:
    if not isinstance(source, Cite):
        return Cite(_ref(source))
    _ref(source.ref)
    for bound in (source.start, source.end):
        if bound is not None:
            check_count(bound, "A citation's byte offset", 0)
    return source
