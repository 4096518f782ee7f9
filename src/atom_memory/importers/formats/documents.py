"""Markdown and plain text. Each paragraph is a passage, so that a purge or a correction concerns it alone."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from atom_memory import Message
from atom_memory._values.escaping import one_line

from ..mirror import mirrored
from ..packed import passages_with_chunk_ids
from ..paragraphs import HEADING_CHARACTERS
from ..recognising import Candidate, Format
from ..state import ImportState

_MARKDOWN = (".md", ".markdown", ".mdx")
_PLAIN_TEXT = (".txt", ".text")
_PARSER = MarkdownIt("commonmark").disable("inline")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    file = candidate.file
    state.place = file.label
    text = file.whole()
    sections = _sections(text) if candidate.suffix in _MARKDOWN else [("", text)]
    return mirrored(file, state, passages_with_chunk_ids(sections), is_prose=True)


def _sections(text: str) -> list[tuple[str, str]]:
    """Each section's trail of headings, such as "House > Keys", and its text. One with only subheadings is left out."""
    lines = text.split("\n")
    # Front matter is blanked for the parser, which would take its closing --- for the underline of a heading.
    tokens = _PARSER.parse(_FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text))
    headings = [
        (int(token.tag[1]), one_line(inline.content), token.map[0], token.map[1])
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
            sections.append((" > ".join(filter(None, trail.values()))[-HEADING_CHARACTERS:], body))
    return sections


MARKDOWN = Format("documents", lambda candidate: candidate.suffix in _MARKDOWN, _read, _MARKDOWN)
PLAIN_TEXT = Format("documents", lambda candidate: candidate.suffix in (*_PLAIN_TEXT, ""), _read, _PLAIN_TEXT)
