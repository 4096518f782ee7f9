"""Times PostgreSQL beside SQLite on the same messages, and reads from many small policies under a memory cap.

    python -m benchmarks.postgres --data DIR --url postgresql://...

The policies that it makes are named `benchmark ...`, and are purged afterwards.
"""

from __future__ import annotations

import argparse
import random
import resource
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

import atom_memory as am
from benchmarks.caching import CachingEmbedder
from benchmarks.checks import indexed_items
from benchmarks.corpus import Corpus, build_corpus
from benchmarks.datasets import load_locomo
from benchmarks.engine_atom import PrecomputedEmbedder
from benchmarks.report import print_environment, print_table
from benchmarks.timing import time_interleaved

_SMALL = 100
_CAP_MB = 64


def messages_of(corpus: Corpus, rows: slice) -> list[am.Message]:
    return [am.Message(**turn._asdict()) for turn in corpus.turns[rows]]


def one_large_policy(corpus: Corpus, targets: dict[str, str]) -> None:
    embedder, messages = PrecomputedEmbedder(corpus.vectors.shape[1], corpus), messages_of(corpus, slice(None))
    memories = {name: am.open(target, policy="benchmark", embedder=embedder) for name, target in targets.items()}
    rows = [["Bulk ingest with indexing, messages a second"]]
    for memory in memories.values():
        start = perf_counter()
        memory.ingest(messages)
        rows[0].append(f"{len(messages) / (perf_counter() - start):,.0f}")

    def read(memory: am.Memory, n: int) -> int:
        embedder.query = corpus.query_vectors[n]
        return len(indexed_items(memory.read(corpus.queries[n])))

    def write(memory: am.Memory, n: int) -> int:
        return len(memory.write(corpus.turns[n].text, author=corpus.turns[n].author).ref)

    for label, call in (("Read 2000 tokens, median ms", read), ("One write with its vector, median ms", write)):
        calls = {name: lambda n, memory=memory, call=call: call(memory, n) for name, memory in memories.items()}
        rows.append([label, *(f"{median(ms):.2f}" for ms in time_interleaved(calls, len(corpus.queries)).values())])
    print_table(["", *memories], rows)
    for memory in memories.values():
        memory.close()


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def read_small_policies(url: str, names: Sequence[str], queries: list[str], vectors: NDArray[np.float32]) -> list[str]:
    """In a new process: the first read of every policy, then repeated reads of ten of them."""
    embedder = PrecomputedEmbedder(vectors.shape[1])
    with am.MemoryHost(url, embedder=embedder, limits=am.Limits(index_bytes=_CAP_MB << 20)) as host:

        def read(name: str, n: int) -> float:
            embedder.query, start = vectors[n % len(queries)], perf_counter()
            indexed_items(host.operate(name).read(queries[n % len(queries)]))
            return 1000 * (perf_counter() - start)

        read(names[0], 0)
        before = _resident_mb()
        first = [read(name, n) for n, name in enumerate(names[1:])]
        active = random.Random(0).sample(names, 10)
        warm = [read(active[n % 10], n) for n in range(1000)]
        return [f"{len(names):,}", f"{median(warm):.2f}", f"{median(first):.2f}", f"{_resident_mb() - before:.0f}"]


def many_small_policies(corpus: Corpus, url: str, most: int) -> None:
    names, rows = [], []
    with am.MemoryHost(url, embedder=PrecomputedEmbedder(corpus.vectors.shape[1], corpus)) as host:
        for count in (10, most):
            for n in range(len(names), count):
                names.append(f"benchmark {n}")
                start = n * _SMALL % (len(corpus.turns) - _SMALL)
                host.operate(names[-1]).ingest(messages_of(corpus, slice(start, start + _SMALL)))
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                rows.append(
                    fresh.submit(read_small_policies, url, names, corpus.queries, corpus.query_vectors).result()
                )
    header = [f"Policies of {_SMALL} atoms", "Read, median ms", "Read that loads the index", f"MB, capped at {_CAP_MB}"]
    print_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--url", required=True, help="a database that holds no policy yet")
    parser.add_argument("--atoms", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--policies", type=int, default=10_000, help="0 skips (default: %(default)s)")
    args = parser.parse_args()
    print_environment("psycopg", "apsw")
    with am.MemoryHost(args.url, embedder=None) as host, TemporaryDirectory() as scratch:
        if host.policies():
            parser.error("This database is in use. Name an empty one.")
        corpus = build_corpus(load_locomo(args.data), CachingEmbedder(am.LocalEmbedder()), size=args.atoms, queries=300)
        try:
            one_large_policy(corpus, {"SQLite": f"{scratch}/memory.db", "PostgreSQL": args.url})
            if args.policies:
                many_small_policies(corpus, args.url, args.policies)
        finally:
            for name in host.policies():
                if name.startswith("benchmark"):
                    host.operate(name).purge_policy()


if __name__ == "__main__":
    main()
