"""Times Atom Memory beside LanceDB's hybrid search, on the same messages, vectors and questions.

    python -m benchmarks.search --data DIR

Both stores are files on disk. Vectors are precomputed, so no figure includes a model. The calls for each question
run in a shuffled order, so that a busy moment on the machine affects both sides alike.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np

import atom_memory as am
from benchmarks import engine_atom, engine_lance
from benchmarks.caching import CachingEmbedder
from benchmarks.corpus import SMALLEST_SIZE, Corpus, build_corpus, thread_name
from benchmarks.datasets import load_locomo
from benchmarks.report import print_environment, print_table
from benchmarks.timing import time_interleaved

_LIMIT = 10
_TOKENS = 2000
_COLD_STARTS = 5


def cold_start(engine: ModuleType, folder: Path, corpus: Corpus) -> float:
    """Seconds for a new process to import, open and search once. The files are in the system's page cache."""
    query = {"text": corpus.queries[0], "vector": corpus.query_vectors[0].tolist(), "limit": _LIMIT}
    job = json.dumps({"module": engine.__name__, "folder": str(folder.resolve()), **query})
    command = [sys.executable, "-m", "benchmarks.cold_start"]
    root = Path(__file__).parent.parent
    return float(subprocess.run(command, input=job, stdout=subprocess.PIPE, text=True, check=True, cwd=root).stdout)


def vector_recall(found: Sequence[set[str]], corpus: Corpus) -> float:
    """The mean share of each query's exact nearest messages that were found."""
    pairs = zip(found, corpus.query_vectors, strict=True)
    return fmean(len(ids & corpus.nearest(vector, _LIMIT)) / _LIMIT for ids, vector in pairs)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _print_latency(ours: engine_atom.Engine, theirs: engine_lance.Engine, corpus: Corpus) -> None:
    texts, vectors = corpus.queries, corpus.query_vectors
    calls: dict[str, Callable[[int], int]] = {
        "search": lambda n: ours.search(texts[n], vectors[n], _LIMIT),
        "filtered search": lambda n: ours.search(texts[n], vectors[n], _LIMIT, thread_name(n)),
        "read": lambda n: ours.read(texts[n], vectors[n], _TOKENS),
        "LanceDB search": lambda n: theirs.search(texts[n], vectors[n], _LIMIT),
        "LanceDB filtered search": lambda n: theirs.search(texts[n], vectors[n], _LIMIT, thread_name(n)),
    }
    times = time_interleaved(calls, len(texts))
    rows = []
    for label, our_times, their_times in (
        (f"Search, top {_LIMIT}", times["search"], times["LanceDB search"]),
        ("Search with a 1% filter", times["filtered search"], times["LanceDB filtered search"]),
        (f"Read {_TOKENS} tokens (LanceDB: top {_LIMIT})", times["read"], times["LanceDB search"]),
    ):
        figures = [*np.percentile(our_times, [50, 95]), *np.percentile(their_times, [50, 95])]
        rows.append([label, *(f"{figure:.2f}" for figure in (*figures, figures[2] / figures[0]))])
    print_table(["ms", "Atom Memory median", "p95", "LanceDB median", "p95", "LanceDB / Atom Memory"], rows)


def _row(label: str, figures: Sequence[float], style: str) -> list[str]:
    ours, theirs = figures
    return [label, format(ours, style), format(theirs, style), f"{theirs / ours:.2f}"]


def compare(corpus: Corpus, scratch: Path) -> None:
    """Build both stores under `scratch` and print the results."""
    folders = {engine_atom: scratch / "atom-memory", engine_lance: scratch / "lancedb"}
    for folder in folders.values():
        folder.mkdir()
    rates = [len(corpus.turns) / engine.build(folder, corpus) for engine, folder in folders.items()]
    sizes = [megabytes(folder) for folder in folders.values()]
    starts = [[cold_start(engine, folder, corpus) for engine, folder in folders.items()] for _ in range(_COLD_STARTS)]

    dimensions = corpus.vectors.shape[1]
    theirs = engine_lance.Engine(folders[engine_lance], dimensions)
    with closing(engine_atom.Engine(folders[engine_atom], dimensions)) as ours:
        _print_latency(ours, theirs, corpus)
        recalls = [vector_recall(side.nearest(corpus.query_vectors, _LIMIT), corpus) for side in (ours, theirs)]
    rows = [
        _row("Bulk ingest with indexing, messages a second", rates, ",.0f"),
        _row("Disk, MB", sizes, ".1f"),
        _row("Import, open and first search, median s", [median(side) for side in zip(*starts, strict=True)], ".2f"),
        _row(f"Vector recall at {_LIMIT} against exact search", recalls, ".3f"),
    ]
    print_table(["", "Atom Memory", "LanceDB", "LanceDB / Atom Memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--atoms", type=int, default=100_000, help="messages to store (default: %(default)s)")
    parser.add_argument("--queries", type=int, default=300, help="questions to time (default: %(default)s)")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the stores (default: the temporary folder)")
    args = parser.parse_args()
    if args.atoms < SMALLEST_SIZE or args.queries < 1:
        parser.error(f"--atoms must be at least {SMALLEST_SIZE}, and --queries at least 1.")
    try:
        chats = load_locomo(args.data)
    except FileNotFoundError as error:
        parser.error(str(error))

    print_environment("lancedb", "pyarrow", "numpy", "faiss-cpu", "apsw")
    corpus = build_corpus(chats, CachingEmbedder(am.LocalEmbedder()), size=args.atoms, queries=args.queries)
    print(f"{len(corpus.turns):,} messages, {corpus.vectors.shape[1]} dimensions, {len(corpus.queries)} questions\n")
    with TemporaryDirectory(dir=args.scratch) as scratch:
        compare(corpus, Path(scratch))


if __name__ == "__main__":
    main()
