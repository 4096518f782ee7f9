"""The same methods, awaitable. Each hands one whole operation to a thread."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from .._values.results import WriteOutcome
from .draft import Draft
from .memory import Memory

P = ParamSpec("P")
R = TypeVar("R")


def _in_thread(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def awaitable(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        # Loaded by now in any program that awaits, and costly for one that never does.
        import asyncio

        return await asyncio.to_thread(method, self.sync, *arguments, **keywords)

    return awaitable


class AsyncDraft:
    """Await one call at a time."""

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
    """Cancelling an await does not stop its operation: a write that has begun still commits whole, or not at all."""

    def __init__(self, memory: Memory) -> None:
        self.sync = memory

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @asynccontextmanager
    async def edit(self) -> AsyncIterator[AsyncDraft]:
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
