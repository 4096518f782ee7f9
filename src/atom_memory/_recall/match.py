"""Gathers candidates, and scores how well each one's own text matches."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._index.arrays import Array, distinct
from .._index.filters import matching
from .._model.settings import Ranking
from .._model.times import Calendar
from .._model.where import Where
from .query import Probe, Query
from .scope import Scope
from .signals import by_authors, in_periods
from .words import WordScores, borrowed, score_words

# Up to this many allowed atoms, every one is scored.
_WHOLE = 2048
_WITH_NEIGHBOURS = 4
_FLOOR_SAMPLE = 64
# The match of an atom that has nothing for it but being the least similar, or its author or date.
_FAINT = 0.02
_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


class Matches(NamedTuple):
    slots: Array
    match: Array
    cosine: Array  # NaN without a vector


def find_matches(
    scopes: Sequence[Scope], query: Query, ranking: Ranking, calendar: Calendar, pool: int, depth: int
) -> list[Matches]:
    """Scales are shared, so that the best of an unrelated policy does not rank with the best of the right one."""
    words = [_word_scores(scopes, probe, calendar) for probe in query.probes]
    candidates = [
        _candidates(scope, query, authors, [of_probe[place] for of_probe in words], calendar, pool)
        for place, (scope, authors) in enumerate(zip(scopes, query.authors, strict=True))
    ]
    slots = np.concatenate(candidates)
    match = np.zeros(len(slots), np.float32)
    cosines = []
    for probe, of_probe in zip(query.probes, words, strict=True):
        bm25 = np.concatenate([scores.by_slot[some] for scores, some in zip(of_probe, candidates, strict=True)])
        if depth and ranking.nearby_words and probe is query.probes[0]:
            parts = zip(scopes, of_probe, candidates, strict=True)
            bm25 += np.concatenate([borrowed(*part, ranking.nearby_words) for part in parts])
        cosines.append(np.concatenate([_cosines(s, probe, some) for s, some in zip(scopes, candidates, strict=True)]))
        match += probe.weight * _blend(bm25, cosines[-1], ranking)

    found, start = [], 0
    for scope, authors, some in zip(scopes, query.authors, candidates, strict=True):
        part = slice(start, start := start + len(some))
        if query.periods or (query.bare and authors):
            match[part] = np.maximum(match[part], _FAINT * _asked_for(scope, query, authors, calendar, some))
        found.append(Matches(some, match[part], cosines[0][part]))
    return found


def _word_scores(scopes: Sequence[Scope], probe: Probe, calendar: Calendar) -> list[WordScores]:
    if len(probe.terms):
        return score_words(scopes, probe)
    # A query such as "%" has no terms, and is looked for as it stands, in either width.
    typed = probe.text.strip()
    narrow = unicodedata.normalize("NFKC", typed)
    forms = [Where(text=form) for form in {typed, narrow, narrow.translate(_WIDE)}]
    masks = [np.any([matching(s.index, s.snapshot, form, calendar) for form in forms], axis=0) for s in scopes]
    return [WordScores(np.append(mask, False).astype(np.float32), np.flatnonzero(mask), 1) for mask in masks]


def _asked_for(scope: Scope, query: Query, authors: set[int], calendar: Calendar, slots: Array | slice) -> Array:
    """The revisions that the query asks for by date or by name alone, whatever they say."""
    if query.periods:
        return in_periods(scope.index.columns, slots, query.periods, calendar)
    return by_authors(scope.index.columns, slots, authors)


def _candidates(
    scope: Scope, query: Query, authors: set[int], words: Sequence[WordScores], calendar: Calendar, pool: int
) -> Array:
    if scope.count <= max(_WHOLE, pool):
        return np.flatnonzero(scope.allowed)
    lists = [
        best
        for probe, scores in zip(query.probes, words, strict=True)
        for best in _best(scope, probe, scores, scope.allowed, scope.count, pool)
    ]
    # An even sample shows how dissimilar the least similar atoms are.
    extra = [np.arange(0, len(scope.allowed), len(scope.allowed) // _FLOOR_SAMPLE)]
    if query.periods or (query.bare and authors):
        asked = scope.allowed & _asked_for(scope, query, authors, calendar, slice(len(scope.allowed)))
        slots = np.flatnonzero(asked)
        lists += _best(scope, query.probes[0], words[0], asked, len(slots), pool)
        extra.append(slots[-pool:])
    leading = scope.roots(np.concatenate([best[: pool // _WITH_NEIGHBOURS] for best in lists]))
    neighbours = scope.frame.head[scope.frame.conversation.around(leading, 2).ravel()]
    slots = distinct(np.concatenate([*lists, *extra, neighbours]))
    allowed: Array = slots[scope.allowed[slots]]
    return allowed


def _best(scope: Scope, probe: Probe, words: WordScores, allowed: Array, count: int, pool: int) -> list[Array]:
    lists = [words.best(pool, allowed)]
    if probe.vector is not None and scope.index.vectors is not None:
        lists.append(scope.index.vectors.nearest(probe.vector, pool, allowed, count))
    return lists


def _cosines(scope: Scope, probe: Probe, slots: Array) -> Array:
    if probe.vector is None or scope.index.vectors is None:
        return np.full(len(slots), np.nan, np.float32)
    return scope.index.vectors.cosines(probe.vector, slots)


def _blend(bm25: Array, cosines: Array, ranking: Ranking) -> Array:
    """From 0 to 1. An atom whose vector is pending is judged by its words alone."""
    words: Array = bm25 / max(bm25.max(initial=0), 1e-9)
    unknown = np.isnan(cosines)
    if unknown.all() or not ranking.vectors:
        return words
    low, high = np.fmin.reduce(cosines), np.fmax.reduce(cosines)
    closeness = _FAINT + (1 - _FAINT) * (cosines - low) / max(high - low, 1e-9)
    share = ranking.vectors / (ranking.vectors + ranking.words)
    return np.where(unknown, words, share * closeness + (1 - share) * words)
