"""Markdown and plain text, as passages under their headings."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt

from atom_memory import Message
from atom_memory._values.passages import chunks_of

from ..mirror import mirrored
from ..recognising import Candidate, Format
from ..state import ImportState

_MARKDOWN = (".md", ".markdown", ".mdx")
_PLAIN_TEXT = (".txt", ".text")
# Together they stay within one passage of the store, which would otherwise split them again.
_HEADING_CHARACTERS = 150
_BODY_CHARACTERS = 640
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n)++")
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)", re.MULTILINE)
_PARSER = MarkdownIt("commonmark").disable("inline")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    file = candidate.file
    state.place = file.label
    text = file.whole()
    sections = _sections(text) if candidate.suffix in _MARKDOWN else [("", text)]
    return mirrored(file, state, _passages(sections), is_prose=True)


def _passages(sections: list[tuple[str, str]]) -> Iterator[Message]:
    """One for each paragraph, so that a purge or a correction concerns that paragraph alone."""
    numbers: Counter[str] = Counter()
    for heading, body in sections:
        metadata = {"heading": heading} if heading else {}
        # Format version 1 packed paragraphs into chunks, and knew each chunk by its heading and number.
        chunk_ends = list(accumulate(map(_ink, chunks_of(body, _BODY_CHARACTERS, trim=True)))) or [0]
        pieces = [piece for block in _blocks(body) for piece in chunks_of(block, _BODY_CHARACTERS, trim=True)]
        done = 0
        for piece in pieces or [""] * bool(heading):
            chunk = numbers[heading] + min(bisect_right(chunk_ends, done) + 1, len(chunk_ends))
            yield Message(f"{heading}\n{piece}".strip(), metadata=metadata, former_id=f"{heading}#{chunk}")
            done += _ink(piece)
        numbers[heading] += len(chunk_ends) if pieces or heading else 0


def _ink(text: str) -> int:
    """Its length without white space, which is the same however a text is cut and trimmed."""
    return sum(map(len, text.split()))


def _blocks(body: str) -> Iterator[str]:
    """Paragraphs, each with what it introduces by a colon, what is indented under it, and the rest of its code."""
    start, in_code = 0, False
    for before, gap in pairwise([None, *_BLANK_LINES.finditer(body)]):
        assert gap is not None
        paragraph = body[before.end() if before else 0 : gap.start()]
        in_code ^= len(_FENCE.findall(paragraph)) % 2 == 1
        if not (in_code or paragraph.rstrip().endswith((":", "：")) or body.startswith((" ", "\t"), gap.end())):
            yield body[start : gap.start()]
            start = gap.end()
    yield body[start:]


def _sections(text: str) -> list[tuple[str, str]]:
    """A heading with nothing under it but further headings is left to those."""
    lines = text.split("\n")
    # The line that closes front matter would make a heading of it.
    tokens = _PARSER.parse(_FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text))
    headings = [
        (int(token.tag[1]), " ".join(inline.content.split()), token.map[0], token.map[1])
        for token, inline in pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    sections, trail = [], dict[int, str]()
    for (level, title, _, start), (next_level, _, stop, _) in pairwise(
        [(0, "", 0, 0), *headings, (0, "", len(lines), 0)]
    ):
        trail = {above: name for above, name in trail.items() if above < level} | {level: title}
        body = "\n".join(lines[start:stop])
        if body.strip() or next_level <= level:
            sections.append((" > ".join(filter(None, trail.values()))[-_HEADING_CHARACTERS:], body))
    return sections


MARKDOWN = Format("documents", lambda candidate: candidate.suffix in _MARKDOWN, _read, _MARKDOWN)
PLAIN_TEXT = Format("documents", lambda candidate: candidate.suffix in (*_PLAIN_TEXT, ""), _read, _PLAIN_TEXT)
