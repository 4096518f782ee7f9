"""Answers a scheduler's requests with a model: several calls in flight, backing off, and stopping cleanly."""

import contextvars
import logging
import queue
import random
import threading
import time
from collections.abc import Callable
from typing import Literal

from .job import Job
from .library import InvalidInput
from .model import Model, ModelError, ModelReply, ModelRequest, ModelUnavailable, RequestRejected
from .options import Options
from .scheduler import Scheduler
from .spending import Spending

Stop = Literal["budget", "unavailable", "asked"]
_log = logging.getLogger("atom_memory")
_POLL = 0.1
_LONGEST_PAUSE = 300.0
# After this many rejections in a row, the fault is taken to be in the set-up and not in one period's messages.
_REJECTIONS = 3


def as_reply(reply: object) -> ModelReply:
    if isinstance(reply, str):
        return ModelReply(reply)
    if isinstance(reply, ModelReply) and isinstance(reply.text, str):
        return reply
    raise InvalidInput(f"A model's reply is a string or a ModelReply, not {type(reply).__name__}.")


class Driver:
    """Only the model runs in other threads. Leases are renewed while it does."""

    def __init__(
        self, scheduler: Scheduler, model: Model, options: Options, spending: Spending, stop: threading.Event
    ) -> None:
        self.stopped: Stop | None = None
        self._scheduler, self._model, self._options, self._spending, self._stop = (
            scheduler,
            model,
            options,
            spending,
            stop,
        )
        self._in_flight: dict[Job, ModelRequest] = {}
        self._finished: queue.SimpleQueue[tuple[Job, ModelReply | BaseException]] = queue.SimpleQueue()
        self._fatal: BaseException | None = None
        self._outages = self._rejections = 0
        self._resume_at = 0.0
        self._renewed_at = time.monotonic()

    def run(self, on_progress: Callable[[], None]) -> None:
        """After a stop or an error, the calls in flight are waited for, so that no paid reply is lost."""
        try:
            while True:
                asking = self._scheduler.proceed()
                on_progress()
                if self._stop.is_set():
                    self.stopped = "asked"
                self._start_calls(asking)
                if not self._in_flight and (self.stopped or self._fatal or not self._scheduler.jobs):
                    break
                self._wait()
        finally:
            self._scheduler.release()
        if self._fatal is not None:
            raise self._fatal

    def _start_calls(self, asking: list[Job]) -> None:
        if self.stopped or self._fatal or time.monotonic() < self._resume_at:
            return
        for job in asking:
            if job in self._in_flight or len(self._in_flight) >= self._options.concurrency:
                continue
            # A request may have waited for its turn or through an outage, and purged text must not be sent afterwards.
            job.recheck()
            if job.request is None:
                continue
            if (request := self._spending.reserve(job.request)) is None:
                self.stopped = None if self._in_flight else "budget"
                return
            self._in_flight[job] = request
            # A daemon, so that Ctrl-C does not wait for a slow model.
            threading.Thread(
                target=contextvars.copy_context().run, args=(self._call, job, request), daemon=True
            ).start()

    def _call(self, job: Job, request: ModelRequest) -> None:
        try:
            self._finished.put((job, as_reply(self._model(request))))
        except BaseException as error:  # noqa: BLE001 - handed to the thread that runs the Writer
            self._finished.put((job, error))

    def _wait(self) -> None:
        if time.monotonic() - self._renewed_at > self._options.lease.total_seconds() / 4:
            self._scheduler.renew()
            self._renewed_at = time.monotonic()
        pause = self._resume_at - time.monotonic()
        try:
            job, result = self._finished.get(timeout=pause if 0 < pause < _POLL else _POLL)
        except queue.Empty:
            return
        request = self._in_flight.pop(job)
        self._spending.settle(request, result if isinstance(result, ModelReply) else None)
        if isinstance(result, ModelReply):
            self._outages = self._rejections = 0
            if result.truncated and request.max_output_tokens < self._options.max_output_tokens:
                self.stopped = "budget"
            else:
                job.answer(result)
        elif isinstance(result, RequestRejected):
            job.fail(str(result))
            self._rejections += 1
            if self._rejections >= _REJECTIONS:
                self._fatal = ModelError(f"The model rejected {_REJECTIONS} requests in a row. The last: {result}")
        elif isinstance(result, ModelUnavailable | ConnectionError | TimeoutError):
            self._back_off(result)
        elif isinstance(result, Exception):
            self._fatal = self._fatal or result
        else:
            raise result

    def _back_off(self, error: Exception) -> None:
        now = time.monotonic()
        # Calls that were in flight together fail together, and are one outage.
        if now < self._resume_at:
            return
        asked = (error.retry_after or 0) if isinstance(error, ModelUnavailable) else 0
        if self._outages >= self._options.retries or asked > _LONGEST_PAUSE:
            _log.warning("The model is unavailable, so the Writer stops. Its queue is kept. %s", error)
            self.stopped = "unavailable"
            return
        pause = max(asked, min(self._options.backoff * 2**self._outages, _LONGEST_PAUSE) * random.uniform(1, 1.25))
        _log.warning("The model is unavailable. Trying again in %.0f s. %s", pause, error)
        self._outages += 1
        self._resume_at = now + pause
