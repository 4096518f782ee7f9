"""Fills a token budget with units that go in whole or not at all, and bounds the work spent on those that do not."""

import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Self

from .._rules.standing import Entry, Key
from .._values.errors import InvalidInput
from .rendering import Group, Renderer

Tokenizer = Callable[[str], int]
# Separate pieces can count this much more than they do together: for each entry, a line break and some rounding.
_SLACK = 3
# An exact count renders the whole context, which is slow. For such counts, a read may render this many entries, plus
# the whole context this many times.
_SPARE_ENTRIES, _SPARE_COUNTS = 2000, 3

# A claim that needs no more atoms than this is always followed to the end, and its cost reported exactly.
_SHORT_CHAIN = 16
# Longer chains are too, until a read has visited this many atoms for claims that it then left out.
_SPARE_STEPS = 2000
# After that, a chain is followed only while it may fit, and the read gets one more step per this many tokens.
_TOKENS_FOR_A_STEP = 4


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
        """Adds the whole unit, or returns False when it does not fit."""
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
        """The extra tokens that a number such as [123] costs in the context, over the [1] of a unit counted alone."""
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
        """Returns the text, its entries in order, and the units that were dropped because the exact count was over."""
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
    """Adds a unit to `entries`. A source that stands in for stale atoms needs what each of those hands on to it."""
    for entry in unit:
        if (known := entries.setdefault(entry.key, entry)) is not entry and entry.needs:
            entries[entry.key] = replace(known, needs=list(dict.fromkeys([*known.needs, *entry.needs])))
    return entries


class Effort:
    """Bounds the work that one read spends on claims that it then leaves out.

    Claims can require each other in long chains, and following each one's chain to its end would take quadratic time.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._wasted = 0
        self._most_wasted = _SPARE_STEPS + budget.tokens // _TOKENS_FOR_A_STEP
        self._too_large: dict[Key, float] = {}  # about how many tokens the longest chain from each was seen to take
        self.start()

    def start(self) -> Self:
        """Begins the walk for another claim."""
        self.gave_up, self._steps, self._next_look = False, 0, 2 * _SHORT_CHAIN
        return self

    def give_up(self, entry: Entry, unit: Collection[Entry]) -> bool:
        self._steps += 1
        if self._wasted + self._steps <= _SPARE_STEPS:
            return False
        budget = self._budget
        if entry.key in self._too_large or (self._steps > _SHORT_CHAIN and self._wasted > self._most_wasted):
            self.gave_up = True
        elif self._steps >= self._next_look:
            self._next_look = 2 * self._steps
            # Walk on to twice the room that is left, so that `waste` can mark many atoms as too large at once.
            self.gave_up = budget.cost_alone(self._new(unit)) > 2 * (budget.tokens - budget.used)
        return self.gave_up

    def _new(self, unit: Collection[Entry]) -> list[Entry]:
        return [entry for entry in unit if entry.key not in self._budget.entries]

    def waste(self, unit: list[Entry] | None) -> None:
        """Call it when a claim is left out. It notes the atoms whose chains cannot fit, so later walks stop there."""
        is_spent = self._wasted > self._most_wasted
        self._wasted += max(self._steps - _SHORT_CHAIN, 0)
        if not (self.gave_up or self._steps > _SHORT_CHAIN) or not (new := self._new(unit or ())):
            return
        room = 0 if is_spent else self._budget.tokens - self._budget.used
        sizes = [len(entry.row.text) + _SHORT_CHAIN for entry in new]
        rate = self._budget.cost_alone(new) / sum(sizes)
        longest: dict[Key, float] = {}
        for entry, size in zip(reversed(new), reversed(sizes), strict=True):
            below = max((longest.get(key, 0) for _, key in entry.needs), default=0)
            longest[entry.key] = max(size * rate + below, self._too_large.get(entry.key, 0))
        self._too_large.update((e.key, longest[e.key]) for e in new if e.needs and longest[e.key] > room)

    def price(self, unit: list[Entry], known: Mapping[Key, Entry]) -> int:
        """The tokens that a unit that was left out would need alone, for `Omitted.tokens`.

        Its walk stopped at entries that the context already had, so what those need is added back from `known`.
        """
        whole, keys = list(unit), {entry.key for entry in unit}
        for entry in whole:
            if len(whole) - len(unit) > max(_SPARE_STEPS - self._wasted, _SHORT_CHAIN):
                break
            for _, key in entry.needs:
                if key not in keys and key in known:
                    keys.add(key)
                    whole.append(known[key])
        self._wasted += max(len(whole) - len(unit) - _SHORT_CHAIN, 0)
        cost = self._budget.cost_alone(whole)
        is_cut_short = any(entry.key in self._too_large and not entry.needs for entry in whole)
        return max(cost, round(self._too_large.get(unit[0].key, 0))) if is_cut_short else cost
