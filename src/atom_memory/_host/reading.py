"""`search` and `read`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from .._context.budget import Budget
from .._context.packing import Packer, Regenerate
from .._context.rendering import Renderer
from .._db.log import Snapshot
from .._embedding import check_ready
from .._rules import standing
from .._rules.lineage import current_inputs
from .._rules.standing import Key, derived_state, present, present_all
from .._search.candidates import Scope
from .._search.query import parse_query
from .._search.scoring import Hit, Ranked, rank, rerank, resolve
from .._values.atoms import Atom, Revision
from .._values.checks import check_count, check_name, check_optional, check_string, check_text
from .._values.errors import EmbedderError, InvalidInput
from .._values.inputs import Receipt, Shown
from .._values.results import Diagnostics, IndexState, Page, Recall, Regeneration
from .._values.where import Where
from .cursors import read_cursor, write_cursor
from .indexing import require_model
from .rights import View
from .state import HostState

# A generator is usually a model, and each call keeps the reader waiting.
_CALLS_IN_A_READ = 4

_POOL = 100
_TOKENS_IN_A_SHORT_ATOM = 16
_DEEPEST = 16


def _regenerator(store: HostState, warnings: list[str]) -> Regenerate | None:
    generator, calls = store.generator, 0
    if generator is None:
        return None

    def regenerate(scope: Scope, stale: Revision, tokens: int) -> tuple[str, list[Revision]] | None:
        nonlocal calls
        if calls == _CALLS_IN_A_READ:
            return None
        # What the caller's filters keep out of a context must not come in through generated text.
        if not (inputs := list(filter(scope.allows, current_inputs(scope.snapshot, stale)))):
            return None
        calls += 1
        previous, *atoms = present_all(scope.snapshot, [stale, *inputs], store.calendar)
        try:
            text = generator(Regeneration(previous, atoms, tokens))
            text = check_text(text, "The generated text", store.limits.text_bytes)
        except Exception as error:  # noqa: BLE001 - the caller's own code; reported in the diagnostics and the log
            warnings.append(store.warn(f"The generator failed, so sources stand in: {error!r}", "generator"))
            return None
        store.recovered("generator")
        return text, inputs

    return regenerate


@dataclass(frozen=True)
class SearchRequest:
    query: str
    depth: int = 2
    where: Where | None = None
    exclude: Where | None = None
    as_of: datetime | None = None
    asker: str = "user"
    min_similarity: float | None = None


class Search:
    """One question, parsed and embedded once, before any lock is taken."""

    def __init__(self, view: View, question: SearchRequest, side_texts: Sequence[str] = ()) -> None:
        store = view.store
        check_text(question.query, "The query", store.limits.query_bytes)
        check_count(question.depth, "depth", 0, _DEEPEST)
        check_name(question.asker, "asker")
        if not isinstance(question.min_similarity, int | float | None):
            raise InvalidInput("min_similarity must be a number, such as 0.6.")
        self.view, self.question = view, question
        self.warnings: list[str] = []
        self._indexes = view.indexes()
        now = store.calendar.now() if question.as_of is None else store.calendar.encode(question.as_of, "as_of")
        self._user = (view.subject, now[0]) if question.as_of is None else None
        authors = [index.authors for index in self._indexes]
        today = store.calendar.decode(*now).date()
        self._query = parse_query(question.query, side_texts, store.ranking.context, authors, question.asker, today)
        self._index_state: IndexState = "off" if store.space is None else "ready"
        if store.space is not None:
            try:
                require_model(store, store.space, view.names)
                if any(index.vectors and index.vectors.any for index in self._indexes):
                    vectors = store.space.of_queries([probe.text for probe in self._query.probes])
                    store.recovered("embedder")
                    for probe, vector in zip(self._query.probes, vectors, strict=True):
                        probe.vector = vector
            except EmbedderError as error:
                self.warnings.append(store.warn(error, "embedder"))
                self._index_state = "pending"

    @contextmanager
    def ranked(self, pool: int, positions: Sequence[int] | None = None) -> Iterator[tuple[list[Scope], Ranked]]:
        question, store = self.question, self.view.store
        with self.view.scopes(self._indexes, question.where, question.exclude, question.as_of, positions) as scopes:
            if store.space is not None and any(index.lacks_vectors() for index in self._indexes):
                self._index_state = "pending"
            ranked = rank(
                scopes,
                self._query,
                store.ranking,
                store.calendar,
                pool=pool,
                depth=question.depth,
                min_similarity=question.min_similarity,
                user=self._user,
            )
            yield scopes, ranked

    def reranked(self, scopes: Sequence[Scope], ranked: Ranked) -> Ranked:
        """Call it when the indexes have been let go, since a model is slow."""
        store = self.view.store
        if store.reranker is not None:
            try:
                check_ready(store.reranker)
                reordered = rerank(scopes, ranked, self.question.query, store.reranker, store.ranking)
                if reordered is not ranked:
                    store.recovered("reranker")
                return reordered
            except EmbedderError as error:
                self.warnings.append(store.warn(error, "reranker"))
        return ranked

    def diagnostics(self, rows: Sequence[Revision], stale: int, regenerated: int = 0) -> Diagnostics:
        return Diagnostics(self._index_state, derived_state(rows, stale, regenerated), tuple(self.warnings))


def search(view: View, question: SearchRequest, limit: int, cursor: str | None) -> Page:
    """A later page ranks the same snapshot again, and passes over what the cursor says was given."""
    check_count(limit, "limit", 1, view.store.limits.page)
    identity, width = ("search", view.names, question), len(view.policies)
    numbers = [] if cursor is None else read_cursor(identity, cursor, width)
    given = dict.fromkeys(zip(numbers[width::2], numbers[width + 1 :: 2], strict=False))
    searching, pool = Search(view, question), max(_POOL, len(given) + limit + 1)
    while True:
        with searching.ranked(pool, numbers[:width] or None) as (scopes, ranked):
            pass
        passed = dict(given)
        found, stale, more = _next_page(scopes, searching.reranked(scopes, ranked), limit, passed)
        # Stale and superseded atoms can use up the pool.
        if more or len(ranked.seq) < pool or pool >= sum(scope.count for scope in scopes):
            break
        pool *= 4

    positions = [scope.snapshot.position for scope in scopes]
    return Page(
        _atoms(view, scopes, [(hit.scope, row, hit) for hit, row in found]),
        [row.ref for row in stale],
        write_cursor(identity, [*positions, *(n for key in passed for n in key)]) if more else None,
        receipt_for(view, [scope.snapshot for scope in scopes], [(hit.scope, row.seq) for hit, row in found]),
        searching.diagnostics([row for _, row in found], len(stale)),
    )


def _next_page(
    scopes: Sequence[Scope], ranked: Ranked, limit: int, passed: dict[Key, None]
) -> tuple[list[tuple[Hit, Revision]], list[Revision], bool]:
    """Returns a page of hits, the stale atoms that it skipped, and whether there are more. Adds both to `passed`."""
    found: list[tuple[Hit, Revision]] = []
    stale: list[Revision] = []
    for start in range(0, len(ranked.seq), limit + 1):
        hits = [hit for hit in ranked.hits(slice(start, start + limit + 1)) if (hit.scope, hit.seq) not in passed]
        for hit, row in resolve(scopes, hits):
            if (hit.scope, row.seq) in passed:
                continue
            if len(found) == limit:
                return found, stale, True
            passed[hit.scope, row.seq] = None
            if standing.is_stale(scopes[hit.scope].snapshot, row):
                stale.append(row)
            else:
                found.append((hit, row))
    return found, stale, False


def read(
    view: View,
    question: SearchRequest,
    side_texts: Sequence[str],
    tokens: int,
    pinned: Where | None,
    generating: bool = True,
) -> Recall:
    store = view.store
    check_count(tokens, "tokens", 0)
    check_optional(pinned, "pinned", Where)
    searching = Search(view, question, [check_string(text, "The context") for text in side_texts])
    with searching.ranked(max(_POOL, tokens // _TOKENS_IN_A_SHORT_ATOM)) as (scopes, ranked):
        first = _pinned(view, scopes, pinned, question.exclude)
    budget = Budget(tokens, store.tokenizer, Renderer(view.names, store.calendar))
    regenerate = _regenerator(store, searching.warnings) if generating else None
    packed = Packer(scopes, budget, regenerate).pack(first, searching.reranked(scopes, ranked))
    if regenerate is not None and packed.stale:
        # A generator takes long enough for a purge to come and go, and what was fetched before may be erased by now.
        after = View.of(store, view.subject, view.names)
        if [(p.id, p.purges) for p in after.policies] != [(p.id, p.purges) for p in view.policies]:
            return read(after, question, side_texts, tokens, pinned, generating=False)

    entries = packed.entries
    temporary = [entry.key for entry in entries if entry.temporary]
    items = _atoms(view, scopes, [(entry.scope, entry.row, packed.hits.get(entry.key)) for entry in entries], temporary)
    shown = [entry.key for entry in entries if not entry.earlier and not entry.temporary]
    shown += [(key[0], row.seq) for key in temporary for row in packed.regenerated_from[key]]
    return Recall(
        packed.text,
        items,
        [atom.ref for atom in items],
        budget.used,
        [row.ref for row in packed.stale.values()],
        packed.omitted,
        receipt_for(
            view,
            [scope.snapshot for scope in scopes],
            shown,
            [entry.key for entry in entries if entry.earlier] + temporary,
        ),
        searching.diagnostics([entry.row for entry in entries], len(packed.stale), len(temporary)),
    )


def _pinned(view: View, scopes: Sequence[Scope], pinned: Where | None, exclude: Where | None) -> Ranked:
    """Returns the pinned atoms as a ranking without scores, newest first within each policy."""
    parts = [(np.empty(0, np.intp),) * 3]
    for place, scope in enumerate(scopes if pinned is not None else ()):
        allowed = Scope.of(scope.index, scope.snapshot, view.store.calendar, pinned, exclude).allowed
        slots = np.flatnonzero(allowed)[::-1]
        parts.append((np.full(len(slots), place), scope.slots.seqs[slots], scope.index.columns["size"][slots]))
    places, seqs, sizes = map(np.concatenate, zip(*parts, strict=True))
    return Ranked(np.zeros(len(seqs)), places, seqs, np.zeros(len(seqs)), sizes)


def _atoms(
    view: View,
    scopes: Sequence[Scope],
    found: Sequence[tuple[int, Revision, Hit | None]],
    temporary: Sequence[Key] = (),
) -> list[Atom]:
    for place, scope in enumerate(scopes):
        scope.snapshot.preload_targets(row for of, row, _ in found if of == place)
    calendar, atoms = view.store.calendar, []
    for place, row, hit in found:
        score, similarity = (None, None) if hit is None else (hit.score, hit.similarity if hit.seq == row.seq else None)
        atoms.append(present(scopes[place].snapshot, row, calendar, score, similarity, (place, row.seq) in temporary))
    return atoms


def receipt_for(view: View, snapshots: Sequence[Snapshot], keys: Sequence[Key], past: Sequence[Key] = ()) -> Receipt:
    shown = [
        Shown(
            snapshot.policy.id,
            snapshot.position,
            tuple(seq for of, seq in keys if of == place),
            tuple(seq for of, seq in past if of == place),
        )
        for place, snapshot in enumerate(snapshots)
    ]
    return view.receipt(shown)
