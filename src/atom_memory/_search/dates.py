"""Finds the date ranges that a query names, in English or Japanese.

Weeks start on Monday and seasons are those of the northern hemisphere. "Before May 8" and "since May" name only
that day or month: an open-ended range would match most of a memory and so single out nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple


class DateRange(NamedTuple):
    """Days from `start` up to but excluding `end`. A `yearly` range is given in 2000 and matches in any year."""

    start: date
    end: date
    yearly: bool


class _Mention(NamedTuple):
    start: int
    end: int
    readings: list[DateRange]
    # False for words such as "June" and "2023", which are dates only in the right company.
    certain: bool


_ANY_YEAR = 2000  # A leap year, so that February 29 exists.
_DAY = timedelta(days=1)

_FIRST_MONTHS = ("january", "february", "march", "april", "may", "june")
_MONTH_NAMES = (*_FIRST_MONTHS, "july", "august", "september", "october", "november", "december")
_MONTHS = {spelling: n for n, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])} | {"sept": 9}
_ALWAYS_MONTHS = frozenset(_MONTH_NAMES) - {"march", "april", "may", "june", "august"}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925}
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_NUMBERS = {word: n for n, word in enumerate(_COUNTS, 1)} | {"a": 1, "an": 1, "元": 1, "a couple of": 2}
_KANJI_DIGITS = str.maketrans("〇一二三四五六七八九", "0123456789")
_UNITS = {"日": "day", "週": "week", "週間": "week", "月": "month", "年": "year"}
_SHIFTS = {"last": -1, "this": 0, "next": 1}
# Words that count days, weeks, months or years from today.
_OFFSETS = {
    "day": {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
    | {"this morning": 0, "this afternoon": 0, "this evening": 0, "一昨日": -2, "おととい": -2, "昨日": -1}
    | {"きのう": -1, "昨夜": -1, "昨晩": -1, "今日": 0, "本日": 0, "今朝": 0, "今夜": 0, "明日": 1},
    "week": {"先々週": -2, "先週": -1, "今週": 0, "来週": 1},
    "month": {"先々月": -2, "先月": -1, "今月": 0, "来月": 1},
    "year": {"一昨年": -2, "おととし": -2, "去年": -1, "昨年": -1, "今年": 0, "来年": 1},
}
# Words for a part of a range, keyed by which piece they mean and out of how many.
_PARTS = {
    (0, 3): "early|beginning|start|上旬|初旬|初め|始め|はじめ|初頭",
    (1, 3): "mid|middle|中旬|半ば|中頃",
    (2, 3): "late|end|下旬|末|終わり",
    (0, 2): "first half|前半",
    (1, 2): "second half|後半",
}
_WEEK_PARTS = {"first week": 0, "second week": 1, "third week": 2, "fourth week": 3, "last week": -1, "最終週": -1}
_WEEK_PARTS |= {f"第{n + 1}週": n for n in range(4)}
_PART = "|".join([*_WEEK_PARTS, *_PARTS.values()])

# Every date holds a digit or one of these, so most queries are turned away without running a rule.
_HINT_WORDS = frozenset(
    word.encode() for word in (*_MONTHS, *_SHIFTS, "past", "ago", "yesterday", "today", "tonight", "tomorrow", "0")
)
_HINT_JAPANESE = "[年月週日昨今]|おとと|きのう"
_WORDS_ONLY = bytes(b | 32 if bytes([b]).isalpha() else 48 if bytes([b]).isdigit() else 32 for b in range(256))

_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b\.?"
_YEAR = r"(?:19|20)\d\d"
_NTH = r"(?:st|nd|rd|th)?"
_NO_QUANTITY = (
    r"(?![\w%]|[.:]\d|,\d{3}\b| (?:dollars|euros|yen|usd|words|tokens|characters|bytes|[kmg]b|ms|seconds|minutes"
    r"|hours|days|years|times|steps|lines|rows|people|miles|km|pixels|px)\b)"
)
_OF_YEAR = rf"(?:(?:,? ?|-| of | in )(?P<year>{_YEAR}|(?:last|this|next) year){_NO_QUANTITY})?"
_DAYS = rf"(?P<day>\d\d?){_NTH}(?:(?: ?[-–] ?| to | and | through )(?P<last>\d\d?){_NTH})?"
_UNIT = "(?P<unit>day|week|month|year)"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(word for word in _NUMBERS if word.isascii())})"
# "Her last year" and "the last Friday of May" are not counted from today.
_SHIFT = r"(?<!\bthe )(?<!\bmy )(?<!\bhis )(?<!\bher )(?<!\bour )(?<!\btheir )\b(?P<shift>last|this|next) "
_UNANCHORED = r"\b(?! (?:of|before)\b)"
_JA_DIGIT = r"[\d〇一二三四五六七八九十]"
_JA_NUMBER = rf"(?<!{_JA_DIGIT}){_JA_DIGIT}{{1,3}}"
_JA_YEAR = (
    rf"(?P<year>(?:{'|'.join(_ERAS)})(?:{_JA_NUMBER}|元)年|(?<!{_JA_DIGIT})(?:1\d|20|二〇){_JA_DIGIT}{{2}} ?年"
    rf"(?!間|前(?![半後]))|(?<!過)(?:{'|'.join(_OFFSETS['year'])}))"
)
_JA_DAYS = rf"(?:の? ?(?P<day>{_JA_NUMBER}) ?日(?!間)(?:(?:から|[~〜-])(?P<last>{_JA_NUMBER})日)?)?"

_CUE_BEFORE = r"\b(?:in|during|throughout|since|until|as of|month of|year) $"
_RANGE_LINK = r" ?(?:[-–~〜]|to|through|until|till|から) ?"
_LIST_LINK = r",? (?:and|or) |[と、・]"
# What can follow a date but not the verbs "may" and "march".
_AFTER_A_DATE = r" ?(?:[^\w ]|$)| (?:\d|(?:and|or|to|at|in|on|for|with|about|did|was|were|i|we|what|when|who|the)\b)"


def find_ranges(query: str, today: date) -> list[DateRange]:
    """Return the ranges that an NFKC-normalised query names, in the order named. Impossible dates name nothing."""
    words = query.encode("ascii", "replace").translate(_WORDS_ONLY)
    english = b"0" in words or not _HINT_WORDS.isdisjoint(words.split())
    japanese = not query.isascii() and _regex(_HINT_JAPANESE).search(query) is not None
    if not (english or japanese):
        return []
    text = " ".join(query.split())
    rules = (_JAPANESE_RULES if japanese else ()) + (_ENGLISH_RULES if english else ())
    mentions = _join(text, [_narrowed(text, mention) for mention in _mentions(text, rules, today)])
    periods = (period for mention in mentions if mention.certain for period in mention.readings)
    return list(dict.fromkeys(period for period in periods if period.start < period.end))


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    # Compiled on first use, to keep importing quick. ASCII puts a word boundary between "May" and "の".
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _mentions(text: str, rules: tuple[_Rule, ...], today: date) -> list[_Mention]:
    """Apply the rules in order; the first to match a piece of text keeps it."""
    found = []
    taken = bytearray(len(text))
    for pattern, read in rules:
        for match in _regex(pattern).finditer(text):
            start, end = match.span()
            if any(taken[start:end]):
                continue
            taken[start:end] = b"\1" * (end - start)
            fields = {name: value.lower() for name, value in match.groupdict().items() if value}
            try:
                readings = read(fields, today)
            except (ValueError, OverflowError):
                continue  # No such date. Its text stays taken, so "February 30" is not read as February.
            if readings and not _is_verb(match, fields):
                found.append(_Mention(start, end, readings, _is_certain(match, fields)))
    return sorted(found)


def _is_verb(match: re.Match[str], fields: _Fields) -> bool:
    """Tell "this may help", "version 2 may fail" and "May 3 guests come?" from dates."""
    if fields.get("month") not in ("may", "march") or "year" in fields or _regex(r"\d[a-z]").search(match[0]):
        return False
    opens_question = match.start("month") == 0 and "day" in fields
    return (match["month"].islower() or opens_question) and not _regex(_AFTER_A_DATE).match(match.string, match.end())


def _is_certain(match: re.Match[str], fields: _Fields) -> bool:
    if fields.keys() not in ({"month"}, {"year"}) or not match[0].isascii() or fields.get("month") in _ALWAYS_MONTHS:
        return True
    cued = _regex(_CUE_BEFORE).search(match.string, max(0, match.start() - 12), match.start()) is not None
    return cued and not match.string.startswith(("'s", "’s"), match.end())


def _narrowed(text: str, mention: _Mention) -> _Mention:
    """Apply a neighbouring "end of" or "上旬"."""
    before = _regex(rf"\b(?:the )?({_PART})(?: of | in |[ -])$").search(text, max(0, mention.start - 24), mention.start)
    match = before or _regex(rf"の?({_PART})").match(text, mention.end)
    if match is None:
        return mention
    readings = [_part(period, match[1].lower()) for period in mention.readings]
    return _Mention(min(mention.start, match.start()), max(mention.end, match.end()), readings, True)


def _part(period: DateRange, name: str) -> DateRange:
    start, end, yearly = period
    days = (end - start).days
    if days < 7:
        return period
    if name in _WEEK_PARTS:
        first = days - 7 if _WEEK_PARTS[name] < 0 else min(7 * _WEEK_PARTS[name], days - 7)
        return DateRange(start + first * _DAY, start + (first + 7) * _DAY, yearly)
    piece, pieces = next(part for part, names in _PARTS.items() if name in names.split("|"))
    if days > 31 and start.day == 1:
        months = round(days / 30.4) // pieces
        cuts = [_months(start.year, start.month + n * months).start for n in range(pieces)]
    else:
        cuts = [start + n * ((30 if 28 <= days <= 31 else days) // pieces) * _DAY for n in range(pieces)]
    return DateRange(cuts[piece], [*cuts, end][piece + 1], yearly)


def _join(text: str, mentions: list[_Mention]) -> list[_Mention]:
    """Merge the two ends of a range, and let listed dates share their year and their cue."""
    joined = mentions[:1]
    for right in mentions[1:]:
        left = joined[-1]
        link, lead = text[left.end : right.start].lower(), text[max(0, left.start - 8) : left.start].lower()
        if _regex(_RANGE_LINK).fullmatch(link) or (link == " and " and lead == "between "):
            certain = left.certain or right.certain or lead.endswith(("between ", "from "))
            joined[-1] = _Mention(left.start, right.end, _range(left.readings[0], right.readings[-1]), certain)
        elif _regex(_LIST_LINK).fullmatch(link):
            joined[-1:] = _listed_with(left, right), _listed_with(right, left)
        else:
            joined.append(right)
    return joined


def _listed_with(mention: _Mention, other: _Mention) -> _Mention:
    known = other.readings[0]
    readings = [period if known.yearly else _dated(period, known.start.year) for period in mention.readings]
    return _Mention(mention.start, mention.end, readings, mention.certain or other.certain)


def _range(first: DateRange, last: DateRange) -> list[DateRange]:
    wraps = (first.start.month, first.start.day) > (last.start.month, last.start.day)
    if first.yearly and last.yearly:
        year = _months(_ANY_YEAR, 1, 12)
        spans = [(first.start, year.end), (year.start, last.end)] if wraps else [(first.start, last.end)]
        return [DateRange(start, end, True) for start, end in spans]
    first, last = _dated(first, last.start.year - wraps), _dated(last, first.start.year + wraps)
    return [DateRange(min(first.start, last.start), max(first.end, last.end), False)]


def _dated(period: DateRange, year: int) -> DateRange:
    """Move a yearly range into a year."""
    if not period.yearly or not date.min.year <= year < date.max.year:
        return period
    # Counting from the first of the month turns February 29 into March 1 where it has to.
    start, end = (date(year + day.year - _ANY_YEAR, day.month, 1) + (day.day - 1) * _DAY for day in period[:2])
    return DateRange(start, end, False)


def _days(first: date, count: int = 1) -> DateRange:
    return DateRange(first, first + count * _DAY, False)


def _months(year: int, month: int, count: int = 1) -> DateRange:
    """`month` may lie outside 1 to 12; it then counts into the neighbouring years."""
    start, end = (date(year + index // 12, index % 12 + 1, 1) for index in (month - 1, month - 1 + count))
    return DateRange(start, end, False)


def _from_today(unit: str, offset: int, today: date) -> DateRange:
    """The calendar day, week, month or year that lies `offset` of them from today."""
    if unit == "day":
        return _days(today + offset * _DAY)
    if unit == "week":
        return _days(today + (7 * offset - today.weekday()) * _DAY, 7)
    return _months(today.year, today.month + offset) if unit == "month" else _months(today.year + offset, 1, 12)


def _number(text: str) -> int:
    if text in _NUMBERS:
        return _NUMBERS[text]
    tens, ten, ones = text.translate(_KANJI_DIGITS).partition("十")
    return int(tens or 1) * 10 + int(ones or 0) if ten else int(tens)


def _year(text: str, today: date) -> int:
    offset = _OFFSETS["year"].get(text, _SHIFTS.get(text[:4]))
    if offset is not None:
        return today.year + offset
    number = text.rstrip(" 年")
    return _ERAS[text[:2]] + _number(number[2:]) if text[:2] in _ERAS else _number(number)


def _read_calendar(fields: _Fields, today: date) -> list[DateRange]:
    year = _year(fields["year"], today) if "year" in fields else _ANY_YEAR
    if "season" in fields:
        month = _SEASONS[fields["season"]]
        # The winter of a year may be the one that opens it or the one that closes it.
        return [_months(start, month, 3) for start in ((year - 1, year) if month == 12 else (year,))]
    if "month" not in fields:
        return [_months(year, 4 if "fiscal" in fields else 1, 120 if "decade" in fields else 12)]
    month = _MONTHS.get(fields["month"]) or _number(fields["month"])
    first = date(year + ("fiscal" in fields and month < 4), month, _number(fields.get("day", "1")))
    period = _with_days(_months(first.year, month), fields)
    return [period._replace(yearly="year" not in fields)]


def _with_days(month: DateRange, fields: _Fields) -> DateRange:
    if "day" not in fields:
        return month
    first, last = (month.start.replace(day=_number(fields.get(name, fields["day"]))) for name in ("day", "last"))
    return DateRange(first, max(first, last) + _DAY, False)


def _read_either_order(fields: _Fields, today: date) -> list[DateRange]:
    year = {"year": fields["digits"].rjust(3, "0").rjust(4, "2")} if "digits" in fields else {}
    orders = ((fields["first"], fields["second"]), (fields["second"], fields["first"]))
    possible = [{"month": month, "day": day} for month, day in orders if int(month) <= 12]
    return [period for order in possible for period in _read_calendar(order | year, today)]


def _read_word(fields: _Fields, today: date) -> list[DateRange]:
    unit = next(unit for unit, words in _OFFSETS.items() if fields["word"] in words)
    period = _from_today(unit, _OFFSETS[unit][fields["word"]], today)
    if "weekday" in fields:
        return [_days(period.start + "月火水木金土日".index(fields["weekday"]) * _DAY)]
    return [_days(period.start + 5 * _DAY, 2) if "weekend" in fields else _with_days(period, fields)]


def _read_ago(fields: _Fields, today: date) -> list[DateRange]:
    unit = _UNITS.get(fields["unit"], fields["unit"])
    most, least = (_number(fields["count"]),) * 2 if "count" in fields else (5, 2)  # "a few"
    return [DateRange(_from_today(unit, -most, today).start, _from_today(unit, -least, today).end, False)]


def _read_recent(fields: _Fields, today: date) -> list[DateRange]:
    length = {"day": 1, "week": 7, "month": 31, "year": 366}[_UNITS.get(fields["unit"], fields["unit"])]
    return [DateRange(today - _number(fields.get("count", "1")) * length * _DAY, today + _DAY, False)]


def _read_shifted(fields: _Fields, today: date) -> list[DateRange]:
    """Read "last", "this" or "next" before a unit, a weekday, "weekend", a month or a season."""
    shift = _SHIFTS[fields["shift"]]
    if "unit" in fields:
        return [_from_today(fields["unit"], shift, today)]
    if "weekday" in fields:
        first, count = (5, 2) if fields["weekday"] == "weekend" else (_WEEKDAYS.index(fields["weekday"]), 1)
        around = [_days(_from_today("week", n, today).start + first * _DAY, count) for n in (-1, 0, 1)]
        current = around[1]
    else:
        month, count = (_SEASONS[fields["season"]], 3) if "season" in fields else (_MONTHS[fields["month"]], 1)
        around = [_with_days(_months(today.year + n, month, count), fields) for n in (-2, -1, 0, 1)]
        current = around[1] if today < around[1].end else around[2]
    if shift < 0:
        return [max(period for period in around if period.end <= today)]
    return [min(period for period in around if period.start > today) if shift else current]


_Fields = dict[str, str]
_Rule = tuple[str, Callable[[_Fields, date], list[DateRange]]]

_JA_UNIT = "[ヶヵかカケ箇]?(?P<unit>日|週間?|(?<=[ヶヵかカケ箇])月|年)"
_JA_WEEKDAY = "(?:の?(?P<weekday>[月火水木金土日])曜日?|(?P<weekend>の?週?末))?"
_JAPANESE_RULES: tuple[_Rule, ...] = (
    (rf"(?:{_JA_YEAR}(?P<fiscal>度)?の? ?)?(?P<month>{_JA_NUMBER}) ?月(?!曜|雨){_JA_DAYS}", _read_calendar),
    (rf"{_JA_YEAR}(?:(?P<fiscal>度)|(?P<decade>代)|の?(?P<season>[春夏秋冬]))?", _read_calendar),
    (rf"(?P<word>{'|'.join(_OFFSETS['month'])}){_JA_DAYS}", _read_word),
    (rf"(?P<word>{'|'.join(_OFFSETS['week'])}){_JA_WEEKDAY}", _read_word),
    (rf"(?P<word>{'|'.join(word for word in _OFFSETS['day'] if not word.isascii())})", _read_word),
    # After の the count starts from an event, as in 出発の3日前.
    (rf"(?<!の)(?:(?P<count>{_JA_NUMBER})|数){_JA_UNIT}(?:ほど|くらい|ぐらい)?前(?![半後])", _read_ago),
    (rf"(?:ここ|過去|直近|この)(?P<count>{_JA_NUMBER}){_JA_UNIT}", _read_recent),
)
_SEASON = f"(?P<season>{'|'.join(name for name in _SEASONS if name.isascii())})"
_ENGLISH_RULES: tuple[_Rule, ...] = (
    (rf"(?<![\w.])(?P<year>{_YEAR})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(?!\.?\d)", _read_calendar),
    (rf"(?<![\w./])(?P<first>\d\d?)([-/.])(?P<second>\d\d?)\2(?P<digits>{_YEAR}|(?<=/)\d\d)\b", _read_either_order),
    (r"(?<=\bon )(?P<first>\d\d?)/(?P<second>\d\d?)\b(?! of|/)", _read_either_order),
    (r"\b(?P<month>\d\d?)/(?P<day>\d\d?) ?\([月火水木金土日]\)", _read_calendar),
    (rf"(?<![\w./-])(?P<year>{_YEAR})(?:/|-(?=\d\d))(?P<month>\d\d?)(?![\w/-])", _read_calendar),
    (rf"{_SHIFT}{_MONTH}(?: {_DAYS}{_NO_QUANTITY})?(?!,? \d)", _read_shifted),
    (rf"\b{_MONTH}(?: the |[ -]){_DAYS}{_NO_QUANTITY}{_OF_YEAR}", _read_calendar),
    (rf"(?<![\w.:]){_DAYS}(?: of |[ -])?{_MONTH}{_OF_YEAR}", _read_calendar),
    (rf"\b{_MONTH}{_OF_YEAR}", _read_calendar),
    (rf"\b{_SEASON}(?:,| of)? (?P<year>{_YEAR}|(?:last|this) year)\b", _read_calendar),
    (rf"\b(?P<word>{'|'.join(word for word in _OFFSETS['day'] if word.isascii())})\b", _read_word),
    (rf"{_SHIFT}(?:{_UNIT}|(?P<weekday>{'|'.join(_WEEKDAYS)}|weekend)|{_SEASON}){_UNANCHORED}", _read_shifted),
    (rf"\b(?:{_COUNT}|a few|several) {_UNIT}s? ago\b", _read_ago),
    (rf"\b(?:past|the last|last(?= \d)) (?:{_COUNT} )?{_UNIT}s?{_UNANCHORED}", _read_recent),
    (rf"(?<![\w.,:$#])(?P<year>{_YEAR}){_NO_QUANTITY}", _read_calendar),
)
