"""Finds the names of known authors in a query."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from .terms import STOP_WORDS, UNSPACED, WORD, fold

# A word of a spaced script, or one character of an unspaced one.
_PIECE = re.compile(rf"{WORD}|[{UNSPACED}]")
_WHOLE = re.compile(rf"{WORD}|[{UNSPACED}]+")
_KANJI = re.compile("[\u3400-\u9fff]{3,5}")
_SAME_SCRIPT = re.compile("[\u3400-\u9fff]{2}|[\u30a1-\u30fc]{2}")
_LONGEST = 12
# Any word has a capital at the start of a sentence.
_NAME_LIKE = re.compile(r"(?<=[^.!?\s] )[A-Z][a-z]{2,15}\b")
_START = 3
_MOST_ALIKE = 64


class Authors:
    """A name is known whole and by its parts, so that "Emi" finds "Emi Tanaka", and 田中 finds 田中恵美."""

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
    for part in _WHOLE.findall(name):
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
