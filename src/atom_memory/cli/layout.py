"""Atoms as plain text. Only our own lines start at the margin, so that stored text cannot pass for one."""

import json
from collections.abc import Iterable, Iterator

from atom_memory import Atom, Inspection


def one_line(text: str) -> str:
    return " ".join(text.split())


def _indented(text: str) -> str:
    return "    " + text.strip().replace("\r\n", "\n").replace("\n", "\n    ")


def table(rows: Iterable[tuple[str, object]]) -> str:
    """Names and values. Rows without a value are left out."""
    return "\n".join(f"{name:<11}{one_line(str(value))}" for name, value in rows if value is not None)


def summary(atom: Atom, note: str | None = None) -> str:
    marks = [mark for mark in (atom.state, atom.origin) if mark not in ("active", "source")]
    day = atom.time and atom.time.date().isoformat()
    heading = [atom.ref, day, atom.thread_name or atom.thread, atom.author, *(f"({m})" for m in (*marks, note) if m)]
    return "  ".join(one_line(part) for part in heading if part) + "\n" + _indented(atom.text)


def details(inspection: Inspection, latest: Atom) -> Iterator[str]:
    atom = inspection.atom
    yield table(
        [
            ("ref", atom.ref),
            ("revised as", None if latest.ref == atom.ref else f"{latest.ref} ({latest.state})"),
            ("policy", atom.policy),
            ("state", atom.state),
            ("successor", atom.successor),
            ("origin", atom.origin),
            ("author", atom.author),
            ("time", atom.time and atom.time.isoformat(timespec="seconds")),
            ("thread", atom.thread),
            ("message", atom.message_id),
            ("metadata", json.dumps(atom.metadata, ensure_ascii=False) if atom.metadata else None),
            *(("requires" if to.required else "link", f"{to.role}={to.ref or '(erased)'}") for to in atom.links),
            *(("source", cite.ref) for cite in atom.sources),
        ]
    )
    yield _indented(atom.text)
    for neighbor in inspection.neighbors:
        ways = dict.fromkeys(f"{via.direction}: {via.role}" for via in neighbor.via)
        yield "\n" + summary(neighbor.atom, ", ".join(ways))
