"""The error tree.

AtomMemoryError
├── InvalidInput
│   └── LimitExceeded
├── NotFound
│   └── ReplayPurged
├── AccessDenied
├── RevisionConflict
├── IdempotencyConflict
├── SuccessorConflict
├── CursorExpired
├── HistoryIncomplete
├── HistoryExpired
├── ErasurePending
├── LeaseLost
├── EmbedderError
└── StorageError
"""

from typing import ClassVar


class AtomMemoryError(Exception):
    """The root of the tree. The message names the cause and what to do next; `code` is stable."""

    code: ClassVar[str] = "ERROR"


class InvalidInput(AtomMemoryError):
    """An argument or a file cannot be used as it is."""

    code = "INVALID_INPUT"


class LimitExceeded(InvalidInput):
    """The input is past a stated limit."""

    code = "LIMIT_EXCEEDED"


class NotFound(AtomMemoryError):
    """A ref is invented, purged or outside the caller's policies. Which of these is never told."""

    code = "NOT_FOUND"


class ReplayPurged(NotFound):
    """What was first written under an idempotency key has been purged."""


class AccessDenied(AtomMemoryError):
    """The grant, the actor or the input token does not allow the call."""

    code = "ACCESS_DENIED"


class RevisionConflict(AtomMemoryError):
    """Something that the change rests on has changed since it was read."""

    code = "REVISION_CONFLICT"


class IdempotencyConflict(AtomMemoryError):
    """An idempotency key was used before with other content."""

    code = "IDEMPOTENCY_CONFLICT"


class SuccessorConflict(AtomMemoryError):
    """A succession would branch, merge or form a cycle."""

    code = "SUCCESSOR_CONFLICT"


class CursorExpired(AtomMemoryError):
    """A cursor is damaged or belongs to another query."""

    code = "CURSOR_EXPIRED"


class HistoryIncomplete(AtomMemoryError):
    """The composition of a superseded atom cannot be retained, or never was."""

    code = "HISTORY_INCOMPLETE"


class HistoryExpired(AtomMemoryError):
    """The retention period of a superseded atom's composition is over."""

    code = "HISTORY_EXPIRED"


class ErasurePending(AtomMemoryError):
    """A purge is committed, but a long reader keeps its bytes in the write-ahead log for now."""

    code = "ERASURE_PENDING"


class LeaseLost(AtomMemoryError):
    """Another worker has taken over a period of the Writer's queue."""

    code = "LEASE_LOST"


class EmbedderError(AtomMemoryError):
    """The embedder could not be loaded or gave no usable vectors. Stored text is unaffected."""

    code = "EMBEDDER_ERROR"


class StorageError(AtomMemoryError):
    """The database cannot be opened, read or written."""

    code = "STORAGE_ERROR"
