"""Times calls in a shuffled order, so that a busy moment on the machine affects all alike."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from time import perf_counter

_WARM_UP = 20


def time_interleaved(calls: Mapping[str, Callable[[int], int]], queries: int) -> dict[str, list[float]]:
    """Milliseconds for each call on each query number. A call returns how many results it got."""
    shuffler = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in calls}
    for n in range(-_WARM_UP, queries):
        for name in shuffler.sample(list(calls), len(calls)):
            start = perf_counter()
            found = calls[name](n % queries)
            times[name].append(1000 * (perf_counter() - start))
            if not found:
                raise AssertionError(f"{name} found nothing for query {n % queries}.")
    return {name: samples[_WARM_UP:] for name, samples in times.items()}
