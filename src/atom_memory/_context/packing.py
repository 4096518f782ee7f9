"""Chooses what goes into a context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._db.log import Snapshot
from .._rules.standing import Entry, Key, Requirements, current_sources
from .._search.candidates import Scope
from .._search.scoring import Hit, Ranked, resolve
from .._values.atoms import Revision
from .._values.results import Omitted
from .budget import Budget, Effort

# Given a stale revision and the tokens that are left, returns temporary text and the revisions that it was made from.
Regenerate = Callable[[Snapshot, Revision, int], tuple[str, list[Revision]] | None]

_PATIENCE = 8
_BYTES_IN_A_TOKEN = 3.5
# Of two equal matches the shorter is worth more, since it leaves room for another.
_SIZE_PENALTY = 0.3
_FRAMING_BYTES = 100


@dataclass
class Packed:
    text: str
    entries: list[Entry]
    hits: dict[Key, Hit]
    stale: dict[Key, Revision]
    omitted: list[Omitted]
    regenerated_from: dict[Key, list[Revision]]


class Packer:
    def __init__(self, scopes: Sequence[Scope], budget: Budget, regenerate: Regenerate | None) -> None:
        self._scopes = scopes
        self._budget = budget
        self._regenerate = regenerate
        self._requirements = [Requirements(n, scope.snapshot, scope.index.corrected) for n, scope in enumerate(scopes)]
        self._result = Packed("", [], {}, {}, [], {})
        self._left_out: dict[Key, list[Entry] | Revision] = {}
        self._stood_in: list[set[int]] = [set() for _ in scopes]
        self._effort = Effort(budget)
        self._misses = 0
        self._worth_trying = float("inf")

    def pack(self, pinned: Ranked, ranked: Ranked) -> Packed:
        self._take(pinned, np.arange(len(pinned.seq)), scored=False)
        self._misses, self._worth_trying = 0, float("inf")
        worth = ranked.score / (ranked.size + _FRAMING_BYTES) ** _SIZE_PENALTY
        worth[:1] = np.inf
        self._take(ranked, (-worth).argsort(kind="stable"), scored=True)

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

    def _take(self, ranked: Ranked, order: np.ndarray, *, scored: bool) -> None:
        """Fetches about as many as should fit at a time. After some misses, only smaller atoms are still tried."""
        sizes, done = ranked.size[order].cumsum(dtype=np.float64), 0
        while done < len(order):
            room = (self._budget.tokens - self._budget.used) * _BYTES_IN_A_TOKEN
            stop = max(int(sizes.searchsorted(room + (sizes[done - 1] if done else 0))), done) + _PATIENCE
            found = resolve(self._scopes, ranked.hits(order[done:stop]))
            tried = self._worth_trying if self._misses >= _PATIENCE else float("inf")
            for place, requirements in enumerate(self._requirements):
                requirements.preload([row for hit, row in found if hit.scope == place])
            for hit, row in found:
                if self._misses >= _PATIENCE and len(row.text.encode()) >= self._worth_trying:
                    continue
                if scored:
                    self._result.hits.setdefault((hit.scope, row.seq), hit)
                self._offer(hit.scope, row)
            done = stop
            if self._misses >= _PATIENCE and self._worth_trying < tried:
                order = order[done:][ranked.size[order[done:]] < self._worth_trying]
                sizes, done = ranked.size[order].cumsum(dtype=np.float64), 0

    def _offer(self, scope: int, row: Revision, instead_of: Revision | None = None) -> None:
        key = (scope, row.seq)
        if self._scopes[scope].snapshot.is_stale(row):
            if key not in self._result.stale:
                self._result.stale[key] = row
                self._replace_stale(scope, row)
            return
        effort = self._effort.start()
        unit = self._requirements[scope].unit(
            row, instead_of=instead_of, shown=self._budget.entries, give_up=effort.give_up
        )
        if unit is not None and not effort.gave_up and self._budget.add(unit):
            return
        effort.waste(unit)
        self._left_out.setdefault(key, row if unit is None else unit)
        if unit is not None:
            self._misses += 1
            if len(unit) == 1:
                self._worth_trying = min(self._worth_trying, 0.8 * len(row.text.encode()))

    def _replace_stale(self, place: int, stale: Revision) -> None:
        scope = self._scopes[place]
        if self._regenerate is not None and self._add_regenerated(place, stale, self._regenerate):
            return
        # Sources that stood in once need no second turn, unless this atom has conditions to hand on to them.
        seen = set() if stale.links_json else self._stood_in[place]
        sources = [row for row in current_sources(scope.snapshot, stale, seen) if scope.allows(row)]
        self._requirements[place].preload(sources)
        misses = self._misses
        for source in sources:
            self._offer(place, source, stale)
            if self._misses - misses >= _PATIENCE:
                break

    def _add_regenerated(self, place: int, stale: Revision, regenerate: Regenerate) -> bool:
        blank = stale._replace(text="", links_json=None, stale_at=None)
        unit = self._requirements[place].unit(blank, instead_of=stale)
        if unit is None:
            return False
        unit[0].temporary = True
        room = self._budget.tokens - self._budget.used - self._budget.cost_alone(unit)
        made = regenerate(self._scopes[place].snapshot, stale, room) if room > 0 else None
        if made is None:
            return False
        text, inputs = made
        # The new text rests on these inputs, so their conditions and corrections go with it.
        for row in inputs:
            if (of_input := self._requirements[place].unit(row)) is None:
                return False
            unit[0].needs += [need for need in of_input[0].needs if need not in unit[0].needs]
            unit += [entry for entry in of_input[1:] if all(entry.key != known.key for known in unit)]
        unit[0] = replace(unit[0], row=stale._replace(text=text))
        if not self._budget.add(unit):
            return False
        self._result.regenerated_from[unit[0].key] = inputs
        return True
