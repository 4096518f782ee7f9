"""Long-term memory for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._api.asynchronous import AsyncDraft, AsyncMemory
from ._api.backlog import Backlog
from ._api.backups import restore_backup
from ._api.draft import Draft
from ._api.host import MemoryHost, open
from ._api.memory import Memory
from ._api.tokens import IssuedToken, Tokens
from ._embedding import LocalEmbedder, LocalReranker
from ._model.atoms import Atom, AtomLink, Cite, Link, Local
from ._model.changes import Compose, Create, Message, Retire, Revise, Supersede
from ._model.embedder import Embedder, Reranker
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
    LeaseLost,
    LimitExceeded,
    NotFound,
    ReplayPurged,
    RevisionConflict,
    StorageError,
    SuccessorConflict,
)
from ._model.inputs import InputToken, Receipt
from ._model.periods import BacklogStatus, Failure, Period, PeriodBounds
from ._model.results import (
    CheckReport,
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

if TYPE_CHECKING:
    from .writer import (
        Estimate,
        ModelError,
        ModelReply,
        ModelRequest,
        ModelUnavailable,
        RequestRejected,
        Writer,
        WriterReport,
    )

__all__ = [
    "AccessDenied",
    "AsyncDraft",
    "AsyncMemory",
    "Atom",
    "AtomLink",
    "AtomMemoryError",
    "Authority",
    "Backlog",
    "BacklogStatus",
    "CheckReport",
    "Cite",
    "Compose",
    "Create",
    "CursorExpired",
    "Diagnostics",
    "Draft",
    "Embedder",
    "EmbedderError",
    "ErasurePending",
    "Estimate",
    "Excerpt",
    "Failure",
    "Grant",
    "HistoryExpired",
    "HistoryIncomplete",
    "IdempotencyConflict",
    "IndexReport",
    "IngestReport",
    "InputToken",
    "Inspection",
    "InvalidInput",
    "IssuedToken",
    "LeaseLost",
    "LimitExceeded",
    "Limits",
    "Link",
    "Local",
    "LocalAuthority",
    "LocalEmbedder",
    "LocalReranker",
    "Memory",
    "MemoryHost",
    "Message",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "ModelUnavailable",
    "Neighbor",
    "NotFound",
    "Omitted",
    "Page",
    "Period",
    "PeriodBounds",
    "PurgeReport",
    "Ranking",
    "Recall",
    "Receipt",
    "Regeneration",
    "ReplayPurged",
    "RequestRejected",
    "Reranker",
    "Retire",
    "Revise",
    "RevisionConflict",
    "Status",
    "StorageError",
    "SuccessorConflict",
    "Supersede",
    "Tokens",
    "Via",
    "Where",
    "WriteOutcome",
    "Writer",
    "WriterReport",
    "estimate_tokens",
    "open",
    "restore_backup",
]


def __getattr__(name: str) -> object:
    # The Writer is built on the other names and loads pydantic, so it is imported when first asked for.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.writer"), name)
