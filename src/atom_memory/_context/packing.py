"""Chooses what goes into a context."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._rules.standing import Conditions, Entry, Key, Standing, counts_as_source, is_stale
from .._search.candidates import Scope
from .._search.scoring import Hit, Ranked, resolve
from .._values.atoms import Revision
from .._values.results import Omitted
from .budget import Budget, Effort

# Given a stale revision and the tokens that are left, returns temporary text and the revisions that it was made from.
Regenerate = Callable[[Scope, Revision, int], tuple[str, list[Revision]] | None]

# After this many units have not fitted, only smaller matches are tried, and a round of stand-ins ends.
_PATIENCE = 8
_BYTES_IN_A_TOKEN = 3.5
# Of two equal matches the shorter is worth more, since it leaves room for another.
_SIZE_PENALTY = 0.3
_FRAMING_BYTES = 100
# Stand-ins for stale atoms come after the matches that score at least this share of the best. They may then use this
# share of the budget before the weaker matches, and whatever those leave.
_STRONG_MATCH, _SHARE_OF_STAND_INS = 0.5, 0.25
_MOST_FETCHED = 512


@dataclass
class Packed:
    text: str
    entries: list[Entry]
    hits: dict[Key, Hit]
    stale: dict[Key, Revision]
    omitted: list[Omitted]
    regenerated_from: dict[Key, list[Revision]]


def _worth(score: Any, size: Any) -> Any:
    return score / (size + _FRAMING_BYTES) ** _SIZE_PENALTY


class Packer:
    """Offers atoms to a budget in order. What each needs, and what stands in for it, is for `Standing` to say."""

    def __init__(self, scopes: Sequence[Scope], budget: Budget, regenerate: Regenerate | None) -> None:
        self._scopes = scopes
        self._budget = budget
        self._regenerate = regenerate
        self._standing = [
            Standing(place, scope.snapshot, scope.index.corrected, scope.index.conditioned)
            for place, scope in enumerate(scopes)
        ]
        self._result = Packed("", [], {}, {}, [], {})
        self._left_out: dict[Key, list[Entry] | Revision] = {}
        self._stand_ins: deque[tuple[int, Revision, Conditions]] = deque()
        self._handed: dict[Key, Conditions] = {}
        self._spent_on_stand_ins = 0
        self._effort = Effort(budget)
        self._misses = 0
        self._worth_trying = float("inf")

    def pack(self, pinned: Ranked, ranked: Ranked) -> Packed:
        self._take(pinned, np.arange(len(pinned.seq)), None)
        self._misses, self._worth_trying = 0, float("inf")
        if len(ranked.seq):
            worth = _worth(ranked.score, ranked.size)
            last_strong = float(worth[ranked.score >= _STRONG_MATCH * ranked.score[0]].min())
            worth[0] = np.inf
            self._take(ranked, (-worth).argsort(kind="stable"), last_strong)
        self._stand_in(self._budget.tokens)

        result = self._result
        result.text, result.entries, dropped = self._budget.close()
        self._left_out.update({unit[0].key: unit for unit in dropped})
        known = {entry.key: entry for unit in dropped for entry in unit} | self._budget.entries
        result.omitted = [
            Omitted(left[0].row.ref, "budget", self._effort.price(left, known))
            if isinstance(left, list)
            else Omitted(left.ref, "condition")
            for key, left in self._left_out.items()
            if key not in self._budget.entries
        ]
        return result

    def _take(self, ranked: Ranked, order: np.ndarray, last_strong: float | None) -> None:
        """Fetches about as many as should fit at a time. After some misses, only smaller atoms are still tried.

        `last_strong` is the least worth of a strong match, and None for pinned atoms, which have no score.
        """
        sizes, done = ranked.size[order].cumsum(dtype=np.float64), 0
        while done < len(order):
            room = (self._budget.tokens - self._budget.used) * _BYTES_IN_A_TOKEN
            fitting = int(sizes.searchsorted(room + (sizes[done - 1] if done else 0))) - done
            stop = done + min(max(fitting, 0), _MOST_FETCHED) + _PATIENCE
            found = resolve(self._scopes, ranked.hits(order[done:stop]))
            tried = self._worth_trying if self._misses >= _PATIENCE else float("inf")
            for place, standing in enumerate(self._standing):
                standing.preload([row for hit, row in found if hit.scope == place])
            for hit, row in found:
                if self._misses >= _PATIENCE and len(row.text.encode()) >= self._worth_trying:
                    continue
                if last_strong is not None:
                    self._result.hits.setdefault((hit.scope, row.seq), hit)
                    # Some slack, since `last_strong` was worked out with less precision.
                    if self._stand_ins and _worth(hit.score, len(row.text.encode())) < 0.999 * last_strong:
                        self._stand_in(self._budget.tokens * _SHARE_OF_STAND_INS)
                self._offer(hit.scope, row)
            done = stop
            if self._misses >= _PATIENCE and self._worth_trying < tried:
                order = order[done:][ranked.size[order[done:]] < self._worth_trying]
                sizes, done = ranked.size[order].cumsum(dtype=np.float64), 0

    def _offer(self, place: int, row: Revision) -> None:
        key = (place, row.seq)
        if is_stale(self._scopes[place].snapshot, row):
            if key not in self._result.stale:
                self._result.stale[key] = row
                self._replace_stale(place, row)
        # A match that also stands in for a stale atom comes with that atom's conditions where it can.
        elif not (key in self._handed and self._add(place, row, self._handed[key])) and not self._add(place, row):
            unit = self._left_out[key]
            self._misses += isinstance(unit, list)
            if isinstance(unit, list) and len(unit) == 1:
                self._worth_trying = min(self._worth_trying, 0.8 * len(row.text.encode()))

    def _add(self, place: int, row: Revision, handed: Conditions = (), *, disputing: bool = False) -> bool:
        """Adds a claim with all that must come with it. Returns False when it is left out."""
        standing, effort = self._standing[place], self._effort.start()
        unit = standing.unit(row, handed, disputing=disputing, shown=self._budget.entries, give_up=effort.give_up)
        if unit is not None and not effort.gave_up and self._budget.add(unit):
            if disputing:
                self._offer_disputes(place, unit)
            return True
        effort.waste(unit)
        self._left_out[place, row.seq] = row if unit is None else unit
        # An agent may not hide a source behind a correction that is too long, stale or incomplete.
        return not disputing and standing.may_be_disputed(row) and self._add(place, row, handed, disputing=True)

    def _offer_disputes(self, place: int, unit: list[Entry]) -> None:
        """Offers the corrections that could not all come with their source, one by one, since some may fit alone."""
        for correction in [correction for entry in unit for correction in entry.disputes][-_PATIENCE:]:
            key = (place, correction.seq)
            if not counts_as_source(correction) and key not in self._budget.entries and key not in self._left_out:
                self._offer(place, correction)

    def _replace_stale(self, place: int, stale: Revision) -> None:
        if self._regenerate is not None and self._add_regenerated(place, stale, self._regenerate):
            return
        standing = self._standing[place]
        found = [(row, handed) for row, handed in standing.stand_ins(stale) if self._scopes[place].allows(row)]
        standing.preload([row for row, _ in found])
        self._stand_ins += [(place, row, handed) for row, handed in found]
        self._handed.update(((place, row.seq), handed) for row, handed in found if handed)

    def _stand_in(self, allowance: float) -> None:
        """Adds waiting stand-ins until they have used this many tokens in all, or too many have not fitted."""
        misses = 0
        while self._stand_ins and self._spent_on_stand_ins < allowance and misses < _PATIENCE:
            place, row, handed = self._stand_ins.popleft()
            used = self._budget.used
            if not self._add(place, row, handed):
                misses += isinstance(self._left_out[place, row.seq], list)
            self._spent_on_stand_ins += self._budget.used - used

    def _add_regenerated(self, place: int, stale: Revision, regenerate: Regenerate) -> bool:
        standing = self._standing[place]
        unit = standing.unit(stale._replace(text="", links_json=None), standing.still_required(stale))
        if unit is None:
            return False
        unit[0].temporary = True
        room = self._budget.tokens - self._budget.used - self._budget.cost_alone(unit)
        made = regenerate(self._scopes[place], stale, room) if room > 0 else None
        if made is None:
            return False
        text, inputs = made
        # The new text rests on these inputs, so their conditions and corrections go with it.
        for row in inputs:
            if (of_input := standing.unit(row)) is None:
                return False
            unit[0].needs += [need for need in of_input[0].needs if need not in unit[0].needs]
            unit += [entry for entry in of_input[1:] if all(entry.key != known.key for known in unit)]
        unit[0] = replace(unit[0], row=stale._replace(text=text))
        if not self._budget.add(unit):
            return False
        self._result.regenerated_from[unit[0].key] = inputs
        return True
