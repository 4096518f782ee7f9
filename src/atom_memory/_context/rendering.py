"""The text that a model is shown."""

import re
from collections.abc import Collection, Sequence

from .._rules.standing import Entry, Key
from .._values.atoms import LinkKind, Revision
from .._values.checks import Calendar
from .._values.escaping import as_read, indented, one_line, quoted_if

_NAME_LENGTH = 40
# What would let each kind of stored text pass for a mark, an author or a policy.
_IN_AN_AUTHOR = re.compile(r'^\s*["(\[\\]|: ')
_IN_A_THREAD = re.compile(r'^"|\(')
_IN_A_ROLE = re.compile(
    r'[()#;"]|^(?:correct(?:ion|ed by)|disputed|generated|hypothesis|temporary|earlier version|quoted in|'
    r"stands for|undated|\d{4}-)",
    re.IGNORECASE,
)

Group = tuple[int, str, str]  # scope, day and thread


def merge_quotes(entries: Sequence[Entry]) -> dict[Key, str | Entry]:
    """For each entry that overlaps another: the joined text that it prints, or the entry that prints it."""
    spans: dict[Key, list[tuple[int, bytes, Entry]]] = {}
    for entry in entries:
        if entry.row.cites_json and not entry.temporary:
            for cite in [cite for cite in entry.row.cites if cite.verbatim][:1]:
                spans.setdefault((entry.scope, cite.seq), []).append((cite.start or 0, entry.row.text.encode(), entry))
    if not spans:
        return {}
    quoting = {entry.key for of_source in spans.values() for _, _, entry in of_source}
    for entry in entries:
        if entry.key in spans and entry.key not in quoting and not entry.temporary:
            spans[entry.key].insert(0, (0, entry.row.text.encode(), entry))

    merged: dict[Key, str | Entry] = {}
    for of_source in spans.values():
        (begin, joined, first), *rest = sorted(of_source, key=lambda span: (span[0], -len(span[1])))
        for start, data, entry in rest:
            if start < begin + len(joined):
                joined += data[begin + len(joined) - start :]
                merged[first.key], merged[entry.key] = joined.decode(), first
            else:
                begin, joined, first = start, data, entry
    return merged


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
                heading += f" {quoted_if(_IN_A_THREAD, name, _NAME_LENGTH)}"
            if len(self._policies) > 1:
                heading += f" ({one_line(self._policies[scope], _NAME_LENGTH)})"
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
        """Orders the entries. Each comes with its anchor, whose heading it is under: itself, or a claim needing it."""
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
    shown = indented(text)
    if row.author:
        return f"{quoted_if(_IN_AN_AUTHOR, row.author, _NAME_LENGTH)}: {shown}"
    # Marks come first in an entry, so a text that opens as they do gets a backslash.
    return f"\\{shown}" if not shown[:1].isalnum() and as_read(shown[:64]).lstrip().startswith("(") else shown


def _role(role: str | None) -> str:
    return "corrected by" if role is None else quoted_if(_IN_A_ROLE, role, _NAME_LENGTH)


def _marks(entry: Entry, numbers: dict[Key, int], by_root: dict[Key, int]) -> list[str]:
    row, marks = entry.row, entry.marks(numbers)
    if not entry.needs and not entry.disputes and not row.links_json:
        return marks
    pointers = [(_role(role), numbers.get(key)) for role, key in entry.needs]
    pointers += [(_role(None), numbers.get((entry.scope, correction.seq))) for correction in entry.disputes]
    for role, root, pinned, kind in row.links:
        if kind == LinkKind.PLAIN:
            number = by_root.get((entry.scope, root)) if pinned is None else numbers.get((entry.scope, pinned))
            pointers.append((_role(role), number))
    roles: dict[str, dict[int, None]] = {}
    for role, number in pointers:
        if number is not None:
            roles.setdefault(role, {})[number] = None
    return marks + [f"{role} {' '.join(f'#{n}' for n in targets)}" for role, targets in roles.items()]
