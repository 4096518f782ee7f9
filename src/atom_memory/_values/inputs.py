"""Receipts and input tokens: the record, held in the process, of what a model was shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

BasisName = Literal["current", "sources", "historical"]


class Basis(IntEnum):
    """What makes an output stale. The numbers are stored."""

    CURRENT = 0
    SOURCES = 1
    HISTORICAL = 2


class Watch(NamedTuple):
    """Records that a model saw the links to an atom, so that adding or withdrawing one makes its output stale.

    An empty `role` stands for all roles.
    """

    root: int
    role: str


class Shown(NamedTuple):
    """The revisions that one call returned from one policy, and the position of the log at that time.

    `past` were shown as history, such as the target of an observed link. Only a purge follows those.
    `drafted` are the refs of a draft's own revisions, which have no seq yet.
    """

    policy_id: int
    position: int
    seqs: tuple[int, ...]
    past: tuple[int, ...] = ()
    watches: tuple[Watch, ...] = ()
    drafted: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Receipt:
    """Says what a search, read or inspection returned. Pass it to `observe`."""

    subject: str = ""
    shown: tuple[Shown, ...] = field(default=(), repr=False)


@dataclass(frozen=True, eq=False)
class InputToken:
    """Says what a model had in view. Only tokens that `observe` returned are accepted, on the same host."""

    subject: str = ""
    payload_digest: str | None = None
    id: int = field(default=0, repr=False)
    policy_ids: frozenset[int] = field(default=frozenset(), repr=False)
    # `inputs` is keyed by seq and basis. Both mappings give the log's position when the model saw the thing.
    inputs: Mapping[tuple[int, Basis], int] = field(default_factory=dict, repr=False)
    watches: Mapping[Watch, int] = field(default_factory=dict, repr=False)
    drafted: frozenset[tuple[str, Basis]] = field(default=frozenset(), repr=False)
