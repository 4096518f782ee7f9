"""What all connections of one host share."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from weakref import WeakSet

from .._index.indexes import Indexes
from .._index.space import Space
from .._model.errors import AccessDenied
from .._model.inputs import InputToken, Receipt, Shown
from .._model.settings import Limits, Ranking
from .._model.times import Calendar
from .._storage.database import Database

_log = logging.getLogger("atom_memory")


@dataclass
class Store:
    db: Database
    indexes: Indexes
    space: Space | None
    tokenizer: Callable[[str], int]
    calendar: Calendar
    ranking: Ranking
    limits: Limits
    manifest_limit: int | None
    issued: WeakSet[Receipt | InputToken] = field(default_factory=WeakSet)
    _last_warning: str = ""

    def receipt(self, subject: str, shown: Sequence[Shown]) -> Receipt:
        receipt = Receipt(subject, tuple(shown))
        self.issued.add(receipt)
        return receipt

    def check_issued(self, value: object, kind: type[Receipt] | type[InputToken], subject: str) -> None:
        if not isinstance(value, kind) or value not in self.issued or value.subject != subject:
            raise AccessDenied(
                f"This is no {kind.__name__} that this host gave to {subject!r}. Read and observe again on this host."
            )

    def warn(self, error: Exception) -> str:
        """For a failure that the call survives. While it lasts, it is logged once."""
        message = str(error)
        if message != self._last_warning:
            self._last_warning = message
            _log.warning("%s", message)
        return message
