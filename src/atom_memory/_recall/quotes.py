"""Verbatim quotes of one source revision are printed once where they overlap."""

from collections.abc import Sequence

from .entries import Entry, Key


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
