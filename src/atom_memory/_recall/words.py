"""BM25 over the live revisions of the policies that are being read, and no others."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._index.arrays import Array, distinct, highest
from .._index.postings import look_up
from .query import Probe
from .scope import Scope

_K1 = 0.7
_B = 0.75
_MOST_LENT = 32
_SHORT = 120  # bytes


class WordScores(NamedTuple):
    by_slot: Array  # right only where the scope allows
    touched: Array  # each scored slot, once for each of its terms
    terms: int
    gains: Array | None = None  # of each of `touched`
    ends: Array | None = None  # of each term's part of `touched`

    def best(self, count: int, allowed: Array) -> Array:
        """Best first."""
        if len(self.touched) > len(allowed) // 8:
            slots = np.flatnonzero((self.by_slot[: len(allowed)] > 0) & allowed)
            slots = np.sort(slots[highest(self.by_slot.take(slots), count)])
        else:
            touched = self.touched[allowed.take(self.touched, mode="clip")]
            slots = distinct(touched[highest(self.by_slot.take(touched), count * self.terms)])
        ordered: Array = slots[(-self.by_slot[slots]).argsort(kind="stable")[:count]]
        return ordered


def score_words(scopes: Sequence[Scope], probe: Probe) -> list[WordScores]:
    found = [look_up(scope.index.runs, probe.terms) for scope in scopes]
    population = sum(scope.frame.count for scope in scopes)
    mean_length = max(sum(scope.frame.total_length for scope in scopes) / max(population, 1), 1.0)
    frequency = sum(_live_sizes(scope, slots, sizes) for scope, (slots, _, sizes) in zip(scopes, found, strict=True))
    rarity = np.log1p((population - frequency + 0.5) / (frequency + 0.5))
    weights = (rarity * probe.term_weights * (_K1 + 1)).astype(np.float32)

    scores = []
    for scope, (slots, counts, sizes) in zip(scopes, found, strict=True):
        if scope.count < scope.index.slots.size // 2:
            wanted = np.flatnonzero(scope.allowed.take(slots, mode="clip"))
            ends = wanted.searchsorted(sizes.cumsum())
            slots, counts, sizes = slots.take(wanted), counts.take(wanted), ends.copy()
            sizes[1:] -= ends[:-1]
        damping = scope.index.columns["length"].take(slots) * np.float32(_K1 * _B / mean_length)
        damping += _K1 * (1 - _B)
        damping += counts
        gains = weights.repeat(sizes)
        gains *= counts
        gains /= damping
        by_slot = np.zeros(scope.index.slots.size + 1, np.float32)
        np.add.at(by_slot, slots, gains)
        scores.append(WordScores(by_slot, slots, max(int(np.count_nonzero(sizes)), 1), gains, sizes.cumsum()))
    return scores


def borrowed(scope: Scope, words: WordScores, slots: Array, share: float) -> Array:
    """What these revisions gain from query terms that they lack and the messages around them have.

    "Where did you go?" "Kyoto, by train" says one thing in two messages. Earlier ones lend more than later ones.
    A long message can speak for itself, and borrows less.
    """
    if words.gains is None or words.ends is None or not len(words.touched) or not len(slots):
        return np.zeros(len(slots), np.float32)
    near = scope.frame.head.take(scope.frame.conversation.around(scope.roots(slots), 2))
    # Each revision in play gets a column, and column 0 stays empty for the rest.
    playing = np.concatenate([slots, near.ravel()])
    column_of = np.zeros(len(words.by_slot), np.min_scalar_type(len(playing)))
    column_of[playing] = np.arange(1, len(playing) + 1) * scope.allowed.take(playing)
    columns = column_of.take(words.touched)
    found = np.flatnonzero(columns > 0)
    terms = words.ends.searchsorted(found, "right")
    if len(words.ends) > _MOST_LENT:
        rank = (-np.bincount(terms, words.gains[found], len(words.ends))).argsort(kind="stable").argsort()
        found, terms = found[rank[terms] < _MOST_LENT], rank[terms][rank[terms] < _MOST_LENT]
    table = np.zeros((min(len(words.ends), _MOST_LENT), len(playing) + 1), np.float32)
    table[terms, columns[found]] = words.gains[found]
    gains = table.take(column_of.take(playing), axis=1).reshape(len(table), 5, len(slots))
    gains[:, 1:] *= np.array([share, share / 2, share * share, share * share / 2], np.float32)[:, None]
    extra: Array = (gains.max(axis=1) - gains[:, 0]).sum(axis=0)
    return extra * (_SHORT / np.maximum(scope.index.columns["size"].take(slots), _SHORT))


def _live_sizes(scope: Scope, slots: Array, sizes: Array) -> Array:
    if scope.frame.count == scope.index.slots.size:
        return sizes
    live = scope.frame.live.take(slots, mode="clip")
    return np.array([np.count_nonzero(live[start:stop]) for start, stop in pairwise([0, *sizes.cumsum().tolist()])])
