"""How each operation's time grows with its input, and how the file grows under imports and purges.

python -m benchmarks.growth [PART_OF_A_NAME ...]
"""

import base64
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np

import atom_memory as am
from atom_memory.importers import import_history

# Fills a store for an input of some size, and returns the operation to time.
Case = Callable[[am.Memory, int, Path], Callable[[], object]]
START = datetime(2024, 1, 1, tzinfo=UTC)
WORDS = [f"w{n}" for n in range(5000)]
RUNS = 3


def sentence(rng: random.Random) -> str:
    return "note " + " ".join(rng.choices(WORDS, k=12))


def chat(count: int) -> list[am.Message]:
    rng = random.Random(1)
    return [
        am.Message(sentence(rng), str(n), f"u{n % 20}", time=START + timedelta(minutes=n), thread=f"t{n // 200}")
        for n in range(count)
    ]


def one_message(make: Callable[[random.Random, int], str]) -> Case:
    def case(memory: am.Memory, size: int, folder: Path) -> Callable[[], object]:
        text = make(random.Random(1), size)
        return lambda: memory.ingest([am.Message(text, "1")])

    return case


def unbroken_document(memory: am.Memory, size: int, folder: Path) -> Callable[[], object]:
    (path := folder / "dump.txt").write_text(random.Random(1).randbytes(size // 2).hex())
    return lambda: import_history(memory, path)


def reworded_document(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    rng = random.Random(1)
    paragraphs = [sentence(rng) for _ in range(count)]
    (path := folder / "notes.md").write_text("\n\n".join(paragraphs))
    import_history(memory, path)
    path.write_text("\n\n".join(f"{text} too" if n % 10 else text for n, text in enumerate(reversed(paragraphs))))
    return lambda: import_history(memory, path)


def reading(memory: am.Memory, tokens: int = 2000) -> Callable[[], object]:
    memory.search("note")
    return lambda: memory.read("note", tokens=tokens)


def large_budget(memory: am.Memory, tokens: int, folder: Path) -> Callable[[], object]:
    memory.ingest(chat(20_000))
    return reading(memory, tokens)


def required_chain(tokens_for_each: int) -> Case:
    def case(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
        rng = random.Random(1)
        links = [None, *({"after": am.Local(str(n), required=True)} for n in range(count - 1))]
        memory.write_batch(am.Create(sentence(rng), id=str(n), links=link) for n, link in enumerate(links))
        return reading(memory, count * tokens_for_each or 2000)

    return case


def cite_in_a_chain(memory: am.Memory, count: int, *, generated: bool = False) -> list[am.Atom]:
    rng = random.Random(1)
    chain = [memory.write(sentence(rng))]
    for _ in range(count):
        token = memory.observe(memory.get(chain[-1].ref).receipt) if generated else None
        chain.append(memory.write(sentence(rng), sources=[chain[-1].ref], input=token))
    return chain


def citations_written(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    return lambda: cite_in_a_chain(memory, count, generated=True)


def citations_read(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    memory.correct(cite_in_a_chain(memory, count)[0].ref, "Not so.")
    return reading(memory, 10 * count)


def citations_outdated(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    first = cite_in_a_chain(memory, count, generated=True)[0]
    read = reading(memory, 10 * count)
    return lambda: (memory.revise(first.ref, "Another note."), read())


def citations_purged(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    chain = cite_in_a_chain(memory, count, generated=True)
    return lambda: (memory.sources(chain[-1].ref), memory.purge(chain[0].ref))


def paging(**options: object) -> Case:
    def case(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
        memory.ingest(chat(count))
        memory.list()

        def page_through() -> None:
            page = memory.list(**options)
            while page.cursor:
                page = memory.list(cursor=page.cursor, **options)

        return page_through

    return case


def edits(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    versions = [am.Message(f"note {n}", "1", edited_at=START + timedelta(seconds=n)) for n in range(count)]
    return lambda: memory.ingest(versions)


def purge_by_threads_and_ids(memory: am.Memory, count: int, folder: Path) -> Callable[[], object]:
    memory.ingest(am.Message("hi", f"m{n}", thread=f"t{n}") for n in range(count))
    where = am.Where(thread=[f"t{n}" for n in range(count)], message_id=[f"m{n}" for n in range(count)])
    return lambda: memory.purge(where)


def minified_json(rng: random.Random, size: int) -> str:
    return json.dumps([{"id": n, "v": rng.random()} for n in range(size // 30)], separators=(",", ":"))[:size]


TEXT_SIZES = (530_000, 5_300_000)
CASES: dict[str, tuple[Case, tuple[int, int]]] = {
    "One message of hex, characters": (one_message(lambda rng, n: rng.randbytes(n // 2).hex()), TEXT_SIZES),
    "One of base64": (one_message(lambda rng, n: base64.b64encode(rng.randbytes(n * 3 // 4)).decode()), TEXT_SIZES),
    "One of minified JSON": (one_message(minified_json), TEXT_SIZES),
    "One of kanji": (one_message(lambda rng, n: "".join(rng.choices("山川田中森林火水", k=n))), TEXT_SIZES),
    "Importing an unbroken document, characters": (unbroken_document, TEXT_SIZES),
    "Importing a reworded document, paragraphs": (reworded_document, (1000, 10_000)),
    "`read` of 20,000 messages, tokens": (large_budget, (20_000, 200_000)),
    "The same, for twenty times the tokens": (large_budget, (10_000, 200_000)),
    "`read` of a chain of required links, atoms": (required_chain(0), (1000, 10_000)),
    "The same, with room for half of the chain": (required_chain(45), (1000, 10_000)),
    "Writing a chain of citations, atoms": (citations_written, (300, 3000)),
    "`read` of a corrected chain of citations": (citations_read, (300, 3000)),
    "Outdating a chain of citations, and `read`": (citations_outdated, (300, 3000)),
    "`sources` and `purge` of a chain of citations": (citations_purged, (300, 3000)),
    "Paging through `list`, atoms": (paging(), (30_000, 300_000)),
    "The same, filtered and newest first": (paging(where=am.Where(author="u1"), newest_first=True), (30_000, 300_000)),
    "Edits of one message in one `ingest`": (edits, (10_000, 100_000)),
    "`purge` by threads and ids, of each": (purge_by_threads_and_ids, (1000, 10_000)),
}


def seconds(case: Case, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder, am.open(Path(folder, "store.db"), embedder=None) as memory:
        operation = case(memory, size, Path(folder))
        start = time.perf_counter()
        operation()
        return time.perf_counter() - start


class RandomEmbedder:
    id, dimensions = "random", 384

    def embed(self, texts: list[str], purpose: str) -> np.ndarray:
        return np.random.default_rng(len(texts)).normal(size=(len(texts), self.dimensions))


def file_sizes(embedder: RandomEmbedder | None) -> list[float]:
    """In MB, closed: after the first import, after the sixth, and after the sixth purge."""
    sizes = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        for turn in range(6):
            with am.open(path, embedder=embedder) as memory:
                memory.ingest(
                    am.Message(f"message {n} of round {turn}", str(n), thread=f"t{turn}") for n in range(10_000)
                )
            sizes.append(path.stat().st_size / 1e6)
            with am.open(path, embedder=embedder) as memory:
                memory.purge(am.Where(thread=f"t{turn}"))
        return [sizes[0], sizes[-1], path.stat().st_size / 1e6]


def main() -> None:
    print("| Operation | Input | Seconds | Ratio |\n|---|---|---|---|")
    for name, (case, sizes) in CASES.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            runs = [[seconds(case, size) for size in sizes] for _ in range(RUNS)]
            small, large = map(median, zip(*runs, strict=True))
            print(
                f"| {name} | {sizes[0]:,}; {sizes[1]:,} | {small:.3f}; {large:.3f} | {large / small:.1f} |", flush=True
            )
    if len(sys.argv) == 1 or "file" in sys.argv:
        for name, embedder in (("Words only", None), ("With vectors", RandomEmbedder())):
            first, last, end = file_sizes(embedder)
            print(f"{name}: {first:.1f} MB after the first import, {last:.1f} after the sixth, {end:.1f} at the end")


if __name__ == "__main__":
    main()
