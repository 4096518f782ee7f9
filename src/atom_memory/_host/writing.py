"""`write_batch`, `ingest` and `record_use`: commit first, then bring the saved indexes up to date."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._db.blobs import save_blob
from .._db.database import Transaction
from .._db.log import Log, Snapshot, lock_policy, read_policies, save_operation
from .._followers.use import add_event, raised, read_levels, save_levels
from .._rules.standing import present_all
from .._values.atoms import Atom
from .._values.checks import check_count, check_name
from .._values.errors import InvalidInput
from .._values.inputs import InputToken
from .._values.results import IndexState, IngestReport, WriteOutcome
from .._write.changes import ContentOptions, Create, Intent, check_change, describe_blob
from .._write.commit import Producer, Stage, change_ids, commit, operation_key, replay, stage_batch
from .._write.messages import Incoming, check_message, stage_messages, with_passages
from .indexing import claim_commit, index_commit
from .rights import Binding, View
from .state import HostState

_MESSAGES_AT_ONCE = 10_000
_CHARACTERS_AT_ONCE = 4_000_000
_LEAST_CHARACTERS = 32


def open_stage(store: HostState, transaction: Transaction, producer: Producer, policy: str) -> Stage:
    return Stage(Snapshot(transaction, lock_policy(transaction, policy)), producer, store.calendar.now())


def authorize(store: HostState, binding: Binding, intents: Sequence[Intent]) -> tuple[Producer, str]:
    producer, policy = binding.writing(reads=any(i.ref or i.links or i.cites for i in intents))
    for intent in intents:
        if intent.token is not None:
            store.check_issued(intent.token, InputToken, producer.subject)
    return producer, policy


def write_intents(
    store: HostState,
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
    store: HostState,
    binding: Binding,
    data: bytes,
    media_type: str,
    text: str | None,
    content: ContentOptions,
    idempotency_key: str | None,
) -> Atom:
    binding.writing(ingests=True)
    default_text, extra = describe_blob(data, media_type, store.limits)
    # Only a change in a batch has an id. Naming it here makes one among the caller's keywords a TypeError.
    change = Create(default_text if text is None else text, id=None, **content)
    intent = check_change(change, store.limits, store.calendar)
    intent.values["extra_json"] = extra

    def save(transaction: Transaction, stage: Stage) -> None:
        save_blob(transaction, stage.base.policy.id, stage.snapshot.staged[0].root, data)

    return write_intents(store, binding, [intent], idempotency_key, save).changes["0"]


def ingest(store: HostState, binding: Binding, messages: Iterable[Any], embed: bool, dry_run: bool) -> IngestReport:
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


def check_messages(store: HostState, messages: Iterable[Any]) -> Iterator[Incoming]:
    if not isinstance(messages, Iterable) or isinstance(messages, str | bytes):
        raise InvalidInput(f"ingest takes a list or an iterator of Message values, not {type(messages).__name__}.")
    for number, message in enumerate(messages, 1):
        try:
            yield check_message(message, store.limits, store.calendar)
        except InvalidInput as error:
            raise type(error)(f"Message {number}: {error}") from None


def _batches(messages: Iterable[Incoming]) -> Iterator[list[Incoming]]:
    """Cuts messages into batches, so that a long import neither fills the memory nor keeps other writers waiting."""
    batch: list[Incoming] = []
    # Edits of one message count as one, since each further batch would read all of its revisions again.
    distinct: set[object] = set()
    characters, is_full = 0, False
    for message in messages:
        if is_full and message.former_id != batch[-1].former_id:
            yield batch
            batch, distinct, characters = [], set(), 0
        batch.append(with_passages(message))
        distinct.add(message.identity if message.identity[1] else len(batch))
        characters += max(len(message.text), _LEAST_CHARACTERS)
        is_full = len(distinct) >= _MESSAGES_AT_ONCE or characters >= _CHARACTERS_AT_ONCE
        # A full batch waits for further messages with the same `former_id`, since it uses that id's tombstone up.
        if is_full and not message.former_id:
            yield batch
            batch, distinct, characters, is_full = [], set(), 0, False
    if batch:
        yield batch


def record_use(view: View, refs: Sequence[str], event_id: str) -> list[str]:
    """Use counts for its own subject only, so the right to read an atom is enough."""
    store = view.store
    check_name(event_id, "event_id")
    by_policy: dict[tuple[int, str], dict[int, str]] = {}
    for ref, (policy, root) in zip(refs, view.roots_of(refs), strict=True):
        by_policy.setdefault((policy.id, policy.name), {}).setdefault(root, ref)

    now, recorded = store.calendar.now()[0], set[str]()
    for (policy_id, name), by_root in by_policy.items():
        with store.db.write(name) as transaction:
            policy = lock_policy(transaction, name, create=False)
            unpurged = [row.root for row in Log(transaction, policy.id).outlines(by_root) if policy.id == policy_id]
            if roots := add_event(transaction, policy.id, view.subject, event_id, unpurged):
                levels = read_levels(transaction, policy.id, view.subject, roots)
                raised_levels = {root: raised(levels.get(root), now, store.ranking) for root in roots}
                save_levels(transaction, policy, view.subject, raised_levels)
        recorded.update(by_root[root] for root in roots)
    return [ref for ref in dict.fromkeys(refs) if ref in recorded]
