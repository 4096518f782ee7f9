"""Workers and their leases, by which indexers share the embedding so that no text is embedded twice.

A row lock would do the same, but would hold a transaction open while the model works. A claim reaches from one seq to
the end of its span. A commit claims its own new revisions, whatever else is claimed, so a write never waits.
"""

import os
import platform
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .._db import projections
from .._db.database import Database, Executor, Transaction
from .._db.log import LogHead, lock_policy
from .._index.upkeep import SPAN
from .._values.errors import StorageError

LEASE_SECONDS = 15
# An embedder that hangs must not hold up the other indexers for ever.
_MOST_RENEWALS = 120


@cache
def _machine(pid: int) -> str:
    """Names the machine of this process with its namespace of process ids, since containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{platform.node()}/{namespace.readlink() if namespace.is_symlink() else ''}"


def new_worker() -> str:
    return f"{secrets.token_hex(8)} {os.getpid()} {_machine(os.getpid())}"


def has_died(worker: str) -> bool:
    """Whether a worker's process on this machine has ended, so that its work can be taken over at once.

    For a worker on another machine this is always False, and its lease has to run out.
    """
    _, pid, machine = worker.split(" ", 2)
    if os.name != "posix" or machine != _machine(os.getpid()):
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        return False
    return False


def first_claimed(db: Executor, policy: LogHead, seq: int) -> int:
    """Where the living workers' claims begin in the span of this seq, or else the span's end."""
    start, now = seq - seq % SPAN, time.time()
    claims = projections.read_claims(db, policy.id, start, start + SPAN)
    # A lease that ends too far ahead was written by a wrong clock.
    held = [first for first, worker, until in claims if now < until <= now + 2 * LEASE_SECONDS and not has_died(worker)]
    return min(held, default=start + SPAN)


class Claims:
    """One worker's claims in one policy."""

    def __init__(self, db: Database, policy: LogHead) -> None:
        self._db, self._policy, self._worker = db, policy, new_worker()
        self._held: set[int] = set()
        self._renewals = 0

    def take(self, transaction: Transaction, firsts: Sequence[int]) -> None:
        projections.save_claims(transaction, self._policy.id, firsts, self._worker, _lease_end())
        self._held.update(firsts)

    def release(self, transaction: Transaction, first: int) -> None:
        projections.release_claim(transaction, self._policy.id, first, self._worker)
        self._held.discard(first)
        self._renewals = 0

    @contextmanager
    def kept(self, *, renewing: bool) -> Iterator[None]:
        """Releases what is still held at the end. Short work goes without `renewing`, which costs a thread."""
        ended = threading.Event()
        # Python starts no more threads once it has begun to exit.
        if renewing and threading.main_thread().is_alive():
            threading.Thread(target=self._renew, args=[ended], name="atom-memory-lease", daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            if self._held:
                # A claim that cannot be released runs out by itself, and the work's own error matters more.
                with suppress(StorageError), self._transaction() as transaction:
                    for first in list(self._held):
                        self.release(transaction, first)

    def _renew(self, ended: threading.Event) -> None:
        while not ended.wait(LEASE_SECONDS / 3) and self._renewals < _MOST_RENEWALS:
            self._renewals += 1
            # At worst a text is embedded twice. The worker meets the same fault when it saves, and reports it.
            with suppress(StorageError), self._transaction() as transaction:
                projections.renew_claims(transaction, self._policy.id, self._worker, _lease_end())

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        with self._db.write(self._policy.name, durable=False) as transaction:
            lock_policy(transaction, self._policy.name, create=False)
            yield transaction


def _lease_end() -> int:
    # Not the host's clock, which an application may stop or set back.
    return int(time.time() + LEASE_SECONDS) + 1
