"""Every call to the embedder goes through here, and whatever goes wrong in it comes out as `EmbedderError`."""

import secrets
from collections.abc import Iterator, Sequence

import numpy as np

from .._values.atoms import Revision
from .._values.checks import check_count, check_name
from .._values.errors import EmbedderError, InvalidInput
from .._values.settings import Embedder, Purpose
from .arrays import Array


def document_of(row: Revision) -> str:
    return f"{row.author}: {row.text}" if row.author else row.text


class CheckedEmbedder:
    def __init__(self, embedder: Embedder) -> None:
        if not all(hasattr(embedder, name) for name in ("id", "dimensions", "embed")):
            raise InvalidInput("An embedder needs `id`, `dimensions` and `embed`. Pass None to search by words only.")
        self.embedder = embedder
        self.dimensions = check_count(embedder.dimensions, "The embedder's dimensions", 1)
        self.id = f"{check_name(embedder.id, 'The embedder id')}:{self.dimensions}"

    def of_queries(self, texts: Sequence[str]) -> Array:
        vectors = self._embed(texts, "query")
        unit: Array = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=1, keepdims=True)), 1e-30)
        return unit

    def of_revisions(
        self, rows: Sequence[Revision], *, is_part: bool = False
    ) -> Iterator[tuple[Sequence[Revision], Array | EmbedderError]]:
        """Yields revisions with their vectors, or one revision with the reason why the embedder rejects it.

        One bad text fails its whole batch, so a batch that fails is halved until that text is alone. An outage raises.
        """
        result = self._attempt(rows)
        if isinstance(result, EmbedderError):
            if not is_part or len(rows) == 1:
                # If a harmless text fails too, it is an outage, and this raises. The number defeats any cache.
                self._embed([f"Test {secrets.randbelow(10**9)}"], "document")
            if len(rows) > 1:
                yield from self.of_revisions(rows[: len(rows) // 2], is_part=True)
                yield from self.of_revisions(rows[len(rows) // 2 :], is_part=True)
                return
            # It may have been a passing fault.
            result = self._attempt(rows)
        yield rows, result

    def _attempt(self, rows: Sequence[Revision]) -> Array | EmbedderError:
        try:
            return self._embed(list(map(document_of, rows)), "document")
        except EmbedderError as error:
            return error

    def _embed(self, texts: Sequence[str], purpose: Purpose) -> Array:
        try:
            vectors = np.asarray(self.embedder.embed(texts, purpose), np.float32)
        except EmbedderError:
            raise
        except Exception as error:
            raise EmbedderError(
                f"The embedder {self.embedder.id!r} failed: {error!r}. Search works by words until it is back."
            ) from error
        if vectors.shape != (len(texts), self.dimensions) or not np.isfinite(vectors).all():
            raise EmbedderError(
                f"The embedder {self.embedder.id!r} must return {len(texts)} by {self.dimensions} finite numbers, "
                f"and returned an array of shape {vectors.shape}. Search works by words until it is repaired."
            )
        return vectors
