"""Measures whether an organised memory recalls more than its raw messages.

    python -m benchmarks.writer_recall --data DIR

LoCoMo ships facts that a model wrote about each chat. They are replayed as the replies to the Writer's extraction
requests, and consolidation changes nothing. A returned fact counts for at most three of the messages that it cites.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path

import atom_memory as am
from benchmarks.caching import CachingEmbedder
from benchmarks.datasets import Chat, load_locomo, load_locomo_facts
from benchmarks.recall import Score, percent, stored, within
from benchmarks.report import print_environment, print_table

_CITED = 3


class Replay:
    """Gives each fact once, in the period that shows its first turn."""

    def __init__(self, chat: Chat, facts: Sequence[tuple[str, list[str]]]) -> None:
        self._facts = facts
        self._turns = list(chat.turns)

    def __call__(self, request: am.ModelRequest) -> str:
        numbers: dict[str, int] = {}
        lines = re.findall(r"^(\d+) (.*)$", request.messages[1]["content"], re.MULTILINE)
        for number, line in lines if request.step == "extract" else ():
            turn = next(turn for turn in self._turns if line == " ".join(f"{turn.author}: {turn.text}".split()))
            self._turns.remove(turn)
            numbers[turn.id] = int(number)
        changes = [
            {"op": "create", "text": text, "cites": [numbers[id] for id in ids if id in numbers]}
            for text, ids in self._facts
            if ids and ids[0] in numbers
        ]
        return json.dumps({"changes": changes})


def scores(memory: am.Memory, chat: Chat) -> list[Score]:
    found = []
    for question in chat.questions:
        atoms = within(memory, question.text, tokens=1000)
        ids = {source.message_id for atom in atoms for source in (atom, *memory.sources(atom.ref)[:_CITED])}
        found.append(Score(chat.name, question, len(question.evidence & ids) / len(question.evidence)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    args = parser.parse_args()
    print_environment("onnxruntime")
    facts, embedder = load_locomo_facts(args.data), CachingEmbedder(am.LocalEmbedder())
    raw: list[Score] = []
    organised: list[Score] = []
    for chat in load_locomo(args.data):
        with stored(chat, embedder=embedder) as memory:
            raw += scores(memory, chat)
            report = am.Writer(memory, Replay(chat, facts[chat.name])).run()
            if report.pending:
                raise AssertionError(f"The Writer left something undone: {report}")
            organised += scores(memory, chat)
    categories = [None, *sorted({score.question.category for score in raw})]
    rows = [[name or "all", f"{percent(raw, name):.1f}", f"{percent(organised, name):.1f}"] for name in categories]
    print_table(["Recall in 1000 tokens, %", "Messages alone", "Organised"], rows)


if __name__ == "__main__":
    main()
