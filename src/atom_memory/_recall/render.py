"""The text that a model is shown."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from .._model.checks import to_json
from .._model.revision import CORRECTS, ORIGINS, PLAIN, SOURCE, Revision
from .._model.times import Calendar
from .entries import CORRECTED_BY, Entry, Key
from .quotes import merge_quotes

_NAME_LENGTH = 40
# What would let each kind of stored text pass for a mark, an author or a policy.
_IN_AN_AUTHOR = re.compile(r'^\s*["(\[\\]|: ')
_IN_A_THREAD = re.compile(r'^"|\(')
_IN_A_ROLE = re.compile(
    r'[()#;"]|^(?:correct(?:ion|ed by)|generated|hypothesis|temporary|earlier version|quoted in|'
    r"stands for|undated|\d{4}-)",
    re.IGNORECASE,
)

Group = tuple[int, str, str]  # scope, day and thread


@lru_cache(4096)
def _short(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 1] + "…"


def _plain(text: str) -> str:
    """Without the differences that a model may overlook: the width of a character, and invisible ones."""
    return "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) not in ("Cf", "Cc"))


@lru_cache(4096)
def _name(name: str, ours: re.Pattern[str]) -> str:
    """A name that holds some of our own notation is put in quotes."""
    return to_json(_short(name)) if ours.search(_plain(_short(name))) else _short(name)


def _indented(text: str) -> str:
    """Only headings and entries start at the margin, so no text can pass for one."""
    # `splitlines` knows every character that a model or a terminal might take for the end of a line.
    first, *rest = text.strip().splitlines() or [""]
    return "\n".join([first, *(line and f"  {line}" for line in rest)]) if rest else first


class Renderer:
    def __init__(self, policies: Sequence[str], calendar: Calendar) -> None:
        self._policies = policies
        self._calendar = calendar
        self._groups: dict[Key, Group] = {}
        self._headings: dict[Key, str] = {}
        self._bodies: dict[Key, str] = {}

    def group(self, entry: Entry) -> Group:
        if (group := self._groups.get(entry.key)) is None:
            row = entry.row
            day = "" if row.utc_offset is None else self._calendar.decode(row.time, row.utc_offset).date().isoformat()
            group = self._groups[entry.key] = (entry.scope, day, row.thread)
        return group

    def heading(self, entry: Entry) -> str:
        if (heading := self._headings.get(entry.key)) is None:
            scope, day, thread = self.group(entry)
            heading = f"# {day or 'undated'}"
            if name := entry.row.thread_name or thread:
                heading += f" {_name(name, _IN_A_THREAD)}"
            if len(self._policies) > 1:
                heading += f" ({_short(self._policies[scope])})"
            self._headings[entry.key] = heading
        return heading

    def render(self, entries: Collection[Entry]) -> tuple[str, list[Entry]]:
        """The text, and the entries in its order."""
        placed = self._arrange(entries)
        ordered = [entry for entry, _ in placed]
        numbers = {entry.key: number for number, entry in enumerate(ordered, 1)}
        by_root = {(entry.scope, entry.row.root): numbers[entry.key] for entry in ordered if not entry.earlier}
        quotes = merge_quotes(ordered)

        lines: list[str] = []
        current = None
        for entry, anchor in placed:
            if (group := self.group(anchor)) != current:
                current = group
                if lines or group[1:] != ("", "") or len(self._policies) > 1:
                    lines.append(self.heading(anchor))
            marks = _marks(entry, numbers, by_root)
            if entry is not anchor and (day := self.group(entry)[1]) != group[1]:
                marks.append(day or "undated")
            quote = quotes.get(entry.key)
            if isinstance(quote, Entry):
                marks.append(f"quoted in #{numbers[quote.key]}")
            body = self._body(entry) if quote is None else _body(entry.row, quote if isinstance(quote, str) else "…")
            lines.append(
                f"[{numbers[entry.key]}] ({'; '.join(marks)}) {body}" if marks else f"[{numbers[entry.key]}] {body}"
            )
        return "\n".join(lines), ordered

    def _body(self, entry: Entry) -> str:
        if entry.temporary or (body := self._bodies.get(entry.key)) is None:
            body = self._bodies[entry.key] = _body(entry.row, entry.row.text)
        return body

    def _arrange(self, entries: Collection[Entry]) -> list[tuple[Entry, Entry]]:
        """Each entry with the one whose heading it stands under: itself, or the first claim that needs it."""
        if len(entries) == 1:
            return [(entry, entry) for entry in entries]
        by_time = sorted(entries, key=lambda entry: (entry.row.time, entry.scope, entry.row.root, entry.row.seq))
        groups: dict[Group, list[Entry]] = {}
        for entry in by_time:
            groups.setdefault(self.group(entry), []).append(entry)
        in_order = [entry for group in groups.values() for entry in group]
        needed = {key for entry in entries for _, key in entry.needs}
        if not needed:
            return [(entry, entry) for entry in in_order]

        # Entries that only need each other, in a cycle, have no anchor yet and come in the second round.
        unplaced = {entry.key: entry for entry in in_order}
        runs: dict[Key, list[tuple[Entry, Entry]]] = {}
        for anchor in [entry for entry in in_order if entry.key not in needed] + in_order:
            waiting = [anchor.key]
            while waiting:
                if (follower := unplaced.pop(waiting.pop(), None)) is not None:
                    runs.setdefault(anchor.key, []).append((follower, anchor))
                    waiting += [key for _, key in reversed(follower.needs)]
        return [pair for entry in in_order for pair in runs.get(entry.key, ())]


def _body(row: Revision, text: str) -> str:
    shown = _indented(text)
    if row.author:
        return f"{_name(row.author, _IN_AN_AUTHOR)}: {shown}"
    # Marks come first in an entry, so a text that opens as they do gets a backslash.
    return f"\\{shown}" if not shown[:1].isalnum() and _plain(shown[:64]).lstrip().startswith("(") else shown


def _role(role: str | None) -> str:
    return "corrected by" if role is CORRECTED_BY else _name(role, _IN_A_ROLE)


def _marks(entry: Entry, numbers: dict[Key, int], by_root: dict[Key, int]) -> list[str]:
    row, marks = entry.row, []
    if entry.temporary:
        marks.append("temporary")
    elif row.origin != SOURCE:
        marks.append("hypothesis" if ORIGINS[row.origin] == "hypothesis" else "generated")
    if row.extra_json and "blob" in row.extra:
        marks.append(f"stands for a blob of {row.extra['blob'][1]} bytes")
    if entry.earlier:
        marks.append("earlier version")
    if not entry.needs and not row.links_json:
        return marks

    pointers = [(_role(role), numbers.get(key)) for role, key in entry.needs]
    for role, root, pinned, kind in row.links:
        if kind == CORRECTS and "correction" not in marks:
            marks.append("correction")
        elif kind == PLAIN:
            pointers.append(
                (
                    _role(role),
                    by_root.get((entry.scope, root)) if pinned is None else numbers.get((entry.scope, pinned)),
                )
            )
    roles: dict[str, dict[int, None]] = {}
    for role, number in pointers:
        if number is not None:
            roles.setdefault(role, {})[number] = None
    return marks + [f"{role} {' '.join(f'#{n}' for n in targets)}" for role, targets in roles.items()]
