"""The word index: for each term, the revisions that have it and how often."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, run_starts, spans

_MERGE_RATIO = 8


class Postings(NamedTuple):
    """Immutable. The postings of `terms[i]` lie from `bounds[i]` to `bounds[i + 1]`, in order of seq."""

    terms: Array
    bounds: Array
    seqs: Array
    counts: Array

    @classmethod
    def build(cls, terms: Array, seqs: Array) -> "Postings":
        """From single occurrences, of which those of one term come in order of seq."""
        order = terms.argsort(kind="stable")
        terms, seqs = terms[order], seqs[order]
        firsts = np.flatnonzero(run_starts(terms) | run_starts(seqs))
        counts = np.diff(firsts, append=len(seqs)).clip(max=255).astype(np.uint8)
        return cls._grouped(terms[firsts], seqs[firsts], counts)

    @classmethod
    def _grouped(cls, terms: Array, seqs: Array, counts: Array) -> "Postings":
        firsts = np.flatnonzero(run_starts(terms))
        return cls(terms[firsts], np.append(firsts, len(terms)).astype(np.int32), seqs, counts)

    @classmethod
    def merge(cls, parts: Sequence["Postings"]) -> "Postings":
        """The parts cover successive seqs."""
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
        seqs, counts, done = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum(), np.uint8), 0
        for part in parts:
            own = slice(done, done := done + len(part.terms))
            places = spans(starts[own], sizes[own])
            seqs[places], counts[places] = part.seqs, part.counts
        return cls(terms[firsts], np.append(starts[firsts], len(seqs)), seqs, counts)

    def without(self, seqs: Array) -> "Postings":
        """A term that only these revisions had goes too."""
        kept = ~np.isin(self.seqs, seqs)
        return self._grouped(self.terms.repeat(np.diff(self.bounds))[kept], self.seqs[kept], self.counts[kept])


def extend_runs(runs: Sequence[Postings], parts: Sequence[Postings]) -> list[Postings]:
    """Keep each run several times the size of the next, so that a query visits few and a write copies little."""
    kept, joining = list(runs), list(parts)
    size = sum(len(part.seqs) for part in joining)
    while kept and len(kept[-1].seqs) <= _MERGE_RATIO * size:
        joining.insert(0, kept.pop())
        size += len(joining[0].seqs)
    return [*kept, Postings.merge(joining)] if size else kept


def look_up(runs: Sequence[Postings], terms: Array) -> tuple[Array, Array, Array]:
    """The seqs and counts of all postings of these terms, term by term, and how many each term has."""
    seqs: list[list[Array]] = [[] for _ in terms]
    counts: list[list[Array]] = [[] for _ in terms]
    sizes = [0] * len(terms)
    for run in runs:
        starts = run.bounds[run.terms.searchsorted(terms)].tolist()
        stops = run.bounds[run.terms.searchsorted(terms, "right")].tolist()
        for term, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            if start < stop:
                seqs[term].append(run.seqs[start:stop])
                counts[term].append(run.counts[start:stop])
                sizes[term] += stop - start
    return _joined(seqs, np.intp), _joined(counts, np.uint8), np.array(sizes, np.intp)


def _joined(pieces: list[list[Array]], dtype: type) -> Array:
    flat = [piece for of_term in pieces for piece in of_term]
    return np.concatenate(flat, dtype=dtype) if flat else np.empty(0, dtype)
