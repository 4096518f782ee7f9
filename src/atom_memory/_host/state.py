"""What all connections of one host share."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal
from weakref import WeakSet

from .._db.database import Database
from .._index.embedder import CheckedEmbedder
from .._index.loader import Indexes
from .._values.checks import Calendar
from .._values.errors import AccessDenied
from .._values.inputs import InputToken, Receipt
from .._values.results import Regeneration
from .._values.settings import Limits, Ranking, Reranker

_log = logging.getLogger("atom_memory")
Part = Literal["embedder", "reranker", "generator", "storage"]


@dataclass
class HostState:
    db: Database
    indexes: Indexes
    space: CheckedEmbedder | None
    reranker: Reranker | None
    tokenizer: Callable[[str], int]
    generator: Callable[[Regeneration], str] | None
    calendar: Calendar
    ranking: Ranking
    limits: Limits
    manifest_limit: int | None
    issued: WeakSet[Receipt | InputToken] = field(default_factory=WeakSet)
    # By policy id and seq, the texts that the embedder rejects, and when each is worth another try.
    rejected: dict[tuple[int, int], float] = field(default_factory=dict)
    # The policies that get their vectors when the model has arrived.
    awaiting_model: set[str] = field(default_factory=set)
    catching_up: threading.Thread | None = None
    outages: dict[Part, set[type]] = field(default_factory=dict)

    def check_issued(self, value: object, kind: type[Receipt] | type[InputToken], subject: str) -> None:
        if not isinstance(value, kind) or value not in self.issued or value.subject != subject:
            raise AccessDenied(
                f"This is no {kind.__name__} that this host gave to {subject!r}. Read and observe again on this host."
            )

    def warn(self, failure: Exception | str, part: Part) -> str:
        """For a failure that the call survives. Each kind is logged once, until that part has `recovered`."""
        logged = self.outages.setdefault(part, set())
        if type(failure) not in logged:
            logged.add(type(failure))
            _log.warning("%s", failure)
        return str(failure)

    def recovered(self, part: Part) -> None:
        self.outages.pop(part, None)
