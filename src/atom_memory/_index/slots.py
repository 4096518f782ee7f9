"""An index numbers the revisions that it holds without gaps, so that purged ones take no room in it.

Such a number is a slot. Slots are in the order of their seqs, and mean nothing outside one loaded index.
"""

from typing import NamedTuple

import numpy as np

from .arrays import NONE, Array, grown


class Slots(NamedTuple):
    """A value: `extended` never changes what an earlier one says."""

    room: Array
    size: int

    @classmethod
    def empty(cls) -> "Slots":
        return cls(np.zeros(1, np.int32), 0)

    @property
    def seqs(self) -> Array:
        """By slot."""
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
        """NONE for a seq that has no slot."""
        wanted = np.asarray(seqs, np.int32)
        if not self.size or self.room[self.size - 1] == self.size - 1:
            return np.where(wanted < self.size, wanted, np.int32(NONE))
        slots = self.seqs.searchsorted(wanted).astype(np.int32)
        slots[self.seqs.take(slots, mode="clip") != wanted] = NONE
        return slots
