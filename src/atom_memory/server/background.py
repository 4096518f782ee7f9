"""Work that a server does between requests."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from atom_memory import AtomMemoryError, MemoryHost

Task = Callable[[threading.Event], None]
_log = logging.getLogger("atom_memory")
_LOOK_EVERY = 2.0
_RETRY_AFTER = 60.0
_FAILED = "Background work failed, and is tried again in a minute. %s"
# Each call of `update_index` first counts all that is pending. With this many to embed, that is a small part of it.
_VECTORS_AT_ONCE = 1024


@contextmanager
def running(*tasks: Task) -> Iterator[None]:
    """Runs each task in a thread, and again a minute after it fails. At the end, each gets five seconds to stop."""
    stop = threading.Event()

    def persist(task: Task) -> None:
        while not stop.is_set():
            try:
                task(stop)
                return
            except AtomMemoryError as error:
                if not stop.is_set():
                    _log.warning(_FAILED, error)
            except Exception as error:  # noqa: BLE001 - logged; otherwise the thread would end for good
                _log.exception("Background work met an unexpected error, and starts again in a minute: %r", error)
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


class _GiveWay(Exception):
    """Raised from `progress` to end an `update_index` that waits, and would hold up other policies or the exit."""


def embedding(host: MemoryHost, policies: Sequence[str] = ()) -> Task:
    """A task that starts the models' downloads, then embeds what is pending in these policies, or in all, by turns."""
    finished: dict[str, object] = {}

    def has_more(name: str, version: object) -> bool | None:
        """Embeds one batch, and tells whether to go on. None if it had to wait for the model or another indexer."""
        told: set[int] = set()

        def unless_waiting(done: int, total: int) -> None:
            # While `update_index` waits, it reports the same count again.
            if done in told:
                raise _GiveWay
            told.add(done)

        try:
            report = host.operate(name).update_index(limit=_VECTORS_AT_ONCE, progress=unless_waiting)
        except _GiveWay:
            return None
        if not report.pending:
            finished[name] = version
        return bool(report.pending and report.embedded)

    def task(stop: threading.Event) -> None:
        with suppress(_GiveWay):
            host.operate(policies[0] if policies else "default").update_index(limit=1, progress=_embed_nothing)
        pause, logged = _LOOK_EVERY, False
        # It waits first, so that a model that prints as it loads does so after stdio has been taken over.
        while not stop.wait(pause):
            try:
                versions = host.versions()
                changed = [name for name in policies or versions if versions.get(name) != finished.get(name)]
                turns = [has_more(name, versions.get(name)) for name in changed if not stop.is_set()]
            except AtomMemoryError as error:
                if not logged and not stop.is_set():
                    _log.warning(_FAILED, error)
                pause, logged = _RETRY_AFTER, True
            else:
                # An outage is logged once. A turn that only waited (None) does not prove that it is over.
                pause, logged = 0 if any(turns) else _LOOK_EVERY, logged and None in turns

    return task


def _embed_nothing(done: int, total: int) -> None:
    raise _GiveWay
