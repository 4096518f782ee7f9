"""The same methods, awaitable. Each hands one whole operation to a thread."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator
from contextlib import asynccontextmanager, closing
from contextvars import copy_context
from datetime import timedelta
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from .._db.sqlite_connection import MEMORY
from .._followers.writer_queue import BacklogStatus, PeriodBounds
from .._values.results import WriteOutcome
from .._values.where import Where
from .draft import Draft
from .memory import Backlog, Memory

P = ParamSpec("P")
R = TypeVar("R")

# An export crosses from its thread in batches of about this size, since a hand-over costs more than a line does.
_CHARACTERS_AT_ONCE = 1 << 18


def _in_thread(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """The method of `self.sync` as a coroutine, with the same signature and docstring."""

    @wraps(method)
    async def awaitable(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        # asyncio is slow to import, so only programs that await something pay for it.
        import asyncio

        return await asyncio.to_thread(method, self.sync, *arguments, **keywords)

    return awaitable


def _export_batches(memory: Memory) -> Generator[list[str], None, None]:
    # A store in memory serves one thread at a time. If its export stayed open between batches, a call that is awaited
    # inside the `async for` would wait for ever, so it is read in one go.
    may_pause = memory._store.db.location != MEMORY
    batch, size = [], 0
    with closing(cast(Generator[str, None, None], memory.export_lines())) as lines:
        for line in lines:
            batch.append(line)
            if (size := size + len(line)) >= _CHARACTERS_AT_ONCE and may_pause:
                yield batch
                batch, size = [], 0
    yield batch


class AsyncBacklog:
    """Tells how far the Writer has come. A `Writer` itself is synchronous, and takes `memory.sync`."""

    def __init__(self, open_backlog: Callable[[], Backlog]) -> None:
        self._open = open_backlog

    async def status(self) -> BacklogStatus:
        """The number of messages that are still to be organised, and the periods that have failed."""
        import asyncio

        return await asyncio.to_thread(lambda: self._open().status())


class AsyncDraft:
    """A `Draft` whose methods are awaited. Await one call at a time."""

    def __init__(self, draft: Draft) -> None:
        self.sync = draft

    write = _in_thread(Draft.write)
    revise = _in_thread(Draft.revise)
    retire = _in_thread(Draft.retire)
    supersede = _in_thread(Draft.supersede)
    search = _in_thread(Draft.search)
    inspect = _in_thread(Draft.inspect)
    _end = _in_thread(Draft.__exit__)

    @property
    def outcome(self) -> WriteOutcome | None:
        return self.sync.outcome


class AsyncMemory:
    """A `Memory` whose methods are awaited. `sync` is the `Memory` itself.

    Cancelling an await does not stop its operation: a write that has begun still commits whole, or not at all.
    """

    def __init__(self, memory: Memory) -> None:
        self.sync = memory

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def write_policy(self) -> str | None:
        """The policy that this connection changes, or None if it only reads."""
        return self.sync.write_policy

    def backlog(
        self, where: Where | None = None, *, bounds: PeriodBounds | None = None, lease: timedelta = timedelta(minutes=2)
    ) -> AsyncBacklog:
        """The write policy's queue of messages to organise. `await memory.backlog().status()` tells what is left."""
        return AsyncBacklog(partial(self.sync.backlog, where, bounds=bounds, lease=lease))

    async def export_lines(self) -> AsyncGenerator[str, None]:
        """The lines that `export` writes, for `async for`. To stop early, wrap it in `contextlib.aclosing`."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        # An export holds a transaction, which must be read and closed in the thread that began it.
        thread, context, batches = ThreadPoolExecutor(1), copy_context(), _export_batches(self.sync)
        try:
            while batch := await asyncio.wrap_future(thread.submit(context.run, lambda: next(batches, None))):
                for line in batch:
                    yield line
        finally:
            closed = thread.submit(context.run, batches.close)
            thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closed))

    @asynccontextmanager
    async def edit(self) -> AsyncIterator[AsyncDraft]:
        """A private draft for `async with`. It commits when the block ends, and an exception discards it."""
        draft = AsyncDraft(await self._edit())
        try:
            yield draft
        except BaseException as error:
            draft.sync.__exit__(type(error))
            raise
        await draft._end(None)

    _edit = _in_thread(Memory.edit)
    write = _in_thread(Memory.write)
    revise = _in_thread(Memory.revise)
    retire = _in_thread(Memory.retire)
    correct = _in_thread(Memory.correct)
    write_batch = _in_thread(Memory.write_batch)
    ingest = _in_thread(Memory.ingest)
    ingest_blob = _in_thread(Memory.ingest_blob)
    check_message = _in_thread(Memory.check_message)
    observe = _in_thread(Memory.observe)
    purge = _in_thread(Memory.purge)
    purge_policy = _in_thread(Memory.purge_policy)
    record_use = _in_thread(Memory.record_use)
    search = _in_thread(Memory.search)
    read = _in_thread(Memory.read)
    inspect = _in_thread(Memory.inspect)
    list = _in_thread(Memory.list)
    get = _in_thread(Memory.get)
    revisions = _in_thread(Memory.revisions)
    sources = _in_thread(Memory.sources)
    inputs = _in_thread(Memory.inputs)
    status = _in_thread(Memory.status)
    export = _in_thread(Memory.export)
    restore = _in_thread(Memory.restore)
    update_index = _in_thread(Memory.update_index)
    flush = _in_thread(Memory.flush)
    close = _in_thread(Memory.close)
