"""Takes periods from the backlogs in order, and keeps a job going for up to `width` of them at once."""

from collections import Counter, deque
from collections.abc import Iterable

from .job import Job, Outcome
from .library import Backlog
from .options import Options


class Scheduler:
    def __init__(self, backlogs: Iterable[Backlog], options: Options, *, width: int, retry_failed: bool) -> None:
        self.backlogs = list(backlogs)
        self.jobs: list[Job] = []
        self.outcomes: Counter[Outcome] = Counter()
        self._unexhausted = deque(self.backlogs)
        self._options = options
        self._width = width
        self._retry_failed = retry_failed

    def proceed(self) -> list[Job]:
        """Do all that needs no model. Returns the jobs that have a request, earliest first."""
        while True:
            self._fill()
            led: set[str] = set()
            for job in self.jobs:
                job.proceed(leading=job.backlog.policy not in led)
                if job.outcome is None:
                    led.add(job.backlog.policy)
            ended = [job.outcome for job in self.jobs if job.outcome is not None]
            if not ended:
                return [job for job in self.jobs if job.request is not None]
            self.outcomes.update(ended)
            self.jobs = [job for job in self.jobs if job.outcome is None]

    def _fill(self) -> None:
        while len(self.jobs) < self._width and self._unexhausted:
            backlog = self._unexhausted[0]
            if (period := backlog.take(retry_failed=self._retry_failed)) is None:
                self._unexhausted.popleft()
            else:
                self.jobs.append(Job(backlog, period, self._options))

    def _in_hand(self) -> list[Backlog]:
        """Backlogs where we may hold a lease. That includes the next one: Ctrl-C may come before its Job is made."""
        return list(dict.fromkeys([*(job.backlog for job in self.jobs), *list(self._unexhausted)[:1]]))

    def renew(self) -> None:
        for backlog in self._in_hand():
            backlog.renew()

    def release(self) -> None:
        for backlog in self._in_hand():
            backlog.release()
