"""Cuts a section of a document into paragraphs. Each becomes a passage: the heading on one line, then the paragraph."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from atom_memory._values.passages import PASSAGE_CHARACTERS, chunks_of

# A heading and a paragraph together stay within one passage of the store, which would otherwise split them again.
_BODY_CHARACTERS = PASSAGE_CHARACTERS * 4 // 5
HEADING_CHARACTERS = PASSAGE_CHARACTERS - _BODY_CHARACTERS - 10
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n)++")
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)", re.MULTILINE)


def paragraphs_of(section: str) -> list[str]:
    """One that is too long for a passage is cut into several."""
    return [piece for block in _blocks(section) for piece in chunks_of(block, _BODY_CHARACTERS, trim=True)]


def _blocks(section: str) -> Iterator[str]:
    """Cuts at blank lines, except after a colon, before an indented line, and inside a code fence."""
    start, in_code = 0, False
    for before, gap in pairwise([None, *_BLANK_LINES.finditer(section)]):
        assert gap is not None
        paragraph = section[before.end() if before else 0 : gap.start()]
        in_code ^= len(_FENCE.findall(paragraph)) % 2 == 1
        if not (in_code or paragraph.rstrip().endswith((":", "：")) or section.startswith((" ", "\t"), gap.end())):
            yield section[start : gap.start()]
            start = gap.end()
    yield section[start:]


def heading_in(metadata: Mapping[str, Any] | None) -> str:
    return str((metadata or {}).get("heading", ""))


def with_heading(heading: str, body: str) -> str:
    return f"{heading}\n{body}".strip()


def without_heading(heading: str, text: str) -> str:
    return "" if text == heading else text.removeprefix(f"{heading}\n")


def squeezed(text: str) -> str:
    """Without white space, so that it compares equal however it was cut and trimmed."""
    return "".join(text.split())
