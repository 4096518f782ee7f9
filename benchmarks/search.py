"""Times Atom Memory beside its peers, on the same messages, vectors and questions.

    python -m benchmarks.search --data DIR --peers langgraph mem0 chroma

All stores are files on disk. Vectors are precomputed, so no figure includes a model. LanceDB is always among the peers.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import apsw

import atom_memory as am
from benchmarks import engine_atom
from benchmarks.caching import CachingEmbedder
from benchmarks.corpus import SMALLEST_SIZE, Corpus, build_corpus, thread_name
from benchmarks.datasets import load_locomo
from benchmarks.report import draw_bars, print_environment, print_table
from benchmarks.timing import time_interleaved

_OURS = "Atom Memory"
# Each engine's label and distribution.
_ENGINES = {
    "atom": (_OURS, "apsw"),
    "lance": ("LanceDB", "lancedb"),
    "chroma": ("Chroma", "chromadb"),
    "langgraph": ("LangGraph", "langgraph-checkpoint-sqlite"),
    "mem0": ("mem0", "mem0ai"),
}
# These scan every vector for every query.
_SLOW, _SLOW_QUERIES = ("LangGraph", "mem0"), 30
_LIMIT = 10
_TOKENS = 2000
_COLD_STARTS = 3
_WRITES = 100
_SEARCH = f"Search, top {_LIMIT}, ms"
Figures = dict[str, dict[str, float]]  # by row and engine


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


def _medians(calls: Mapping[str, Callable[[int], int]], queries: int) -> dict[str, float]:
    quick = time_interleaved({name: call for name, call in calls.items() if name not in _SLOW}, queries)
    slow = time_interleaved({name: call for name, call in calls.items() if name in _SLOW}, min(queries, _SLOW_QUERIES))
    return {name: median(times) for name, times in (quick | slow).items()}


def _latencies(engines: Mapping[str, Any], corpus: Corpus) -> Figures:
    texts, vectors = corpus.queries, corpus.query_vectors

    def searches(names: Sequence[str], filtered: bool = False) -> dict[str, Callable[[int], int]]:
        def search(engine: Any) -> Callable[[int], int]:
            return lambda n: engine.search(texts[n], vectors[n], _LIMIT, thread_name(n) if filtered else None)

        return {name: search(engines[name]) for name in names}

    read = {"read": lambda n: engines[_OURS].read(texts[n], vectors[n], _TOKENS)}
    plain = _medians(searches(list(engines)) | read, len(texts))
    figures = {
        _SEARCH: plain,
        f"Read {_TOKENS} tokens (peers: top {_LIMIT}), ms": plain | {_OURS: plain["read"]},
        "Search with a 1% filter, ms": _medians(searches(list(engines), filtered=True), len(texts)),
        f"Vector recall at {_LIMIT}": {
            name: vector_recall(engine.nearest(vectors, _LIMIT), corpus)
            for name, engine in engines.items()
            if name not in _SLOW
        },
    }
    written = [_OURS, "LanceDB"]
    for name in written:
        for row in range(_WRITES):
            engines[name].write(corpus.turns[row], corpus.vectors[row])
    return figures | {f"Search after {_WRITES} single writes, ms": _medians(searches(written), len(texts))}


def compare(corpus: Corpus, modules: Mapping[str, ModuleType], scratch: Path) -> Figures:
    rates, sizes, starts, engines = {}, {}, {}, {}
    for name, module in modules.items():
        (folder := scratch / name).mkdir()
        rates[name] = len(corpus.turns) / module.build(folder, corpus)
        sizes[name] = megabytes(folder)
        starts[name] = median(cold_start(module, folder, corpus) for _ in range(_COLD_STARTS))
        engines[name] = module.Engine(folder, corpus.vectors.shape[1])
    with closing(engines[_OURS]):
        return _latencies(engines, corpus) | {
            "Bulk ingest with indexing, messages a second": rates,
            "Import, open and first search, s": starts,
            "Disk, MB": sizes,
        }


def durable_writes(corpus: Corpus, scratch: Path) -> dict[str, float]:
    """Into the store that `compare` left, beside one row in a bare file with the same durability."""
    [stored] = (scratch / _OURS).glob("*.db")
    vectors = engine_atom.Engine(stored.parent, corpus.vectors.shape[1])
    turns, bare = corpus.turns, apsw.Connection(str(scratch / "bare.db"))
    bare.execute("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; CREATE TABLE t (x)").fetchall()
    with closing(bare), closing(vectors), am.open(stored, embedder=None) as words:
        calls = {
            "A bare SQLite commit": lambda n: bool(bare.execute("INSERT INTO t VALUES (?)", (turns[n].text,))),
            "`write`": lambda n: bool(words.write(turns[n].text)),
            "`write` and its vector": lambda n: not vectors.write(turns[n], corpus.vectors[n]),
        }
        return _medians(calls, 1000)


def _cell(figure: float | None) -> str:
    return "" if figure is None else f"{figure:,.0f}" if figure >= 100 else f"{figure:#.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--atoms", type=int, default=100_000, help="messages to store (default: %(default)s)")
    parser.add_argument("--queries", type=int, default=300, help="questions to time (default: %(default)s)")
    parser.add_argument("--peers", nargs="*", choices=list(_ENGINES)[2:], default=[], help="beside LanceDB")
    parser.add_argument("--chart", type=Path, help="draw the search times into this SVG file")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the stores (default: the temporary folder)")
    args = parser.parse_args()
    if args.atoms < SMALLEST_SIZE or args.queries < 1:
        parser.error(f"--atoms must be at least {SMALLEST_SIZE}, and --queries at least 1.")
    try:
        chats = load_locomo(args.data)
    except FileNotFoundError as error:
        parser.error(str(error))

    chosen = ["atom", "lance", *args.peers]
    modules = {_ENGINES[name][0]: import_module(f"benchmarks.engine_{name}") for name in chosen}
    print_environment("numpy", "faiss-cpu", *(_ENGINES[name][1] for name in chosen))
    corpus = build_corpus(chats, CachingEmbedder(am.LocalEmbedder()), size=args.atoms, queries=args.queries)
    with TemporaryDirectory(dir=args.scratch) as scratch:
        figures, writes = compare(corpus, modules, Path(scratch)), durable_writes(corpus, Path(scratch))
    rows = [[label, *(_cell(row.get(name)) for name in modules)] for label, row in figures.items()]
    print_table([f"{args.atoms:,} messages", *modules], rows)
    print_table(["One durable write", "ms"], [[name, _cell(ms)] for name, ms in writes.items()])
    if args.chart:
        bars = {name: figures[_SEARCH][name] for name in modules}
        draw_bars(args.chart, f"Median ms to search {args.atoms:,} messages", bars)


if __name__ == "__main__":
    main()
