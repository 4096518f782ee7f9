"""BM25 over the live revisions of the policies that are being read, and no others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._index.arrays import Array, distinct, highest
from .._index.postings import look_up
from .query import Probe
from .scope import Scope

_K1 = 1.2
_B = 0.75


class WordScores(NamedTuple):
    by_seq: Array
    touched: Array  # each scored seq, once for each of its terms
    terms: int

    def best(self, count: int, allowed: Array) -> Array:
        """Best first."""
        touched = self.touched[allowed[self.touched]]
        seqs = distinct(touched[highest(self.by_seq[touched], count * self.terms)])
        ordered: Array = seqs[(-self.by_seq[seqs]).argsort(kind="stable")[:count]]
        return ordered


def score_words(scopes: Sequence[Scope], probe: Probe) -> list[WordScores]:
    found = [_live_postings(scope, probe.terms) for scope in scopes]
    population = sum(scope.frame.count for scope in scopes)
    mean_length = max(sum(scope.frame.total_length for scope in scopes) / max(population, 1), 1.0)
    frequency = np.sum([sizes for _, _, sizes in found], axis=0)
    rarity = np.log1p((population - frequency + 0.5) / (frequency + 0.5))
    weights = (rarity * probe.term_weights * (_K1 + 1)).astype(np.float32)

    scores = []
    for scope, (seqs, counts, sizes) in zip(scopes, found, strict=True):
        damping = scope.index.columns["length"][seqs] * (_K1 * _B / mean_length) + _K1 * (1 - _B)
        by_seq = np.zeros(len(scope.allowed), np.float32)
        np.add.at(by_seq, seqs, weights.repeat(sizes) * counts / (counts + damping))
        scores.append(WordScores(by_seq, seqs, max(int(np.count_nonzero(sizes)), 1)))
    return scores


def _live_postings(scope: Scope, terms: Array) -> tuple[Array, Array, Array]:
    seqs, counts, sizes = look_up(scope.index.runs, terms)
    if scope.frame.count == scope.index.position:
        return seqs, counts, sizes
    live = np.flatnonzero(scope.frame.live.take(seqs, mode="clip"))
    return seqs[live], counts[live], np.diff(live.searchsorted(sizes.cumsum()), prepend=0)
