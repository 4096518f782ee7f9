"""How large a request, an answer and an error message may be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import is_dataclass
from itertools import accumulate

from atom_memory import Inspection, LimitExceeded, Page
from atom_memory.serialising import as_dict, to_json

REQUEST_BYTES = 16 << 20
REQUEST_VALUES = 300_000
TOOL_VALUES = 100_000
ANSWER_BYTES = 64 << 20
ANSWER_VALUES = 2_000_000
ANSWER_ATOMS = 10_000
NAMED_CHARACTERS = 64 << 20
READ_TOKENS = 10_000_000
# A long page is measured this many atoms at a time, which fit in memory even if each has the largest size.
_STEP = 100
# Refs are fetched in smaller steps, since a short request can name the largest atom again and again.
_REFS_IN_A_STEP = 25
_ERROR_CHARACTERS = 400


def count_values(json: bytes, limit: int) -> int:
    """Counts the values in JSON without parsing it, and refuses too many. The count may be too high, never too low.

    Call it before parsing: a value of two bytes, such as `[]`, takes about a hundred as a Python object.
    """
    count = _separators(json)
    # A NUL byte means UTF-16 or UTF-32, where the byte of a quote can be part of another character.
    if count > limit and b"\0" not in json:
        count = _values(json, limit)
    if count > limit:
        raise LimitExceeded(f"The request has more than {limit:,} JSON values. Split its lists over several requests.")
    return count


def _values(json: bytes, limit: int) -> int:
    """Counts the commas and opening brackets outside strings. Past the limit, the count is not exact."""
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A key and its value have at most four quotes.
    if unescaped.count(b'"') > 4 * limit:
        return limit + 1
    return _separators(b"".join(unescaped.split(b'"')[::2]))


def _separators(json: bytes) -> int:
    return sum(map(json.count, (b",", b"[", b"{")))


def steps(refs: Sequence[str]) -> Iterator[Sequence[str]]:
    return (refs[start : start + _REFS_IN_A_STEP] for start in range(0, len(refs), _REFS_IN_A_STEP))


def encode_answer(result: object) -> bytes:
    """The result of a read as JSON. It is refused as soon as it grows past the limit."""
    return b"".join(_limited(_pieces(result)))


def check_refs(get: Callable[[Sequence[str]], Page], refs: Sequence[str]) -> None:
    """Refuse refs whose atoms would not fit in an answer, without ever holding them all."""
    _check_atoms(len(refs))
    if len(refs) > _REFS_IN_A_STEP:
        _measure(get(step).items for step in steps(refs))


def check_named(get: Callable[[Sequence[str]], Page], refs: Sequence[str]) -> None:
    """Refuse a write that cites, links to or corrects too much text, since it would hold all of that in memory."""
    if len(distinct := list(dict.fromkeys(refs))) > _REFS_IN_A_STEP:
        totals = accumulate(len(atom.text) for step in steps(distinct) for atom in get(step).items)
        if any(total > NAMED_CHARACTERS for total in totals):
            raise LimitExceeded(
                f"The atoms that a write names may have {NAMED_CHARACTERS >> 20} MiB of text. Name fewer."
            )


def check_page(fetch: Callable[[int, str | None], Page | Inspection], limit: int, cursor: str | None) -> None:
    """Refuse a page that would not fit in an answer. Nothing tells its size beforehand, so this reads it in steps."""

    def parts(cursor: str | None) -> Iterator[Sequence[object]]:
        for start in range(0, limit, _STEP):
            count = min(_STEP, limit - start)
            _check_atoms(start + count)
            page = fetch(count, cursor)
            yield page.items if isinstance(page, Page) else page.neighbors
            if (cursor := page.cursor) is None:
                return

    if limit > _STEP:
        _measure(parts(cursor))


def _measure(parts: Iterable[Sequence[object]]) -> None:
    for _ in _limited(piece for part in parts for piece in _pieces(part)):
        pass


def _check_atoms(count: int) -> None:
    if count > ANSWER_ATOMS:
        raise _too_large(f"{ANSWER_ATOMS:,} atoms")


def _limited(pieces: Iterable[str]) -> Iterator[bytes]:
    size = values = 0
    for piece in pieces:
        data = piece.encode(errors="replace")
        if (size := size + len(data)) > ANSWER_BYTES:
            raise _too_large(f"{ANSWER_BYTES >> 20} MiB")
        if (values := values + _values(data, ANSWER_VALUES)) > ANSWER_VALUES:
            raise _too_large(f"{ANSWER_VALUES:,} JSON values")
        yield data


def _pieces(value: object) -> Iterator[str]:
    """A result's JSON in pieces, one for each item of its lists, so that it can be measured as it is made."""
    if is_dataclass(value):
        for place, (name, field) in enumerate(as_dict(value).items()):
            yield f'{", " if place else "{"}"{name}": '
            yield from _pieces(field) if isinstance(field, list) else [to_json(field)]
        yield "}"
    elif isinstance(value, list) and value and is_dataclass(value[0]):
        yield from (f"{', ' if place else '['}{to_json(item)}" for place, item in enumerate(value))
        yield "]"
    else:
        yield to_json(value)


def _too_large(limit: str) -> LimitExceeded:
    return LimitExceeded(
        f"The answer would have more than {limit}. Give fewer refs or tokens, or lower `limit` and use the cursor."
    )


def brief(message: str) -> str:
    """Shortens an error that quotes a long value. The middle goes, since the cause is first and the advice last."""
    half = _ERROR_CHARACTERS // 2
    return message if len(message) <= _ERROR_CHARACTERS else f"{message[:half]}…{message[-half:]}"
