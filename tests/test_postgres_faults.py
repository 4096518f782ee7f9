"""Eight processes work on one memory while its server fails.

ATOM_MEMORY_TEST_FAULTS sets how many times connections are killed and the server is restarted.
"""

import json
import os
import time
from contextlib import ExitStack, contextmanager

import cluster
import pytest
import warm
from helpers import ordered

import atom_memory as am

pytestmark = pytest.mark.usefixtures("postgres_programs")
ROUNDS = int(os.environ.get("ATOM_MEMORY_TEST_FAULTS", "1"))

# Each works on atoms of its own in a shared policy, and checks at every step that it reads what it was promised.
WORKER = """
    import itertools, json, logging, random, select
    from helpers import WordEmbedder

    def until_done(call, *arguments, **options):
        while True:
            try:
                return call(*arguments, **options)
            except am.StorageError as error:
                assert "undone" in str(error), error

    logging.disable()
    name, chance, kept = f"worker{sys.argv[2]}", random.Random(sys.argv[2]), {}
    writer, reader = (am.open(sys.argv[1], embedder=WordEmbedder()) for _ in range(2))
    print("ready")
    for n in itertools.count():
        if select.select([sys.stdin], [], [], 0)[0]:
            break
        text, step = f"{name} n{n}x", chance.random()
        if step < 0.5 or not kept:
            kept[until_done(writer.write, text, author=name).ref] = text
        elif step < 0.75:
            del kept[old := chance.choice(list(kept))]
            kept[until_done(writer.revise, old, text).ref] = text
        else:
            del kept[old := chance.choice(list(kept))]
            assert until_done(writer.purge, old).erased == [old]
        seen = reader.read(name, where=am.Where(author=name), tokens=100_000)
        assert {atom.ref: atom.text for atom in seen.items} == kept
    print(json.dumps([n, kept]))
"""


@contextmanager
def eight_workers(url):
    """Gives a function that waits until they have all made progress."""
    with ExitStack() as stack, am.MemoryHost(url, embedder=None) as host:
        workers = [stack.enter_context(warm.python(WORKER, url, number)) for number in range(8)]
        assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 8
        memory = host.operate("default")

        def progress():
            before, deadline = set(ordered(memory.list(limit=100_000))), time.monotonic() + 60
            while len({text.split()[0] for text in set(ordered(memory.list(limit=100_000))) - before}) < 8:
                assert time.monotonic() < deadline and all(worker.poll() is None for worker in workers)
                time.sleep(0.1)

        progress()
        yield progress
        reports = [json.loads(worker.communicate("stop\n", timeout=120)[0]) for worker in workers]
        acknowledged = {ref: text for _, kept in reports for ref, text in kept.items()}
        assert {atom.ref: atom.text for atom in memory.list(limit=100_000).items} == acknowledged
        assert host.check().ok
        print(f"{sum(steps for steps, _ in reports)} acknowledged changes")


def test_nothing_is_lost_or_doubled_when_connections_are_killed_and_the_server_crashes():
    # The product must not trust a server that acknowledges commits before they are on disk.
    with cluster.running("synchronous_commit=off") as server, eight_workers(server.url) as progress:
        for _ in range(ROUNDS):
            for _ in range(5):
                server.sql(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'atom-memory'"
                )
                progress()
            for mode in ("fast", "immediate"):
                server.control("restart", "-m", mode)
                progress()


def both(primary, standby):
    return primary.url.replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")


def test_nothing_is_lost_or_doubled_across_the_promotion_of_a_synchronous_standby():
    with (
        cluster.running("synchronous_standby_names='*'") as primary,
        cluster.running("synchronous_standby_names=''", standby_of=primary) as standby,
        eight_workers(both(primary, standby)) as progress,
    ):
        assert primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)]
        primary.control("stop", "-m", "immediate")
        standby.control("promote")
        progress()


def test_after_a_failover_that_loses_commits_the_index_follows_the_shorter_log():
    with cluster.running() as primary, ExitStack() as stack:
        with am.open(primary.url, embedder=None) as memory:
            memory.write("kept")
        standby = stack.enter_context(cluster.running(standby_of=primary))
        standby.control("stop")
        memory = stack.enter_context(am.open(both(primary, standby), embedder=None))
        memory.write("lost")
        assert ordered(memory.search("lost")) == ["lost"]
        primary.control("stop", "-m", "immediate")
        standby.control("start")
        with pytest.raises(am.StorageError, match="hot standby"):
            am.open(standby.url, embedder=None)
        standby.control("promote")
        memory.write("later")
        assert (ordered(memory.search("lost")), ordered(memory.search("later"))) == ([], ["later"])
