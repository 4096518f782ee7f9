"""The `Writer` class: running once, watching for new messages, or going one request at a time."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Unpack

from .driver import Driver, Stop, as_reply
from .job import Job
from .library import Backlog, InvalidInput, Memory, MemoryHost, RevisionConflict, Where
from .model import Model, ModelReply, ModelRequest
from .options import Options, WriterOptions
from .reports import Estimate, WriterReport, estimate
from .scheduler import Scheduler
from .spending import Spending

# Called with the number of periods that have ended and the number of calls made.
Progress = Callable[[int, int], None]
# `watch` waits for a lull. In a chat that has none, it runs anyway after this many times `quiet`.
_PATIENCE = 10


class Writer:
    """Organises the messages of a connection's write policy, or of every policy of a host.

    It always writes as an agent, and reads only the policy that it is organising. Use it from one thread.
    """

    def __init__(
        self, memory: Memory | MemoryHost, model: Model | None = None, **options: Unpack[WriterOptions]
    ) -> None:
        if not isinstance(memory, Memory | MemoryHost):
            raise InvalidInput(f"The Writer takes a Memory or a MemoryHost, not {type(memory).__name__}.")
        if model is not None and not callable(model):
            raise InvalidInput("The model is a callable from a ModelRequest to its reply, such as OpenAIModel(name).")
        self._source = memory
        self._model = model
        self._options = Options(**options)
        self._stepwise: tuple[Where | None, Scheduler] | None = None

    def _backlogs(self, where: Where | None) -> list[Backlog]:
        source = self._source
        memories = [source] if isinstance(source, Memory) else [source.operate(name) for name in source.policies()]
        return [memory.backlog(where, bounds=self._options, lease=self._options.lease) for memory in memories]

    def estimate(self, where: Where | None = None) -> Estimate:
        """What `run` would cost. It calls no model and stores nothing."""
        return estimate(self._backlogs(where), self._options)

    def run(
        self, where: Where | None = None, *, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> WriterReport:
        """Organise all that is pending, or what `where` selects. Periods that failed before are tried again."""
        return self._run(where, progress, stop or threading.Event(), Spending(self._options), retry_failed=True)

    def _run(
        self,
        where: Where | None,
        progress: Progress | None,
        stop: threading.Event,
        spending: Spending,
        *,
        retry_failed: bool,
    ) -> WriterReport:
        if self._model is None:
            raise InvalidInput("This Writer has no model. Give it one, or use next_request and submit.")
        self.close()
        # About twice as many periods as calls, so that later ones are extracted while the first consolidates.
        scheduler = Scheduler(
            self._backlogs(where), self._options, width=2 * self._options.concurrency - 1, retry_failed=retry_failed
        )
        driver = Driver(scheduler, self._model, self._options, spending, stop)
        driver.run(lambda: progress(scheduler.outcomes.total(), spending.calls) if progress else None)
        return _report(scheduler, spending, driver.stopped)

    def watch(
        self, where: Where | None = None, *, quiet: float = 60.0, stop: threading.Event | None = None
    ) -> Iterator[WriterReport]:
        """Organise what is pending, then follow new messages, edits and deletions until `stop` is set.

        It runs once nothing has been written for `quiet` seconds, and yields each run's report. Calls, tokens and the
        budget count over the whole watch, which ends when the budget does.
        """
        if not isinstance(quiet, int | float) or not quiet > 0:
            raise InvalidInput(f"quiet must be a positive number of seconds, not {quiet!r}.")
        stop, spending, first = stop or threading.Event(), Spending(self._options), True
        while first or self._wait_for_quiet(where, quiet, stop):
            report = self._run(where, None, stop, spending, retry_failed=first)
            first = False
            yield report
            if report.stopped == "budget":
                return

    def _wait_for_quiet(self, where: Where | None, quiet: float, stop: threading.Event) -> bool:
        """Until there is work and the memory has been still. False when asked to stop."""
        seen = examined = None
        changed_at = waiting_since = time.monotonic()
        while not stop.wait(min(quiet / 4, 1.0)):
            source, now = self._source, time.monotonic()
            versions = source.versions() if isinstance(source, MemoryHost) else source.backlog().version()
            if versions != seen:
                waiting_since = now if seen == examined else waiting_since
                seen, changed_at = versions, now
            if seen != examined and (now - changed_at >= quiet or now - waiting_since >= _PATIENCE * quiet):
                if any(backlog.has_work() for backlog in self._backlogs(where)):
                    return True
                examined = seen
        return False

    def next_request(self, where: Where | None = None) -> ModelRequest | None:
        """The request to answer with `submit`, or None when nothing can be done now. Failed periods are passed over.

        Asking again gives the same request, in this process or, after `close`, in another.
        """
        job = self._asking(where)
        return None if job is None else job.request

    def submit(self, request_id: str, reply: str | ModelReply, where: Where | None = None) -> ModelRequest | None:
        """Answer a request, and get the next one. That is a repair request if the reply cannot be used."""
        where = self._stepwise[0] if where is None and self._stepwise else where
        job = self._asking(where)
        if job is None or job.request is None or job.request.id != request_id:
            raise RevisionConflict(
                "That request is unknown, answered or out of date. Ask for the next request, and answer that."
            )
        job.answer(as_reply(reply))
        return self.next_request(where)

    def _asking(self, where: Where | None) -> Job | None:
        if self._stepwise is None or self._stepwise[0] != where:
            self.close()
            self._stepwise = where, Scheduler(self._backlogs(where), self._options, width=1, retry_failed=False)
        scheduler = self._stepwise[1]
        try:
            scheduler.renew()
            for job in scheduler.jobs:
                job.recheck()
            asking = scheduler.proceed()
        except BaseException:
            self.close()
            raise
        if not asking:
            self.close()
        return next(iter(asking), None)

    def close(self) -> None:
        """Give up the period that `next_request` holds, so that another worker need not wait for its lease."""
        if self._stepwise is not None:
            (_, scheduler), self._stepwise = self._stepwise, None
            scheduler.release()


def _report(scheduler: Scheduler, spending: Spending, stopped: Stop | None) -> WriterReport:
    statuses = [backlog.status() for backlog in scheduler.backlogs]
    return WriterReport(
        scheduler.outcomes["done"],
        spending.calls,
        spending.input_tokens,
        spending.output_tokens,
        sum(status.pending for status in statuses),
        [failure for status in statuses for failure in status.failures],
        stopped,
    )
