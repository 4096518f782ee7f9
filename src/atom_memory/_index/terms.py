"""Text to terms: stemmed words where a script has spaces, and character pairs where it has none.

A term is a 64-bit number whose lowest bit marks a stop word. Saved segments hold these numbers, so a change
to how they are made needs a new format version that drops the segments.
"""

import re
import unicodedata
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import Stemmer

from .arrays import Array

STOP_WORDS = frozenset(
    """a about after again all also am an and any are aren as at be because been before being both but by can could
    couldn d did didn do does doesn doing don during each for from had hadn has hasn have haven having he her here
    hers herself him himself his how i if in into is isn it its itself just ll m me might more most must my myself
    no nor not of off on once only or other our ours out over own re s same she should shouldn so some such t than
    that the their theirs them then there these they this those through to too up us ve very was wasn we were weren
    what when where which while who whom whose why will with would wouldn you your yours yourself""".split()  # noqa: SIM905
)

# Japanese endings and particles, which a question shares with any polite sentence.
_GRAMMAR = """ます ませ せん まし した して です でし しょ ょう すか たか から ので のは
    のか には では とは てい いる って った ある され れた れて でき きま"""
_STOP_PAIRS = np.array(sorted((ord(a) << 21 | ord(b)) << 1 for a, b in map(tuple, _GRAMMAR.split())), np.uint64)

# Thai and Lao, Myanmar, Khmer, kana, and Hangul.
_PAIRED = ((0x0E01, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3041, 0x30FA), (0x30FC, 0x30FF), (0xAC00, 0xD7A3))
# An ideograph can be a word alone.
_IDEOGRAPHS = ((0x3005, 0x3007), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF))
_EMOJI = ((0x2600, 0x27BF), (0x1F300, 0x1FAFF))
_IN_PAIRS, _ALONE = 1, 2

UNSPACED = "".join(f"{chr(low)}-{chr(high)}" for low, high in _PAIRED + _IDEOGRAPHS)
WORD = rf"[^\W_{UNSPACED}]+"
_WORD_OR_END = re.compile(rf"{WORD}(?:\+\+|#)?|\0")
_LATIN_ACCENTS = re.compile("[\u0300-\u036f]")
_END = 0
_KNOWN_WORDS = 200_000
_LONGEST_KNOWN = 24

_KINDS = np.zeros(0x110000, np.uint8)
for _ranges, _kind in ((_PAIRED, _IN_PAIRS), (_IDEOGRAPHS, _IN_PAIRS | _ALONE), (_EMOJI, _ALONE)):
    for _low, _high in _ranges:
        _KINDS[_low : _high + 1] = _kind

_stem = Stemmer.Stemmer("english", 0).stemWord


def _term(word: str) -> int:
    if word == "\0":
        return _END
    bare = word if word.isascii() else _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", word))
    digest = int.from_bytes(blake2b(_stem(bare).encode(), digest_size=8).digest())
    return (digest | 1 << 63) & ~1 | (word in STOP_WORDS)


class _WordTerms(dict[str, bytes]):
    """The packed terms of what stands between two spaces. Splitting and looking up is far quicker than the pattern."""

    def __missing__(self, piece: str) -> bytes:
        words = _WORD_OR_END.findall(piece)
        terms = _term(piece).to_bytes(8, "little") if words == [piece] else b"".join(map(self.__getitem__, words))
        if len(self) >= _KNOWN_WORDS:
            self.clear()
        if len(piece) <= _LONGEST_KNOWN:
            self[piece] = terms
        return terms


_word_terms = _WordTerms()


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def is_stop(terms: Array) -> Array:
    return (terms & np.uint64(1)).astype(bool)


def is_first_person(terms: Array) -> Array:
    return np.isin(terms, _FIRST_PERSON)


def terms_of(texts: Sequence[str]) -> tuple[Array, Array]:
    """Every occurrence of a term, and the place in `texts` that it came from."""
    joined = " \0 ".join(map(fold, texts))
    terms = np.frombuffer(b"".join(map(_word_terms.__getitem__, joined.split())), "<u8")
    ends = terms == _END
    terms, places = terms[~ends], ends.cumsum(dtype=np.int32)[~ends]
    if joined.isascii():
        return terms, places

    others = np.array([place for place, text in enumerate(texts) if not text.isascii()], np.int32)
    joined = "\0".join(fold(texts[place]) for place in others.tolist())
    points = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.uint64)
    kinds = _KINDS[points]
    place_of = others[(points == _END).cumsum()]
    alone = np.flatnonzero(kinds & _ALONE)
    pairs = np.flatnonzero(kinds[:-1] & kinds[1:] & _IN_PAIRS)
    one, shift = np.uint64(1), np.uint64(21)
    pair_terms = (points[pairs] << shift | points[pairs + 1]) << one
    pair_terms |= _STOP_PAIRS.take(_STOP_PAIRS.searchsorted(pair_terms), mode="clip") == pair_terms
    return (
        np.concatenate([terms, points[alone] << one, pair_terms]),
        np.concatenate([places, place_of[alone], place_of[pairs]]),
    )


_FIRST_PERSON = terms_of(["i me my we our 私 僕 俺"])[0]
