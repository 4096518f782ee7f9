"""Kills workers that share one file at random moments, and verifies the store after each kill.

    python tests/crashing.py FOLDER KILLS

Each worker notes a step in its journal before it begins, and again when the library has acknowledged it.
"""

import itertools
import json
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

from helpers import WordEmbedder

import atom_memory as am
from atom_memory._index import segments, upkeep
from atom_memory.importers import History, import_history

WORKERS = 3
KILLS_FOR_A_FILE = 20
BATCH, MESSAGES = 3, 40
# Small, so that segments are saved and rewritten all the time.
segments.SEGMENT_WEIGHT = upkeep.SEGMENT_WEIGHT = 4000


def work(path, name):
    chance, journal = random.Random(name), os.open(path.with_name(name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    host = am.MemoryHost(path, embedder=WordEmbedder(dimensions=16))
    memory = host.operate("default")
    agent = host.connect(am.Grant("bot", ["default"], ["default"]), write_policy="default", actor="agent")

    def step(kind, mark, call, *arguments):
        os.write(journal, f"{kind} {mark} begun\n".encode())
        result = call(*arguments)
        os.write(journal, f"{kind} {mark} done\n".encode())
        return result

    for n in itertools.count():
        mark = f"{name}n{n}x"
        if chance.random() < 0.3:
            lines = (json.dumps({"text": f"{mark} message {k}", "id": k, "thread": mark}) for k in range(MESSAGES))
            (file := path.with_name(f"{mark}.jsonl")).write_text("\n".join(lines))
            step("import", mark, import_history, memory, History(file))
            step("index", mark, memory.update_index)
            continue
        source = step("write", mark, memory.write, f"{mark} source")
        token = agent.observe(agent.get(source.ref).receipt)
        step("batch", mark, agent.write_batch, [am.Create(f"{mark} summary", input=token)] * BATCH)
        step("search", mark, memory.search, mark)
        if chance.random() < 0.6:
            step("purge", mark, memory.purge, source.ref)


def verify(path, name):
    """Returns the step that the kill interrupted, and how many steps were acknowledged."""
    entries = [line.split() for line in path.with_name(name).read_text().splitlines()]
    last = {mark: (kind, state) for kind, mark, state in entries}
    allowed = {"write": (0, 1), "batch": (1, 1 + BATCH), "search": (1 + BATCH,) * 2, "purge": (1 + BATCH, 0)}
    allowed |= {"import": (0, MESSAGES), "index": (MESSAGES,) * 2}
    with am.MemoryHost(path, embedder=None) as host:
        report, memory = host.check(), host.operate("default")
        assert report.ok, report
        stored = Counter(atom.text.split()[0] for atom in memory.list(am.Where(text=f"{name}n"), limit=100_000).items)
        for mark, (kind, state) in last.items():
            assert stored[mark] in allowed[kind][state == "done" :], (mark, kind, state, stored[mark])
            assert len(memory.search(mark, limit=100, depth=0).items) == stored[mark], mark
    # Only now, since closing any descriptor of a file drops this process's locks on it.
    data = b"".join(file.read_bytes() for file in (path, path.with_name(f"{path.name}-wal")) if file.exists())
    assert not [mark for mark, end in last.items() if end == ("purge", "done") and mark.encode() in data]
    interrupted = entries[-1][0] if entries[-1][2] == "begun" else "between steps"
    return interrupted, sum(state == "done" for _, _, state in entries)


def main(folder, kills):
    chance, names, interrupted, acknowledged = random.Random(0), (f"w{n}" for n in itertools.count()), Counter(), 0

    def start(path):
        name = next(names)
        worker = multiprocessing.get_context("fork").Process(target=work, args=(path, name), name=name, daemon=True)
        worker.start()
        return worker

    for first in range(0, kills, KILLS_FOR_A_FILE):
        (path := Path(folder, str(first), "store.db")).parent.mkdir()
        workers = [start(path) for _ in range(WORKERS)]
        for _ in range(min(KILLS_FOR_A_FILE, kills - first)):
            victim = workers.pop(chance.randrange(WORKERS))
            journal = path.with_name(victim.name)
            while victim.is_alive() and not (journal.exists() and b"done" in journal.read_bytes()):
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.08))
            victim.kill()
            victim.join()
            assert victim.exitcode == -9
            step, count = verify(path, victim.name)
            interrupted[step], acknowledged = interrupted[step] + 1, acknowledged + count
            workers.append(start(path))
        for worker in workers:
            assert worker.is_alive()
            worker.kill()
            worker.join()
    print(json.dumps({"kills": interrupted.total(), "during": interrupted, "acknowledged": acknowledged}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
