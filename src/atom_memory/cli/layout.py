"""Atoms as plain text. Only our own lines start at the margin, so that stored text cannot pass for one."""

import re
import sys
from collections.abc import Iterable

from atom_memory import Atom, Failure
from atom_memory._values.escaping import clipped, indented, one_line, quoted_if

_MARGIN = "    "
# What would let an author's or thread's name pass for a quoted name, a mark such as "(retired)", or the date.
_IN_A_NAME = re.compile(r'^"|\(|^\d{4}-\d\d-\d\d(?: |$)')


def table(rows: Iterable[tuple[str, object]]) -> str:
    """Names and values. Rows without a value are left out."""
    return "\n".join(f"{name:<11}{one_line(str(value))}" for name, value in rows if value is not None)


def summary(atom: Atom, note: str | None = None, *, limit: int | None = None) -> str:
    """A line with the ref, day, thread, author and marks, and below it up to `limit` characters of the text."""
    day = atom.time.date().isoformat() if atom.time else None
    names = [quoted_if(_IN_A_NAME, name or "", sys.maxsize) for name in (atom.thread_name or atom.thread, atom.author)]
    marks = [f"({one_line(mark)})" for mark in (*atom.marks, note) if mark]
    heading = "  ".join(filter(None, [atom.ref, day, *names, *marks]))
    return f"{heading}\n{_MARGIN}{indented(clipped(atom.text, limit), _MARGIN)}"


def failure(failed: Failure) -> str:
    return f"period {failed.period} ({failed.messages} messages), at {failed.step}: {one_line(failed.reason)}"
