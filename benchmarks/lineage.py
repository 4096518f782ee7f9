"""Measures what lineage costs: in reading, in purging and on disk.

    python -m benchmarks.lineage --data DIR

Two stores hold the same texts and vectors. In one, all are messages. In the other, every 200 messages are followed by
50 generated atoms: ten from each of five tokens that saw all 200, so each message has 50 dependants side by side.
A few more messages have their 50 dependants scattered over the whole store, which is the worst case for a purge.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import apsw

import atom_memory as am
from benchmarks import engine_atom
from benchmarks.caching import CachingEmbedder
from benchmarks.corpus import Corpus, build_corpus
from benchmarks.datasets import Turn, load_locomo
from benchmarks.report import print_environment, print_table
from benchmarks.timing import time_interleaved

_INPUTS = 200
_DEPENDANTS = 50
_OUTPUTS_OF_A_TOKEN = 10
_ROUND = _INPUTS + _DEPENDANTS
_PURGES = 5
_LINEAGE = ("records", "records_by_token", "sqlite_autoindex_records_1", "inputs", "watches")


def _generated(turn: Turn, token: am.InputToken, source: str) -> am.Create:
    return am.Create(turn.text, author=turn.author, time=turn.time, thread=turn.thread, input=token, sources=[source])


def build(folder: Path, corpus: Corpus) -> tuple[list[str], list[str], int]:
    """Returns messages whose dependants are side by side, some whose are scattered, and the number of inputs."""
    rounds = [corpus.turns[at : at + _ROUND] for at in range(0, len(corpus.turns) - _ROUND + 1, _ROUND)]
    scattering = range(0, len(rounds), len(rounds) // _DEPENDANTS)[:_DEPENDANTS]
    embedder = engine_atom.PrecomputedEmbedder(corpus.vectors.shape[1], corpus)
    adjacent, inputs = [], 0
    with am.MemoryHost(folder / engine_atom.FILE, embedder=embedder) as host:
        human = host.operate("default")
        agent = host.connect(am.Grant("writer", ["default"], ["default"]), write_policy="default", actor="agent")
        scattered = [human.write(turn.text, author=turn.author).ref for turn in corpus.turns[:_PURGES]]
        for number, turns in enumerate(rounds):
            messages = [am.Create(t.text, author=t.author, time=t.time, thread=t.thread) for t in turns[:_INPUTS]]
            refs = [atom.ref for atom in human.write_batch(messages).changes.values()]
            receipt = agent.get(refs).receipt
            tokens = [agent.observe(receipt) for _ in range(_DEPENDANTS // _OUTPUTS_OF_A_TOKEN)]
            outputs = [_generated(t, tokens[n // _OUTPUTS_OF_A_TOKEN], refs[n]) for n, t in enumerate(turns[_INPUTS:])]
            inputs += _INPUTS * len(tokens)
            if number in scattering:
                outputs += [_generated(turns[0], agent.observe(agent.get(ref).receipt), ref) for ref in scattered]
                inputs += len(scattered)
            agent.write_batch(outputs)
            adjacent.append(refs[0])
    return adjacent[:: len(adjacent) // _PURGES][:_PURGES], scattered, inputs


def lineage_bytes(path: Path) -> int:
    """Whole pages, free space included."""
    with closing(apsw.Connection(str(path))) as connection:
        sizes = dict(connection.execute("SELECT name, pgsize FROM dbstat WHERE aggregate = 1"))
    return sum(sizes[name] for name in _LINEAGE)


def time_purges(memory: am.Memory, refs: Sequence[str]) -> list[float]:
    times = []
    for ref in refs:
        start = perf_counter()
        erased = memory.purge(ref).erased
        times.append(1000 * (perf_counter() - start))
        if len(erased) != 1 + _DEPENDANTS:
            raise AssertionError(f"The purge erased {len(erased)} atoms.")
    return times


def compare(corpus: Corpus, scratch: Path) -> None:
    plain, generated = scratch / "plain", scratch / "generated"
    engine_atom.build(plain, corpus)
    adjacent, scattered, inputs = build(generated, corpus)
    size = lineage_bytes(generated / engine_atom.FILE)

    texts, vectors, dimensions = corpus.queries, corpus.query_vectors, corpus.vectors.shape[1]
    with (
        closing(engine_atom.Engine(plain, dimensions)) as none,
        closing(engine_atom.Engine(generated, dimensions)) as fifth,
    ):
        calls = {
            "none": lambda n: none.read(texts[n], vectors[n], 2000),
            "fifth": lambda n: fifth.read(texts[n], vectors[n], 2000),
        }
        reads = {name: median(times) for name, times in time_interleaved(calls, len(texts)).items()}
        purges = [time_purges(fifth.memory, refs) for refs in (adjacent, scattered)]
    rows = [
        ["read of 2000 tokens, none generated, median ms", f"{reads['none']:.2f}"],
        ["read of 2000 tokens, a fifth generated, median ms", f"{reads['fifth']:.2f}"],
        ["Their ratio", f"{reads['fifth'] / reads['none']:.2f}"],
        [
            "Purge with 50 dependants side by side, median and slowest ms",
            f"{median(purges[0]):.0f}, {max(purges[0]):.0f}",
        ],
        ["Purge with 50 dependants scattered, median and slowest ms", f"{median(purges[1]):.0f}, {max(purges[1]):.0f}"],
        ["Bytes for each input of a token", f"{size / inputs:.1f}"],
    ]
    print_table(["", f"{len(corpus.turns):,} atoms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--atoms", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the stores (default: the temporary folder)")
    args = parser.parse_args()
    if args.atoms < _ROUND * _DEPENDANTS:
        parser.error(f"--atoms must be at least {_ROUND * _DEPENDANTS}.")
    print_environment("numpy", "faiss-cpu", "apsw")
    corpus = build_corpus(load_locomo(args.data), CachingEmbedder(am.LocalEmbedder()), size=args.atoms, queries=300)
    with TemporaryDirectory(dir=args.scratch) as scratch:
        compare(corpus, Path(scratch))


if __name__ == "__main__":
    main()
