"""Times are stored as microseconds since 1970, beside the UTC offset that they were given in."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from .errors import InvalidInput

SECOND = 1_000_000
DAY = 86_400 * SECOND
MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def local_now() -> datetime:
    return datetime.now(UTC).astimezone()


def check_zone(zone: str | tzinfo | None) -> tzinfo | None:
    if zone is None or isinstance(zone, tzinfo):
        return zone
    try:
        return ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InvalidInput(f"{zone!r} is not a time zone. Use a name such as 'Asia/Tokyo' or 'UTC'.") from None


@cache
def _fixed_zone(offset: int) -> timezone:
    return timezone(timedelta(seconds=offset))


@dataclass(frozen=True, slots=True)
class Calendar:
    """The host's time zone and clock."""

    zone: tzinfo | None
    clock: Callable[[], datetime]

    def now(self) -> tuple[int, int]:
        return self.encode(self.clock(), "The clock's time")

    def encode(self, moment: object, what: str) -> tuple[int, int]:
        """Return microseconds, and the offset in seconds. A naive time is in the host's zone, or else the machine's."""
        if not isinstance(moment, datetime):
            raise InvalidInput(f"{what} must be a datetime, not {type(moment).__name__}.")
        if not 1 < moment.year < 9999:
            raise InvalidInput(f"{what} is in the year {moment.year}. Use a year from 2 to 9998.")
        while (offset := moment.utcoffset()) is None:
            moment = moment.astimezone() if self.zone is None else moment.replace(tzinfo=self.zone)
        return (moment - _EPOCH) // MICROSECOND, offset.days * 86_400 + offset.seconds

    def decode(self, micros: int, offset: int) -> datetime:
        return (_EPOCH + micros * MICROSECOND).astimezone(self.zone or _fixed_zone(offset))
