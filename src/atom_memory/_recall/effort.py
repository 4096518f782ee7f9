"""Bounds the work that one read spends on claims that it then leaves out.

Claims can require each other in long chains, and following each claim's chain to its end would take quadratic time.
"""

from collections.abc import Collection, Mapping
from math import inf
from typing import Self

from .budget import Budget
from .entries import Entry, Key

# A claim that needs no more atoms than this is always followed to the end, and its cost reported exactly.
_SHORT = 16
# So are longer ones, until a read has visited this many atoms for them in vain.
_SPARE_STEPS = 2000
# From then on a chain is followed only while it may still fit, for one more step for each so many tokens of budget.
_TOKENS_FOR_A_STEP = 4


class Effort:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._wasted = 0
        self._too_large: set[Key] = set()
        self.start()

    def start(self) -> Self:
        """Begins the walk for another claim."""
        self.gave_up, self._steps, self._next_look = False, 0, 2 * _SHORT
        return self

    def give_up(self, entry: Entry, unit: Collection[Entry]) -> bool:
        self._steps += 1
        spent, budget = self._wasted + self._steps, self._budget
        if self._steps > _SHORT and spent > _SPARE_STEPS:
            self.gave_up = entry.key in self._too_large
            self.gave_up |= self._wasted > _SPARE_STEPS + budget.tokens // _TOKENS_FOR_A_STEP
            if self._steps >= self._next_look and not self.gave_up:
                self._next_look = 2 * self._steps
                new = [entry for entry in unit if entry.key not in budget.entries]
                # Twice the room, since a unit costs a little less in a context than alone.
                self.gave_up = budget.cost_alone(new) > 2 * (budget.tokens - budget.used)
        return self.gave_up

    def waste(self, unit: list[Entry] | None) -> None:
        """The claim was left out. Notes the atoms of its unit that no claim can afford, to spare later walks."""
        self._wasted += max(self._steps - _SHORT, 0)
        if unit is None or self._steps <= _SHORT:
            return
        budget = self._budget
        new = [entry for entry in unit if entry.key not in budget.entries]
        if not new:
            return
        sizes = [len(entry.row.text) + _SHORT for entry in new]
        room = (budget.tokens - budget.used) * sum(sizes) / max(budget.cost_alone(new), 1)
        longest: dict[Key, float] = {}  # the size of the longest chain that starts at each
        for entry, size in zip(reversed(new), reversed(sizes), strict=True):
            below = max((longest.get(key, 0) for _, key in entry.needs), default=0)
            longest[entry.key] = inf if entry.key in self._too_large else size + below
        self._too_large.update(key for key, size in longest.items() if size > room)

    def price(self, unit: list[Entry], known: Mapping[Key, Entry]) -> int:
        """A unit ends where it meets the `known` entries of the context. Its cost alone includes what lies beyond."""
        whole, keys = list(unit), {entry.key for entry in unit}
        for entry in whole:
            if len(whole) - len(unit) > max(_SPARE_STEPS - self._wasted, _SHORT):
                break
            for _, key in entry.needs:
                if key not in keys and key in known:
                    keys.add(key)
                    whole.append(known[key])
        self._wasted += max(len(whole) - len(unit) - _SHORT, 0)
        return self._budget.cost_alone(whole)
