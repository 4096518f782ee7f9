import asyncio
import inspect
import threading
from contextlib import aclosing

import pytest

import atom_memory as am


def members(kind):
    return {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}


@pytest.mark.parametrize(("plain", "awaited"), [(am.Memory, am.AsyncMemory), (am.Draft, am.AsyncDraft)])
def test_every_public_member_has_an_async_twin_with_the_same_keywords(plain, awaited):
    assert members(plain).keys() - members(awaited).keys() == set()
    for name, member in members(plain).items():
        twin = getattr(awaited, name)
        if isinstance(member, property):
            assert isinstance(twin, property)
        elif name in ("edit", "backlog", "export_lines"):
            assert defaults_of(twin) == defaults_of(member)
        else:
            assert inspect.iscoroutinefunction(twin)
            assert (inspect.signature(twin), twin.__doc__) == (inspect.signature(member), member.__doc__)


def defaults_of(function):
    return {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}


def test_the_backlog_and_the_write_policy_are_those_of_the_memory(memory):
    memory.ingest([am.Message("tea", author="Aki"), am.Message("coffee", author="Mei")])
    awaited = am.AsyncMemory(memory)
    assert asyncio.run(awaited.backlog(am.Where(author="Aki")).status()).pending == 1
    assert awaited.write_policy == "default"


@pytest.fixture
def long_export(memory):
    """It takes several batches."""
    memory.write_batch([am.Create("tea", metadata={"filler": "-" * 200_000}) for _ in range(6)])
    return list(memory.export_lines())


def test_an_export_is_whole_and_unchanged_by_a_write_that_is_awaited_meanwhile(memory, long_export):
    async def export(memory):
        lines = []
        async for line in memory.export_lines():
            lines.append(line)
            await memory.write("later")
        return lines

    assert asyncio.run(export(am.AsyncMemory(memory))) == long_export


def test_an_export_that_is_left_early_is_closed_in_the_thread_that_read_it(memory, long_export, monkeypatch):
    threads, export_lines = [], memory.export_lines

    def watched():
        try:
            for line in export_lines():
                threads.append(threading.current_thread())
                yield line
        finally:
            threads.append(threading.current_thread())

    async def read_some():
        async with aclosing(am.AsyncMemory(memory).export_lines()) as lines:
            return [await anext(lines) for _ in range(4)]

    monkeypatch.setattr(memory, "export_lines", watched)
    assert asyncio.run(read_some()) == long_export[:4]
    assert len(set(threads)) == 1 and threading.current_thread() not in threads
    assert len(memory.purge(am.Where(text="tea")).erased) == 6


def test_an_export_that_is_not_allowed_raises_its_error():
    async def export(memory):
        return [line async for line in memory.export_lines()]

    with am.MemoryHost(embedder=None) as host, pytest.raises(am.AccessDenied):
        asyncio.run(export(am.AsyncMemory(host.connect(am.Grant("nobody")))))


def test_operations_run_off_the_event_loop_and_keep_their_errors(target):
    threads = []

    def tokenizer(text):
        threads.append(threading.current_thread())
        return len(text)

    async def session():
        async with am.AsyncMemory(am.open(target, embedder=None, tokenizer=tokenizer)) as memory:
            atoms = await asyncio.gather(*(memory.write(f"tea {n}") for n in range(20)))
            assert set((await memory.read("tea")).refs) == {atom.ref for atom in atoms}
            with pytest.raises(am.NotFound):
                await memory.inspect("nothing")

    asyncio.run(session())
    assert threads and threading.current_thread() not in threads


def test_a_draft_commits_at_its_end_and_an_exception_discards_it(memory):
    async def edit(text, fail):
        async with am.AsyncMemory(memory).edit() as draft:
            await draft.write(text)
            assert (await draft.search(text)).items
            if fail:
                raise KeyError
        return draft.outcome

    assert asyncio.run(edit("kept", False)).changes["0"].text == "kept"
    with pytest.raises(KeyError):
        asyncio.run(edit("lost", True))
    assert [atom.text for atom in memory.list().items] == ["kept"]
