"""A private draft of several changes."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, Unpack

from .._db.log import LogHead, Snapshot, read_policies
from .._rules.lineage import make_token
from .._rules.standing import present_all
from .._rules.succession import Compose
from .._values.atoms import Atom, new_uid
from .._values.errors import InvalidInput
from .._values.inputs import Basis, InputToken, Receipt, Shown
from .._values.results import Inspection, Page, WriteOutcome
from .._values.where import Where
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
from .inspecting import Direction, InspectRequest
from .reading import SearchRequest
from .rights import Binding, View
from .state import HostState


class Draft:
    """Changes that only this draft sees, until its `with` block ends and commits them as one batch.

    It holds no lock: when somebody else commits meanwhile, the draft's changes are applied again on top of that.
    Use it from one thread. After the commit, `outcome` has the result.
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
        """Add a new atom to the draft, with the keywords of `Memory.write`. Its ref stays valid after the commit."""
        return self._add(Create(text, **content))

    def revise(self, ref: str, text: str, **content: Unpack[ContentOptions]) -> Atom:
        """Add a revision to the draft, with the keywords of `Memory.revise`."""
        return self._add(Revise(ref, text, **content))

    def retire(self, ref: str, *, input: InputToken | None = None) -> Atom:
        """Hide an atom from search and read, once the draft commits."""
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
        """Make queries that match `old` return `new` instead. Returns `old` in its superseded state.

        composition: The `Compose` rules that lead from `old` to its parts.
        retain_for: For how long `inspect(old, history="retained")` shows those parts as they are now.
        input: For a model's decision, the token from `observe` that says what the model saw.
        """
        return self._add(Supersede(old, new, composition=composition, retain_for=retain_for, input=input))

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
        """`Memory.search` with the draft's changes. Its own atoms have no vectors yet: words and links find them."""
        request = SearchRequest(query, depth, where, exclude, as_of, asker, min_similarity)
        return reading.search(self._view(), request, limit, cursor)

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
        """`Memory.inspect` with the draft's changes."""
        request = InspectRequest(ref, version, depth, direction, roles, composition, history, range)
        return inspecting.inspect(self._view(), request, limit, cursor)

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
        # If the change is refused halfway, the stage is spoilt, and the next call must build a new one.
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
        """Records what a read in the draft showed, as input to later changes.

        The draft's own revisions have no place in the log yet, so they are recorded by ref. Whoever saw one of them
        also counts as having seen the revision that it replaces, and the inputs that it was made from.
        """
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
        """Adds what the draft has read to a change's inputs. A human's change without a token gets no inputs."""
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
