"""Atoms as plain text. Only our own lines start at the margin, so that stored text cannot pass for one."""

from collections.abc import Iterable

from atom_memory import Atom, Failure
from atom_memory._values.escaping import one_line as one_line


def _indented(text: str) -> str:
    return "    " + text.strip().replace("\r\n", "\n").replace("\n", "\n    ")


def table(rows: Iterable[tuple[str, object]]) -> str:
    """Names and values. Rows without a value are left out."""
    return "\n".join(f"{name:<11}{one_line(str(value))}" for name, value in rows if value is not None)


def summary(atom: Atom, note: str | None = None, *, limit: int | None = None) -> str:
    marks = [mark for mark in (atom.state, atom.origin) if mark not in ("active", "source")]
    day = atom.time and atom.time.date().isoformat()
    heading = [atom.ref, day, atom.thread_name or atom.thread, atom.author, *(f"({m})" for m in (*marks, note) if m)]
    text = atom.text if limit is None or len(atom.text) <= limit else atom.text[:limit] + "…"
    return "  ".join(one_line(part) for part in heading if part) + "\n" + _indented(text)


def failure(failed: Failure) -> str:
    return f"period {failed.period} ({failed.messages} messages), at {failed.step}: {one_line(failed.reason)}"
