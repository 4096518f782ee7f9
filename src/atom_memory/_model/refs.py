"""Refs: `<atom>.<revision>`, two random numbers in base 32."""

import os
import re
import secrets

from .errors import InvalidInput, NotFound

_DIGITS = "0123456789abcdefghijklmnopqrstuv"
_PAIRS = [first + second for first in _DIGITS for second in _DIGITS]
_REF = re.compile(r"([0-9a-v]{12})\.([0-9a-v]{6})")
_UID_MASK = (1 << 60) - 1


def new_uid() -> int:
    return secrets.randbits(60)


def next_uid(uid: int) -> int:
    """Atoms of one commit count up from a random start, so that they share index pages."""
    return (uid + 1) & _UID_MASK


def new_tag() -> int:
    return int.from_bytes(os.urandom(4)) >> 2


def next_tag(tag: int) -> int:
    """Never repeats within 2^30 steps. Random tags would collide among the edits of one often edited message."""
    return (tag + 0x278DDE6D) & (1 << 30) - 1


def format_ref(uid: int, tag: int) -> str:
    p = _PAIRS
    return (
        f"{p[uid >> 50]}{p[uid >> 40 & 1023]}{p[uid >> 30 & 1023]}{p[uid >> 20 & 1023]}{p[uid >> 10 & 1023]}"
        f"{p[uid & 1023]}.{p[tag >> 20]}{p[tag >> 10 & 1023]}{p[tag & 1023]}"
    )


def parse_ref(ref: object) -> tuple[int, int]:
    if not isinstance(ref, str):
        raise InvalidInput(f"A ref is a string, not {type(ref).__name__}. Pass an atom's `.ref`.")
    match = _REF.fullmatch(ref)
    if match is None:
        raise not_found()
    return int(match[1], 32), int(match[2], 32)


def not_found() -> NotFound:
    """One message for every cause, so that it tells nothing about other policies or purged atoms."""
    return NotFound("No atom has this ref in the policies that this call can use. Search for it to get a current ref.")
