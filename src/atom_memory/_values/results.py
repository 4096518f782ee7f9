"""What calls return."""

from dataclasses import dataclass, field
from typing import Literal

from .atoms import Atom
from .inputs import Receipt

IndexState = Literal["ready", "pending", "off"]
DerivedState = Literal["ready", "pending", "regenerated", "unused"]
OmissionReason = Literal["budget", "condition"]


@dataclass(frozen=True, slots=True)
class Diagnostics:
    """`index` is about vectors and `derived` about generated atoms. `warnings` says what failed on the way."""

    index: IndexState
    derived: DerivedState = "unused"
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Page:
    items: list[Atom]
    stale: list[str]
    cursor: str | None
    receipt: Receipt
    diagnostics: Diagnostics


@dataclass(frozen=True, slots=True)
class Omitted:
    """A match that `read` left out: it needs `tokens` with all that it requires, or a condition is unavailable.

    Where many matches each require a long chain of atoms, `tokens` is an estimate for the part that was followed.
    """

    ref: str
    reason: OmissionReason
    tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Recall:
    """Context for a model. Entry `[n]` of `text` is `items[n-1]` and `refs[n-1]`."""

    text: str
    items: list[Atom]
    refs: list[str]
    token_count: int
    stale: list[str]
    omitted: list[Omitted]
    receipt: Receipt
    diagnostics: Diagnostics


@dataclass(frozen=True, slots=True)
class Via:
    """One link between a neighbour and the atom `ref`, one step nearer the root. `out` points at the neighbour."""

    role: str
    direction: Literal["in", "out"]
    ref: str


@dataclass(frozen=True, slots=True)
class Neighbor:
    atom: Atom
    via: tuple[Via, ...]
    depth: int


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The bytes `start` up to `end` of `size`. `text` is None for a blob that is not text."""

    start: int
    end: int
    size: int
    data: bytes
    text: str | None


@dataclass(frozen=True, slots=True)
class Inspection:
    """`stale_cause` is the ref of the revision whose commit made the atom stale, unless that was purged."""

    atom: Atom
    neighbors: list[Neighbor]
    cursor: str | None
    receipt: Receipt
    content: Excerpt | None = None
    stale_cause: str | None = None


@dataclass(frozen=True, slots=True)
class WriteOutcome:
    """`changes` maps each change's id, or else its place in the batch as a string, to its atom."""

    changes: dict[str, Atom]
    operation_id: str
    repeated: bool
    indexing: IndexState


@dataclass(frozen=True, slots=True)
class IngestReport:
    """Counts of messages. `reasons` splits `skipped` into `empty`, `retired` and `purged`."""

    added: int = 0
    revised: int = 0
    unchanged: int = 0
    skipped: int = 0
    retired: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    indexing: IndexState = "off"


@dataclass(frozen=True, slots=True)
class IndexReport:
    """`embedded` revisions got a vector in this call, and `pending` still lack one."""

    embedded: int
    pending: int
    state: IndexState


@dataclass(frozen=True, slots=True)
class Status:
    """One policy in figures. `atoms` counts those that are neither retired nor superseded."""

    policy: str
    atoms: int
    revisions: int
    stale: int
    embedder: str | None
    pending_vectors: int
    index: IndexState


@dataclass(frozen=True, slots=True)
class PurgeReport:
    """`erased` has the last ref of each atom that went or, in a dry run, would go.

    `extractions` and `consolidations` are the steps that the Writer will do again, at one model call each.
    """

    erased: list[str]
    dry_run: bool
    extractions: int = 0
    consolidations: int = 0

    @property
    def calls(self) -> int:
        return self.extractions + self.consolidations


@dataclass(frozen=True, slots=True)
class Regeneration:
    """What a generator gets: write text of at most `tokens` from `inputs`, to stand in for the stale `previous`."""

    previous: Atom
    inputs: list[Atom]
    tokens: int


@dataclass(frozen=True, slots=True)
class CheckReport:
    """What is wrong in `storage` needs a backup. What is wrong in `indexes` is mended by rebuilding them."""

    policies: list[str]
    storage: list[str]
    indexes: list[str]

    @property
    def ok(self) -> bool:
        return not self.storage and not self.indexes
