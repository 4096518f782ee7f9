"""Who spoke next to whom. Adjacency follows the order of arrival in a thread, and needs no links."""

import numpy as np

from .._model.times import SECOND
from .arrays import NONE, Array, grown, run_starts

_STRETCH_GAP = 3 * 3600 * SECOND


class Conversation:
    """Arrays by root. A stretch is a run of messages without a long gap, and is named by its first one."""

    def __init__(self) -> None:
        self.before: Array = np.full(1, NONE, np.int32)
        self.after: Array = np.full(1, NONE, np.int32)
        self.stretch: Array = np.full(1, NONE, np.int32)
        self._time: Array = np.zeros(1, np.int64)
        self._last_in_thread: Array = np.full(1, NONE, np.int32)

    def append(self, size: int, roots: Array, threads: Array, times: Array) -> None:
        self.before = grown(self.before, size, NONE)
        self.after = grown(self.after, size, NONE)
        self.stretch = grown(self.stretch, size, NONE)
        self._time = grown(self._time, size)
        if not len(roots):
            return
        self._last_in_thread = grown(self._last_in_thread, int(threads.max()) + 1, NONE)
        self._time[roots] = times

        order = threads.argsort(kind="stable")
        roots, threads = roots[order], threads[order]
        first = run_starts(threads)
        last = np.roll(first, -1)
        before = np.where(first, self._last_in_thread[threads], np.roll(roots, 1))
        self._last_in_thread[threads[last]] = roots[last]
        self.before[roots] = before
        self.after[before] = roots
        self.after[NONE] = NONE

        opens = (before == NONE) | (np.abs(self._time[roots] - self._time[before]) >= _STRETCH_GAP)
        known = np.where(opens, roots, self.stretch[before])
        latest_known = np.maximum.accumulate(np.where(opens | first, np.arange(len(roots)), 0))
        self.stretch[roots] = known[latest_known]

    def remove(self, root: int) -> bool:
        """False when that has moved the border of a stretch, so that this has to be built again."""
        before, after = int(self.before[root]), int(self.after[root])
        self.after[before], self.before[after] = after, before
        self.before[[root, NONE]] = self.after[[root, NONE]] = self.stretch[root] = NONE
        if after == NONE:
            self._last_in_thread[self._last_in_thread == root] = before
        if NONE in (before, after):
            return True
        apart = abs(self._time[after] - self._time[before]) >= _STRETCH_GAP
        return bool(apart == (self.stretch[after] != self.stretch[before]))

    def around(self, roots: Array, reach: int) -> Array:
        """By distance, direction and root: the messages 1 to `reach` places before and after each, or NONE."""
        near = np.empty((reach, 2, len(roots)), np.intp)
        before = after = roots
        for step in near:
            step[0], step[1] = self.before.take(before), self.after.take(after)
            before, after = step
        return near
