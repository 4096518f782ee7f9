"""Cuts a long text into passages, in time that grows only with its length."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semantic_text_splitter import TextSplitter

PASSAGE_CHARACTERS = 800
_CHUNKS_IN_A_WINDOW = 4
_BREAK = re.compile(r"[\0-\x7f\s。！？]")


@cache
def _splitter(size: int, trim: bool) -> "TextSplitter":
    from semantic_text_splitter import TextSplitter

    return TextSplitter(size, trim=trim)


def chunks_of(text: str, size: int, *, trim: bool) -> Iterator[str]:
    """Pieces of at most `size` characters, cut at the largest break that fits: paragraph, line, sentence or word."""
    # For each piece the splitter searches all that is left for a break, so it is shown one window at a time.
    start, width = 0, _CHUNKS_IN_A_WINDOW * size
    while start < len(text):
        # In a stretch with no break, the splitter would slowly look words up in a dictionary. Search needs no word
        # boundary there, so we cut it by length.
        if len(text) - start > size and not _BREAK.search(text, start, start + size):
            yield text[start : (start := start + size)]
            continue
        found = _splitter(size, trim).chunk_indices(text[start : start + width])
        is_last = start + width >= len(text)
        # A piece near the window's end may have been cut by that end, and is made again from the next window.
        settled = [chunk for offset, chunk in found if is_last or offset <= width - 2 * size]
        yield from settled
        start += found[len(settled)][0] if len(settled) < len(found) else width


def passages_of(text: str) -> list[str]:
    """Cuts a text into passages that join to the whole text again. None is blank, unless the text is."""
    if len(text) <= PASSAGE_CHARACTERS:
        return [text]
    pieces: list[list[str]] = [[]]
    has_text = False
    for chunk in chunks_of(text, PASSAGE_CHARACTERS, trim=False):
        if has_text and not chunk.isspace():
            pieces.append([])
        pieces[-1].append(chunk)
        has_text = has_text or not chunk.isspace()
    return ["".join(piece) for piece in pieces]
