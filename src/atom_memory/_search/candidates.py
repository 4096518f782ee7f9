"""Gathers the candidates for a query, and scores how well each one's own text matches."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._db.log import Snapshot
from .._index.arrays import NONE, Array, Slots, distinct, highest
from .._index.filters import matching
from .._index.live import LiveSet
from .._index.loader import PolicyIndex
from .._index.segments import UNDATED
from .._index.words import look_up
from .._values.atoms import Revision
from .._values.checks import DAY, SECOND, Calendar
from .._values.settings import Ranking
from .._values.where import Where
from .dates import DateRange
from .query import Probe, Query

# People tell of an event for some days after it.
_AFTERWARDS = 7 * DAY
_YEAR = 365.2425 * DAY
_EPOCH = date(1970, 1, 1)

# The two parameters of BM25: how soon repeats of a term stop counting, and how much a text's length counts.
_K1 = 0.7
_B = 0.75
_MOST_LENT = 32
_SHORT = 120  # bytes

# Up to this many allowed atoms, every one is scored.
_WHOLE = 2048
_WITH_NEIGHBOURS = 4
_FLOOR_SAMPLE = 64
# The small match that the least similar atom still gets, as does one that matches only by author or date.
_FAINT = 0.02
_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


@dataclass(frozen=True)
class Scope:
    """What one call may see of one policy. Hold the index's lock to use `index` or `frame`, its live set.

    `allowed` is True for each slot that is live, within `where` and not excluded, and `count` is how many are.
    """

    index: PolicyIndex
    snapshot: Snapshot
    live_set: LiveSet
    allowed: Array
    count: int
    slots: Slots

    @classmethod
    def of(
        cls, index: PolicyIndex, snapshot: Snapshot, calendar: Calendar, where: Where | None, exclude: Where | None
    ) -> "Scope":
        live_set = index.live_set_at(snapshot.end)
        # One spare False at the end answers for the NONE of a missing atom.
        allowed = live_set.live[: live_set.size + 1].copy()
        if where is not None:
            allowed[:-1] &= matching(index, snapshot, where, calendar)
        if exclude is not None and not exclude.empty:
            allowed[:-1] &= ~matching(index, snapshot, exclude, calendar)
        count = live_set.count if where is None and exclude is None else int(np.count_nonzero(allowed))
        return cls(index, snapshot, live_set, allowed, count, index.slots)

    def allows(self, row: Revision) -> bool:
        slot = self.slots.before(row.seq)
        return bool(self.allowed[min(slot, len(self.allowed) - 1)] and self.slots.room[slot] == row.seq)

    def fetch(self, seqs: list[int]) -> dict[int, Revision]:
        """These revisions and, in the same query, the heads of what they link to."""
        if not self.index.graph.size or not seqs:
            return self.snapshot.rows(seqs)
        with self.index.lock:
            roots = self.index.graph.of_revisions(self.slots.of(seqs))["target"]
            heads = self.live_set.head.take(roots[roots >= 0], mode="clip")
        # The live set may have moved on since the snapshot. A head that is older than the snapshot was its head too.
        targets = self.slots.seqs[heads[(heads != NONE) & (heads < self.slots.before(self.snapshot.position))]].tolist()
        rows = self.snapshot.rows([*seqs, *targets])
        self.snapshot.know_heads(targets)
        return rows

    def roots(self, slots: Array) -> Array:
        roots: Array = self.index.columns["root"][slots]
        return roots


def by_authors(columns: dict[str, Array], slots: Array | slice, authors: set[int]) -> Array:
    wanted = np.zeros(max(authors, default=0) + 2, bool)
    wanted[list(authors)] = True
    return wanted.take(columns["author"][slots], mode="clip")


def about(index: PolicyIndex, slots: Array, name_terms: Array) -> Array:
    """True for each slot that has no author, such as a note or a generated fact, and mentions a named person."""
    authorless: Array = index.columns["author"][slots] == 0
    if authorless.any():
        mentions = np.zeros(index.slots.size, bool)
        mentions[look_up(index.runs, name_terms)[0]] = True
        authorless &= mentions[slots]
    return authorless


def in_ranges(
    columns: dict[str, Array], slots: Array | slice, ranges: Sequence[DateRange], calendar: Calendar
) -> Array:
    """True for each slot dated in one of the ranges or the week after, in the host's zone or else the atom's own."""
    offsets = columns["utc_offset"][slots]
    dated = offsets != UNDATED
    times = columns["time"][slots]
    if calendar.zone is None:
        times = times + np.where(dated, offsets, 0).astype(np.int64) * SECOND
    inside = np.zeros(len(times), bool)
    for named in ranges:
        for start, end in _occurrences(named, times[dated]) if named.yearly else [named[:2]]:
            inside |= (times >= _midnight(start, calendar)) & (times < _midnight(end, calendar) + _AFTERWARDS)
    inside &= dated
    return inside


def _occurrences(named: DateRange, times: Array) -> list[tuple[date, date]]:
    if not len(times):
        return []
    first, last = (_EPOCH.year + int(moment // _YEAR) for moment in (times.min(), times.max()))
    years = range(max(first - 1, last - 50, 2), min(last + 2, 9997))
    return [(_in_year(named.start, year), _in_year(named.end, year + named.end.year - 2000)) for year in years]


def _in_year(day: date, year: int) -> date:
    # Counted from the first of the month, so that 29 February exists in every year.
    return date(year, day.month, 1) + (day - day.replace(day=1))


def _midnight(day: date, calendar: Calendar) -> int:
    offset = datetime.combine(day, time(), calendar.zone).utcoffset()
    return (day - _EPOCH).days * DAY - (int(offset.total_seconds()) * SECOND if offset else 0)


class WordScores(NamedTuple):
    by_slot: Array  # right only where the scope allows
    touched: Array  # each scored slot, once for each of its terms
    terms: int
    gains: Array | None = None  # of each of `touched`
    ends: Array | None = None  # of each term's part of `touched`

    def best(self, count: int, allowed: Array) -> Array:
        """Returns the allowed slots with the highest scores, best first."""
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
    population = sum(scope.live_set.count for scope in scopes)
    mean_length = max(sum(scope.live_set.total_length for scope in scopes) / max(population, 1), 1.0)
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
    near = scope.live_set.head.take(scope.live_set.conversation.around(scope.roots(slots), 2))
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
    if scope.live_set.count == scope.index.slots.size:
        return sizes
    live = scope.live_set.live.take(slots, mode="clip")
    return np.array([np.count_nonzero(live[start:stop]) for start, stop in pairwise([0, *sizes.cumsum().tolist()])])


class Matches(NamedTuple):
    slots: Array
    match: Array
    cosine: Array  # NaN without a vector


def find_matches(
    scopes: Sequence[Scope], query: Query, ranking: Ranking, calendar: Calendar, pool: int, depth: int
) -> list[Matches]:
    """Scores each policy's candidates on one scale, so that an unrelated policy's best does not rank too high."""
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
        if query.ranges or (query.bare and authors):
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
    if query.ranges:
        return in_ranges(scope.index.columns, slots, query.ranges, calendar)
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
    if query.ranges or (query.bare and authors):
        asked = scope.allowed & _asked_for(scope, query, authors, calendar, slice(len(scope.allowed)))
        slots = np.flatnonzero(asked)
        lists += _best(scope, query.probes[0], words[0], asked, len(slots), pool)
        extra.append(slots[-pool:])
    leading = scope.roots(np.concatenate([best[: pool // _WITH_NEIGHBOURS] for best in lists]))
    neighbours = scope.live_set.head[scope.live_set.conversation.around(leading, 2).ravel()]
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
    """Blends words and vectors into a match from 0 to 1. An atom whose vector is pending is judged by its words."""
    words: Array = bm25 / max(bm25.max(initial=0), 1e-9)
    unknown = np.isnan(cosines)
    if unknown.all() or not ranking.vectors:
        return words
    low, high = np.fmin.reduce(cosines), np.fmax.reduce(cosines)
    closeness = _FAINT + (1 - _FAINT) * (cosines - low) / max(high - low, 1e-9)
    share = ranking.vectors / (ranking.vectors + ranking.words)
    return np.where(unknown, words, share * closeness + (1 - share) * words)
