"""The Writer's settings."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypedDict

from atom_memory._values.checks import check_count

from .library import InvalidInput, PeriodBounds


class WriterOptions(TypedDict, total=False):
    max_messages: int
    max_bytes: int
    max_span: timedelta
    max_lookups: int
    max_output_tokens: int
    max_calls: int | None
    max_tokens: int | None
    concurrency: int
    retries: int
    backoff: float
    lease: timedelta
    basis: Literal["sources", "current"]


@dataclass(frozen=True, kw_only=True)
class Options(PeriodBounds):
    max_lookups: int = 2
    max_output_tokens: int = 4096
    max_calls: int | None = None
    max_tokens: int | None = None
    concurrency: int = 1
    retries: int = 5
    backoff: float = 1.0
    lease: timedelta = timedelta(minutes=2)
    basis: Literal["sources", "current"] = "sources"

    def __post_init__(self) -> None:
        super().__post_init__()
        lowest = {"max_lookups": 0, "max_output_tokens": 1, "concurrency": 1, "retries": 0}
        lowest |= {name: 0 for name in ("max_calls", "max_tokens") if getattr(self, name) is not None}
        for name, least in lowest.items():
            check_count(getattr(self, name), name, least)
        if not isinstance(self.backoff, int | float) or not self.backoff >= 0:
            raise InvalidInput(f"backoff must be a number of seconds, not {self.backoff!r}.")
        if self.basis not in ("sources", "current"):
            raise InvalidInput(f"The Writer's basis is 'sources' or 'current', not {self.basis!r}.")
