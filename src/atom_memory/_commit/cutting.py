"""Cuts pending messages into periods."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from .._model.periods import PeriodBounds
from .._model.times import MICROSECOND


class Waiting(NamedTuple):
    time: int
    root: int
    thread: int
    size: int


def cut_periods(waiting: list[Waiting], bounds: PeriodBounds) -> Iterator[list[Waiting]]:
    """Within each span of time, threads follow one another, so quiet ones share a period."""
    for window in _windows(sorted(waiting), bounds.max_span // MICROSECOND):
        threads = [list(of) for _, of in groupby(sorted(window, key=lambda m: (m.thread, m.root)), lambda m: m.thread)]
        period: list[Waiting] = []
        size = 0
        for message in (message for thread in sorted(threads) for message in thread):
            if period and (len(period) == bounds.max_messages or size + message.size > bounds.max_bytes):
                yield period
                period, size = [], 0
            period.append(message)
            size += message.size
        yield period


def _windows(by_time: list[Waiting], span: int) -> Iterator[list[Waiting]]:
    start = 0
    for place, message in enumerate(by_time):
        if message.time - by_time[start].time >= span:
            yield by_time[start:place]
            start = place
    if by_time:
        yield by_time[start:]
