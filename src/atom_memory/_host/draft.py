"""A private draft of several changes."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Unpack

from .._db.log import LogHead, Snapshot, read_policies
from .._rules.lineage import make_token
from .._rules.standing import present_all
from .._rules.succession import Compose
from .._values.atoms import Atom, new_uid
from .._values.errors import InvalidInput
from .._values.inputs import Basis, InputToken, Receipt, Shown
from .._values.results import Inspection, Page, WriteOutcome
from .._write.changes import (
    DEFAULT_RETENTION,
    Change,
    ContentOptions,
    Create,
    Intent,
    Retire,
    Revise,
    Supersede,
    check_change,
)
from .._write.commit import Producer, Stage, stage_batch
from . import inspecting, reading, writing
from .inspecting import InspectOptions, InspectRequest
from .reading import SearchOptions, SearchRequest
from .rights import Binding, View
from .state import HostState


class Draft:
    """Changes that only this draft sees, until its `with` block ends and commits them as one batch.

    It holds no lock. It stages its changes over the latest commit, and again when that moves. Use it from one thread.
    """

    def __init__(self, store: HostState, binding: Binding) -> None:
        self._store = store
        self._binding = binding
        self._producer: Producer
        self._producer, self._policy = binding.writing(reads=True)
        self._intents: list[Intent] = []
        self._stage: Stage | None = None
        self._reads: list[Receipt] = []
        self._inherited: dict[int, InputToken] = {}
        self._tokens: dict[InputToken | None, InputToken] = {}
        self._open = True
        self.outcome: WriteOutcome | None = None

    def write(self, text: str, **content: Unpack[ContentOptions]) -> Atom:
        return self._add(Create(text, **content))

    def revise(self, ref: str, text: str, **content: Unpack[ContentOptions]) -> Atom:
        return self._add(Revise(ref, text, **content))

    def retire(self, ref: str, *, input: InputToken | None = None) -> Atom:
        return self._add(Retire(ref, input=input))

    def supersede(
        self,
        old: str,
        new: str,
        *,
        composition: Sequence[Compose] = (),
        retain_for: timedelta = DEFAULT_RETENTION,
        input: InputToken | None = None,
    ) -> Atom:
        """Adopt `new` as the successor of `old`, which is returned in its superseded state."""
        return self._add(Supersede(old, new, composition=composition, retain_for=retain_for, input=input))

    def search(
        self, query: str, *, limit: int = 10, cursor: str | None = None, **options: Unpack[SearchOptions]
    ) -> Page:
        """The draft's own atoms have no vectors yet, and are found by their words and links."""
        return reading.search(self._view(), SearchRequest(query, **options), limit, cursor)

    def inspect(
        self, ref: str, *, limit: int = 20, cursor: str | None = None, **options: Unpack[InspectOptions]
    ) -> Inspection:
        return inspecting.inspect(self._view(), InspectRequest(ref, **options), limit, cursor)

    def _view(self) -> View:
        self._check_open()
        subject, names = self._binding.reading()
        return View(self._store, subject, read_policies(self._store.db, names), self._snapshot, self._note_read)

    def _check_open(self) -> None:
        if not self._open:
            raise InvalidInput("This draft has ended. Use it inside its `with` block, or start another with `edit`.")

    def _add(self, change: Change) -> Atom:
        self._check_open()
        store = self._store
        intent = check_change(change, store.limits, store.calendar)
        writing.authorize(store, self._binding, [intent])
        intent.token = self._with_own_reads(intent.token)
        if intent.op == "create":
            intent.uid = new_uid()
            if "time" not in intent.values:
                intent.values["time"], intent.values["utc_offset"] = store.calendar.now()
        [policy] = read_policies(store.db, [self._policy])
        stage = self._staged_over(policy, policy.position)
        # A refused change may be half staged.
        self._stage = None
        rows = stage_batch(stage, [intent], store.manifest_limit)
        self._stage = stage
        self._intents.append(intent)
        return present_all(stage.snapshot, rows, store.calendar)[0]

    def _staged_over(self, policy: LogHead, position: int) -> Stage:
        base = self._stage and self._stage.base
        moved = not base or (base.policy.id, base.policy.purges, base.position) != (policy.id, policy.purges, position)
        if self._stage is None or moved:
            stage = Stage(Snapshot(self._store.db, policy, position), self._producer, self._store.calendar.now())
            stage_batch(stage, self._intents, self._store.manifest_limit)
            self._stage = stage
        return self._stage

    def _snapshot(self, policy: LogHead, position: int) -> Snapshot | None:
        return self._staged_over(policy, position).snapshot if policy.name == self._policy else None

    def _note_read(self, shown: Sequence[Shown]) -> list[Shown]:
        """A staged revision is noted by its ref. Seeing it is also seeing what it replaces and was made from."""
        stored = []
        for policy_id, position, seqs, past, watches, _ in shown:
            replaced, drafted = [], []
            for seq in (seq for seq in (*seqs, *past) if seq >= position):
                assert self._stage is not None
                if (token := self._intents[seq - position].token) is not None:
                    self._inherited[token.id] = token
                row = self._stage.snapshot.staged[seq - position]
                drafted.append(row.ref)
                if head := self._stage.base.head(row.root):
                    replaced.append(head.seq)
            seqs, past = (tuple(seq for seq in some if seq < position) for some in ((*seqs, *replaced), past))
            watches = tuple(watch for watch in watches if watch.root < position)
            stored.append(Shown(policy_id, position, seqs, past, watches, tuple(drafted)))
        self._reads.append(Receipt(self._producer.subject, tuple(stored)))
        self._tokens.clear()
        return stored

    def _with_own_reads(self, given: InputToken | None) -> InputToken | None:
        """What a human reads in a draft is no model's input, unless the change says so with a token."""
        if not self._reads or (given is None and self._producer.actor != "agent"):
            return given
        if given not in self._tokens:
            inherit = [*self._inherited.values(), *([given] if given else [])]
            digest = given.payload_digest if given else None
            self._tokens[given] = make_token(self._producer.subject, self._reads, Basis.CURRENT, inherit, digest)
            self._store.issued.add(self._tokens[given])
        return self._tokens[given]

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, error_type: object, *exception: object) -> None:
        self._check_open()
        self._open, self._stage = False, None
        if error_type is None:
            self.outcome = writing.write_intents(self._store, self._binding, self._intents, None)
