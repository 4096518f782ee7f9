"""Finds where the log stood at a time, although the clock may have been wrong at some commits."""

import numpy as np

from .arrays import Array, run_starts


def slots_by(committed: Array, time: int, now: int) -> int:
    """How many of these revisions, in the order of the log, had been committed by `time`.

    Each commit says by its own time whether it lies before the cut or after it, and the cut goes where most agree.
    """
    if (committed[1:] >= committed[:-1]).all():
        return int(committed.searchsorted(time, "right"))
    firsts = np.flatnonzero(run_starts(committed))
    stops, times = np.append(firsts[1:], len(committed)), committed[firsts]
    # Two kinds of commit have no say: one from well beyond the present, and one older than both commits before it.
    ahead = max(time - now, 0)
    credible = times <= now + 2 * ahead
    stops, times = stops[credible], times[credible]
    credible = np.ones(len(times), bool)
    credible[2:] = times[2:] >= np.minimum(times[1:-1], times[:-2])
    stops, times = np.append(0, stops[credible]), times[credible]
    agreement = np.append(0, np.where(times <= time, 1, -1).cumsum())
    best = np.flatnonzero(agreement == agreement.max())
    # A tie goes to the last cut, so that a commit that was stamped too late hides none after it. But a question about
    # the future suggests that it is the clock that is behind now, and then the earlier stamps are believed.
    return int(stops[best[0] if ahead else best[-1]])
