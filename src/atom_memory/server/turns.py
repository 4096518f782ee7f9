"""The queue in which writes wait, so that they never hold the threads and connections that reads need."""

from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from atom_memory import StorageError

T = TypeVar("T")

# How many writes of one policy run at once. One holds the store's lock, while the others check their input or embed.
_WRITES_OF_A_POLICY = 4
# On PostgreSQL, a policy that waits for its lock holds a connection. This leaves four of the default ten for reads.
_POLICIES_AT_ONCE = 6
_WAIT_SECONDS = 60
# The most memory that unfinished writes may hold. One policy gets half, so that it cannot crowd the others out.
_BYTES_IN_HAND = 128 << 20
_BYTES_FOR_A_CONNECTION = 16 << 10


@dataclass
class _Lane:
    """One policy's writes."""

    threads: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(_WRITES_OF_A_POLICY))
    running: int = 0
    size: int = 0


class Turns:
    """Use it from the event loop. A write waits without a thread, and then gets one outside the pool that reads use."""

    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[str | None, _Lane] = WeakValueDictionary()
        self._places = anyio.Semaphore(_POLICIES_AT_ONCE)
        self._size = 0

    async def run(self, policy: str | None, size: int, write: Callable[[], T]) -> T:
        """`size` is that of the request, which stays in memory until the write has ended."""
        lane = self._lanes.setdefault(policy, _Lane())
        async with AsyncExitStack() as held:
            held.enter_context(self._in_hand(lane, size + _BYTES_FOR_A_CONNECTION))
            with anyio.move_on_after(_WAIT_SECONDS) as waiting:
                await held.enter_async_context(lane.threads)
                await self._places.acquire()
                held.enter_context(self._placed(lane))
            if waiting.cancelled_caught:
                raise _busy(f"This write waited {_WAIT_SECONDS} seconds behind others")
            return await anyio.to_thread.run_sync(write, limiter=anyio.CapacityLimiter(1))

    @contextmanager
    def _in_hand(self, lane: _Lane, size: int) -> Iterator[None]:
        if self._size + size > _BYTES_IN_HAND or lane.size + size > _BYTES_IN_HAND // 2:
            raise _busy("Too many writes are waiting for the store")
        self._size += size
        lane.size += size
        try:
            yield
        finally:
            self._size -= size
            lane.size -= size

    @contextmanager
    def _placed(self, lane: _Lane) -> Iterator[None]:
        """Holds one of the `_POLICIES_AT_ONCE` places for as long as any write of this policy runs.

        Every write has queued for a place, or a busy policy would keep its own for ever. If the policy has one
        already, the second is given back at once.
        """
        if lane.running:
            self._places.release()
        lane.running += 1
        try:
            yield
        finally:
            lane.running -= 1
            if not lane.running:
                self._places.release()


def _busy(cause: str) -> StorageError:
    return StorageError(f"{cause}. Nothing was changed. Send it again in a moment, with fewer at a time.")
