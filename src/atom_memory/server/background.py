"""Work that a server does between requests."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from atom_memory import AtomMemoryError, MemoryHost

Task = Callable[[threading.Event], None]
_log = logging.getLogger("atom_memory")
_LOOK_EVERY = 2.0
_RETRY_AFTER = 60.0
# Each turn counts what is pending in the whole policy, which should take little time beside the model.
_VECTORS_AT_ONCE = 1024


@contextmanager
def running(*tasks: Task) -> Iterator[None]:
    """A task that fails is logged and started again later. One that is in a slow call is not waited for long."""
    stop = threading.Event()

    def persist(task: Task) -> None:
        while not stop.is_set():
            try:
                task(stop)
                return
            except AtomMemoryError as error:
                if not stop.is_set():
                    _log.warning("Background work failed, and is tried again in a minute. %s", error)
            stop.wait(_RETRY_AFTER)

    threads = [threading.Thread(target=persist, args=(task,), daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(timeout=5)


def embedding(host: MemoryHost, policies: Sequence[str] = ()) -> Task:
    """Finishes the pending vectors of these policies, or of all, some of each in turn."""
    finished: dict[str, object] = {}

    def has_more(name: str, version: object) -> bool:
        report = host.operate(name).update_index(limit=_VECTORS_AT_ONCE)
        if not report.pending:
            finished[name] = version
        return bool(report.pending and report.embedded)

    def task(stop: threading.Event) -> None:
        pause = _LOOK_EVERY
        # It waits first, so that a model that prints as it loads does so after stdio has been taken over.
        while not stop.wait(pause):
            versions = host.versions()
            changed = [name for name in policies or versions if versions.get(name) != finished.get(name)]
            unfinished = [name for name in changed if not stop.is_set() and has_more(name, versions.get(name))]
            pause = 0 if unfinished else _LOOK_EVERY

    return task
