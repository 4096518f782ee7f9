"""Documents that the first release imported.

That release packed a section's paragraphs into chunks, with ids such as "House#2". Corrections are attached to those
chunks, and purges have blocked those ids, so a stored chunk is kept as one passage and never split up.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

from atom_memory import Atom, Memory, Message
from atom_memory._values.passages import PASSAGE_CHARACTERS, chunks_of

from .paragraphs import heading_in, paragraphs_of, squeezed, with_heading, without_heading

# The size that the first release used. It must not follow a change of PASSAGE_CHARACTERS.
_CHUNK_CHARACTERS = 640
_CHUNK_ID = re.compile(r"(.*)#\d+")


@dataclass(frozen=True, slots=True)
class _Straddling(Message):
    """A passage that the first release cut through. `parts` has each chunk's id and its share of the paragraph."""

    parts: tuple[tuple[str, str], ...] = ()


def passages_with_chunk_ids(sections: Sequence[tuple[str, str]]) -> Iterator[Message]:
    """A passage for each paragraph. Its `former_id` names the chunk in which it starts, in case that was purged."""
    numbers: Counter[str] = Counter()
    for heading, body in sections:
        metadata = {"heading": heading} if heading else {}
        # Places in a section are counted without white space, which the two ways of cutting trim differently.
        ends = list(accumulate(len(squeezed(chunk)) for chunk in chunks_of(body, _CHUNK_CHARACTERS, trim=True))) or [0]
        paragraphs, done = paragraphs_of(body) or [""] * bool(heading), 0
        for paragraph in paragraphs:
            lines: dict[str, list[str]] = defaultdict(list)
            for line in paragraph.split("\n"):
                # A blank line belongs to the chunk of the line before it.
                place = done if line.strip() else done - 1
                lines[f"{heading}#{numbers[heading] + min(bisect_right(ends, place) + 1, len(ends))}"].append(line)
                done += len(squeezed(line))
            text, first = with_heading(heading, paragraph), next(iter(lines))
            if len(lines) == 1:
                yield Message(text, metadata=metadata, former_id=first)
            else:
                parts = tuple((id, "\n".join(own)) for id, own in lines.items())
                yield _Straddling(text, metadata=metadata, former_id=first, parts=parts)
        numbers[heading] += len(ends) if paragraphs else 0


def is_chunk(atom: Atom) -> bool:
    return bool(_CHUNK_ID.fullmatch(atom.message_id or ""))


def heading_of(atom: Atom) -> str:
    """The first release kept a chunk's heading in its id, and not in its metadata."""
    match = _CHUNK_ID.fullmatch(atom.message_id or "")
    in_id = match[1] if match and match[1] == atom.text.partition("\n")[0] else ""
    return heading_in(atom.metadata) or in_id


def paragraphs_in(atom: Atom) -> list[str]:
    return paragraphs_of(without_heading(heading_of(atom), atom.text)) or [""]


def unchanged_chunks(
    memory: Memory, passages: list[Message], stored: Sequence[Atom]
) -> tuple[list[Message], list[Message]]:
    """The stored chunks that the first release would cut from this file again, and the passages that are left over."""
    chunks = {atom.message_id: atom for atom in stored if is_chunk(atom)}
    if not chunks:
        return [], passages
    in_file: dict[str | None, list[Message]] = defaultdict(list)
    for passage in passages:
        for part in _parts(passage):
            in_file[part.former_id].append(part)
    wanted = {id: squeezed(heading_in(own[0].metadata) + "".join(map(_body, own))) for id, own in in_file.items()}
    kept: dict[str | None, Message] = {}  # by the id that its place in the file has now

    def keep(id: str | None, chunk: Atom, texts: Iterable[str]) -> None:
        if text := next((text for text in texts if squeezed(text) == wanted[id]), None):
            kept[id] = replace(in_file[id][0], text=text, id=chunk.message_id, former_id=None)
            del chunks[chunk.message_id]

    # At its old place first, since a document may say the same thing twice.
    for id in in_file.keys() & chunks.keys():
        keep(id, chunks[id], [chunks[id].text])
    moved = {squeezed(chunk.text): chunk for chunk in chunks.values() if chunk.active}
    for id in in_file:
        if id not in kept and (chunk := moved.pop(wanted[id], None)):
            keep(id, chunk, [chunk.text])
    # A chunk that somebody revised by hand has the file's text in an earlier revision. So has a chunk whose paragraphs
    # have moved on to other passages, and those must stay where they are now.
    if changed := (in_file.keys() & chunks.keys()) - kept.keys():
        spare = Counter(map(_body, chain.from_iterable(in_file.values())))
        spare.subtract(body for atom in stored if atom.active for body in paragraphs_in(atom))
        for id in changed:
            own = paragraphs_in(chunks[id])
            if all(spare[body] > 0 or body in own for body in map(_body, in_file[id])):
                keep(id, chunks[id], (revision.text for revision in memory.revisions(chunks[id].ref)))

    left = []
    for passage in passages:
        parts = _parts(passage)
        others = [part for part in parts if part.former_id not in kept]
        left += [passage] if len(others) == len(parts) else others
    return list(kept.values()), left


def repacked(chunk: Atom, passages: Sequence[Message]) -> tuple[Message, list[Message]]:
    """The chunk's new text from the passages that its paragraphs have become, and those that cannot stay in it."""
    sizes: Counter[str] = Counter()
    for passage in passages:
        sizes[heading_in(passage.metadata)] += len(passage.text)
    [(heading, _)] = sizes.most_common(1)
    inside: list[Message] = []
    outside = []
    for passage in passages:
        bodies = [*map(_body, inside), _body(passage)]
        body = "\n\n".join(bodies)
        # The next import must find the same paragraphs in it, or it would rearrange them again.
        fits = len(with_heading(heading, body)) <= PASSAGE_CHARACTERS and paragraphs_of(body) == bodies
        if heading_in(passage.metadata) == heading and (fits or not inside):
            inside.append(passage)
        else:
            outside.append(passage)
    text = with_heading(heading, "\n\n".join(map(_body, inside)))
    text = chunk.text if squeezed(text) == squeezed(chunk.text) else text
    return replace(inside[0], text=text, id=chunk.message_id, former_id=None), outside


def _parts(passage: Message) -> list[Message]:
    if not isinstance(passage, _Straddling):
        return [passage]
    heading = heading_in(passage.metadata)
    return [replace(passage, text=with_heading(heading, body), former_id=id) for id, body in passage.parts]


def _body(passage: Message) -> str:
    return without_heading(heading_in(passage.metadata), passage.text)
