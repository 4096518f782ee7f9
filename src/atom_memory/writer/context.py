"""Finds the existing atoms that consolidation shows beside the new ones."""

from collections.abc import Sequence
from itertools import zip_longest

from .library import Atom, Memory, Where

_ORGANISED = Where(origin=("extraction", "organization"))
_TOPICS = Where(origin="organization")
_MOST_QUERIES = 24
_FOR_EACH_QUERY = 2
_QUERY_CHARACTERS = 1000
MOST_ATOMS = 24
MOST_BYTES = 5000


def related(memory: Memory, queries: Sequence[str], shown: Sequence[Atom]) -> list[Atom]:
    """The best for each query, then the second best, up to a fixed size. Topics go first: they get revised."""
    stride = -(-len(queries) // _MOST_QUERIES)
    queries = [" ".join(queries[at : at + stride]).strip()[:_QUERY_CHARACTERS] for at in range(0, len(queries), stride)]
    together = " ".join(query[: _QUERY_CHARACTERS // len(queries)] for query in queries).strip() or queries[0]
    topics = memory.search(together, limit=MOST_ATOMS // 3, depth=0, where=_TOPICS).items
    known = {atom.ref for atom in shown}
    found = [_best_new(memory, query, known) for query in queries]

    chosen: list[Atom] = []
    size = 0
    for atom in [*topics, *(atom for rank in zip_longest(*found) for atom in rank)]:
        if atom is None or atom.ref in known or any(link.required and not link.available for link in atom.links):
            continue
        known.add(atom.ref)
        if len(chosen) < MOST_ATOMS and size + len(atom.text.encode()) <= MOST_BYTES:
            chosen.append(atom)
            size += len(atom.text.encode())
    return chosen


def _best_new(memory: Memory, query: str, known: set[str]) -> list[Atom]:
    """The new atoms are in memory already, and match their own text best."""
    for limit in (4 * _FOR_EACH_QUERY, len(known) + _FOR_EACH_QUERY):
        page = memory.search(query, limit=limit, depth=0, where=_ORGANISED)
        found = [atom for atom in page.items if atom.ref not in known]
        if len(found) >= _FOR_EACH_QUERY or page.cursor is None:
            break
    return found[:_FOR_EACH_QUERY]
