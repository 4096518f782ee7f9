"""Times as people and programs spell them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, Literal

from dateutil import parser

from atom_memory import InvalidInput

DateOrder = Literal["dmy", "mdy"]

_NUMBER = re.compile(r"\d+(\.\d+)?")
_COMPACT = re.compile(r"\d{8}|20\d{10}(\d\d)?")  # such as 202405011330
_YEAR_FIRST = re.compile(r"(\d{4})/(\d\d?)/(\d\d?)(?: (\d\d?):(\d\d)(?::(\d\d))?)?")
_DAY_AND_MONTH = re.compile(r"(?:[A-Za-z]+,? )?(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?!\d)")
_JAPANESE = [
    (re.compile(r"(\d+)年 ?(\d+)月 ?(\d+)日"), r"\1-\2-\3 "),
    (re.compile(r"\([月火水木金土日]\)|[月火水木金土日]曜日?"), " "),
    (re.compile(r"(\d+)時(?:(\d+)分)?(?:(\d+)秒)?"), lambda m: f"{m[1]}:{m[2] or 0:0>2}:{m[3] or 0:0>2}"),
    (re.compile(r"午前 ?([\d:]+)"), r"\1 AM"),
    (re.compile(r"午後 ?([\d:]+)"), r"\1 PM"),
    # dateutil would read GMT+9 the POSIX way, as nine hours behind.
    (re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)"), ""),
]
# Only those that mean one thing: CST, BST and IST do not.
_ZONES = {
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
    "JST": 9,
    "KST": 9,
    "CET": 1,
    "CEST": 2,
    "EST": -5,
    "EDT": -4,
    "PST": -8,
    "PDT": -7,
}
_EARLIEST_EPOCH = 100_000_000  # 1973


def order_shown_by(first: int, second: int) -> DateOrder | None:
    return "dmy" if first > 12 >= second else "mdy" if second > 12 >= first else None


def only_order(shown: Iterable[DateOrder | None], example: str) -> DateOrder:
    """The order of day and month, if all dates of the file that show one agree."""
    orders = {order for order in shown if order}
    if len(orders) != 1:
        raise _ambiguous(example)
    return orders.pop()


def _ambiguous(example: str) -> InvalidInput:
    return InvalidInput(
        f"{example!r} is ambiguous: the day or the month could come first. Write the whole year first, or import with "
        "--date-order dmy or mdy."
    )


def _check_range(moment: datetime) -> None:
    """In the first and last year, converting to another zone could overflow."""
    if not 1 < moment.year < 9999:
        raise InvalidInput(f"The time {moment.date()} is out of range. Leave it empty if it is unknown.")


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """Converts an app's UTC time to the user's zone, by default the machine's, so that it falls on the right day."""
    _check_range(moment)
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def from_epoch(number: float | str, zone: tzinfo | None) -> datetime:
    """Seconds, or thousandths of them and so on, told apart by size."""
    number = str(number)
    seconds = Decimal(number if _NUMBER.fullmatch(number) and len(number) < 40 else 0)
    for _ in range(3):
        if seconds >= 1000 * _EARLIEST_EPOCH:
            seconds /= 1000
    if not _EARLIEST_EPOCH <= seconds < 1000 * _EARLIEST_EPOCH:
        raise InvalidInput(f"The time {number[:40]!r} is no count of seconds since 1970. Write it as 2024-05-01 13:30.")
    return in_zone(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(seconds * 1_000_000)), zone)


class Times:
    """`all_values` gives every time of the file again. It is asked only to settle the order of day and month."""

    def __init__(self, zone: tzinfo | None, order: DateOrder | None, all_values: Callable[[], Iterable[Any]]) -> None:
        self._zone, self._order, self._all_values = zone, order, all_values
        # The last time that was parsed, in a form that depends on neither its spelling nor the chosen zone.
        self.stamp = ""

    def parse(self, value: Any) -> datetime | None:
        text = "" if value is None else unicodedata.normalize("NFKC", str(value)).strip()
        if not text:
            return None
        if _NUMBER.fullmatch(text) and not _COMPACT.fullmatch(text):
            moment = from_epoch(text, self._zone)
        else:
            moment = self._spelled(text)
        _check_range(moment)
        self.stamp = (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)

    def _spelled(self, text: str) -> datetime:
        with suppress(ValueError):
            # Japanese spreadsheets write 2025/3/1 9:30. dateutil reads that too, but slowly.
            if match := _YEAR_FIRST.fullmatch(text):
                year, month, day, hour, minute, second = map(int, match.groups("0"))
                return datetime(year, month, day, hour, minute, second)
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if text.isdecimal() and text[8:] else text)
        unreadable = InvalidInput(f"The time {text[:60]!r} is not a whole date. Write it as 2024-05-01 13:30.")
        if len(text) > 100:
            raise unreadable
        day_first = False
        if match := _DAY_AND_MONTH.match(text):
            first, second = int(match[1]), int(match[2])
            shown = order_shown_by(first, second)
            # 25/03/01 may as well start with its year.
            if len(match[3]) == 2 and self._order is None:
                raise _ambiguous(text)
            if shown and self._order and shown != self._order:
                raise InvalidInput(f"The time {text!r} does not fit the date order {self._order}.")
            day_first = first != second and (shown or self._settled_order(text)) == "dmy"
        for pattern, replacement in _JAPANESE:
            text = pattern.sub(replacement, text)  # type: ignore[call-overload]
        try:
            # dateutil fills a missing year, month or day from `default`. With two defaults, the results then differ.
            one, other = (
                parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone_named)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
            # An offset of more than a day fails only when it is used.
            one.utcoffset()
        except (ValueError, ArithmeticError):
            raise unreadable from None
        if one != other:
            raise unreadable
        return one

    def _settled_order(self, example: str) -> DateOrder:
        if self._order is None:
            matches = (_DAY_AND_MONTH.match(unicodedata.normalize("NFKC", str(v)).strip()) for v in self._all_values())
            self._order = only_order((order_shown_by(int(m[1]), int(m[2])) for m in matches if m), example)
        return self._order


def parse_time(text: str) -> datetime:
    """One time as a person types it. It is naive unless it has an offset."""
    if (moment := Times(None, None, tuple).parse(text)) is None:
        raise InvalidInput("The time is blank. Write it as 2024-05-01 13:30.")
    return moment


def _zone_named(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONES:
        raise InvalidInput(f"The time zone {name!r} is unknown or ambiguous. Write an offset, such as +09:00.")
    return _ZONES[name] * 3600
