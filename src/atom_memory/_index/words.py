"""The word index: the terms of a text, the revisions that have each term, and the names of authors.

Terms are stemmed words where a script has spaces, and character pairs where it has none. A term is a 64-bit number
whose lowest bit marks a stop word. Saved segments hold these numbers, so a change to how they are made needs a
migration that drops the segments.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import Stemmer

from .arrays import Array, run_starts, spans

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

# Says of each code point whether it is indexed in pairs, alone, or both.
_KINDS = np.zeros(0x110000, np.uint8)
for _ranges, _kind in ((_PAIRED, _IN_PAIRS), (_IDEOGRAPHS, _IN_PAIRS | _ALONE), (_EMOJI, _ALONE)):
    for _low, _high in _ranges:
        _KINDS[_low : _high + 1] = _kind

_stem = Stemmer.Stemmer("english", 0).stemWord

_MERGE_RATIO = 8

# A word of a spaced script, or one character of an unspaced one.
_PIECE = re.compile(rf"{WORD}|[{UNSPACED}]")
_WHOLE_NAME = re.compile(rf"{WORD}|[{UNSPACED}]+")
_KANJI = re.compile("[\u3400-\u9fff]{3,5}")
_SAME_SCRIPT = re.compile("[\u3400-\u9fff]{2}|[\u30a1-\u30fc]{2}")
_LONGEST = 12
# Any word has a capital at the start of a sentence.
_NAME_LIKE = re.compile(r"(?<=[^.!?\s] )[A-Z][a-z]{2,15}\b")
_START = 3
_MOST_ALIKE = 64


def _term(word: str) -> int:
    if word == "\0":
        return _END
    bare = word if word.isascii() else _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", word))
    digest = int.from_bytes(blake2b(_stem(bare).encode(), digest_size=8).digest())
    return (digest | 1 << 63) & ~1 | (word in STOP_WORDS)


class _WordTerms(dict[str, bytes]):
    """Caches the terms, as bytes, of each piece of text between spaces. A look-up is far quicker than the regex."""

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


class Postings(NamedTuple):
    """A posting says how often one slot has one term. The arrays hold them term by term, in order of slot.

    Those of `terms[i]` lie from `bounds[i]` to `bounds[i + 1]`.
    """

    terms: Array
    bounds: Array
    slots: Array
    counts: Array

    @classmethod
    def build(cls, terms: Array, slots: Array) -> "Postings":
        """Builds postings from one pair of term and slot for each occurrence. Each term's slots must ascend."""
        order = terms.argsort(kind="stable")
        terms, slots = terms[order], slots[order]
        firsts = np.flatnonzero(run_starts(terms) | run_starts(slots))
        counts = np.diff(firsts, append=len(slots)).clip(max=255).astype(np.uint8)
        return cls._grouped(terms[firsts], slots[firsts], counts)

    @classmethod
    def _grouped(cls, terms: Array, slots: Array, counts: Array) -> "Postings":
        firsts = np.flatnonzero(run_starts(terms))
        return cls(terms[firsts], np.append(firsts, len(terms)).astype(np.int32), slots, counts)

    @classmethod
    def merge(cls, parts: Sequence["Postings"]) -> "Postings":
        """Joins postings into one. Each part's slots must come after those of the part before."""
        if len(parts) == 1:
            return parts[0]
        terms = np.concatenate([part.terms for part in parts])
        sizes = np.concatenate([np.diff(part.bounds) for part in parts])
        order = terms.argsort(kind="stable")
        ends = sizes[order].cumsum()
        starts = np.empty(len(order), np.intp)
        starts[order] = ends - sizes[order]
        firsts = order[run_starts(terms[order])]
        # Part by part, since places for all postings at once would take more memory than the result.
        slots, counts, done = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum(), np.uint8), 0
        for part in parts:
            own = slice(done, done := done + len(part.terms))
            places = spans(starts[own], sizes[own])
            slots[places], counts[places] = part.slots, part.counts
        return cls(terms[firsts], np.append(starts[firsts], len(slots)), slots, counts)

    def without(self, slots: Array) -> "Postings":
        """Drops these ascending slots, and any term that only they had. Later slots are renumbered to close gaps."""
        kept = ~np.isin(self.slots, slots)
        moved = (self.slots[kept] - slots.searchsorted(self.slots[kept])).astype(np.int32)
        return self._grouped(self.terms.repeat(np.diff(self.bounds))[kept], moved, self.counts[kept])


def extend_runs(runs: Sequence[Postings], parts: Sequence[Postings]) -> list[Postings]:
    """Adds new postings to the runs, which are postings for successive ranges of slots.

    Each run is kept several times the size of the next, so that a query visits few and a write copies little.
    """
    kept, joining = list(runs), list(parts)
    size = sum(len(part.slots) for part in joining)
    while kept and len(kept[-1].slots) <= _MERGE_RATIO * size:
        joining.insert(0, kept.pop())
        size += len(joining[0].slots)
    return [*kept, Postings.merge(joining)] if size else kept


def look_up(runs: Sequence[Postings], terms: Array) -> tuple[Array, Array, Array]:
    """The slots and counts of all postings of these terms, term by term, and how many each term has."""
    slots: list[list[Array]] = [[] for _ in terms]
    counts: list[list[Array]] = [[] for _ in terms]
    sizes = [0] * len(terms)
    for run in runs:
        starts = run.bounds[run.terms.searchsorted(terms)].tolist()
        stops = run.bounds[run.terms.searchsorted(terms, "right")].tolist()
        for term, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            if start < stop:
                slots[term].append(run.slots[start:stop])
                counts[term].append(run.counts[start:stop])
                sizes[term] += stop - start
    return _joined(slots, np.intp), _joined(counts, np.uint8), np.array(sizes, np.intp)


def _joined(pieces: list[list[Array]], dtype: type) -> Array:
    flat = [piece for of_term in pieces for piece in of_term]
    return np.concatenate(flat, dtype=dtype) if flat else np.empty(0, dtype)


class Authors:
    """Finds authors in a query by whole names or parts: "Emi" finds "Emi Tanaka", and 田中 finds 田中恵美."""

    def __init__(self) -> None:
        self.known: set[int] = {0}
        self._codes: dict[tuple[str, ...], set[int]] = {}
        self._first_pieces: set[str] = set()
        self._by_start: dict[str, set[str]] = {}

    def add(self, name: str, code: int) -> None:
        self.known.add(code)
        for alias in _aliases(fold(name)):
            if pieces := tuple(_PIECE.findall(alias))[:_LONGEST]:
                self._codes.setdefault(pieces, set()).add(code)
                self._first_pieces.add(pieces[0])
                if len(pieces) == 1 and len(pieces[0]) >= _START:
                    self._by_start.setdefault(pieces[0][:_START], set()).add(pieces[0])

    def called(self, name: str) -> set[int]:
        return self._codes.get(tuple(_PIECE.findall(fold(name)))[:_LONGEST], set())

    def resembled(self, text: str) -> set[int]:
        """The authors that a capitalised word may mean: "Mel" for Melanie, "Emily" for emi, "Kenji" for kenji88."""
        codes: set[int] = set()
        for word in {match[0].casefold() for match in _NAME_LIKE.finditer(text)} - STOP_WORDS:
            alike = [name for name in sorted(self._by_start.get(word[:_START], ()))[:_MOST_ALIKE] if _alike(word, name)]
            codes.update(*(self._codes[name,] for name in alike))
        return codes

    def mentions(self, text: str) -> Iterator[tuple[int, int, set[int]]]:
        """The span of each name in NFKC text, longest first, with the authors that it can mean."""
        matches = list(_PIECE.finditer(text))
        pieces = [match[0].casefold() for match in matches]
        taken = 0
        for first, piece in enumerate(pieces):
            if first < taken or piece not in self._first_pieces:
                continue
            for stop in range(min(first + _LONGEST, len(pieces)), first, -1):
                start, end = matches[first].start(), matches[stop - 1].end()
                codes = self._codes.get(tuple(pieces[first:stop]))
                if codes and _stands_alone(text, start, end):
                    yield start, end, codes
                    taken = stop
                    break


def _alike(word: str, name: str) -> bool:
    letters = name.rstrip("0123456789")
    return letters.startswith(word) or SequenceMatcher(None, word, letters).ratio() >= 0.75


def _aliases(name: str) -> Iterator[str]:
    yield name
    for part in _WHOLE_NAME.findall(name):
        if len(part) >= (3 if part.isascii() else 2) and part not in STOP_WORDS and not part.isdigit():
            yield part
    if _KANJI.fullmatch(name):
        yield name[:2]


def _stands_alone(text: str, start: int, end: int) -> bool:
    """The author 林 is not named in 森林, nor アキ in アキレス, nor Will in "who will go"."""
    name = text[start:end]
    if name.casefold() in STOP_WORDS:
        return len(name) > 1 and ((name.istitle() and start > 0) or name == text.strip(" ?"))
    joined_before = start > 0 and _SAME_SCRIPT.match(text, start - 1)
    joined_after = _SAME_SCRIPT.match(text, end - 1) and (len(name) == 1 or not "\u3400" <= name[-1] <= "\u9fff")
    return not joined_before and not joined_after
