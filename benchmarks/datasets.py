"""Loads the public data sets from the files that their authors publish.

- LoCoMo: Maharana et al. 2024, snap-research/locomo
- BEAM: mohammadtavakoli78/BEAM
- JSQuAD: yahoojapan/JGLUE
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple


class Turn(NamedTuple):
    """One text to store. The fields are named as in `atom_memory.Message`."""

    text: str
    id: str
    author: str | None = None
    time: datetime | None = None
    thread: str | None = None


class Question(NamedTuple):
    text: str
    evidence: frozenset[str]  # The ids of the turns that answer it.
    category: str


class Chat(NamedTuple):
    """What goes into one store, and the questions to ask of it."""

    name: str
    turns: list[Turn]
    questions: list[Question]


# Category 5 is left out: its questions have no answer in the chat.
_LOCOMO_CATEGORIES = {1: "1 multi-hop", 2: "2 temporal", 3: "3 open-domain", 4: "4 single-hop"}


def _locomo_samples(data: Path) -> dict[str, Any]:
    # By id, so that a folder with both the whole set and an excerpt counts no chat twice.
    return {sample["sample_id"]: sample for path in _find(data, "locomo*.json") for sample in _read(path)}


def _locomo_ids(evidence: str | list[str]) -> list[str]:
    # Some ids are mistyped, as in "D8:6; D9:17" and "D:11:26".
    pairs = re.findall(r"D:?(\d+):(\d+)", evidence if isinstance(evidence, str) else " ".join(evidence))
    return [f"D{int(block)}:{int(turn)}" for block, turn in pairs]


def load_locomo_facts(data: Path) -> dict[str, list[tuple[str, list[str]]]]:
    """For each chat, the model-written facts that ship with it, each with the ids of its turns."""
    return {
        name: [
            (text, _locomo_ids(evidence))
            for block in sample["observation"].values()
            for facts in block.values()
            for text, evidence in facts
        ]
        for name, sample in _locomo_samples(data).items()
    }


def load_locomo(data: Path) -> list[Chat]:
    chats = []
    for name, sample in _locomo_samples(data).items():
        turns = list(_locomo_turns(sample["conversation"]))
        chats.append(Chat(name, turns, list(_locomo_questions(sample["qa"], {turn.id for turn in turns}))))
    return chats


def _locomo_turns(conversation: dict[str, Any]) -> Iterator[Turn]:
    for block, turns in conversation.items():
        if not re.fullmatch(r"session_\d+", block):
            continue
        time = datetime.strptime(conversation[f"{block}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in turns:
            text = f"{turn['text']} {turn.get('blip_caption', '')}".strip()
            yield Turn(text, turn["dia_id"], turn["speaker"], time, block)


def _locomo_questions(entries: list[dict[str, Any]], turn_ids: set[str]) -> Iterator[Question]:
    for entry in entries:
        # A few ids name no turn at all.
        evidence = frozenset(_locomo_ids(entry["evidence"])) & turn_ids
        if evidence and entry["category"] in _LOCOMO_CATEGORIES:
            yield Question(entry["question"], evidence, _LOCOMO_CATEGORIES[entry["category"]])


def load_beam(data: Path) -> list[Chat]:
    chats = []
    for path in _find(data, "probing_questions/probing_questions.json"):
        folder = path.parent.parent
        questions = [
            Question(entry["question"], frozenset(_beam_ids(entry["source_chat_ids"])), category)
            for category, entries in _read(path).items()
            for entry in entries
            if entry.get("source_chat_ids")
        ]
        chats.append(Chat(str(folder.relative_to(data)), list(_beam_turns(_read(folder / "chat.json"))), questions))
    return chats


def _beam_turns(batches: list[dict[str, Any]]) -> Iterator[Turn]:
    time = None
    for batch in batches:
        for message in (message for exchange in batch["turns"] for message in exchange):
            # Only the message that opens a batch is dated.
            if message.get("time_anchor"):
                time = datetime.strptime(message["time_anchor"], "%B-%d-%Y").replace(tzinfo=UTC)
            text = re.sub(r"->-> *\S+\s*\Z", "", message["content"]).strip()
            yield Turn(text, str(message["id"]), message["role"], time, f"batch_{batch['batch_number']}")


def _beam_ids(sources: Any) -> Iterator[str]:
    """Flatten `source_chat_ids`, which is a list in some categories and a mapping to lists in others."""
    if isinstance(sources, int):
        yield str(sources)
    else:
        for source in sources.values() if isinstance(sources, dict) else sources:
            yield from _beam_ids(source)


def load_jsquad(data: Path) -> list[Chat]:
    # JGLUE gives the files of all its sets this name, so prefer a path that says which set it is.
    path = max(_find(data, "*valid-v1.3.json"), key=lambda path: "jsquad" in str(path).lower())
    paragraphs = [paragraph for article in _read(path)["data"] for paragraph in article["paragraphs"]]
    turns = [Turn(paragraph["context"], str(n)) for n, paragraph in enumerate(paragraphs)]
    questions = [
        Question(entry["question"], frozenset([str(n)]), "paragraph")
        for n, paragraph in enumerate(paragraphs)
        for entry in paragraph["qas"]
    ]
    return [Chat("jsquad", turns, questions)]


def load_bursts(data: Path) -> list[Chat]:
    """LoCoMo, reshaped like a messenger's export: a message for each sentence, one thread, and handles for names.

    Of an evidence turn, its longest sentence is taken for the evidence. That is a rule of thumb, and nobody's label.
    """
    chats = []
    for chat in load_locomo(data):
        turns, longest = [], {}
        for turn in chat.turns:
            sentences = re.split(r"(?<=[.!?]) ", turn.text)
            longest[turn.id] = f"{turn.id}/{sentences.index(max(sentences, key=len))}"
            handle = f"{turn.author}88".lower()
            turns += [Turn(text, f"{turn.id}/{n}", handle, turn.time, "chat") for n, text in enumerate(sentences)]
        questions = [q._replace(evidence=frozenset(longest[id] for id in q.evidence)) for q in chat.questions]
        chats.append(Chat(chat.name, turns, questions))
    return chats


LOADERS: dict[str, Callable[[Path], list[Chat]]] = {
    "locomo": load_locomo,
    "bursts": load_bursts,
    "beam": load_beam,
    "jsquad": load_jsquad,
}


def _find(data: Path, pattern: str) -> list[Path]:
    paths = sorted(data.rglob(pattern))
    if not paths:
        raise FileNotFoundError(f"Found no {pattern} under {data}.")
    return paths


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
