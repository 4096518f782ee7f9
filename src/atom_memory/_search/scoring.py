"""From matches to a ranking: conversations, links, authors, dates, use and a reranker all have a say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._followers.use import faded
from .._index.arrays import NONE, Array, distinct, highest, run_starts, spans
from .._index.embedder import document_of
from .._rules import standing
from .._values.atoms import Revision
from .._values.checks import Calendar
from .._values.errors import EmbedderError
from .._values.settings import Ranking, Reranker
from .candidates import Matches, Scope, about, by_authors, find_matches, in_ranges
from .query import Query

_SPREADING = 128
_REACH = 4  # messages
_FULL_TURN = 100  # bytes
# Many matching atoms may point at one hub, which still does not outrank the best of them.
_MOST_RECEIVED = 0.8


class Hit(NamedTuple):
    score: float
    scope: int
    seq: int
    similarity: float  # NaN without a vector


class Ranked(NamedTuple):
    """Arrays in the order of `Hit`'s fields, best first, and each hit's size in bytes."""

    score: Array
    scope: Array
    seq: Array
    similarity: Array
    size: Array

    def hits(self, places: Array | slice) -> list[Hit]:
        return list(map(Hit, *(column[places].tolist() for column in self[:4])))


def rank(
    scopes: Sequence[Scope],
    query: Query,
    ranking: Ranking,
    calendar: Calendar,
    *,
    pool: int,
    depth: int,
    min_similarity: float | None,
    user: tuple[str, int] | None,
) -> Ranked:
    """`user` is the subject whose recorded use counts, and the time now."""
    found = find_matches(scopes, query, ranking, calendar, pool, depth)
    if min_similarity is not None:
        found = [Matches(*(column[~(m.cosine < min_similarity)] for column in m)) for m in found]
    best = max(max(matches.match.max(initial=0) for matches in found), 1e-9)

    parts = []
    for place, (scope, (slots, match, cosine)) in enumerate(zip(scopes, found, strict=True)):
        score = (match / best) ** 2
        if depth:
            own, score = score, score + _from_conversation(scope, slots, score, ranking)
            if scope.index.graph.size:
                slots, score = _with_linked(scope, slots, own, score, ranking, depth)
                cosine = _all_cosines(scope, query, slots, cosine)
        columns = scope.index.columns
        if authors := query.authors[place]:
            score[by_authors(columns, slots, authors) | about(scope.index, slots, query.name_terms)] *= ranking.author
        if depth:
            # What people say of themselves is asked about more often than their reactions to others.
            score[columns["personal"].take(slots) & columns["spoken"].take(slots)] *= ranking.personal
        if query.ranges:
            score[in_ranges(columns, slots, query.ranges, calendar)] *= ranking.period
        if user is not None and (levels := scope.index.use.get(user[0])):
            roots = scope.slots.seqs[scope.roots(slots)]
            used = [faded(levels.get(root), user[1], ranking) for root in roots.tolist()]
            score *= 1 + ranking.use * np.array(used, np.float32)
        if min_similarity is not None:
            score[cosine < min_similarity] = 0
        _demote_further_passages(columns["message"][slots], score, ranking.further_passage)
        seqs = scope.slots.seqs[slots]
        parts.append(
            (score.astype(np.float32, copy=False), np.full(len(slots), place), seqs, cosine, columns["size"][slots])
        )

    score, place_of, seqs, cosine, size = map(np.concatenate, zip(*parts, strict=True))
    # Of equals, the newer comes first. Floats from zero up sort as their bits do, and one key sorts quicker than two.
    order = (-(score.view(np.int32).astype(np.int64) << 32 | seqs)).argsort()[: np.count_nonzero(score)]
    return Ranked(score[order], place_of[order], seqs[order], cosine[order], size[order])


def _from_conversation(scope: Scope, slots: Array, own: Array, ranking: Ranking) -> Array:
    """An answer rarely repeats the words of its question, so neighbours share in a match."""
    conversation, roots = scope.live_set.conversation, scope.roots(slots)
    columns, near = scope.index.columns, conversation.around(roots, _REACH)
    heads = scope.live_set.head.take(near)
    by_root = np.zeros(len(scope.allowed), np.float32)
    by_root[roots] = own
    passed = by_root.take(near)
    # A message mostly takes up the one before it when that was a question.
    passed[:, 0] *= columns["asks"].take(heads[:, 0]) * np.float32(1 / 2) + np.float32(2 / 3)
    # Distance is in text, so that a burst of short messages lies as close together as one long one.
    between = np.minimum(np.maximum(columns["size"].take(heads[:-1]), _FULL_TURN / _REACH), _FULL_TURN)
    kept = np.exp2(between * (-1 / _FULL_TURN))
    for step in range(_REACH - 1, 0, -1):
        passed[step - 1] += passed[step] * kept[step - 1]
    by_root[roots] = 0
    stretches = conversation.stretch[roots]
    np.maximum.at(by_root, stretches, own)
    by_root[NONE] = 0
    # An atom outside any conversation is a stretch of its own, or it would lose to every message.
    stretch = np.where(stretches == NONE, own, by_root[stretches])
    shared: Array = ranking.adjacent * (passed[0, 0] + passed[0, 1]) + ranking.stretch * stretch
    return shared


def _with_linked(
    scope: Scope, slots: Array, own: Array, score: Array, ranking: Ranking, depth: int
) -> tuple[Array, Array]:
    """Add what arrives along links. The atoms that only links reach come after the others."""
    live_set = scope.live_set
    roots = scope.roots(slots)
    received = np.zeros(len(scope.allowed), np.float32)
    reached = [roots[:0]]
    sending, amounts = roots, own
    for _ in range(depth):
        strongest = highest(amounts, _SPREADING)
        strongest = strongest[amounts[strongest] > 1e-6]
        if not len(strongest):
            break
        strongest = strongest[sending[strongest].argsort()]
        sending, amounts = sending[strongest], amounts[strongest]
        edges, near, far = scope.index.graph.touching(sending)
        holds = live_set.live.take(edges["slot"], mode="clip") & live_set.live[live_set.head.take(far, mode="clip")]
        holds &= far >= 0
        near, far = near[holds], far[holds]
        share = (
            ranking.links * edges["weight"][holds] / np.sqrt(live_set.degree[near].astype(float) * live_set.degree[far])
        )
        passed = amounts[sending.searchsorted(near)] * share
        sending = distinct(far)
        amounts = np.bincount(sending.searchsorted(far), passed, len(sending)).clip(max=_MOST_RECEIVED)
        received[sending] += amounts
        reached.append(sending)

    new = np.setdiff1d(np.concatenate(reached), roots)
    new = new[scope.allowed[live_set.head[new]]]
    score = np.concatenate([score, np.zeros(len(new), np.float32)])
    score += received[np.concatenate([roots, new])].clip(max=_MOST_RECEIVED * own.max(initial=0))
    return np.concatenate([slots, live_set.head[new]]), score


def _all_cosines(scope: Scope, query: Query, slots: Array, known: Array) -> Array:
    vector, vectors, rest = query.probes[0].vector, scope.index.vectors, slots[len(known) :]
    if vector is None or vectors is None:
        return np.full(len(slots), np.nan, np.float32)
    return np.concatenate([known, vectors.cosines(vector, rest)])


def _demote_further_passages(messages: Array, score: Array, factor: float) -> None:
    """One long message should not fill the result."""
    if len(distinct(messages)) < len(messages):
        order = np.lexsort((-score, messages))
        firsts = np.flatnonzero(run_starts(messages[order]))
        further = spans(np.zeros_like(firsts), np.diff(firsts, append=len(order)))
        # The cap keeps the last passages of a long document above zero.
        score[order] *= factor ** further.clip(max=24)


def rows_of(scopes: Sequence[Scope], hits: Sequence[Hit]) -> list[dict[int, Revision]]:
    """Fetches the hits' revisions, in one query for each scope. Returns them by scope, and then by seq."""
    return [scope.fetch([hit.seq for hit in hits if hit.scope == place]) for place, scope in enumerate(scopes)]


def resolve(scopes: Sequence[Scope], hits: Sequence[Hit]) -> list[tuple[Hit, Revision]]:
    """Pairs each hit with its revision, or its last successor if superseded. Hits purged since ranking drop out."""
    rows = rows_of(scopes, hits)
    resolved = []
    for hit in hits:
        scope = scopes[hit.scope]
        row = standing.current(scope.snapshot, rows[hit.scope].get(hit.seq))
        if row is not None and (row.seq == hit.seq or scope.allows(row)):
            resolved.append((hit, row))
    return resolved


def rerank(scopes: Sequence[Scope], ranked: Ranked, query: str, reranker: Reranker, ranking: Ranking) -> Ranked:
    """Adds the reranker's scores to ours. They don't replace ours, since it knows no conversations or dates."""
    hits = ranked.hits(slice(ranking.reranked))
    rows = rows_of(scopes, hits)
    found = {place: row for place, hit in enumerate(hits) if (row := rows[hit.scope].get(hit.seq))}
    if len(found) < 2:
        return ranked
    try:
        verdicts = np.asarray(reranker.score(query, [document_of(row) for row in found.values()]), np.float32)
    except EmbedderError:
        raise
    except Exception as error:
        raise EmbedderError(f"The reranker failed: {error!r}. Results keep their first order.") from error
    if verdicts.shape != (len(found),) or not np.isfinite(verdicts).all():
        raise EmbedderError(f"The reranker must return {len(found)} finite numbers. Results keep their first order.")
    score = ranked.score.copy()
    score[list(found)] += ranking.reranker * score[0] * ((verdicts - verdicts.min()) / max(np.ptp(verdicts), 1e-9)) ** 2
    order = (-score).argsort(kind="stable")
    return Ranked(*(column[order] for column in ranked._replace(score=score)))
