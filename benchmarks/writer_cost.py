"""Measures what the Writer costs on a long history of short Japanese messages.

    python -m benchmarks.writer_cost

The messages are made from templates. The model is a script that extracts one fact from every twelve messages and
keeps a topic for each subject, which makes about one atom for ten messages. Input tokens are UTF-8 bytes / 3 over all
messages of all requests and their schemas. Time in the model and the embedder is measured and taken off.
"""

from __future__ import annotations

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

import atom_memory as am
from benchmarks.report import print_environment, print_table

_PLACES = "京都 大阪 札幌 福岡 仙台 金沢 長崎 横浜 神戸 奈良 広島 松本".split()  # noqa: SIM905
_THINGS = "会議 旅行 予算 試験 展示 合宿 配信 引越 面接 練習 採用 取材".split()  # noqa: SIM905
_FORMS = (
    "{}の{}は{}日に決まったよ",
    "{}の{}、{}人で行けるかな",
    "{}の{}は{}時からでどうですか",
    "{}の{}は{}回目なので任せて",
)
_SUBJECT = re.compile(f"(?:{'|'.join(_PLACES)})の(?:{'|'.join(_THINGS)})")
_LINE = re.compile(r"^(\d+) (.*)$", re.MULTILINE)
_AUTHORS = [family + given for family in "青石上江岡加木工小佐" for given in "田川山野村井原本島谷"]


def history(count: int) -> Iterator[am.Message]:
    """A hundred authors, who each write about 1%, in eight channels."""
    chance, time = random.Random(0), datetime(2023, 1, 1, tzinfo=UTC)
    for number in range(count):
        time += timedelta(seconds=chance.randrange(1200))
        text = chance.choice(_FORMS).format(chance.choice(_PLACES), chance.choice(_THINGS), chance.randrange(1, 29))
        yield am.Message(text, str(number), chance.choice(_AUTHORS), time=time, thread=f"ch{chance.randrange(8)}")


class ScriptedModel:
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.input_bytes = 0
        self.seconds = 0.0

    def __call__(self, request: am.ModelRequest) -> str:
        start = perf_counter()
        self.calls[request.step] += 1
        pieces = [*(message["content"] for message in request.messages), json.dumps(request.schema)]
        self.input_bytes += sum(len(piece.encode()) for piece in pieces)
        lines = [(int(number), text) for number, text in _LINE.findall(request.messages[1]["content"])]
        reply = json.dumps({"changes": self._extract(lines) if request.step == "extract" else self._gather(lines)})
        self.seconds += perf_counter() - start
        return reply

    @staticmethod
    def _extract(lines: list[tuple[int, str]]) -> list[dict[str, object]]:
        return [
            {"op": "create", "text": "{}さんは「{}」と言った。".format(*text.split(": ")), "cites": [n]}
            for n, text in lines[::12]
        ]

    @staticmethod
    def _gather(lines: list[tuple[int, str]]) -> list[dict[str, object]]:
        """Brings the topics of the first three subjects up to date, or starts them."""
        subjects = [(n, text, _SUBJECT.findall(text)[0]) for n, text in lines]
        topics = {subject: n for n, text, subject in subjects if text.startswith("[topic")}
        changes: list[dict[str, object]] = []
        for subject in dict.fromkeys(subject for _, _, subject in subjects[:3]):
            facts = [
                (n, text.partition("] ")[2]) for n, text, of in subjects if of == subject and text.startswith("[fact")
            ]
            if facts:
                text = f"{subject}について: {''.join(fact for _, fact in facts[:2])}"
                op = "revise" if subject in topics else "create"
                changes.append({"op": op, "target": topics.get(subject), "text": text, "cites": [n for n, _ in facts]})
        return changes


class TimedEmbedder:
    def __init__(self, embedder: am.Embedder) -> None:
        self.id, self.dimensions, self._embedder = embedder.id, embedder.dimensions, embedder
        self.seconds = 0.0
        self._known: dict[str, NDArray[np.float32]] = {}

    def embed(self, texts: Sequence[str], purpose: str) -> NDArray[np.float32]:
        """Messages take the vector of their text without the author, which saves embedding 100,000 of them."""
        start = perf_counter()
        keys = [text.partition(": ")[2] if text[2:4] == ": " else text for text in texts]
        if new := [key for key in dict.fromkeys(keys) if key not in self._known]:
            self._known.update(zip(new, self._embedder.embed(new, "document"), strict=True))
        vectors = np.array([self._known[key] for key in keys])
        self.seconds += perf_counter() - start
        return vectors


def organise(memory: am.Memory, embedder: TimedEmbedder) -> tuple[ScriptedModel, float]:
    """Returns the model, and the seconds spent outside it and the embedder."""
    model, embedder.seconds, start = ScriptedModel(), 0.0, perf_counter()
    report = am.Writer(memory, model).run()
    seconds = perf_counter() - start - model.seconds - embedder.seconds
    [status] = memory.status()
    if report.pending or report.failed or status.stale or status.index != "ready":
        raise AssertionError(f"The run left something undone: {report}, {status}")
    return model, seconds


def measure(path: Path, count: int) -> None:
    messages, embedder = list(history(count)), TimedEmbedder(am.LocalEmbedder())
    with am.open(path, embedder=embedder) as memory:
        memory.ingest(messages)
        model, seconds = organise(memory, embedder)
        [status] = memory.status()
        rows = [
            ["Characters in a message", f"{sum(len(message.text) for message in messages) / count:.1f}"],
            ["Model calls", f"{model.calls.total():,}"],
            ["Atoms generated", f"{status.atoms - count:,}"],
            ["Input tokens for each message", f"{model.input_bytes / 3 / count:.1f}"],
            ["Messages a second, without model and embedder", f"{count / seconds:,.0f}"],
            ["Stale atoms at the end", str(status.stale)],
        ]
        print_table(["", f"{count:,} messages"], rows)

        rows = []
        early = am.Where(thread=messages[10].thread, message_id=messages[10].id)
        for label, where in (("One early message", early), ("An author of 1%", am.Where(author=_AUTHORS[0]))):
            own = len(memory.list(where, limit=count).items)
            start = perf_counter()
            purge = memory.purge(where)
            took = perf_counter() - start
            again, _ = organise(memory, embedder)
            figures = [own, len(purge.erased) - own, purge.calls, again.calls["extract"], again.calls["consolidate"]]
            share = f"{100 * again.input_bytes / model.input_bytes:.0f}%"
            rows.append([label, f"{took:.2f}", *(f"{figure:,}" for figure in figures), share])
        header = ["Purge", "s", "Messages", "Generated atoms", "Calls foretold", "Extractions", "Consolidations"]
        print_table([*header, "Input, of the first run"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--messages", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the store (default: the temporary folder)")
    args = parser.parse_args()
    if args.messages < 100:
        parser.error("--messages must be at least 100.")
    print_environment("numpy", "faiss-cpu", "apsw")
    with TemporaryDirectory(dir=args.scratch) as scratch:
        measure(Path(scratch) / "memory.db", args.messages)


if __name__ == "__main__":
    main()
