"""Array helpers, and the numbering that all arrays of an index share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NONE = -1


def grown(array: Array, size: int, fill: int = 0) -> Array:
    """Returns the array with room for `size` rows and a spare one, so that indexing by NONE (-1) gives `fill`."""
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
    """Returns the values sorted and without repeats. Several times as fast as `np.unique` on short arrays."""
    ordered = values.copy()
    ordered.sort()
    result: Array = ordered[run_starts(ordered)]
    return result


def highest(scores: Array, count: int) -> Array:
    """The places of the `count` highest scores, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return scores.argpartition(-count)[-count:]


class Slots(NamedTuple):
    """An index numbers the revisions that it holds without gaps, so that purged ones take no room in it.

    Such a number is a slot. Slots are in the order of their seqs, and mean nothing outside one loaded index.
    This is a value: `extended` never changes what an earlier one says.
    """

    room: Array
    size: int

    @classmethod
    def empty(cls) -> "Slots":
        return cls(np.zeros(1, np.int32), 0)

    @property
    def seqs(self) -> Array:
        """The seq of each slot."""
        return self.room[: self.size]

    def extended(self, seqs: Array) -> "Slots":
        size = self.size + len(seqs)
        room = grown(self.room, size)
        room[self.size : size] = seqs
        return Slots(room, size)

    def before(self, position: int) -> int:
        """How many slots lie before a position of the log. It is also the slot of that seq, if it has one."""
        if not self.size or position > self.room[self.size - 1]:
            return self.size
        return int(self.seqs.searchsorted(np.int32(position)))

    def of(self, seqs: Array | list[int]) -> Array:
        """Returns the slot of each seq, or NONE for a seq that has none."""
        wanted = np.asarray(seqs, np.int32)
        if not self.size or self.room[self.size - 1] == self.size - 1:
            return np.where(wanted < self.size, wanted, np.int32(NONE))
        slots = self.seqs.searchsorted(wanted).astype(np.int32)
        slots[self.seqs.take(slots, mode="clip") != wanted] = NONE
        return slots
