"""The word index: for each term, the revisions that have it and how often."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, run_starts, spans

_MERGE_RATIO = 8


class Postings(NamedTuple):
    """Immutable. The postings of `terms[i]` lie from `bounds[i]` to `bounds[i + 1]`, in order of slot."""

    terms: Array
    bounds: Array
    slots: Array
    counts: Array

    @classmethod
    def build(cls, terms: Array, slots: Array) -> "Postings":
        """From single occurrences, of which those of one term come in order of slot."""
        order = terms.argsort(kind="stable")
        terms, slots = terms[order], slots[order]
        firsts = np.flatnonzero(run_starts(terms) | run_starts(slots))
        counts = np.diff(firsts, append=len(slots)).clip(max=255).astype(np.uint8)
        return cls._grouped(terms[firsts], slots[firsts], counts)

    @classmethod
    def _grouped(cls, terms: Array, slots: Array, counts: Array) -> "Postings":
        firsts = np.flatnonzero(run_starts(terms))
        return cls(terms[firsts], np.append(firsts, len(terms)).astype(np.int32), slots, counts)

    @classmethod
    def merge(cls, parts: Sequence["Postings"]) -> "Postings":
        """The parts cover successive slots."""
        if len(parts) == 1:
            return parts[0]
        terms = np.concatenate([part.terms for part in parts])
        sizes = np.concatenate([np.diff(part.bounds) for part in parts])
        order = terms.argsort(kind="stable")
        ends = sizes[order].cumsum()
        starts = np.empty(len(order), np.intp)
        starts[order] = ends - sizes[order]
        firsts = order[run_starts(terms[order])]
        # Part by part, since places for all postings at once would take more memory than the result.
        slots, counts, done = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum(), np.uint8), 0
        for part in parts:
            own = slice(done, done := done + len(part.terms))
            places = spans(starts[own], sizes[own])
            slots[places], counts[places] = part.slots, part.counts
        return cls(terms[firsts], np.append(starts[firsts], len(slots)), slots, counts)

    def without(self, slots: Array) -> "Postings":
        """`slots` ascend, and later ones move up. A term that only these revisions had goes too."""
        kept = ~np.isin(self.slots, slots)
        moved = (self.slots[kept] - slots.searchsorted(self.slots[kept])).astype(np.int32)
        return self._grouped(self.terms.repeat(np.diff(self.bounds))[kept], moved, self.counts[kept])


def extend_runs(runs: Sequence[Postings], parts: Sequence[Postings]) -> list[Postings]:
    """Keep each run several times the size of the next, so that a query visits few and a write copies little."""
    kept, joining = list(runs), list(parts)
    size = sum(len(part.slots) for part in joining)
    while kept and len(kept[-1].slots) <= _MERGE_RATIO * size:
        joining.insert(0, kept.pop())
        size += len(joining[0].slots)
    return [*kept, Postings.merge(joining)] if size else kept


def look_up(runs: Sequence[Postings], terms: Array) -> tuple[Array, Array, Array]:
    """The slots and counts of all postings of these terms, term by term, and how many each term has."""
    slots: list[list[Array]] = [[] for _ in terms]
    counts: list[list[Array]] = [[] for _ in terms]
    sizes = [0] * len(terms)
    for run in runs:
        starts = run.bounds[run.terms.searchsorted(terms)].tolist()
        stops = run.bounds[run.terms.searchsorted(terms, "right")].tolist()
        for term, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            if start < stop:
                slots[term].append(run.slots[start:stop])
                counts[term].append(run.counts[start:stop])
                sizes[term] += stop - start
    return _joined(slots, np.intp), _joined(counts, np.uint8), np.array(sizes, np.intp)


def _joined(pieces: list[list[Array]], dtype: type) -> Array:
    flat = [piece for of_term in pieces for piece in of_term]
    return np.concatenate(flat, dtype=dtype) if flat else np.empty(0, dtype)
