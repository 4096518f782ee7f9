"""Bounds the work that one read spends on claims that it then leaves out.

Claims can require each other in long chains, and following each claim's chain to its end would take quadratic time.
"""

from collections.abc import Collection, Mapping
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
        self._most_wasted = _SPARE_STEPS + budget.tokens // _TOKENS_FOR_A_STEP
        self._too_large: dict[Key, float] = {}  # about how many tokens the longest chain from each was seen to take
        self.start()

    def start(self) -> Self:
        """Begins the walk for another claim."""
        self.gave_up, self._steps, self._next_look = False, 0, 2 * _SHORT
        return self

    def give_up(self, entry: Entry, unit: Collection[Entry]) -> bool:
        self._steps += 1
        if self._wasted + self._steps <= _SPARE_STEPS:
            return False
        budget = self._budget
        if entry.key in self._too_large or (self._steps > _SHORT and self._wasted > self._most_wasted):
            self.gave_up = True
        elif self._steps >= self._next_look:
            self._next_look = 2 * self._steps
            # Twice the room, so that the walk learns of many atoms that they are too large.
            self.gave_up = budget.cost_alone(self._new(unit)) > 2 * (budget.tokens - budget.used)
        return self.gave_up

    def _new(self, unit: Collection[Entry]) -> list[Entry]:
        return [entry for entry in unit if entry.key not in self._budget.entries]

    def waste(self, unit: list[Entry] | None) -> None:
        """The claim was left out. Notes the atoms of its unit that no claim can afford, to spare later walks."""
        is_spent = self._wasted > self._most_wasted
        self._wasted += max(self._steps - _SHORT, 0)
        if not (self.gave_up or self._steps > _SHORT) or not (new := self._new(unit or ())):
            return
        room = 0 if is_spent else self._budget.tokens - self._budget.used
        sizes = [len(entry.row.text) + _SHORT for entry in new]
        rate = self._budget.cost_alone(new) / sum(sizes)
        longest: dict[Key, float] = {}
        for entry, size in zip(reversed(new), reversed(sizes), strict=True):
            below = max((longest.get(key, 0) for _, key in entry.needs), default=0)
            longest[entry.key] = max(size * rate + below, self._too_large.get(entry.key, 0))
        self._too_large.update((e.key, longest[e.key]) for e in new if e.needs and longest[e.key] > room)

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
        cost = self._budget.cost_alone(whole)
        is_cut_short = any(entry.key in self._too_large and not entry.needs for entry in whole)
        return max(cost, round(self._too_large.get(unit[0].key, 0))) if is_cut_short else cost
