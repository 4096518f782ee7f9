"""ChatGPT: each conversation is a tree, of which the user last saw one branch."""

import re
from collections.abc import Iterator
from typing import Any

from atom_memory import Message

from ..conversations import find_conversations, path_to
from ..files import File
from ..recognising import Candidate, Format
from ..state import ImportState, Record, Text
from ..times import from_epoch

_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[\\d:]+†[^【】]*】")


class Part(Record):
    text: Text = ""


class Content(Record):
    content_type: str = "text"
    parts: list[Part | Text] | None = None


class Author(Record):
    role: str


class Turn(Record):
    author: Author
    content: Content | None = None
    create_time: float | None = None
    recipient: str | None = None
    channel: str | None = None
    metadata: dict[str, Any] | None = None


class Node(Record):
    parent: str | None = None
    message: Turn | None = None


class Conversation(Record):
    id: Text = ""
    conversation_id: Text = ""
    title: Text = ""
    create_time: float | None = None
    current_node: str | None = None
    mapping: dict[str, Node] | None = None
    is_do_not_remember: bool | None = None


def _recognises(candidate: Candidate) -> bool:
    return not candidate.keys.isdisjoint(("mapping", "current_node"))


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    file, records = candidate.file, candidate.json.records()
    return state.each(records, Conversation, lambda conversation: _messages(conversation, file, state))


def _messages(conversation: Conversation, file: File, state: ImportState) -> Iterator[Message]:
    nodes = conversation.mapping or {}
    turns = sum(node.message is not None for node in nodes.values())
    if not turns:
        state.skip("empty conversation")
        return
    if conversation.is_do_not_remember:
        state.skip("marked do not remember", turns)
        return
    parents = {id: node.parent for id, node in nodes.items()}
    leaf = conversation.current_node
    if leaf not in nodes:
        inner = set(parents.values())
        leaf = next((id for id in reversed(nodes) if id not in inner), next(iter(nodes)))
    branch = [(id, turn) for id in path_to(leaf, parents) if (turn := nodes[id].message)]
    state.skip("on another branch", turns - len(branch))

    identity, seconds = conversation.conversation_id or conversation.id, conversation.create_time
    for id, turn in branch:
        seconds = turn.create_time or seconds
        if not _was_shown(turn):
            state.skip("system, tool or reasoning")
            continue
        parts = (part if isinstance(part, str) else part.text for part in (turn.content and turn.content.parts) or ())
        yield Message(
            _CITATION.sub("", _ENTITY.sub(r"\1", "\n".join(filter(None, parts)))),
            id=id,
            author=turn.author.role,
            time=from_epoch(seconds, state.zone) if seconds else None,
            thread=f"chatgpt:{identity}" if identity else f"{file.path}#{state.place.rpartition(' ')[2]}",
            thread_name=conversation.title[:200],
            metadata={"url": f"https://chatgpt.com/c/{identity}"} if identity else None,
        )


def _was_shown(turn: Turn) -> bool:
    return (
        turn.author.role in ("user", "assistant")
        and turn.recipient in (None, "all")
        and turn.channel in (None, "final")
        and (turn.content is None or turn.content.content_type in ("text", "multimodal_text"))
        and not (turn.metadata or {}).get("is_visually_hidden_from_conversation")
    )


FORMAT = Format("ChatGPT", _recognises, _read, telling_keys=("mapping",), find_export=find_conversations)
