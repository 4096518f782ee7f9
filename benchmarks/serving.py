"""Measures what MCP and HTTP add to a recall, and runs 32 clients against one server.

    python -m benchmarks.serving --data DIR

The servers are the real commands, with the real model for queries; the stored vectors are precomputed. Each question
goes through the library and through each interface in a shuffled order. The client's own work is in the figures.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

import atom_memory as am
from benchmarks import engine_atom
from benchmarks.caching import CachingEmbedder
from benchmarks.checks import indexed_items
from benchmarks.clients import Rest, mcp_tools, over_stdio, served
from benchmarks.corpus import build_corpus
from benchmarks.datasets import load_locomo
from benchmarks.report import print_environment, print_table
from benchmarks.timing import time_interleaved

_TOKENS = 1000
_CLIENTS = 32
_ROUNDS = 20


def print_latency(path: Path, url: str, token: str, queries: Sequence[str]) -> None:
    with ExitStack() as stack:
        memory = stack.enter_context(am.open(path))
        rest = stack.enter_context(closing(Rest(url, token)))

        def recall_through(server: Any) -> Callable[[int], int]:
            call = stack.enter_context(mcp_tools(server))
            return lambda n: call("recall", query=queries[n], tokens=_TOKENS).count("refs:")

        http = httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}, trust_env=False)
        calls = {
            "Library": lambda n: len(indexed_items(memory.read(queries[n], tokens=_TOKENS))),
            "MCP over stdio": recall_through(over_stdio(path)),
            "REST": lambda n: len(rest.post("read", query=queries[n], tokens=_TOKENS)["items"]),
            "MCP over HTTP": recall_through(streamable_http_client(f"{url}/mcp", http_client=http)),
        }
        medians = {name: median(times) for name, times in time_interleaved(calls, len(queries)).items()}
    rows = [[name, f"{ms:.2f}", f"{ms - medians['Library']:.2f}"] for name, ms in medians.items()]
    print_table([f"Recall of {_TOKENS} tokens", "Median ms", "Added"], rows)


def print_load(path: Path, url: str, token: str, queries: Sequence[str]) -> None:
    def client(number: int) -> list[str]:
        refs = []
        with closing(Rest(url, token)) as rest:
            for n in range(_ROUNDS):
                refs.append(rest.post("atoms", text=f"Client {number} wrote note {n}.", thread="load")["ref"])
                rest.post("read", query=queries[(number * _ROUNDS + n) % len(queries)], tokens=_TOKENS)
        return refs

    start = perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        written = {ref for refs in pool.map(client, range(_CLIENTS)) for ref in refs}
    rate = 2 * len(written) / (perf_counter() - start)
    with am.open(path, embedder=None) as memory:
        stored = {atom.ref for atom in memory.list(am.Where(thread="load"), limit=2 * len(written)).items}
    figures = [_CLIENTS, len(written), len(written), len(written ^ stored), round(rate)]
    print_table(
        ["Clients, none with an error", "Reads", "Writes", "Lost or doubled", "Requests a second"],
        [list(map(str, figures))],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--atoms", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the store (default: the temporary folder)")
    args = parser.parse_args()
    print_environment("mcp", "fastapi", "uvicorn")
    model = am.LocalEmbedder()
    corpus = build_corpus(load_locomo(args.data), CachingEmbedder(model), size=args.atoms, queries=300)
    with TemporaryDirectory(dir=args.scratch) as scratch:
        path = Path(scratch) / engine_atom.FILE
        engine_atom.build(path.parent, corpus, model.id)
        with am.MemoryHost(path) as host:
            token = host.tokens.issue(am.Grant("benchmark", ["default"], ["default"], can_ingest_source=True))
        with served(path) as url:
            print_latency(path, url, token, corpus.queries)
            print_load(path, url, token, corpus.queries)


if __name__ == "__main__":
    main()
