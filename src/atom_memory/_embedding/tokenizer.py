"""Text to token ids.

SentencePiece reads the same vocabulary as the model's tokenizer.json in a fraction of the time and memory.
"""

from pathlib import Path

from sentencepiece import SentencePieceProcessor

from atom_memory._embedding import spec

_START, _END, _UNKNOWN = 0, 2, 3
_MAX_PIECES = spec.MAX_TOKENS - 2
_MAX_QUERY_PIECES = 128
# No piece is longer than 16 characters, so this prefix fills the model unless it is mostly blanks or unknown signs.
_MAX_CHARACTERS = 16 * spec.MAX_TOKENS


class Tokenizer:
    def __init__(self, vocabulary: Path) -> None:
        self._pieces = SentencePieceProcessor(model_proto=vocabulary.read_bytes())

    def token_ids(self, text: str, query: str | None = None) -> list[int]:
        """Of one text or, for the reranker, of a query and a text."""
        first = [] if query is None else [*self._ids(query)[:_MAX_QUERY_PIECES], _END, _END]
        return [_START, *[*first, *self._ids(text)][:_MAX_PIECES], _END]

    def _ids(self, text: str) -> list[int]:
        # Encoded here because SentencePiece refuses a string that holds a lone surrogate.
        pieces = self._pieces.encode(text.lstrip()[:_MAX_CHARACTERS].encode(errors="replace"))
        # XLM-RoBERTa numbers pieces one higher than SentencePiece does, except for the unknown piece, 0.
        return [piece + 1 if piece else _UNKNOWN for piece in pieces]
