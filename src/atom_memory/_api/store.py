"""What all connections of one host share."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal
from weakref import WeakSet

from .._index.indexes import Indexes
from .._index.space import Space
from .._model.embedder import Reranker
from .._model.errors import AccessDenied
from .._model.inputs import InputToken, Receipt
from .._model.results import Regeneration
from .._model.settings import Limits, Ranking
from .._model.times import Calendar
from .._storage.database import Database

_log = logging.getLogger("atom_memory")
Part = Literal["embedder", "reranker", "generator", "storage"]


@dataclass
class Store:
    db: Database
    indexes: Indexes
    space: Space | None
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
