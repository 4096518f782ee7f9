"""Checks of plain values from callers: texts, names, counts, metadata and times."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from itertools import islice
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from .errors import InvalidInput, LimitExceeded

T = TypeVar("T")
NAME_BYTES = 2000
METADATA_DEPTH = 32

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode

SECOND = 1_000_000
DAY = 86_400 * SECOND
TIMES = range(-718_799 * DAY, 2_932_533 * DAY + 1)  # the years 2 to 9998
MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def json_list(values: Iterable[int] | Iterable[str]) -> str:
    return to_json(list(values))


def check_string(value: object, what: str, limit: int | None = None) -> str:
    """Accept any string that every database can hold, of at most `limit` UTF-8 bytes."""
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be a string, not {type(value).__name__}.")
    if "\0" in value:
        raise InvalidInput(f"{what} contains a NUL character. Remove it.")
    try:
        size = len(value) if value.isascii() else len(value.encode())
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{what} has a lone surrogate at character {error.start}. It was cut or decoded wrongly; repair it."
        ) from None
    if limit is not None and size > limit:
        raise LimitExceeded(f"{what} has {size:,} bytes, and the limit is {limit:,}. Shorten or split it.")
    return value


def check_text(value: object, what: str, limit: int | None) -> str:
    text = check_string(value, what, limit)
    if not text or text.isspace():
        raise InvalidInput(f"{what} is blank. Give it some text.")
    return text


def check_name(value: object, what: str) -> str:
    return check_text(value, what, NAME_BYTES)


def check_label(value: object, what: str) -> str:
    """An optional name. None and the empty string both mean that there is none."""
    return "" if value is None else check_string(value, what, NAME_BYTES)


def is_address(name: str) -> bool:
    """Whether it looks like a database URL, even a mistyped one, whose password must reach no file name or error."""
    return re.search(r"://|^postgres(ql)?:|\b(password|dbname)=", name) is not None


def check_count(value: object, what: str, lowest: int, highest: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < lowest:
        raise InvalidInput(f"{what} must be a whole number of at least {lowest}, not {value!r}.")
    if highest is not None and value > highest:
        raise LimitExceeded(f"{what} is {value:,}, and the limit is {highest:,}. Use less at a time.")
    return value


def check_choice(value: T, what: str, choices: Iterable[object]) -> T:
    if value not in tuple(choices):
        raise InvalidInput(f"{what} is one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_optional(value: object, what: str, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise InvalidInput(f"{what} must be a {kind.__name__}, not {type(value).__name__}.")


def check_list(values: object, what: str, single: type | tuple[type, ...] = str, limit: int | None = None) -> list[Any]:
    """Take one value or several, so that a lone string is never split into characters."""
    if values is None:
        return []
    if isinstance(values, single):
        return [values]
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
        raise InvalidInput(f"{what} must be a list, not {type(values).__name__}.")
    taken = list(islice(values, None if limit is None else limit + 1))
    if limit is not None and len(taken) > limit:
        raise LimitExceeded(f"There are more {what} than the limit of {limit:,}. Use fewer at a time.")
    return taken


def check_metadata(metadata: object, limit: int | None = None) -> str | None:
    """Return it as JSON, or None when it is empty."""
    if not isinstance(metadata, Mapping):
        raise InvalidInput(f"metadata must be a mapping, not {type(metadata).__name__}.")
    if not metadata:
        return None
    try:
        return check_string(to_json(_plain(metadata, 1)), "metadata", limit)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"metadata must hold JSON values only: {error}.") from None


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if depth > METADATA_DEPTH:
        raise LimitExceeded(f"metadata is nested more than {METADATA_DEPTH} levels deep. Flatten it.")
    if isinstance(value, Mapping):
        return {check_string(key, "A metadata key"): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return value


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
