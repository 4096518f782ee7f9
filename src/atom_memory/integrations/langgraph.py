"""A LangGraph store. Each item is an atom, whose text is the strings of its value."""

import asyncio
import json
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)

from atom_memory import Atom, InvalidInput, Memory, Page, RevisionConflict, Where

Namespace = tuple[str, ...]
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_PAGE = 1000


class AtomStore(BaseStore):
    """Deleting an item purges it, so the connection needs `can_purge`."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._putting = threading.Lock()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch."""
        ops = list(ops)
        results = [self._read(op) for op in ops]
        for put in {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values():
            with self._putting:
                while not self._put(put):
                    pass
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return next(map(_item, self._atoms_of(op.namespace, op.key)), None)
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            found = {tuple(atom.metadata["namespace"]) for atom in self._newest((), _PAGE)}
            kept = {ns[: op.max_depth] for ns in found if all(_fits(c, ns) for c in op.match_conditions or ())}
            return sorted(kept)[op.offset : op.offset + op.limit]
        return None

    def _atoms_of(self, namespace: Namespace, key: str) -> list[Atom]:
        """The item's atom, if it exists. There are two if two processes created the item at the same moment."""
        where = Where(thread=_thread(namespace, key), policy=self._memory.write_policy)
        return self._memory.list(where, newest_first=True).items

    def _newest(self, prefix: Namespace, limit: int) -> Iterator[Atom]:
        return _all(partial(self._memory.list, self._under(prefix), limit=limit, newest_first=True))

    def _under(self, prefix: Namespace, **marks: object) -> Where:
        return Where(metadata={**_labels(prefix), **marks}, policy=self._memory.write_policy)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """The matches of a query, then the other items, newest first."""
        limit = _PAGE if op.filter else min(max(op.offset + op.limit, 1), _PAGE)
        matches: Iterable[Atom] = ()
        if op.query and op.query.strip():
            where = self._under(op.namespace_prefix, indexed=True)
            matches = _all(partial(self._memory.search, op.query, limit=limit, where=where, depth=0))
        items = map(_item, _once_each(chain(matches, self._newest(op.namespace_prefix, limit))))
        wanted = (item for item in items if _holds(item.value, op.filter or {}, top=True))
        return list(islice(wanted, op.offset, op.offset + op.limit))

    def _put(self, op: PutOp) -> bool:
        """False when another process changed the item meanwhile."""
        existing = self._atoms_of(op.namespace, op.key)
        if op.value is None:
            self._memory.purge([atom.ref for atom in existing])
            return True
        try:
            value = json.dumps(dict(op.value))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"An item's value must be JSON: {error}.") from None
        now = datetime.now(UTC)
        created = existing[0].metadata["created"] if existing else now.isoformat()
        metadata = {"namespace": op.namespace, "key": op.key, "value": value, "created": created}
        metadata |= {"indexed": op.index is not False, **_labels(op.namespace)}
        try:
            if existing:
                self._memory.revise(existing[0].ref, _text(op), time=now, metadata=metadata)
            else:
                thread = _thread(op.namespace, op.key)
                self._memory.write(
                    _text(op), time=now, metadata=metadata, thread=thread, thread_name=_printable(op.key[:100])
                )
        except RevisionConflict:
            return False
        return True


def _thread(namespace: Namespace, key: str) -> str:
    return "item:" + sha256(json.dumps([*namespace, key]).encode()).hexdigest()[:32]


def _labels(namespace: Namespace) -> dict[str, str]:
    """Metadata with one key for each label of a namespace, so that a metadata filter can match any prefix of it."""
    return {"store": "langgraph", **{f"label {place}": label for place, label in enumerate(namespace)}}


def _printable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode()


def _text(op: PutOp) -> str:
    if op.index is None:
        pieces = list(_leaves(op.value))
    else:
        pieces = [text for path in op.index or () for text in get_text_at_path(op.value, path)]
    return _printable("\n".join(pieces)).strip() or "(no text)"


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(inner)
    elif value is not None:
        yield str(value)


def _all(page_at: Callable[..., Page]) -> Iterator[Atom]:
    page = page_at()
    yield from page.items
    while page.cursor:
        page = page_at(cursor=page.cursor)
        yield from page.items


def _once_each(atoms: Iterable[Atom]) -> Iterator[Atom]:
    seen = set()
    for atom in atoms:
        if atom.thread not in seen:
            seen.add(atom.thread)
            yield atom


def _item(atom: Atom) -> SearchItem:
    stored = atom.metadata
    created = datetime.fromisoformat(stored["created"])
    value = json.loads(stored["value"])
    return SearchItem(tuple(stored["namespace"]), stored["key"], value, created, atom.time or created, atom.score)


def _fits(condition: MatchCondition, namespace: Namespace) -> bool:
    length = len(condition.path)
    part = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return len(namespace) >= length and all(w in ("*", label) for w, label in zip(condition.path, part, strict=True))


def _holds(value: Any, wanted: Any, *, top: bool = False) -> bool:
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_holds, value, wanted))
    if not isinstance(wanted, dict):
        return bool(value == wanted)
    if not top and any(name.startswith("$") for name in wanted):
        return all(_compares(value, name, operand) for name, operand in wanted.items())
    return isinstance(value, dict) and all(_holds(value.get(name), inner) for name, inner in wanted.items())


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InvalidInput(f"{name} is not a filter. Use $eq, $ne, {', '.join(_ORDERINGS)}.")
    try:
        return bool(_ORDERINGS[name](float(value), float(operand)))
    except (TypeError, ValueError):
        # An item that lacks the field, or has no number there, is neither greater nor less.
        return isinstance(value, str) and isinstance(operand, str) and bool(_ORDERINGS[name](value, operand))
