"""Keeps the store in step with files that people edit, such as documents. We call those files mirrored.

A chat export only grows, but text leaves a mirrored file too. What has left is retired at the next import.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import blake2b
from itertools import groupby
from pathlib import Path, PurePosixPath

from atom_memory import Atom, Memory, Message, Where

from .alignment import aligned
from .files import File
from .state import ImportState

# A purge looks for this metadata too. It then blocks the message's lines, and not its id, from later imports.
_MARK = {"mirrored": True}
_PAGE = 5000


def mirrored(file: File, state: ImportState, messages: Iterable[Message], *, is_prose: bool) -> Iterator[Message]:
    """Marks one file's messages as mirrored. One without an id gets a digest of its text, and a count of repeats.

    The file's time counts as the time of an edit, so that going back to earlier text is an edit too.
    """
    thread, edited_at = str(file.path), datetime.fromtimestamp(file.modified, UTC)
    state.mirrored[thread] = is_prose
    repeats: Counter[str] = Counter()
    for message in messages:
        repeats[digest := blake2b(message.text.encode(), digest_size=8).hexdigest()] += 1
        yield replace(
            message,
            id=message.id or f"{digest}-{repeats[digest]}",
            thread=thread,
            thread_name=file.path.name,
            edited_at=edited_at,
            metadata={**_MARK, **(message.metadata or {})},
        )


def against_store(
    memory: Memory, roots: Sequence[PurePosixPath], messages: Iterable[Message], read: Mapping[str, bool], whole: bool
) -> Iterator[Message]:
    """Gives the passages of mirrored files their stored ids. `read` has those files' threads, and which are prose.

    If no record was unreadable (`whole`), it adds a deletion for each stored passage below `roots` that has gone.
    """
    now, stored, done = datetime.now(UTC), _stored(memory, roots), set[str]()
    for thread, of_thread in groupby(messages, lambda message: message.thread or ""):
        if thread not in read:
            yield from of_thread
        # Two paths of one import may lead to the same file.
        elif thread not in done:
            done.add(thread)
            atoms = stored.pop(thread, [])
            passages = aligned(memory, list(of_thread), atoms, is_prose=read[thread])
            active = {atom.message_id for atom in atoms if atom.active}
            # A retired passage comes back only for an edit later than its deletion, and the file may be older.
            yield from (passage if passage.id in active else replace(passage, edited_at=now) for passage in passages)
            if whole:
                present = {passage.id for passage in passages}
                yield from _deletions((atom for atom in atoms if atom.message_id not in present), now)
    for thread, atoms in stored.items():
        if whole and (thread in read or _is_gone(Path(thread), roots)):
            yield from _deletions(atoms, now)


def _deletions(atoms: Iterable[Atom], now: datetime) -> Iterator[Message]:
    for id, atom in {atom.message_id: atom for atom in atoms if atom.active}.items():
        yield Message("", id, thread=atom.thread, thread_name=atom.thread_name, edited_at=now, deleted=True)


def _is_gone(path: Path, roots: Sequence[PurePosixPath]) -> bool:
    """Whether a file was deleted. One inside a zip that still exists counts only if that zip is being imported."""
    nearest = next(filter(Path.exists, (path, *path.parents)), None)
    return nearest != path and (nearest is None or nearest.is_dir() or PurePosixPath(nearest.as_posix()) in roots)


def _stored(memory: Memory, roots: Sequence[PurePosixPath]) -> dict[str, list[Atom]]:
    """The mirrored atoms below `roots`, by thread. Retired ones come too, so that a hidden one is not added anew."""
    stored: dict[str, list[Atom]] = defaultdict(list)
    where, tops = Where(metadata=_MARK, policy=memory.write_policy), set(roots)
    is_below: dict[str, bool] = {}
    for state in ("active", "retired", "superseded"):
        page = memory.list(where, limit=_PAGE, state=state)
        while True:
            for atom in page.items:
                if (thread := atom.thread or "") not in is_below:
                    path = PurePosixPath(thread)
                    is_below[thread] = not tops.isdisjoint([path, *path.parents])
                if is_below[thread]:
                    stored[thread].append(atom)
            if page.cursor is None:
                break
            page = memory.list(where, limit=_PAGE, state=state, cursor=page.cursor)
    return stored
