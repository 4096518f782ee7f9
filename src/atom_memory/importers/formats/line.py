"""LINE: the text file that the app saves of one chat."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from atom_memory import InvalidInput, Message

from ..files import File
from ..recognising import Candidate, Format
from ..state import ImportState
from ..times import DateOrder, only_order

_TITLE = re.compile(r"(?:\[LINE\] ?)?(?:Chat history (?:with|in) (.+)|(.+?)と?のトーク(?:履歴)?)|\[LINE\] ?(.+)")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = r"(?:[月火水木金土日](?:曜日)?|(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?)"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[/.](\d\d?)[/.](\d\d?)(?: ?[(（]{_WEEKDAY}[)）]|,? {_WEEKDAY})")
_YEAR_LAST = re.compile(rf"({_WEEKDAY}), (\d\d?)/(\d\d?)/(\d{{4}})")
_SAID = re.compile(r"(午前|午後|[AP]M)? ?([01]?\d|2[0-4]):([0-5]\d)\s?([AP]M)?\t(?:([^\t]*)\t)?(.*)", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\[(?:スタンプ|写真|動画|ファイル|ボイスメッセージ|連絡先|アルバム|プレゼント"
    r"|Sticker|Photo|Video|File|Voice message|Contact|Albums?|Gift)\]|☎ .*"
)
_LONGEST_QUOTE = 1000  # lines


def _recognises(candidate: Candidate) -> bool:
    lines = [line.rstrip() for line in candidate.head.split("\n", 12)[:12]]
    dated = any(_YEAR_FIRST.fullmatch(line) or _YEAR_LAST.fullmatch(line) for line in lines)
    return lines[0].startswith("[LINE]") or (dated and any(map(_SAID.fullmatch, lines)))


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    """The thread is named after the chat and not the file, so that a later export of it adds only what is new."""
    file = candidate.file
    lines = file.whole().split("\n")
    title = _TITLE.fullmatch(lines[0].strip())
    name = next(filter(None, title.groups())) if title else ""
    occurrences: Counter[str] = Counter()
    for number, moment, author, text in _entries(lines, file, state):
        state.place = f"{file.label}, line {number}"
        # An id numbers one author's messages within a minute. Skipped ones count too, as later exports have them.
        occurrences[position := f"{moment:%Y-%m-%dT%H:%M} {author}"] += 1
        if not author:
            state.skip("system message")
        elif _PLACEHOLDER.fullmatch(text.strip()):
            state.skip("sticker, photo or call")
        else:
            yield Message(
                text,
                id=f"{position} #{occurrences[position]}",
                author=author,
                time=moment.replace(tzinfo=state.zone),
                thread=f"line:{name}" if name else str(file.path),
                thread_name=name or file.path.name,
            )


def _entries(lines: list[str], file: File, state: ImportState) -> Iterator[tuple[int, datetime, str, str]]:
    order, day, past_midnight, at = state.date_order, None, False, 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if days := _readings(line):
            if len(set(days.values())) > 1 and order is None:
                try:
                    order = only_order((next(iter(d)) for d in map(_readings, lines) if len(d) == 1), line)
                except InvalidInput as error:
                    raise InvalidInput(f"{file.label}, line {at}: {error}") from None
            day, past_midnight = days.get(order) or next(iter(days.values())), False
        elif day is not None and (said := _SAID.fullmatch(line)):
            hour, half = int(said[2]), (said[1] or said[4] or "").upper()
            hour = hour % 12 + 12 * (half in ("午後", "PM")) if half else hour
            # Some phones write the first hour of a day as 24. After other messages, it is the next day's.
            moment = datetime.combine(day, time(hour % 24, int(said[3]))) + timedelta(hour == 24 and past_midnight)
            past_midnight = past_midnight or hour != 24
            text, stop = _body(lines, at, said[6])
            yield at, moment, (said[5] or "").strip(), text
            at = stop


def _readings(line: str) -> dict[DateOrder | None, date]:
    """What a date line can mean. The weekday rules out the wrong order of day and month."""
    found: dict[DateOrder | None, date] = {}
    if match := _YEAR_FIRST.fullmatch(line.strip()):
        with suppress(ValueError):
            found[None] = date(*map(int, match.groups()))
    elif match := _YEAR_LAST.fullmatch(line.strip()):
        first, second, year = map(int, match.groups()[1:])
        orders: dict[DateOrder, tuple[int, int]] = {"mdy": (first, second), "dmy": (second, first)}
        for order, (month, day) in orders.items():
            with suppress(ValueError):
                if _WEEKDAYS[date(year, month, day).weekday()] == match[1][:3].lower():
                    found[order] = date(year, month, day)
    return found


def _body(lines: list[str], at: int, first: str) -> tuple[str, int]:
    """The whole text of a message whose further lines would start at `at`, and where they stop."""
    if first.startswith('"') and first.count('"') % 2:
        # Within quotes, even a line that looks like a message or a date is text.
        for stop in range(at, min(at + _LONGEST_QUOTE, len(lines))):
            if lines[stop].count('"') % 2:
                if lines[stop].rstrip().endswith('"'):
                    return "\n".join([first, *lines[at : stop + 1]]).rstrip()[1:-1].replace('""', '"'), stop + 1
                break
    stop = at
    while stop < len(lines) and not _SAID.fullmatch(lines[stop]) and not _readings(lines[stop]):
        stop += 1
    text = "\n".join([first, *lines[at:stop]]).rstrip()
    return text[1:-1] if "\n" in text and text[0] == text[-1] == '"' else text, stop


FORMAT = Format("LINE", _recognises, _read, suffixes=(".txt",))
