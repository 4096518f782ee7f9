"""The default token count: an estimate that errs high and needs no vocabulary.

Each UTF-8 byte has a weight, and a text costs the sum. The weights were fitted against cl100k_base and o200k_base,
and for ASCII against SmolLM2 too, which spends a token on every digit. Letters that are rare in English weigh more,
because they mark the names and identifiers that vocabularies split finely.
"""

from __future__ import annotations

import string

_STEPS_PER_TOKEN = 32

# Later entries override earlier ones. Beyond ASCII, a character's first byte tells its script and carries its cost.
_TOKENS_PER_BYTE: tuple[tuple[bytes | range, float], ...] = (
    (range(0x80), 1.0),
    (b" ", 0.125),
    (b"\t\r\n", 0.75),
    (b"aehilnorstu", 0.16),
    (b"bcdfgmpwy", 0.375),
    (b"kv", 0.5),
    (b"jqxz", 1.75),
    (string.ascii_uppercase.encode(), 1.125),
    (string.digits.encode(), 1.375),  # The space before a number is often a token of its own.
    (range(0xC2, 0xE0), 2.0),  # Accented Latin, Armenian
    (b"\xce\xcf\xd7\xd8\xd9", 1.25),  # Greek, Hebrew, Arabic
    (b"\xd0\xd1", 0.625),  # Cyrillic
    (range(0xE0, 0xF0), 2.75),  # Symbols and the less common scripts
    (b"\xe0", 1.75),  # Indic scripts, Thai
    (b"\xe3", 1.0),  # Kana and Japanese punctuation
    (range(0xE4, 0xEE), 1.75),  # Kanji, Hangul
    (range(0xF0, 0xF5), 3.25),  # Emoji, rare kanji
)


def _weight_table() -> bytes:
    weights = {byte: round(tokens * _STEPS_PER_TOKEN) for group, tokens in _TOKENS_PER_BYTE for byte in group}
    return bytes(weights.get(byte, 0) for byte in range(256))


_WEIGHTS = _weight_table()


def estimate_tokens(text: str) -> int:
    """Estimate how many tokens a current LLM needs for `text`.

    Only the rounding up is not additive, so the estimates of a text's pieces never sum to less than its own.
    """
    steps = sum(text.encode("utf-8", "surrogatepass").translate(_WEIGHTS))
    return -(-steps // _STEPS_PER_TOKEN)
