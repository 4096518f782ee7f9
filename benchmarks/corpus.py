"""Builds a chat history of any size from real sentences.

Each message joins a few sentences, and its vector is the normalised sum of their real vectors. That is far quicker
than embedding every message, and keeps the clustering that approximate indexes rely on; random vectors have none.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import Chat, Turn

if TYPE_CHECKING:
    from atom_memory import Embedder

THREADS = 100  # Equal in size, so that a filter on one keeps 1%.
_BURST = 20  # Messages in a row between two authors in one thread.
SMALLEST_SIZE = THREADS * _BURST  # Below this, some threads are empty.
_SENTENCE_LENGTHS = range(20, 161)
# The years that LoCoMo's questions ask about, so that their dates match something.
_START = datetime(2022, 1, 1, tzinfo=UTC)
_SPAN = timedelta(days=730)


@dataclass(frozen=True)
class Corpus:
    """Distinct messages, each with its row number as its id, and real questions. Vectors have unit length."""

    turns: list[Turn]
    vectors: NDArray[np.float32]
    queries: list[str]
    query_vectors: NDArray[np.float32]

    def nearest(self, vector: NDArray[np.float32], count: int) -> set[str]:
        """The ids of the closest messages, by exact search."""
        return {self.turns[row].id for row in np.argpartition(self.vectors @ vector, -count)[-count:]}


def thread_name(number: int) -> str:
    return f"thread-{number % THREADS}"


def build_corpus(chats: Sequence[Chat], embedder: Embedder, *, size: int, queries: int, seed: int = 0) -> Corpus:
    random = np.random.default_rng(seed)
    sentences = sentences_of(chats)
    recipes = _recipes(sentences, size, random)
    sentence_vectors = embedder.embed(sentences, "document")
    vectors = np.empty((size, embedder.dimensions), dtype=np.float32)
    for row, picks in enumerate(recipes.values()):
        vectors[row] = sentence_vectors[picks].sum(axis=0)
    questions = sorted({question.text for chat in chats for question in chat.questions})
    asked = [questions[n] for n in random.permutation(len(questions))[:queries]]
    authors = sorted({turn.author for chat in chats for turn in chat.turns if turn.author})
    return Corpus(_turns(list(recipes), authors, random), _unit(vectors), asked, _unit(embedder.embed(asked, "query")))


def sentences_of(chats: Sequence[Chat]) -> list[str]:
    texts = (" ".join(turn.text.split()) for chat in chats for turn in chat.turns)
    pieces = (piece for text in texts for piece in re.split(r"(?<=[.!?]) |(?<=。)", text))
    return list(dict.fromkeys(piece for piece in pieces if len(piece) in _SENTENCE_LENGTHS))


def _recipes(sentences: list[str], size: int, random: np.random.Generator) -> dict[str, list[int]]:
    """Distinct texts of two or three sentences, each with the numbers of its sentences."""
    if size > len(sentences) ** 2:
        raise ValueError(f"{len(sentences)} sentences are too few for {size} distinct messages.")
    recipes: dict[str, list[int]] = {}
    while len(recipes) < size:
        for n, three in enumerate(random.integers(len(sentences), size=(size - len(recipes), 3)).tolist()):
            picks = three[: 2 + n % 2]
            recipes[" ".join(sentences[pick] for pick in picks)] = picks
    return recipes


def _turns(texts: list[str], authors: list[str], random: np.random.Generator) -> list[Turn]:
    bursts = -(-len(texts) // _BURST)
    pairs = [random.choice(len(authors), 2, replace=False) for _ in range(bursts)]
    turns = []
    for row, text in enumerate(texts):
        burst, place = divmod(row, _BURST)
        time = _START + timedelta(seconds=burst * _SPAN.total_seconds() // bursts + 30 * place)
        turns.append(Turn(text, str(row), authors[pairs[burst][place % 2]], time, thread_name(burst)))
    return turns


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / lengths
