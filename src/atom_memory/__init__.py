"""Long-term memory for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._context.token_count import estimate_tokens
from ._embedding import LocalEmbedder, LocalReranker
from ._followers.writer_queue import BacklogStatus, Failure, Period, PeriodBounds
from ._host.api_keys import IssuedToken, Tokens
from ._host.asynchronous import AsyncBacklog, AsyncDraft, AsyncMemory
from ._host.backups import restore_backup
from ._host.draft import Draft
from ._host.host import MemoryHost, open
from ._host.memory import Backlog, Memory
from ._host.rights import Authority, Grant, LocalAuthority
from ._rules.succession import Compose
from ._values.atoms import Atom, AtomLink, Cite, Link, Local
from ._values.errors import (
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
from ._values.inputs import InputToken, Receipt
from ._values.results import (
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
from ._values.settings import Embedder, Limits, Ranking, Reranker
from ._values.where import Where
from ._write.changes import Create, Retire, Revise, Supersede
from ._write.messages import Message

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
    "AsyncBacklog",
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


# Type checkers must not see this function, or they would accept any name, however mistyped.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The Writer is built on the other names and loads pydantic, so it is imported when first asked for.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.writer"), name)
