"""The Writer's queue, as one worker sees it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import numpy as np

from .._db.database import Transaction
from .._db.log import Snapshot, lock_policy
from .._followers.writer_queue import (
    ROLES,
    STEPS,
    BacklogStatus,
    Failure,
    Member,
    Period,
    PeriodBounds,
    PeriodStep,
    Queue,
    QueueChanges,
    Queued,
    Role,
    Step,
    Waiting,
    cut_periods,
)
from .._index.arrays import Array, distinct
from .._rules import standing
from .._search.candidates import Scope
from .._values.atoms import OriginCode, Revision
from .._values.checks import MICROSECOND, check_optional, check_string
from .._values.errors import InvalidInput, LeaseLost, RevisionConflict
from .._values.results import Page
from .._values.where import Where
from .._write.changes import Change, check_change
from .._write.commit import Stage
from . import writing
from .indexing import index_commit
from .leases import has_died, new_worker
from .listing import page_of
from .rights import Binding, View
from .state import HostState


def _active_heads(scope: Scope, roots: Array) -> Array:
    """Takes the slots of roots, and returns the slots of those atoms' heads that are active and allowed."""
    heads = scope.live_set.head[roots]
    active: Array = heads[scope.allowed[heads] & standing.are_listed_as("active", scope.index.columns, heads)]
    return active


def _uncovered(scope: Scope, queue: Queue) -> Array:
    """The slots of the messages that are in no period."""
    start = queue.watermark()
    first, columns = scope.slots.before(start), scope.index.columns
    slots = np.arange(first, max(first, scope.live_set.size))
    wanted = columns["ingested"][slots] & (columns["root"][slots] == slots)
    covered = scope.slots.of(queue.covered_since(start)) - first
    wanted[covered[(covered >= 0) & (covered < len(slots))]] = False
    uncovered: Array = slots[wanted]
    return uncovered


def waiting(view: View, roots: Iterable[int] | Queue, where: Where | None) -> list[Waiting]:
    """The active messages that match, among these roots or, given a queue, among those in no period.

    `view` must be of one policy.
    """
    with view.scopes(view.indexes(vectors=False), where) as [scope]:
        columns = scope.index.columns
        heads = _active_heads(scope, _uncovered(scope, roots) if isinstance(roots, Queue) else scope.slots.of([*roots]))
        values = (columns["time"][heads], scope.slots.seqs[scope.roots(heads)], columns["thread"][heads])
        return list(map(Waiting, *(column.astype(np.int64).tolist() for column in (*values, columns["size"][heads]))))


def _count_messages(view: View, roots: list[int], where: Where | None, queue: Queue | None = None) -> int:
    """Counts the active messages among these roots and, given a `queue`, in no period. A long one counts once."""
    with view.scopes(view.indexes(vectors=False), where) as [scope]:
        slots = scope.slots.of(roots)
        heads = _active_heads(scope, slots if queue is None else np.concatenate([slots, _uncovered(scope, queue)]))
        return len(distinct(scope.index.columns["message"][heads]))


def backlog_status(view: View, where: Where | None) -> BacklogStatus:
    [policy] = view.policies
    queue = Queue(view.store.db, policy.id)
    roots, failures = [], []
    for period in queue.unfinished():
        members = queue.roots(period.id, Member.MESSAGE)
        roots += members
        if period.failure is not None:
            count = _count_messages(view, members, None)
            failures.append(Failure(policy.name, period.id, STEPS[period.step], count, period.failure))
    return BacklogStatus(policy.name, _count_messages(view, roots, where, queue), queue.count_done(), failures)


class Worker:
    """One worker's pass over one policy: it is given each period at most once. Use it from one thread.

    Every call that changes a period raises `LeaseLost` when another worker has taken it over.
    """

    def __init__(
        self,
        store: HostState,
        binding: Binding,
        where: Where | None,
        bounds: PeriodBounds,
        lease: timedelta,
    ) -> None:
        check_optional(where, "where", Where)
        if not isinstance(lease, timedelta) or lease <= timedelta(0):
            raise InvalidInput("The lease must be a positive timedelta.")
        self.policy = binding.writing(reads=True)[1]
        self._store, self._binding, self._where, self._bounds = store, binding, where, bounds
        self._lease = lease // MICROSECOND
        self._worker = new_worker()
        self._taken: set[int] = set()
        self._cut: deque[list[int]] | None = None
        self._cut_in: int | None = None  # the id that the policy had then

    def _view(self) -> View:
        return View.of(self._store, self._binding.writing(reads=True)[0].subject, [self.policy])

    def _periods(self, view: View) -> Queue:
        return Queue(self._store.db, view.policies[0].id)

    @contextmanager
    def _changing(self, *, durable: bool = False) -> Iterator[QueueChanges]:
        self._binding.writing(reads=True)
        with self._store.db.write(self.policy, durable=durable) as transaction:
            yield QueueChanges(transaction, lock_policy(transaction, self.policy, create=False).id)

    def _held(self, periods: Queue, period: int) -> Period:
        if (held := periods.held(period, self._worker)) is None:
            raise LeaseLost("This worker no longer holds the period. Leave it to the one that does.")
        return held

    def _now(self) -> int:
        return self._store.calendar.now()[0]

    def _is_others(self, queued: Queued) -> bool:
        worker = queued.worker
        return (
            worker is not None and worker != self._worker and queued.lease_until > self._now() and not has_died(worker)
        )

    def status(self) -> BacklogStatus:
        return backlog_status(self._view(), self._where)

    def version(self) -> tuple[int, ...]:
        """Differs after any commit or purge in the policy, and costs one look-up."""
        return self._view().policies[0].version

    def has_work(self) -> bool:
        """Whether anything is pending, apart from periods that have failed."""
        view = self._view()
        periods = self._periods(view)
        unfailed = (queued for queued in periods.unfinished() if queued.failure is None)
        return any(self._is_selected(view, periods.roots(q.id, Member.MESSAGE)) for q in unfailed) or bool(
            self._cut_uncovered(view)
        )

    def preview(self) -> Iterator[tuple[PeriodStep, Page]]:
        """The next step and the messages of each period that is left. Stores nothing."""
        view = self._view()
        periods = self._periods(view)
        for queued in periods.unfinished():
            if self._is_selected(view, roots := periods.roots(queued.id, Member.MESSAGE)):
                yield STEPS[queued.step], self._page(view, roots)
        for roots in self._cut_uncovered(view):
            yield "extract", self._page(view, roots)

    def _is_selected(self, view: View, members: list[int]) -> bool:
        """Whether this worker's filter selects the period. One with no message left is always taken, to be finished."""
        return self._where is None or bool(waiting(view, members, self._where)) or not waiting(view, members, None)

    def _cut_uncovered(self, view: View) -> list[list[int]]:
        messages = waiting(view, self._periods(view), self._where)
        return [[message.root for message in period] for period in cut_periods(messages, self._bounds)]

    def take(self, *, retry_failed: bool = True) -> Period | None:
        """Lease the next period: first those that were begun or queued again, then new ones."""
        view = self._view()
        periods = self._periods(view)
        # After `purge_policy`, the planned periods' seqs would name other revisions.
        if self._cut is None or self._cut_in != periods.policy_id:
            self._cut_in, self._taken = periods.policy_id, set()
            if retry_failed:
                self._dissolve_oversized(view)
            self._cut = deque(self._cut_uncovered(view))
        for queued in periods.unfinished():
            if queued.id in self._taken or (queued.failure and not retry_failed) or self._is_others(queued):
                continue
            self._taken.add(queued.id)
            if self._is_selected(view, periods.roots(queued.id, Member.MESSAGE)):
                with self._store.db.write(durable=False) as transaction:
                    if (changes := QueueChanges(transaction, periods.policy_id)).claim(queued):
                        return self._lease_period(changes, queued.id)
        while self._cut:
            with self._changing() as changes:
                planned = self._cut.popleft()
                if changes.policy_id == self._cut_in and (roots := changes.free_among(planned)):
                    period = changes.create(roots)
                    changes.raise_watermark(Snapshot(changes.db, lock_policy(changes.db, self.policy)))
                    return self._lease_period(changes, period)
        return None

    def _lease_period(self, changes: QueueChanges, period: int) -> Period:
        self._taken.add(period)
        changes.lease(period, self._worker, self._now() + self._lease)
        return self._held(changes, period)

    def _dissolve_oversized(self, view: View) -> None:
        """A period that failed before it had any output is cut again, if the bounds have been lowered since."""
        periods = self._periods(view)
        for queued in periods.unfinished():
            if queued.failure and queued.step == Step.EXTRACT and not periods.roots(queued.id, Member.FACT):
                members = waiting(view, periods.roots(queued.id, Member.MESSAGE), None)
                if len(list(cut_periods(members, self._bounds))) > 1 and not self._is_others(queued):
                    with self._changing() as changes:
                        if changes.claim(queued):
                            changes.dissolve(queued.id)

    def refresh(self, period: Period) -> Period:
        """Returns the period as it stands now. An edit or a purge may have sent it back a step."""
        return self._held(self._periods(self._view()), period.id)

    def atoms(self, period: Period, role: Role) -> Page:
        """The period's active atoms in one role, at their latest revisions, stale or not."""
        view = self._view()
        return self._page(view, self._periods(view).roots(period.id, ROLES.index(role)))

    def _page(self, view: View, roots: Sequence[int]) -> Page:
        snapshot = Snapshot(self._store.db, view.policies[0])
        return page_of(view, [(snapshot, row) for row in _active(snapshot, sorted(roots))])

    def save(self, period: Period, checkpoint: str, refs: Sequence[str]) -> None:
        """Keep a model's reply durably, until the step commits or one of the `refs` that it saw is purged."""
        check_string(checkpoint, "The checkpoint")
        with self._changing(durable=True) as changes:
            self._held(changes, period.id)
            changes.save_checkpoint(period.id, self._seqs(changes, refs), checkpoint)

    def _seqs(self, changes: QueueChanges, refs: Sequence[str]) -> list[int]:
        snapshot = Snapshot(changes.db, lock_policy(changes.db, self.policy))
        snapshot.preload_refs(refs)
        return [snapshot.require(ref).seq for ref in refs]

    def begin_consolidation(self, period: Period) -> bool:
        """False while another worker consolidates in this policy."""
        with self._changing() as changes:
            self._held(changes, period.id)
            rivals = [queued for queued in changes.unfinished() if queued.consolidating and queued.id != period.id]
            if any(map(self._is_others, rivals)):
                return False
            for rival in rivals:
                if rival.worker != self._worker:
                    changes.lease(rival.id, None, 0)
            changes.lease(period.id, self._worker, self._now() + self._lease, consolidating=True)
            return True

    def commit(self, period: Period, changes: Sequence[Change]) -> None:
        """Commit the outputs of the period's step and move it to the next, in one transaction."""
        store, following = self._store, STEPS.index(period.step) + 1
        origin = OriginCode.EXTRACTION if period.step == "extract" else OriginCode.ORGANIZATION

        def advance(transaction: Transaction, stage: Stage) -> None:
            periods = QueueChanges(transaction, stage.base.policy.id)
            held = self._held(periods, period.id)
            if (held.step, held.requeues) != (period.step, period.requeues):
                raise RevisionConflict("The period was queued again meanwhile. Refresh it and repeat the step.")
            rows = stage.snapshot.staged
            periods.add_atoms(period.id, following, [row.root for row in rows if standing.is_active(row)])
            periods.drop_atoms(row.root for row in rows if not standing.is_findable(row))
            periods.move(period.id, following)

        intents = [check_change(change, store.limits, store.calendar) for change in changes]
        writing.write_intents(store, replace(self._binding, origin=origin), intents, None, advance)

    def index(self, period: Period) -> None:
        """Embed the period's outputs, if a crash or a failing embedder left them without vectors."""
        view = self._view()
        [policy], periods = view.policies, self._periods(view)
        roots = [root for role in (Member.FACT, Member.TOPIC) for root in periods.roots(period.id, role)]
        if self._store.space is not None:
            index_commit(self._store, policy, policy, _active(Snapshot(self._store.db, policy), roots), repeated=True)

    def finish(self, period: Period) -> bool:
        """Index, flush, and mark it done. False when it has been queued again meanwhile."""
        self.index(period)
        self._store.db.flush()
        with self._changing() as changes:
            if self._held(changes, period.id).step != "flush":
                return False
            changes.move(period.id, Step.DONE)
            changes.lease(period.id, None, 0)
            return True

    def fail(self, period: Period, reason: str, refs: Sequence[str] = ()) -> None:
        """Record why the step failed, and release the period. It stays pending, and a later pass tries afresh.

        `refs` are what the model saw. If one was purged, this raises `NotFound`, since the reason might quote it.
        """
        with self._changing(durable=True) as changes:
            held = self._held(changes, period.id)
            self._seqs(changes, refs)
            # After a purge, the reason might quote what was erased.
            if held.requeues == period.requeues:
                changes.move(period.id, STEPS.index(held.step), check_string(reason, "The reason"))
            changes.lease(period.id, None, 0)

    def renew(self) -> None:
        with self._changing() as changes:
            changes.renew(self._worker, self._now() + self._lease)

    def release(self, period: Period | None = None) -> None:
        """Give up one lease or all. It needs no rights, so that it also works after a revocation."""
        if self._taken:
            with self._store.db.write(self.policy, durable=False) as transaction:
                changes = QueueChanges(transaction, lock_policy(transaction, self.policy, create=False).id)
                for queued in changes.unfinished():
                    if (period is None or period.id == queued.id) and changes.held(queued.id, self._worker):
                        changes.lease(queued.id, None, 0)


def _active(snapshot: Snapshot, roots: Sequence[int]) -> list[Revision]:
    return [row for row in snapshot.heads(roots).values() if standing.is_active(row)]
