"""`write_batch` and `ingest`: commit first, then bring the saved indexes up to date."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._commit.batch import change_ids, stage_batch
from .._commit.blobs import describe_blob
from .._commit.commit import commit, operation_key, replay
from .._commit.intents import Intent, check_change
from .._commit.messages import Incoming, check_message, stage_messages, with_passages
from .._commit.stage import Producer, Stage
from .._model.atoms import Atom
from .._model.changes import ContentOptions, Create
from .._model.checks import check_count, check_name
from .._model.errors import InvalidInput
from .._model.inputs import InputToken
from .._model.results import IndexState, IngestReport, WriteOutcome
from .._recall.present import present_all
from .._storage.contents import save_blob
from .._storage.database import Transaction
from .._storage.log import save_operation
from .._storage.policies import lock_policy, read_policies
from .._storage.snapshot import Snapshot
from .binding import Binding
from .indexing import claim_commit, index_commit
from .store import Store

_MESSAGES_AT_ONCE = 10_000
_CHARACTERS_AT_ONCE = 4_000_000


def open_stage(store: Store, transaction: Transaction, producer: Producer, policy: str) -> Stage:
    return Stage(Snapshot(transaction, lock_policy(transaction, policy)), producer, store.calendar.now())


def authorize(store: Store, binding: Binding, intents: Sequence[Intent]) -> tuple[Producer, str]:
    producer, policy = binding.writing(reads=any(i.ref or i.links or i.cites for i in intents))
    for intent in intents:
        if intent.token is not None:
            store.check_issued(intent.token, InputToken, producer.subject)
    return producer, policy


def write_intents(
    store: Store,
    binding: Binding,
    intents: Sequence[Intent],
    idempotency_key: str | None,
    alongside: Callable[[Transaction, Stage], None] | None = None,
) -> WriteOutcome:
    """`alongside` stores whatever else belongs to the same transaction."""
    producer, name = authorize(store, binding, intents)
    check_count(len(intents), "The number of changes", 0, store.limits.batch)
    ids = change_ids(intents)
    key = None
    if idempotency_key is not None:
        key = operation_key(producer.subject, check_name(idempotency_key, "The idempotency key"))
        for intent in intents:
            intent.values["digest"] = intent.digest()

    with store.db.write(name) as transaction:
        stage = open_stage(store, transaction, producer, name)
        before = after = stage.base.policy
        rows = None if key is None else replay(stage.base, key, [intent.values["digest"] for intent in intents])
        repeated = rows is not None
        if rows is None:
            stage_batch(stage, intents, store.manifest_limit)
            after, rows = commit(transaction, stage), stage.snapshot.staged
            if key is not None:
                save_operation(transaction, before.id, key, range(before.position, after.position))
            if alongside is not None:
                alongside(transaction, stage)
        atoms = present_all(stage.snapshot, rows, store.calendar)
        claims = None if repeated else claim_commit(store, transaction, after, rows)
    indexing = index_commit(store, before, after, rows, claims, repeated=repeated)
    operation_id = f"{rows[0].ref}+{len(rows)}" if rows else ""
    return WriteOutcome(dict(zip(ids, atoms, strict=True)), operation_id, repeated, indexing)


def ingest_blob(
    store: Store,
    binding: Binding,
    data: bytes,
    media_type: str,
    text: str | None,
    content: ContentOptions,
    idempotency_key: str | None,
) -> Atom:
    binding.writing(ingests=True)
    default_text, extra = describe_blob(data, media_type, store.limits)
    intent = check_change(Create(default_text if text is None else text, **content), store.limits, store.calendar)
    intent.values["extra_json"] = extra
    refuse_id(intent.id)

    def save(transaction: Transaction, stage: Stage) -> None:
        save_blob(transaction, stage.base.policy.id, stage.snapshot.staged[0].root, data)

    return write_intents(store, binding, [intent], idempotency_key, save).changes["0"]


def refuse_id(change_id: str | None) -> None:
    if change_id is not None:
        raise InvalidInput("`id` names a change within a batch. To make a write repeatable, use idempotency_key.")


def ingest(store: Store, binding: Binding, messages: Iterable[Any], embed: bool, dry_run: bool) -> IngestReport:
    name = binding.writing(ingests=True)[1]
    may_read = name in binding.grant().read
    checked: Iterable[Incoming] = check_messages(store, messages)
    if isinstance(messages, Sequence):
        checked = list(checked)
    outcomes: Counter[str] = Counter()
    indexing: IndexState = "off" if store.space is None else "ready"
    received: Counter[str] = Counter()
    for batch in _batches(checked):
        if not may_read:
            received.update("deleted" if m.deleted else "added" if m.text.strip() else "empty" for m in batch)
        producer, name = binding.writing(ingests=True)
        if dry_run:
            snapshot = Snapshot(store.db, read_policies(store.db, [name])[0])
            outcomes += stage_messages(Stage(snapshot, producer, store.calendar.now()), batch)
            continue
        with store.db.write(name) as transaction:
            stage = open_stage(store, transaction, producer, name)
            outcomes += stage_messages(stage, batch)
            after = commit(transaction, stage)
            # After an outage, the rest is left for later. One rejected text is no outage.
            wanted = embed and not (indexing == "pending" and "embedder" in store.outages)
            claims = claim_commit(store, transaction, after, stage.snapshot.staged) if wanted else None
        if index_commit(store, stage.base.policy, after, stage.snapshot.staged, claims) == "pending":
            indexing = "pending"
    if not may_read:
        # Whether a message was known would confirm a guess at its text, so the report tells only what was sent.
        outcomes, indexing = received, "off" if store.space is None else "pending"
    added, revised, unchanged, retired = (
        outcomes.pop(name, 0) for name in ("added", "revised", "unchanged", "deleted")
    )
    return IngestReport(added, revised, unchanged, outcomes.total(), retired, dict(outcomes), indexing)


def check_messages(store: Store, messages: Iterable[Any]) -> Iterator[Incoming]:
    if not isinstance(messages, Iterable) or isinstance(messages, str | bytes):
        raise InvalidInput(f"ingest takes a list or an iterator of Message values, not {type(messages).__name__}.")
    for number, message in enumerate(messages, 1):
        try:
            yield check_message(message, store.limits, store.calendar)
        except InvalidInput as error:
            raise type(error)(f"Message {number}: {error}") from None


def _batches(messages: Iterable[Incoming]) -> Iterator[list[Incoming]]:
    """Bounded, so that a long import neither fills the memory nor keeps other writers waiting."""
    batch: list[Incoming] = []
    characters, is_full = 0, False
    for message in messages:
        # Messages that were one under their former id stay together, since that id's tombstone is used only once.
        if is_full and message.former_id != batch[-1].former_id:
            yield batch
            batch, characters = [], 0
        batch.append(with_passages(message))
        characters += len(message.text)
        is_full = len(batch) >= _MESSAGES_AT_ONCE or characters >= _CHARACTERS_AT_ONCE
        if is_full and not (message.former_id and len(batch) < 2 * _MESSAGES_AT_ONCE):
            yield batch
            batch, characters, is_full = [], 0, False
    if batch:
        yield batch
