"""A connection to a host: the methods that applications call."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, Self, Unpack

from .._db.opening import Target
from .._db.records import inputs_of
from .._followers.writer_queue import PeriodBounds
from .._rules.lineage import check_basis, cited_sources, digest_payload, make_token
from .._rules.standing import present_all
from .._rules.succession import Compose
from .._values.atoms import Atom, Cite, OriginCode
from .._values.checks import check_count, check_list
from .._values.errors import InvalidInput
from .._values.inputs import BasisName, InputToken, Receipt
from .._values.results import IndexReport, IngestReport, Inspection, Page, PurgeReport, Recall, Status, WriteOutcome
from .._values.where import Where
from .._write.changes import Change, ContentOptions, Create, Links, Retire, Revise, check_change
from .._write.messages import Message, check_message
from . import archiving, indexing, inspecting, listing, purging, reading, writing
from .backlog import Worker
from .draft import Draft
from .inspecting import Direction, InspectRequest
from .reading import SearchRequest
from .rights import Binding, View
from .state import HostState


def _content(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Picks from a method's `locals()` the keywords that `Create` and `Revise` take, so that none is forgotten."""
    return {name: arguments[name] for name in ContentOptions.__annotations__}


class Memory:
    """Get one from `open` or `MemoryHost.connect`. Any number of threads may share it."""

    def __init__(self, store: HostState, binding: Binding, on_close: Callable[[], None] | None = None) -> None:
        self._store = store
        self._binding = binding
        self._on_close = on_close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def write_policy(self) -> str | None:
        """The policy that this connection changes, or None if it only reads."""
        return self._binding.write_policy

    def close(self) -> None:
        """Close the store if `open` made this connection. A host's connections hold nothing of their own."""
        if self._on_close is not None:
            self._on_close()

    def write(
        self,
        text: str,
        *,
        links: Links | None = None,
        sources: Sequence[str | Cite] | None = None,
        input: InputToken | None = None,
        author: str | None = None,
        author_id: str | None = None,
        time: datetime | None = None,
        thread: str | None = None,
        thread_name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Atom:
        """Store `text` as a new atom, and return it. Its `ref` names it in later calls.

        links: A role, such as "condition", mapped to one ref or several. With `Link(ref, required=True)`, `read`
            never shows this atom without that one.
        sources: The refs that the text rests on, or `Cite` values for parts of them. Erasing one erases this atom.
        input: For a model's output, the token from `observe` that says what the model saw.
        author, author_id: The name of who said it, and an id that outlasts a change of name.
        time: When it was said. By default, now.
        thread, thread_name: The id of its conversation, and the name to show for it.
        metadata: Your own JSON values, which `Where` can filter by.
        idempotency_key: Makes a retry safe. With the same key and content, you get the first atom back.
        """
        return self._write_one(Create(text, **_content(locals())), idempotency_key)

    def revise(
        self,
        ref: str,
        text: str,
        *,
        links: Links | None = None,
        sources: Sequence[str | Cite] | None = None,
        input: InputToken | None = None,
        author: str | None = None,
        author_id: str | None = None,
        time: datetime | None = None,
        thread: str | None = None,
        thread_name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Atom:
        """Give an atom a new `text`, and return the new revision. `RevisionConflict` if `ref` is not the latest one.

        links, author, author_id, time, thread, thread_name, metadata: New values, as in `write`. One that you leave
            out is kept, and `{}` or `""` clears it.
        sources, input: What the new text rests on, and what its model saw. Neither carries over from the old text.
        idempotency_key: Makes a retry safe. With the same key and content, you get the first result back.
        """
        return self._write_one(Revise(ref, text, **_content(locals())), idempotency_key)

    def retire(self, ref: str, *, input: InputToken | None = None, idempotency_key: str | None = None) -> Atom:
        """Hide an atom from search and read. Nothing is erased, and a revision brings it back."""
        return self._write_one(Retire(ref, input=input), idempotency_key)

    def correct(
        self,
        refs: str | Sequence[str],
        text: str,
        *,
        links: Links | None = None,
        sources: Sequence[str | Cite] | None = None,
        input: InputToken | None = None,
        author: str | None = None,
        author_id: str | None = None,
        time: datetime | None = None,
        thread: str | None = None,
        thread_name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Atom:
        """Store `text` as a correction. `read` shows it with the atoms in `refs`, and with those that cite them.

        links, sources, input, author, author_id, time, thread, thread_name, metadata, idempotency_key: As in `write`.
            They describe the correction itself, and the corrected atoms stay as they are.
        """
        if not (corrected := check_list(refs, "refs", limit=self._store.limits.links)):
            raise InvalidInput("A correction needs the ref of at least one atom that it corrects.")
        return self._write_one(Create(text, corrects=corrected, **_content(locals())), idempotency_key)

    def _write_one(self, change: Change, idempotency_key: str | None) -> Atom:
        return self.write_batch([change], idempotency_key=idempotency_key).changes["0"]

    def write_batch(self, changes: Iterable[Change], *, idempotency_key: str | None = None) -> WriteOutcome:
        """Commit all of the changes or none. Repeating a key with the same content returns the first result."""
        store = self._store
        self._binding.grant()
        changes = check_list(changes, "changes", (), store.limits.batch)
        intents = [check_change(change, store.limits, store.calendar) for change in changes]
        return writing.write_intents(store, self._binding, intents, idempotency_key)

    def ingest(self, messages: Iterable[Message], *, embed: bool = True, dry_run: bool = False) -> IngestReport:
        """Add new chat messages and revise edited ones. Running it again with the same messages changes nothing.

        messages: A list is checked whole before anything is stored. An iterator is committed 10,000 at a time.
        embed: False returns sooner. The messages are then found by their words only, until `update_index` has run.
        dry_run: Count what would happen, and store nothing.
        """
        return writing.ingest(self._store, self._binding, messages, embed, dry_run)

    def ingest_blob(
        self,
        data: bytes,
        media_type: str,
        *,
        text: str | None = None,
        idempotency_key: str | None = None,
        **content: Unpack[ContentOptions],
    ) -> Atom:
        """Store bytes that `inspect(range=...)` reads. Search sees only `text`, by default the start of a text blob."""
        return writing.ingest_blob(self._store, self._binding, data, media_type, text, content, idempotency_key)

    def edit(self) -> Draft:
        """A private draft for a `with` block. It commits when the block ends, and an exception discards it."""
        return Draft(self._store, self._binding)

    def observe(
        self,
        receipts: Receipt | Iterable[Receipt],
        *,
        payload: str | bytes | None = None,
        basis: BasisName = "current",
        inherit: InputToken | Iterable[InputToken] = (),
    ) -> InputToken:
        """Declare what a model is about to be shown. Pass the token as `input` with each of the model's outputs.

        `payload` is the prompt, of which only a digest is kept. `inherit` adds the inputs of earlier calls.
        """
        subject, store = self._binding.grant().subject, self._store
        receipts, inherit = check_list(receipts, "receipts", Receipt), check_list(inherit, "inherit", InputToken)
        for receipt in receipts:
            store.check_issued(receipt, Receipt, subject)
        for earlier in inherit:
            store.check_issued(earlier, InputToken, subject)
        token = make_token(subject, receipts, check_basis(basis), inherit, digest_payload(payload))
        store.issued.add(token)
        return token

    def purge(self, target: str | Sequence[str] | Where, *, dry_run: bool = False) -> PurgeReport:
        """Erase atoms of the write policy for good, with all that cites them or was generated with them in view.

        target: A ref, several refs, or a `Where` with at least one condition.
        dry_run: Report what would be erased, and erase nothing.
        """
        return purging.purge(self._store, self._binding, target, dry_run)

    def purge_policy(self, *, dry_run: bool = False) -> PurgeReport:
        """Erase the write policy whole. It is then unused again, and its messages can be imported anew."""
        return purging.purge_policy(self._store, self._binding, dry_run)

    def record_use(self, refs: str | Iterable[str], *, event_id: str) -> builtins.list[str]:
        """Raise these atoms' rank for this subject, once for each event. Returns the refs that this call recorded."""
        return writing.record_use(self._view(), check_list(refs, "refs", limit=self._store.limits.batch), event_id)

    def check_message(self, message: Message) -> None:
        """Raise what `ingest` would raise for this message, and store nothing."""
        check_message(message, self._store.limits, self._store.calendar)

    def _view(self) -> View:
        return View.of(self._store, *self._binding.reading())

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        cursor: str | None = None,
        where: Where | None = None,
        exclude: Where | None = None,
        as_of: datetime | None = None,
        asker: str = "user",
        depth: int = 2,
        min_similarity: float | None = None,
    ) -> Page:
        """The best matches for `query`, best first, without their conditions. For a model's context, use `read`.

        limit, cursor: The size of a page, and the `cursor` of the page before, to continue from there.
        where, exclude: Keep only the atoms that a `Where` matches, or drop them.
        as_of: Use what had been stored by this time. To filter by when things were said, use `where`.
        asker: The author that "I" and "my" in the query mean.
        depth: Over how many links a match lifts other atoms. 0 ranks each atom by itself.
        min_similarity: Drop matches whose cosine similarity to the query is lower.
        """
        request = SearchRequest(query, depth, where, exclude, as_of, asker, min_similarity)
        return reading.search(self._view(), request, limit, cursor)

    def read(
        self,
        query: str,
        *,
        context: str | Sequence[str] | None = None,
        thought: str | None = None,
        observations: str | Sequence[str] | None = None,
        tokens: int = 2000,
        pinned: Where | None = None,
        where: Where | None = None,
        exclude: Where | None = None,
        as_of: datetime | None = None,
        asker: str = "user",
        depth: int = 2,
        min_similarity: float | None = None,
    ) -> Recall:
        """The best context for `query`, as text for a model. A claim comes with its conditions and corrections.

        tokens: The most that the text may cost. A claim that does not fit with its conditions is left out.
        context, thought, observations: Recent turns, the model's reasoning and tool results. They steer the search,
            and count for less than the query.
        pinned: The atoms that this `Where` matches are put in first, whatever the query.
        where, exclude, as_of, asker, depth, min_similarity: These choose and rank the matches, as in `search`.
        """
        steering = {"context": context, "observations": observations, "thought": thought}
        side_texts = [text for name, given in steering.items() for text in check_list(given, name)]
        request = SearchRequest(query, depth, where, exclude, as_of, asker, min_similarity)
        return reading.read(self._view(), request, side_texts, tokens, pinned)

    def inspect(
        self,
        ref: str,
        *,
        limit: int = 20,
        cursor: str | None = None,
        version: Literal["observed", "latest"] = "observed",
        depth: int = 1,
        direction: Direction = "both",
        roles: str | Sequence[str] | None = None,
        composition: Sequence[Compose] | None = None,
        history: Literal["retained"] | None = None,
        range: tuple[int, int] | None = None,
    ) -> Inspection:
        """The atom that `ref` names, and its neighbours: the atoms that it links to, and those that link to it.

        limit, cursor: The number of neighbours in a page, and the `cursor` of the page before.
        version: "observed" shows the very revision that `ref` names, and "latest" the atom's newest.
        depth, direction, roles: How many links to follow in a row, which way, and only under these roles.
        composition: Follow these `Compose` rules instead, which lead from a whole to its parts.
        history: "retained" shows the parts that a superseded atom had when it was replaced.
        range: A start and an end in bytes. That part of the text or blob is returned as `content`.
        """
        request = InspectRequest(ref, version, depth, direction, roles, composition, history, range)
        return inspecting.inspect(self._view(), request, limit, cursor)

    def list(
        self,
        where: Where | None = None,
        *,
        limit: int = 100,
        cursor: str | None = None,
        state: listing.ListedState = "active",
        as_of: datetime | None = None,
        newest_first: bool = False,
    ) -> Page:
        """Atoms without a query, in the order in which they were first written.

        where, state: Keep only the atoms that a `Where` matches, and that are in this state.
        limit, cursor: The size of a page, and the `cursor` of the page before, to continue from there.
        as_of: List what had been stored by this time.
        newest_first: Start with the atom that was changed last.
        """
        return listing.list_atoms(self._view(), where, limit, cursor, state, as_of, newest_first)

    def get(self, refs: str | Iterable[str], *, version: Literal["observed", "latest"] = "observed") -> Page:
        """These atoms in the order given, whatever their state. `version` is as in `inspect`."""
        return listing.get_atoms(self._view(), check_list(refs, "refs", limit=self._store.limits.page), version)

    def revisions(self, ref: str) -> builtins.list[Atom]:
        """Every revision of an atom, oldest first."""
        snapshot, row = self._view().find(ref)
        return present_all(snapshot, snapshot.history(row.root), self._store.calendar)

    def sources(self, ref: str) -> builtins.list[Atom]:
        """The source atoms that this revision cites, directly or through others, as they were when cited."""
        snapshot, row = self._view().find(ref)
        return present_all(snapshot, cited_sources(snapshot, row), self._store.calendar)

    def inputs(self, ref: str) -> builtins.list[Atom]:
        """All that the model had in view when it wrote this revision, as it was then."""
        snapshot, row = self._view().find(ref)
        return present_all(snapshot, inputs_of(snapshot, [row]), self._store.calendar)

    def status(self) -> builtins.list[Status]:
        """The figures of each policy that this connection reads."""
        return [indexing.status_of(self._store, policy) for policy in self._view().policies]

    def backlog(
        self, where: Where | None = None, *, bounds: PeriodBounds | None = None, lease: timedelta = timedelta(minutes=2)
    ) -> Backlog:
        """The write policy's queue of messages to organise. `Writer` works from it; `status` tells what is left."""
        policy = self._binding.writing(reads=True)[1]
        agent = replace(self._binding, actor="agent", origin=OriginCode.DERIVED, read_policies=(policy,))
        return Backlog(self._store, agent, where, bounds or PeriodBounds(), lease)

    def export(self, path: Target) -> None:
        """Write the policy whole to a new JSONL file, as it stood when the call began. Vectors are left out."""
        archiving.export(self._store, self._binding, path)

    def export_lines(self) -> Iterator[str]:
        """The lines that `export` writes, without line ends. Read them to the end in one thread, or close them."""
        return archiving.export_lines(self._store, self._binding)

    def restore(self, path: Target) -> int:
        """Read an export into the write policy, which must be unused: all of it or nothing. Refs stay as they were.

        Returns the number of revisions. Their vectors are left for `update_index`.
        """
        return archiving.restore(self._store, self._binding, path)

    def update_index(self, *, limit: int | None = None, progress: indexing.Progress | None = None) -> IndexReport:
        """Embed up to `limit` revisions that lack a vector, and save the parts of the index that are not saved yet.

        It waits for the model's download, and for texts that others are embedding. `progress` is called with the
        number done and the total. A text that the embedder rejects is logged and stays pending. If the embedder is
        down, this raises `EmbedderError` and keeps what was done.
        """
        if limit is not None:
            check_count(limit, "limit", 0)
        return indexing.update_index(self._store, self._binding.reading()[1], limit, progress)

    def flush(self) -> None:
        """Make the saved indexes durable. Atoms are durable as soon as their write returns."""
        self._binding.grant()
        self._store.db.flush()


class Backlog(Worker):
    """The queue of one policy's messages to organise, as one worker sees it. Use it from one thread."""

    @cached_property
    def memory(self) -> Memory:
        """An agent's connection that reads only this policy."""
        return Memory(self._store, self._binding)
