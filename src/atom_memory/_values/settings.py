"""What an application may set on a host: models, ranking weights and limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, Protocol

from .checks import check_count
from .errors import InvalidInput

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

    def embed(self, texts: Sequence[str], purpose: Purpose) -> "NDArray[np.float32]":
        """Return one row for each text. May be called from several threads."""


class Reranker(Protocol):
    def score(self, query: str, texts: Sequence[str]) -> "Sequence[float] | NDArray[np.float32]":
        """A number for each text, higher for the more relevant, on any scale. Several threads may call it."""


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The weights of the ranking signals."""

    vectors: float = 0.6
    words: float = 0.4
    context: float = 0.25
    adjacent: float = 0.3
    nearby_words: float = 0.6
    stretch: float = 0.2
    links: float = 0.4
    roles: Mapping[str, float] = field(default_factory=dict)
    author: float = 2.0
    personal: float = 1.2
    period: float = 4.0
    further_passage: float = 0.4
    reranker: float = 0.4
    reranked: int = 50
    use: float = 0.3
    use_half_life: timedelta = timedelta(days=7)

    def __post_init__(self) -> None:
        if not isinstance(self.roles, Mapping):
            raise InvalidInput(f"Ranking.roles must map roles to weights, and is a {type(self.roles).__name__}.")
        weights = {f.name: getattr(self, f.name) for f in fields(self) if f.type is float}
        for name, weight in (*weights.items(), *self.roles.items()):
            if not isinstance(weight, int | float) or not math.isfinite(weight) or weight < 0:
                raise InvalidInput(f"The ranking weight {name!r} must be a number of at least 0, not {weight!r}.")
        check_count(self.reranked, "Ranking.reranked", 0)
        if not isinstance(self.use_half_life, timedelta) or self.use_half_life <= timedelta(0):
            raise InvalidInput("Ranking.use_half_life must be a positive timedelta.")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Input past one of these raises `LimitExceeded`. The last two bound what a host holds, and refuse nothing."""

    text_bytes: int = 1 << 20
    message_bytes: int = 16 << 20
    blob_bytes: int = 256 << 20
    metadata_bytes: int = 256 << 10
    query_bytes: int = 64 << 10
    links: int = 10_000
    batch: int = 100_000
    page: int = 100_000
    manifest: int = 256
    index_bytes: int = 1 << 30
    connections: int = 10

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if not isinstance(value, int) or value < 1:
                raise InvalidInput(f"Limits.{limit.name} must be a whole number of at least 1, not {value!r}.")
