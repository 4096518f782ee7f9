"""Lets a second model reorder the best hits."""

from collections.abc import Sequence

import numpy as np

from .._index.space import document_of
from .._model.embedder import Reranker
from .._model.errors import EmbedderError
from .._model.settings import Ranking
from .hits import rows_of
from .ranking import Ranked
from .scope import Scope


def rerank(scopes: Sequence[Scope], ranked: Ranked, query: str, reranker: Reranker, ranking: Ranking) -> Ranked:
    """Its verdict is blended in, since it knows nothing of the conversation around a text, nor of dates."""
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
