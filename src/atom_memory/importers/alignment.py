"""Tells which stored passage each passage of a changed file is, by content and never by position.

What is attached to a passage, such as a correction, then stays with it however the file is rearranged.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import NamedTuple

from atom_memory import Atom, Memory, Message

from . import packed
from .paragraphs import heading_in, with_heading, without_heading

# The form of the ids that `mirror.mirrored` makes.
_CONTENT_ID = re.compile(r"[0-9a-f]{16}-\d")
_WORD = re.compile(r"[a-z0-9]+|\w")
# A reworded paragraph shares at least this much of its words and pairs of words with what it was.
_ALIKE = 0.5
# A word that is in more paragraphs than this is not used to find candidates, so the search stays linear.
_COMMON = 16


class _Text(NamedTuple):
    """A paragraph, observation or relation, either in the file or in the store."""

    whole: str
    heading: str

    @property
    def body(self) -> str:
        return without_heading(self.heading, self.whole)


def aligned(memory: Memory, passages: list[Message], stored: Sequence[Atom], *, is_prose: bool) -> list[Message]:
    """The passages of one file. Each that is `stored` already gets its stored id. Active atoms must come first."""
    if not stored:
        return passages
    kept, passages = packed.unchanged_chunks(memory, passages, stored) if is_prose else ([], passages)
    kept_ids = {chunk.id for chunk in kept}
    old = list(_stored_texts([atom for atom in stored if atom.message_id not in kept_ids], is_prose))

    def is_chunk(atom: Atom) -> bool:
        return is_prose and packed.is_chunk(atom)

    def earlier_texts(atom: Atom, _: _Text) -> list[str]:
        # A chunk's earlier revisions are whatever once stood at its place in the file.
        return [] if is_chunk(atom) else [revision.text for revision in memory.revisions(atom.ref)]

    pairing = _Pairing(passages, old)
    pairing.by_equality(lambda _, new: new.whole, lambda _, text: [text.whole])
    pairing.by_equality(lambda passage, _: passage.id, lambda atom, _: [atom.message_id])
    # Somebody may have revised the stored passage by hand, or the file may have gone back to earlier words.
    pairing.by_equality(lambda _, new: new.whole, earlier_texts)
    if is_prose:
        pairing.by_equality(lambda _, new: new.body, lambda _, text: [text.body])
        pairing.by_likeness()
        pairing.by_heading(shared={heading_in(chunk.metadata) for chunk in kept})

    known: dict[str | None, tuple[Atom, list[Message]]] = {}
    for number, place in sorted(pairing.pairs.items()):
        atom = old[number][0]
        known.setdefault(atom.message_id, (atom, []))[1].append(passages[place])
    new = [passages[place] for place in pairing.new]
    for id, (atom, paired) in known.items():
        if is_chunk(atom):
            chunk, outside = packed.repacked(atom, paired)
            kept.append(chunk)
            new += outside
        else:
            kept.append(replace(paired[0], id=id, former_id=None))
    return [*kept, *_with_unused_ids(new, stored)]


def _stored_texts(stored: Sequence[Atom], is_prose: bool) -> Iterator[tuple[Atom, _Text]]:
    messages: dict[str | None, list[Atom]] = defaultdict(list)
    for atom in stored:
        messages[atom.message_id].append(atom)
    for first, *rest in messages.values():
        if is_prose and packed.is_chunk(first):
            heading = packed.heading_of(first)
            yield from ((first, _Text(with_heading(heading, body), heading)) for body in packed.paragraphs_in(first))
        else:
            # A long observation is stored as several atoms with one id.
            whole = "".join(atom.text for atom in (first, *rest) if atom.active == first.active)
            yield first, _Text(whole, heading_in(first.metadata))


def _with_unused_ids(new: Iterable[Message], stored: Sequence[Atom]) -> Iterator[Message]:
    """A new passage's own id may be taken, by a stored passage that once had the same text."""
    taken = {atom.message_id for atom in stored}
    # The first release's purges blocked places in the file. The first import since then blocks the text at those
    # places instead. From then on, a passage that lands on such a place is innocent.
    is_converted = any(_CONTENT_ID.match(id or "") for id in taken)
    for passage in new:
        id = next(id for n in count() if (id := f"{passage.id}+{n}" if n else passage.id) not in taken)
        taken.add(id)
        yield replace(passage, id=id, former_id=None if is_converted else passage.former_id)


class _Pairing:
    """Each method pairs some of the file's passages and stored texts that are still left. Both go by their index."""

    def __init__(self, passages: Sequence[Message], old: Sequence[tuple[Atom, _Text]]) -> None:
        self._passages, self._all_old = passages, old
        self.new = {place: _Text(passage.text, heading_in(passage.metadata)) for place, passage in enumerate(passages)}
        self._old = dict(enumerate(old))
        self.pairs: dict[int, int] = {}  # from a stored text to its passage

    def _pair(self, number: int, place: int) -> None:
        self.pairs[number] = place
        del self._old[number], self.new[place]

    def by_equality(
        self, key_of: Callable[[Message, _Text], str | None], keys_of: Callable[[Atom, _Text], Iterable[str | None]]
    ) -> None:
        """Pairs a passage with a stored text that has its key. Where a key repeats, they pair off in order."""
        places: dict[str | None, deque[int]] = defaultdict(deque)
        for place, text in self.new.items():
            if key := key_of(self._passages[place], text):
                places[key].append(place)
        for number, old in list(self._old.items()):
            if self.new and (found := next(filter(None, map(places.get, keys_of(*old))), None)):
                self._pair(number, found.popleft())

    def by_likeness(self) -> None:
        """A reworded paragraph is a revision of the active one that it is most like."""
        old = {number: _words(text.body) for number, (atom, text) in self._old.items() if atom.active}
        having: dict[str, list[int]] = defaultdict(list)
        for number, words in old.items():
            for word in words:
                having[word].append(number)
        pairs = []
        for place, text in self.new.items() if old else ():
            words = _words(text.body)
            shared = Counter(n for word in sorted(words) if len(having[word]) <= _COMMON for n in having[word])
            for number, _ in shared.most_common(3):
                pairs.append((2 * len(words & old[number]) / (len(words) + len(old[number])), place, number))
        for likeness, place, number in sorted(pairs, key=lambda pair: -pair[0]):
            if likeness >= _ALIKE and place in self.new and number in self._old:
                self._pair(number, place)

    def by_heading(self, shared: set[str]) -> None:
        """The only paragraph under a heading, then and now, has been rewritten. `shared` headings have others too."""
        now = Counter(heading_in(passage.metadata) for passage in self._passages)
        then = Counter(text.heading for atom, text in self._all_old if atom.active)
        numbers = {text.heading: number for number, (atom, text) in self._old.items() if atom.active}
        for place, text in list(self.new.items()):
            is_alone = now[text.heading] == then[text.heading] == 1 and text.heading not in shared
            if text.heading and is_alone and text.heading in numbers:
                self._pair(numbers[text.heading], place)


def _words(text: str) -> set[str]:
    words = _WORD.findall(text.casefold())
    return {*words, *map(" ".join, pairwise(words))}
