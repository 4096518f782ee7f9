"""What all connections of one host share."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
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
    _last_warning: str = ""

    def check_issued(self, value: object, kind: type[Receipt] | type[InputToken], subject: str) -> None:
        if not isinstance(value, kind) or value not in self.issued or value.subject != subject:
            raise AccessDenied(
                f"This is no {kind.__name__} that this host gave to {subject!r}. Read and observe again on this host."
            )

    def warn(self, message: str) -> str:
        """For a failure that the call survives. While it lasts, it is logged once."""
        if message != self._last_warning:
            self._last_warning = message
            _log.warning("%s", message)
        return message
