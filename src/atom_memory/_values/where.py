"""`Where`, the filter that selects atoms, and the stricter check that it gets before a purge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from .atoms import ORIGINS
from .checks import check_metadata, check_string
from .errors import InvalidInput

Values = str | Sequence[str] | None


@dataclass(frozen=True)
class Where:
    """Every field that is set must hold. A field with several values matches any of them.

    `since` is inclusive and `until` exclusive. `text` is a case-sensitive substring. `metadata` matches atoms
    that have each of its keys with an equal value.
    """

    author: Values = None
    author_id: Values = None
    thread: Values = None
    message_id: Values = None
    since: datetime | None = None
    until: datetime | None = None
    origin: Values = None
    policy: Values = None
    text: str | None = None
    metadata: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("author", "author_id", "thread", "message_id", "origin", "policy"):
            for value in self.values(name) or ():
                check_string(value, f"Where.{name}")
        for origin in self.values("origin") or ():
            if origin not in ORIGINS:
                raise InvalidInput(f"Where.origin is one of {', '.join(ORIGINS)}, not {origin!r}.")
        for name, bound in (("since", self.since), ("until", self.until)):
            if not isinstance(bound, datetime | None):
                raise InvalidInput(f"Where.{name} must be a datetime, not {type(bound).__name__}.")
        if self.text is not None:
            check_string(self.text, "Where.text")
        if self.metadata is not None:
            check_metadata(self.metadata)

    def values(self, name: str) -> tuple[str, ...] | None:
        value = getattr(self, name)
        if value is None:
            return None
        return tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)

    @property
    def empty(self) -> bool:
        """Whether it sets no condition at all."""
        conditions = [getattr(self, field.name) for field in fields(self) if field.name not in ("text", "metadata")]
        return not self.text and not self.metadata and all(value is None for value in conditions)


def check_purge_filter(where: Where) -> None:
    """A blank value is usually a variable that was never set, and would match all atoms that lack the field."""
    for field in fields(where):
        value = getattr(where, field.name)
        values = ([*value, *value.values()] or [""]) if isinstance(value, Mapping) else where.values(field.name)
        if any(isinstance(one, str) and not one.strip() for one in values or ()):
            raise InvalidInput(
                f"The filter on {field.name} is blank, so nothing was erased. Give it a value, or leave it out."
            )
    if where.empty:
        raise InvalidInput("An empty Where would purge everything. Give it a condition, or call purge_policy.")
