"""What the library needs from an embedding model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Purpose = Literal["query", "document"]


class Embedder(Protocol):
    @property
    def id(self) -> str:
        """Names the vector space. Vectors stored under different ids are never compared."""

    @property
    def dimensions(self) -> int:
        """The length of each vector."""

    def embed(self, texts: Sequence[str], purpose: Purpose) -> NDArray[np.float32]:
        """Return one row for each text. May be called from several threads."""


class Reranker(Protocol):
    def score(self, query: str, texts: Sequence[str]) -> Sequence[float] | NDArray[np.float32]:
        """A number for each text, higher for the more relevant, on any scale. Several threads may call it."""
