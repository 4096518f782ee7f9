"""Small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NONE = -1


def grown(array: Array, size: int, fill: int = 0) -> Array:
    """The array with room for `size` rows and a spare, so that indexing it by NONE gives the fill."""
    if size < len(array):
        return array
    larger = np.zeros((size + size // 4 + 8, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger


def spans(starts: Array, counts: Array) -> Array:
    """The ranges `start` to `start + count`, one after another."""
    ends = counts.cumsum()
    places: Array = (starts - ends + counts).repeat(counts)
    places += np.arange(len(places))
    return places


def run_starts(ordered: Array) -> Array:
    """True where a sorted array's value differs from the one before."""
    starts = np.empty(len(ordered), bool)
    starts[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def distinct(values: Array) -> Array:
    """Sorted, without repeats. Several times as fast as `np.unique` on short arrays."""
    ordered = values.copy()
    ordered.sort()
    result: Array = ordered[run_starts(ordered)]
    return result


def highest(scores: Array, count: int) -> Array:
    """The places of the `count` highest scores, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return scores.argpartition(-count)[-count:]
