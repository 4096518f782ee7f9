"""Long-term memory for LLM agents."""

from ._api.draft import Draft
from ._api.host import MemoryHost, open
from ._api.memory import Memory
from ._embedding import LocalEmbedder
from ._model.atoms import Atom, AtomLink, Cite, Link, Local
from ._model.changes import Compose, Create, Message, Retire, Revise, Supersede
from ._model.embedder import Embedder
from ._model.errors import (
    AccessDenied,
    AtomMemoryError,
    CursorExpired,
    EmbedderError,
    ErasurePending,
    HistoryExpired,
    HistoryIncomplete,
    IdempotencyConflict,
    InvalidInput,
    LimitExceeded,
    NotFound,
    RevisionConflict,
    StorageError,
    SuccessorConflict,
)
from ._model.inputs import InputToken, Receipt
from ._model.results import (
    Diagnostics,
    Excerpt,
    IndexReport,
    IngestReport,
    Inspection,
    Neighbor,
    Omitted,
    Page,
    PurgeReport,
    Recall,
    Regeneration,
    Status,
    Via,
    WriteOutcome,
)
from ._model.rights import Authority, Grant, LocalAuthority
from ._model.settings import Limits, Ranking
from ._model.where import Where
from ._recall.tokens import estimate_tokens

__all__ = [
    "AccessDenied",
    "Atom",
    "AtomLink",
    "AtomMemoryError",
    "Authority",
    "Cite",
    "Compose",
    "Create",
    "CursorExpired",
    "Diagnostics",
    "Draft",
    "Embedder",
    "EmbedderError",
    "ErasurePending",
    "Excerpt",
    "Grant",
    "HistoryExpired",
    "HistoryIncomplete",
    "IdempotencyConflict",
    "IndexReport",
    "IngestReport",
    "InputToken",
    "Inspection",
    "InvalidInput",
    "LimitExceeded",
    "Limits",
    "Link",
    "Local",
    "LocalAuthority",
    "LocalEmbedder",
    "Memory",
    "MemoryHost",
    "Message",
    "Neighbor",
    "NotFound",
    "Omitted",
    "Page",
    "PurgeReport",
    "Ranking",
    "Recall",
    "Receipt",
    "Regeneration",
    "Retire",
    "Revise",
    "RevisionConflict",
    "Status",
    "StorageError",
    "SuccessorConflict",
    "Supersede",
    "Via",
    "Where",
    "WriteOutcome",
    "estimate_tokens",
    "open",
]
