"""Periods: the units in which the Writer organises messages."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from .checks import check_count
from .errors import InvalidInput

PeriodStep = Literal["extract", "consolidate", "flush", "done"]
STEPS: tuple[PeriodStep, ...] = ("extract", "consolidate", "flush", "done")
EXTRACT, CONSOLIDATE, FLUSH, DONE = range(4)

# What an atom is to a period. An output's role is the step after the one that made it.
Role = Literal["messages", "extracts", "topics"]
ROLES: tuple[Role, ...] = ("messages", "extracts", "topics")
MESSAGE = 0


@dataclass(frozen=True, kw_only=True)
class PeriodBounds:
    """A period ends at whichever of these comes first. A passage of a long message counts as one message."""

    max_messages: int = 200
    max_bytes: int = 24_000
    max_span: timedelta = timedelta(days=30)

    def __post_init__(self) -> None:
        check_count(self.max_messages, "max_messages", 1, 10_000)
        check_count(self.max_bytes, "max_bytes", 1)
        if not isinstance(self.max_span, timedelta) or self.max_span <= timedelta(0):
            raise InvalidInput("max_span must be a positive timedelta.")


@dataclass(frozen=True)
class Period:
    """`step` is the next one to do. `requeues` counts the changes that sent it back, and fences older work."""

    id: int
    step: PeriodStep
    requeues: int = 0
    checkpoint: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Failure:
    policy: str
    period: int
    step: PeriodStep
    messages: int
    reason: str


@dataclass(frozen=True)
class BacklogStatus:
    """`pending` counts messages that no finished period covers. Failed periods are among them."""

    policy: str
    pending: int
    periods_done: int
    failures: list[Failure]
