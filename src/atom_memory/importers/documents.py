"""Markdown and plain text, as passages under their headings."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from semantic_text_splitter import TextSplitter

from atom_memory import Message

from .files import File
from .mirror import mirrored
from .reading import Reading

MARKDOWN = (".md", ".markdown", ".mdx")
SUFFIXES = (*MARKDOWN, ".txt", ".text")
# Together they stay within one passage of the store, which would otherwise split them again.
_HEADING_CHARACTERS = 150
_SPLITTER = TextSplitter(640)
_PARSER = MarkdownIt("commonmark").disable("inline")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def read(file: File, reading: Reading) -> Iterator[Message]:
    reading.place = file.label
    text = file.whole()
    return mirrored(file, reading, _passages(_sections(text) if file.path.suffix.lower() in MARKDOWN else [("", text)]))


def _passages(sections: list[tuple[str, str]]) -> Iterator[Message]:
    """A passage is known by its headings and its number under them, so an edit elsewhere leaves it alone."""
    numbers: Counter[str] = Counter()
    for heading, body in sections:
        for passage in _SPLITTER.chunks(body) or [""] * bool(heading):
            numbers[heading] += 1
            yield Message(f"{heading}\n{passage}".strip(), f"{heading}#{numbers[heading]}")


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
