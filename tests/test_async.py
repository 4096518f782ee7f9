import asyncio
import threading

import pytest

import atom_memory as am


def test_every_method_of_a_memory_and_a_draft_can_be_awaited():
    def methods(kind):
        return {name for name, value in vars(kind).items() if callable(value) and not name.startswith("_")}

    assert methods(am.Memory) - methods(am.AsyncMemory) == {"backlog", "export_lines"}
    assert methods(am.Draft) == methods(am.AsyncDraft)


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
