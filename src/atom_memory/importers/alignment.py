"""Tells which stored passage each passage of a changed file is, by content and never by position.

What is attached to a passage, such as a correction, then stays with it however the file is rearranged.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from itertools import count, pairwise

from atom_memory import Atom, Memory, Message
from atom_memory._values.passages import PASSAGE_CHARACTERS

_CONTENT_ID = re.compile(r"[0-9a-f]{16}-\d")
_WORD = re.compile(r"[a-z0-9]+|\w")
# A reworded paragraph shares at least this much of its words and pairs of words with what it was.
_ALIKE = 0.5
# Words that more paragraphs than this have do not suggest a match. That keeps the search linear.
_COMMON = 16


def aligned(memory: Memory, passages: list[Message], stored: Sequence[Atom], *, is_prose: bool) -> list[Message]:
    """The passages of one file, under the ids of those `stored` that they are. `stored` has the active ones first."""
    if not stored:
        return passages
    pairing = _Pairing(passages, stored)
    pairing.by_text(lambda atom: [pairing.texts[atom.message_id]])
    pairing.by_packed_text()
    pairing.by_id()
    # Somebody may have revised the stored passage by hand, or the file may have gone back to earlier words.
    pairing.by_text(lambda atom: [revision.text for revision in memory.revisions(atom.ref)])
    if is_prose:
        pairing.by_likeness()
        pairing.by_heading(_alone(passages), _alone([atom for atom in stored if atom.state == "active"]))
    # Tombstones from format version 1 are looked for only until a file has a passage from a later import.
    is_converted = any(_CONTENT_ID.match(atom.message_id or "") for atom in stored)
    taken = set(pairing.texts)
    for place, passage in pairing.new.items():
        id = next(id for n in count() if (id := f"{passage.id}+{n}" if n else passage.id) not in taken)
        taken.add(id)
        pairing.paired[place] = replace(passage, id=id, former_id=None if is_converted else passage.former_id)
    return [passage for _, passage in sorted(pairing.paired.items())]


class _Pairing:
    """Each method pairs some of the passages and stored atoms that are still left."""

    def __init__(self, passages: list[Message], stored: Sequence[Atom]) -> None:
        self.new = dict(enumerate(passages))
        self.paired: dict[int, Message] = {}
        self._old: dict[str | None, Atom] = {}
        self.texts: dict[str | None, str] = defaultdict(str)
        for atom in stored:
            # A long observation is stored as several atoms with one id.
            if self._old.setdefault(atom.message_id, atom).state == atom.state:
                self.texts[atom.message_id] += atom.text

    def _pair(self, place: int, id: str | None) -> None:
        self.paired[place] = replace(self.new.pop(place), id=id, former_id=None)
        del self._old[id]

    def by_text(self, texts_of: Callable[[Atom], Iterable[str]]) -> None:
        places: dict[str, deque[int]] = defaultdict(deque)
        for place, passage in self.new.items():
            places[passage.text].append(place)
        for id, atom in list(self._old.items()):
            if self.new and (found := next(filter(None, map(places.get, texts_of(atom))), None)):
                self._pair(found.popleft(), id)

    def by_packed_text(self) -> None:
        """Format version 1 stored several paragraphs as one passage, which stays one while they stand together."""
        packed = {"".join(atom.text.split()): id for id, atom in self._old.items() if not _CONTENT_ID.match(id or "")}
        for first in list(self.new) if packed else ():
            place, ink = first, ""
            while place in self.new and len(ink) < PASSAGE_CHARACTERS:
                ink += "".join((self.new[place].text if place == first else _body(self.new[place])).split())
                place += 1
                if (id := packed.pop(ink, None)) is not None:
                    self.new[first] = replace(self.new[first], text=self._old[id].text)
                    self._pair(first, id)
                    for further in range(first + 1, place):
                        del self.new[further]
                    break

    def by_id(self) -> None:
        for place, passage in list(self.new.items()):
            if passage.id in self._old:
                self._pair(place, passage.id)

    def by_likeness(self) -> None:
        """A reworded paragraph, or one under a new heading, is a revision of the active one that it is most like."""
        old = {id: _words(_body(atom)) for id, atom in self._old.items() if atom.state == "active"}
        having: dict[str, list[str | None]] = defaultdict(list)
        for id, words in old.items():
            for word in words:
                having[word].append(id)
        pairs = []
        for place, passage in self.new.items() if old else ():
            words = _words(_body(passage))
            shared = Counter(id for word in sorted(words) if len(having[word]) <= _COMMON for id in having[word])
            for id, _ in shared.most_common(3):
                pairs.append((2 * len(words & old[id]) / (len(words) + len(old[id])), -place, id or ""))
        for likeness, place, id in sorted(pairs, reverse=True):
            if likeness >= _ALIKE and -place in self.new and id in self._old:
                self._pair(-place, id)

    def by_heading(self, new: Container[str], old: Container[str]) -> None:
        """The only paragraph under a heading, then and now, has been rewritten."""
        ids = {_heading(atom): id for id, atom in self._old.items() if atom.state == "active"}
        for place, passage in list(self.new.items()):
            if (heading := _heading(passage)) in new and heading in old and heading in ids:
                self._pair(place, ids[heading])


def _heading(passage: Message | Atom) -> str:
    return str((passage.metadata or {}).get("heading", ""))


def _alone(passages: Iterable[Message | Atom]) -> set[str]:
    return {heading for heading, number in Counter(map(_heading, passages)).items() if heading and number == 1}


def _body(passage: Message | Atom) -> str:
    return passage.text.removeprefix(f"{_heading(passage)}\n")


def _words(text: str) -> set[str]:
    words = _WORD.findall(text.casefold())
    return {*words, *map(" ".join, pairwise(words))}
