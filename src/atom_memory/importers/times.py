"""The usual spellings of a time. What could mean two things is refused."""

import re
import reprlib
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Literal

from atom_memory import InvalidInput

DateOrder = Literal["dmy", "mdy"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# 1985 to 2128. In so narrow a range the size of a number tells its unit, and 202503010930 is no epoch time.
_EPOCH_SECONDS = (5e8, 5e9)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")

# Not from `calendar`, whose names follow the locale.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?|\([月火水木金土日]\)|[月火水木金土日]曜日")
_DATES = [
    re.compile(rf"{pattern}(?:(?<=日)|(?!\d))(?:t|,? at |,? )?(?P<clock>.*)")
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})年 ?(?P<month>\d\d?)月 ?(?P<day>\d\d?)日",
        r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})",
        rf"{_DAY}[- ]{_MONTH},?[- ](?P<year>\d{{4}})",
        rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})",
    )
]
_CLOCK = re.compile(
    r"(?P<before>午前|午後)? ?(?P<hour>\d\d?)[:時](?P<minute>\d\d?)分?(?::?(?P<second>\d\d)(?P<fraction>[.,]\d+)?秒?)?"
    r" ?(?P<after>[ap]\.?m\.?)? ?(?P<zone>z|utc|gmt|jst)? ?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
)
_ZONES = {"z": "Z", "utc": "Z", "gmt": "Z", "jst": "+09:00", None: ""}


def parse_time(value: object, date_order: DateOrder | None = None) -> datetime:
    """The result is naive when the value names no zone. The host then takes it to be in its own."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    try:
        if _NUMBER.fullmatch(text):
            return _from_number(text)
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return _from_words(" ".join(_WEEKDAY.sub(" ", text.lower()).split()), date_order)
    except ValueError as error:
        raise InvalidInput(
            f"{reprlib.repr(value)} is not a usable time: {error}. Write it as 2025-03-01T09:30:00+09:00."
        ) from None


def _from_number(text: str) -> datetime:
    if compact := _COMPACT.fullmatch(text):
        return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS[0] <= (seconds := float(text) / per_second) < _EPOCH_SECONDS[1]:
            return _EPOCH + timedelta(seconds=seconds)
    raise ValueError("as a count since 1970, it is not between 1985 and 2128 in any unit")


def _from_words(text: str, date_order: DateOrder | None) -> datetime:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if match is None:
        raise ValueError("it does not start with a date that has a day, a month and a four-digit year")
    parts = match.groupdict()
    if "first" in parts:
        day, month = _day_and_month(int(parts["first"]), int(parts["second"]), date_order, text)
    else:
        day, month = int(parts["day"]), _MONTHS.index(parts["name"]) + 1 if "name" in parts else int(parts["month"])
    return datetime.fromisoformat(f"{parts['year']}-{month:02}-{day:02}T{_iso_clock(parts['clock'] or '0:00')}")


def _day_and_month(first: int, second: int, date_order: DateOrder | None, text: str) -> tuple[int, int]:
    if date_order is None and first != second and max(first, second) <= 12:
        raise InvalidInput(
            f"{reprlib.repr(text)} is ambiguous: the day or the month could come first. "
            "Write the year first, or import with the date order dmy or mdy (--date-order)."
        )
    day_first = first > 12 if date_order is None else date_order == "dmy"
    return (first, second) if day_first else (second, first)


def _iso_clock(text: str) -> str:
    clock = _CLOCK.fullmatch(text)
    if clock is None:
        raise ValueError("what follows the date is not a time of day with an offset, UTC or JST")
    hour = int(clock["hour"])
    if (half := clock["before"] or clock["after"]) and hour <= 12:
        hour = hour % 12 + (12 if half.startswith(("午後", "p")) else 0)
    zone = clock["offset"] or _ZONES[clock["zone"]]
    return f"{hour:02}:{int(clock['minute']):02}:{clock['second'] or '00'}{clock['fraction'] or ''}{zone}"
