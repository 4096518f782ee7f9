"""What an atom's author and time say about it."""

from collections.abc import Sequence
from datetime import date, datetime, time

import numpy as np

from .._index.arrays import Array
from .._index.policy import PolicyIndex
from .._index.postings import look_up
from .._index.segment import UNDATED
from .._model.times import DAY, SECOND, Calendar
from .periods import Period

# People tell of an event for some days after it.
_AFTERWARDS = 7 * DAY
_YEAR = 365.2425 * DAY
_EPOCH = date(1970, 1, 1)


def by_authors(columns: dict[str, Array], slots: Array | slice, authors: set[int]) -> Array:
    wanted = np.zeros(max(authors, default=0) + 2, bool)
    wanted[list(authors)] = True
    return wanted.take(columns["author"][slots], mode="clip")


def about(index: PolicyIndex, slots: Array, name_terms: Array) -> Array:
    """A note or a generated fact has no author, and is the named person's when it has that name."""
    authorless: Array = index.columns["author"][slots] == 0
    if authorless.any():
        mentions = np.zeros(index.slots.size, bool)
        mentions[look_up(index.runs, name_terms)[0]] = True
        authorless &= mentions[slots]
    return authorless


def in_periods(columns: dict[str, Array], slots: Array | slice, periods: Sequence[Period], calendar: Calendar) -> Array:
    """By the host's time zone or, without one, by each atom's own offset."""
    offsets = columns["utc_offset"][slots]
    dated = offsets != UNDATED
    times = columns["time"][slots]
    if calendar.zone is None:
        times = times + np.where(dated, offsets, 0).astype(np.int64) * SECOND
    inside = np.zeros(len(times), bool)
    for period in periods:
        for start, end in _occurrences(period, times[dated]) if period.yearly else [period[:2]]:
            inside |= (times >= _midnight(start, calendar)) & (times < _midnight(end, calendar) + _AFTERWARDS)
    inside &= dated
    return inside


def _occurrences(period: Period, times: Array) -> list[tuple[date, date]]:
    if not len(times):
        return []
    first, last = (_EPOCH.year + int(moment // _YEAR) for moment in (times.min(), times.max()))
    years = range(max(first - 1, last - 50, 2), min(last + 2, 9997))
    return [(_in_year(period.start, year), _in_year(period.end, year + period.end.year - 2000)) for year in years]


def _in_year(day: date, year: int) -> date:
    # Counted from the first of the month, so that 29 February exists in every year.
    return date(year, day.month, 1) + (day - day.replace(day=1))


def _midnight(day: date, calendar: Calendar) -> int:
    offset = datetime.combine(day, time(), calendar.zone).utcoffset()
    return (day - _EPOCH).days * DAY - (int(offset.total_seconds()) * SECOND if offset else 0)
