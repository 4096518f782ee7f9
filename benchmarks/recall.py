"""Measures evidence recall: the mean share of a question's evidence messages among the items returned.

    python -m benchmarks.recall --data DIR

Each chat gets a store of its own. A budget covers the whole of `Recall.text`, counted as UTF-8 bytes / 4, rounded
up. A long message counts as found when one of its passages is.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import atom_memory as am
from benchmarks.caching import CachingEmbedder
from benchmarks.checks import indexed_items
from benchmarks.datasets import LOADERS, Chat, Question
from benchmarks.report import print_environment, print_table

Retriever = Callable[["am.Memory", str], Sequence["am.Atom"]]


class Score(NamedTuple):
    chat: str
    question: Question
    recall: float


def quarter_bytes(text: str) -> int:
    return -(-len(text.encode()) // 4)


def top(memory: am.Memory, query: str, *, limit: int) -> Sequence[am.Atom]:
    return indexed_items(memory.search(query, limit=limit))


def within(memory: am.Memory, query: str, *, tokens: int) -> Sequence[am.Atom]:
    recall = memory.read(query, tokens=tokens)
    if quarter_bytes(recall.text) > tokens:
        raise AssertionError(f"read gave {quarter_bytes(recall.text)} tokens for a budget of {tokens}: {query!r}")
    return indexed_items(recall)


METRICS: dict[str, dict[str, Retriever]] = {
    "locomo": {"top 10": partial(top, limit=10), "1000 tokens": partial(within, tokens=1000)},
    "bursts": {"top 10": partial(top, limit=10), "1000 tokens": partial(within, tokens=1000)},
    "beam": {"1000 tokens": partial(within, tokens=1000)},
    "jsquad": {"top 1": partial(top, limit=1)},
}


@contextmanager
def stored(chat: Chat, **host_options: Any) -> Iterator[am.Memory]:
    """A new store that holds the chat."""
    with am.open(":memory:", **{"tokenizer": quarter_bytes, **host_options}) as memory:
        memory.ingest([am.Message(**turn._asdict()) for turn in chat.turns])
        yield memory


def measure(chats: Sequence[Chat], metrics: Mapping[str, Retriever], **host_options: Any) -> dict[str, list[Score]]:
    """Score every question under each metric. `host_options`, such as `embedder` and `ranking`, go to `am.open`."""
    scores: dict[str, list[Score]] = {metric: [] for metric in metrics}
    for chat in chats:
        with stored(chat, **host_options) as memory:
            for question in chat.questions:
                for metric, retrieve in metrics.items():
                    found = question.evidence & {atom.message_id for atom in retrieve(memory, question.text)}
                    scores[metric].append(Score(chat.name, question, len(found) / len(question.evidence)))
    return scores


def percent(scores: Sequence[Score], category: str | None = None) -> float:
    """Mean recall over all questions, or over those of one category."""
    return 100 * fmean(score.recall for score in scores if category in (None, score.question.category))


def _print_set(name: str, chats: Sequence[Chat], setups: Mapping[str, dict[str, Any]]) -> None:
    columns = {
        f"{metric}, {label}": scores
        for label, options in setups.items()
        for metric, scores in measure(chats, METRICS[name], **options).items()
    }
    categories = [question.category for chat in chats for question in chat.questions]
    rows = [["all", str(len(categories)), *(f"{percent(scores):.1f}" for scores in columns.values())]]
    if len(set(categories)) > 1:
        for category in sorted(set(categories)):
            cells = (f"{percent(scores, category):.1f}" for scores in columns.values())
            rows.append([category, str(categories.count(category)), *cells])
    print_table([f"{name}, recall in %", "questions", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds the published files")
    parser.add_argument("--sets", nargs="+", choices=LOADERS, default=list(LOADERS), help="default: all")
    parser.add_argument("--only", nargs="+", choices=["model", "words", "reranked"], default=["model", "words"])
    parser.add_argument("--no-cache", action="store_true", help="embed every text afresh")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth question")
    args = parser.parse_args()
    try:
        sets = {name: LOADERS[name](args.data) for name in args.sets}
    except FileNotFoundError as error:
        parser.error(f"{error} Add the file, or choose other sets with --sets.")

    model = am.LocalEmbedder() if args.no_cache else CachingEmbedder(am.LocalEmbedder())
    setups = {
        "model": {"embedder": model},
        "words": {"embedder": None},
        "reranked": {"embedder": model, "reranker": am.LocalReranker()},
    }
    print_environment("onnxruntime")
    for name, chats in sets.items():
        chats = [chat._replace(questions=chat.questions[:: args.every]) for chat in chats]
        _print_set(name, chats, {label: setups[label] for label in args.only})


if __name__ == "__main__":
    main()
