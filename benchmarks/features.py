"""Times every feature through every interface that has it, at several sizes.

    python -m benchmarks.features --data DIR --atoms 1000 100000 1000000

The messages are made of Japanese sentences from JSQuAD and English ones from BEAM. Their vectors are precomputed, and
the real model embeds every query and every new atom. A hundredth as many atoms again link to one hub.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import atom_memory as am
from benchmarks import engine_atom
from benchmarks.caching import CachingEmbedder
from benchmarks.clients import COMMAND, Rest, mcp_tools, over_stdio, served
from benchmarks.corpus import Corpus, build_corpus
from benchmarks.datasets import load_beam, load_jsquad
from benchmarks.report import print_environment, print_table

_ROUNDS = 15
_PATIENCE = 3.0
# Given a round's number, does what is not to be timed and returns the call that is.
Prepare = Callable[[int], Callable[[], object]]


def ready(call: Callable[[int], object]) -> Prepare:
    return lambda n: lambda: call(n)


class Bench:
    def __init__(self, corpus: Corpus, long_texts: list[str], folder: Path) -> None:
        self.corpus, self.long_texts, self.folder, self.path = corpus, long_texts, folder, folder / engine_atom.FILE
        engine_atom.build(folder, corpus, am.LocalEmbedder().id)
        quick = engine_atom.PrecomputedEmbedder(corpus.vectors.shape[1])
        quick.id, quick.query = am.LocalEmbedder().id, corpus.vectors[0]
        self.other = am.open(self.path, embedder=quick)
        self.hub = self.other.write("The handbook").ref
        self.earlier = [datetime.now(UTC)]
        parts = self.other.list(limit=len(corpus.turns) // 100).items
        self.other.write_batch(am.Create("Listed", links={"whole": self.hub, "part": part.ref}) for part in parts)
        self.earlier.append(datetime.now(UTC))
        with self.other.edit() as draft:
            plan = [am.Compose("whole", "part")]
            self.superseded = draft.supersede(self.hub, draft.write("The new handbook").ref, composition=plan).ref
        self._numbers, self._rows = count(), count()

    def old(self, row: int) -> str:
        turn = self.corpus.turns[row]
        return self.other.list(am.Where(thread=turn.thread, message_id=turn.id)).items[0].ref

    def on_old(self, call: Callable[[str], object]) -> Prepare:
        """Each time on another of the stored messages."""

        def prepare(n: int) -> Callable[[], object]:
            ref = self.old(len(self.corpus.turns) // 2 + next(self._rows))
            return lambda: call(ref)

        return prepare

    def after(self, change: Callable[[str], object], call: Prepare) -> Prepare:
        """The change comes through another connection to the file."""
        return lambda n: (self.on_old(change)(n)(), call(n))[1]

    def query(self, n: int) -> str:
        return self.corpus.queries[n]

    def text(self) -> str:
        return f"{self.corpus.turns[(number := next(self._numbers)) % 1000].text} {number}"

    def long_messages(self, n: int) -> list[dict[str, str]]:
        thread = f"long {next(self._numbers)}"
        return [{"text": text, "id": str(id), "thread": thread} for id, text in enumerate(self.long_texts)]

    def new_file(self) -> Path:
        return self.folder / f"{next(self._numbers)}.jsonl"


def library(bench: Bench) -> Iterator[tuple[str, Prepare]]:
    query = bench.query
    with am.open(bench.path) as memory:

        def in_a_draft(n: int) -> None:
            with memory.edit() as draft:
                draft.write(bench.text())
                draft.search(query(n))

        def open_and_read(n: int) -> None:
            with am.open(bench.path) as fresh:
                fresh.read(query(n))

        read = ready(lambda n: memory.read(query(n)))
        yield "open, first read", ready(open_and_read)
        yield "search", ready(lambda n: memory.search(query(n)))
        yield "read", read
        yield "read, one thread", ready(lambda n: memory.read(query(n), where=am.Where(thread=f"thread-{n}")))
        yield "read, new substring", ready(lambda n: memory.read(query(n), where=am.Where(text=query(n)[:4])))
        yield "read, `as_of`", ready(lambda n: memory.read(query(n), as_of=bench.earlier[n % 2]))
        yield "inspect a hub", ready(lambda n: memory.inspect(bench.hub))
        yield "retained history", ready(lambda n: memory.inspect(bench.superseded, history="retained"))
        yield "write", ready(lambda n: memory.write(bench.text()))
        yield "revise", bench.on_old(lambda ref: memory.revise(ref, bench.text()))
        yield "draft: write, search", ready(in_a_draft)
        yield "purge", bench.on_old(memory.purge)
        yield "read after another's write", bench.after(lambda ref: bench.other.write(bench.text()), read)
        yield "read after another's purge", bench.after(bench.other.purge, read)
        yield "export", ready(lambda n: memory.export(bench.new_file()))
        yield (
            "ingest 40 long messages",
            ready(lambda n: memory.ingest([am.Message(**message) for message in bench.long_messages(n)], embed=False)),
        )


def command_line(bench: Bench) -> Iterator[tuple[str, Prepare]]:
    def run(*arguments: Any) -> None:
        subprocess.run([*COMMAND, *arguments, "--db", bench.path], check=True, capture_output=True)

    def importing(n: int) -> Callable[[], None]:
        (file := bench.new_file()).write_text("\n".join(map(json.dumps, bench.long_messages(n))))
        return lambda: run("import", file, "--no-embed")

    yield "search", ready(lambda n: run("search", bench.query(n)))
    yield "read", ready(lambda n: run("read", bench.query(n)))
    yield "read, `as_of`", ready(lambda n: run("read", bench.query(n), "--as-of", bench.earlier[0].isoformat()))
    yield "inspect a hub", ready(lambda n: run("show", bench.hub))
    yield "write", ready(lambda n: run("add", "A " + bench.text()))
    yield "revise", bench.on_old(lambda ref: run("revise", ref, "A " + bench.text()))
    yield "purge", bench.on_old(lambda ref: run("forget", ref, "--yes"))
    yield "import 40 long messages", importing


def mcp(bench: Bench) -> Iterator[tuple[str, Prepare]]:
    with mcp_tools(over_stdio(bench.path)) as call:

        def revising(n: int) -> Callable[[], object]:
            ref = call("remember", text=bench.text())
            return lambda: call("revise", ref=ref, text=bench.text())

        call("recall", query="Loads the model and the index")
        yield "read", ready(lambda n: call("recall", query=bench.query(n), tokens=2000))
        yield "inspect a hub", ready(lambda n: call("inspect", ref=bench.hub))
        yield "write", ready(lambda n: call("remember", text=bench.text()))
        yield "revise", revising
        yield "purge", bench.on_old(lambda ref: call("forget", refs=[ref], confirm=True))


def rest(bench: Bench) -> Iterator[tuple[str, Prepare]]:
    with am.MemoryHost(bench.path) as host:
        token = host.tokens.issue(am.Grant("benchmark", ["default"], ["default"], True, True))
    with served(bench.path) as url, closing(Rest(url, token)) as client:
        post, query = client.post, bench.query
        post("read", query="Loads the model and the index")
        yield "search", ready(lambda n: post("search", query=query(n)))
        yield "read", ready(lambda n: post("read", query=query(n)))
        yield "read, one thread", ready(lambda n: post("read", query=query(n), where={"thread": f"thread-{n}"}))
        yield "inspect a hub", ready(lambda n: client.send("GET", f"atoms/{bench.hub}"))
        yield "write", ready(lambda n: post("atoms", text=bench.text()))
        yield "revise", bench.on_old(lambda ref: post(f"atoms/{ref}/revisions", text=bench.text()))
        yield "purge", bench.on_old(lambda ref: post("purge", refs=[ref]))


INTERFACES = {"library": library, "command line": command_line, "MCP": mcp, "HTTP": rest}


def median_ms(prepare: Prepare) -> float:
    """Slow calls get fewer rounds."""
    times: list[float] = []
    while len(times) < _ROUNDS and (sum(times) < _PATIENCE or (len(times) < 3 and sum(times) < 2 * _PATIENCE)):
        call, start = prepare(len(times)), perf_counter()
        call()
        times.append(perf_counter() - start)
    return 1000 * median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds BEAM and JSQuAD")
    parser.add_argument("--atoms", type=int, nargs="+", default=[1000, 100_000, 1_000_000], help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=list(INTERFACES), help="default: all")
    args = parser.parse_args()
    print_environment("onnxruntime", "mcp", "fastapi")
    beam, [jsquad] = load_beam(args.data), load_jsquad(args.data)
    chats = [beam[0], jsquad._replace(questions=jsquad.questions[:: len(jsquad.questions) // 18])]
    long_texts = [turn.text for turn in beam[-1].turns if len(turn.text) > 2000][:40]
    rows: dict[tuple[str, str], list[str]] = {}
    for size in args.atoms:
        corpus = build_corpus(chats, CachingEmbedder(am.LocalEmbedder()), size=size, queries=_ROUNDS)
        with TemporaryDirectory() as folder:
            bench = Bench(corpus, long_texts, Path(folder))
            with bench.other:
                for interface in args.only:
                    for feature, prepare in INTERFACES[interface](bench):
                        ms = median_ms(prepare)
                        rows.setdefault((interface, feature), []).append(f"{ms:,.{int(ms < 100)}f}")
                    bench.other.update_index()
    header = ["Median ms", "", *(f"{size:,}" for size in args.atoms)]
    print_table(header, [[*labels, *figures] for labels, figures in rows.items()])


if __name__ == "__main__":
    main()
