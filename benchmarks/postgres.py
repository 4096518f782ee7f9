"""Times PostgreSQL beside SQLite on the same messages, and reads from many small policies under a memory cap.

    python -m benchmarks.postgres --data DIR --url postgresql://...

It works in databases of its own, and drops them afterwards.
"""

from __future__ import annotations

import argparse
import resource
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from urllib.parse import urlsplit

import numpy as np
import psycopg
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
_FEW = 10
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


def read_small_policies(urls: Sequence[str], queries: list[str], vectors: NDArray[np.float32]) -> list[list[str]]:
    """In a new process: the first read of every policy, then reads of the ten that both databases have, in turn."""
    embedder, rows, calls = PrecomputedEmbedder(vectors.shape[1]), [], {}
    with ExitStack() as stack:
        for url in urls:
            host = stack.enter_context(
                am.MemoryHost(url, embedder=embedder, limits=am.Limits(index_bytes=_CAP_MB << 20))
            )

            def read(n: int, policy: int, host: am.MemoryHost = host) -> int:
                embedder.query = vectors[n % len(queries)]
                return len(indexed_items(host.operate(f"benchmark {policy}").read(queries[n % len(queries)])))

            read(0, 0)
            count, before, first = len(host.policies()), _resident_mb(), []
            for n in range(1, count):
                start = perf_counter()
                read(n, n)
                first.append(1000 * (perf_counter() - start))
            rows.append([f"{count:,}", f"{median(first):.2f}", f"{_resident_mb() - before:.0f}"])
            calls[url] = lambda n, read=read: read(n, n % _FEW)
        warm = time_interleaved(calls, 1000).values()
    return [[row[0], f"{median(times):.2f}", *row[1:]] for row, times in zip(rows, warm, strict=True)]


def many_small_policies(corpus: Corpus, urls: Sequence[str], most: int) -> None:
    embedder = PrecomputedEmbedder(corpus.vectors.shape[1], corpus)
    for url, count in zip(urls, (_FEW, most), strict=True):
        with am.MemoryHost(url, embedder=embedder) as host:
            for n in range(count):
                start = n * _SMALL % (len(corpus.turns) - _SMALL)
                host.operate(f"benchmark {n}").ingest(messages_of(corpus, slice(start, start + _SMALL)))
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        rows = fresh.submit(read_small_policies, urls, corpus.queries, corpus.query_vectors).result()
    header = [f"Policies of {_SMALL} atoms", "Read, median ms", "Read that loads the index", f"MB, capped at {_CAP_MB}"]
    print_table(header, rows)


@contextmanager
def scratch_database(url: str) -> Iterator[str]:
    name = f"atom_benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--url", required=True, help="a server, with a role that may create databases")
    parser.add_argument("--atoms", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--policies", type=int, default=10_000, help="0 skips (default: %(default)s)")
    args = parser.parse_args()
    print_environment("psycopg", "apsw")
    corpus = build_corpus(load_locomo(args.data), CachingEmbedder(am.LocalEmbedder()), size=args.atoms, queries=300)
    with TemporaryDirectory() as scratch, scratch_database(args.url) as url:
        one_large_policy(corpus, {"SQLite": f"{scratch}/memory.db", "PostgreSQL": url})
    if args.policies:
        with scratch_database(args.url) as few, scratch_database(args.url) as many:
            many_small_policies(corpus, [few, many], args.policies)


if __name__ == "__main__":
    main()
