"""Fills a token budget with units that go in whole or not at all."""

import operator
from collections.abc import Callable

from .._model.errors import InvalidInput
from .entries import Entry, Key
from .render import Group, Renderer

Tokenizer = Callable[[str], int]
# Separate pieces can count this much more than they do together: for each entry, a line break and some rounding.
_SLACK = 3
# Each exact count renders the whole context. A read may render this many entries so, and this many whole contexts.
_SPARE_ENTRIES, _SPARE_COUNTS = 2000, 3


class Budget:
    """Adds up estimates while there is room, and counts the exact text near the limit and at the end."""

    def __init__(self, tokens: int, tokenizer: Tokenizer, renderer: Renderer) -> None:
        self.tokens = tokens
        self.used = 0
        self.entries: dict[Key, Entry] = {}
        self._tokenizer = tokenizer
        self._renderer = renderer
        self._units: list[tuple[list[Entry], int]] = []  # each with its estimate
        self._rendered = 0
        self._digits: dict[int, int] = {}
        self._headings: dict[Group, int] = {}
        self._exact: tuple[str, list[Entry]] | None = ("", [])
        # Some tokenizers add start and end tokens to every text that they count.
        self._overhead = self._count("")

    def _count(self, text: str) -> int:
        count = self._tokenizer(text)
        try:
            return operator.index(count)
        except TypeError:
            raise InvalidInput(f"The tokenizer must return a count, not {type(count).__name__}.") from None

    def cost_alone(self, unit: list[Entry]) -> int:
        return self._count(self._renderer.render(unit)[0])

    def add(self, unit: list[Entry]) -> bool:
        """False when it does not fit."""
        new = [entry for entry in unit if entry.key not in self.entries]
        estimate = numbers = 0
        if new:
            text, (first, *_) = self._renderer.render(new)
            group = self._renderer.group(first)
            estimate = self._count(text + "\n") - self._headings.get(group, 0)
            numbers = self._longer_numbers(len(new)) * sum(1 + len(entry.needs) for entry in new)
            estimate += numbers
        if self.used + estimate > self.tokens and self._may_count():
            self._recount()
        if self.used + estimate <= self.tokens:
            self.used += estimate
            self._exact = None
        elif not self._fits_exactly(unit, new, estimate - numbers):
            return False
        self._units.append((unit, estimate))
        self.entries = _joined(self.entries, unit)
        if new and group not in self._headings:
            self._headings[group] = self._heading_cost(first) if any(group[1:]) else 0
        return True

    def _longer_numbers(self, new: int) -> int:
        """What an entry's number costs in the context, beyond what it did in its unit alone."""
        lengths = len(str(len(self.entries) + new)), len(str(new))
        for length in lengths:
            if length not in self._digits:
                self._digits[length] = self._count(f"[{'1' * length}]" * 8)
        return (self._digits[lengths[0]] - self._digits[lengths[1]]) // 8

    def _may_count(self) -> bool:
        return self._rendered <= _SPARE_ENTRIES + _SPARE_COUNTS * len(self.entries)

    def _heading_cost(self, entry: Entry) -> int:
        return self._count(self._renderer.heading(entry) + "\n") - self._overhead

    def _fits_exactly(self, unit: list[Entry], new: list[Entry], estimate: int) -> bool:
        may_share_quotes = any(entry.row.cites_json for entry in new)
        # An entry that is there already can move under this claim, and then its own heading goes.
        freed = sum(self._heading_cost(entry) for entry in unit if entry.key in self.entries)
        least = self.used + estimate - self._overhead - freed - _SLACK * len(new)
        if self.entries and ((least > self.tokens and not may_share_quotes) or not self._may_count()):
            return False
        self._rendered += len(self.entries)
        rendered = self._renderer.render(_joined(dict(self.entries), unit).values())
        if (count := self._count(rendered[0])) > self.tokens:
            return False
        self.used, self._exact = count, rendered
        return True

    def _recount(self) -> tuple[str, list[Entry]]:
        if self._exact is None:
            self._rendered += len(self.entries)
            self._exact = self._renderer.render(self.entries.values())
            self.used = self._count(self._exact[0]) if self.entries else 0
        return self._exact

    def close(self) -> tuple[str, list[Entry], list[list[Entry]]]:
        """The text, its entries in order, and the last units if the exact count pushed them out again."""
        dropped: list[list[Entry]] = []
        text, ordered = self._recount()
        while self.used > self.tokens:
            # About half of the excess at a time: one unit at a time would count a large context too often.
            over = self.used - self.tokens
            while self._units and over > 0:
                unit, estimate = self._units.pop()
                dropped.append(unit)
                over -= 2 * estimate
            self.entries, self._exact = {}, None
            for unit, _ in self._units:
                _joined(self.entries, unit)
            text, ordered = self._recount()
        return text, ordered, dropped


def _joined(entries: dict[Key, Entry], unit: list[Entry]) -> dict[Key, Entry]:
    """A source needs more when it stands in for a stale atom than it does alone."""
    for entry in unit:
        known = entries.get(entry.key)
        if known is None or len(entry.needs) > len(known.needs):
            entries[entry.key] = entry
    return entries
