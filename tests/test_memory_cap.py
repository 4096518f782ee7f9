"""Idle policies' indexes leave memory."""

import gc
import tracemalloc

from helpers import WordEmbedder, ordered, write_all

import atom_memory as am


def test_indexes_stay_under_the_cap_and_come_back_current(target):
    cap, names = 1 << 20, [f"tenant{n}" for n in range(40)]
    with am.MemoryHost(target, embedder=WordEmbedder(), limits=am.Limits(index_bytes=cap)) as host:
        for name in names:
            write_all(host.operate(name), [f"{name} note {n}" for n in range(100)])
        host.operate(names[0]).search("note")
        tracemalloc.start()
        try:
            for name in names:
                assert ordered(host.operate(name).search("note 7"))[0] == f"{name} note 7"
            gc.collect()
            held = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
        assert cap / 3 < held < cap
        evicted = host.operate(names[0])
        evicted.purge(am.Where(text="note 7"))
        evicted.write("another 7")
        assert ordered(evicted.search("7"))[0] == "another 7"


def test_a_policy_larger_than_the_cap_is_still_read(open_memory):
    memory = open_memory(limits=am.Limits(index_bytes=1))
    memory.write("cat")
    assert ordered(memory.read("cat")) == ["cat"]
