"""Claude: conversations with `chat_messages`."""

from collections.abc import Iterator
from datetime import datetime

from atom_memory import Message

from .jsonfile import JsonFile
from .reading import ImportState, Record, Text, path_to
from .times import in_zone


class Block(Record):
    type: str = "text"
    text: Text = ""


class Turn(Record):
    uuid: Text = ""
    sender: str
    text: Text = ""
    content: list[Block] | None = None
    created_at: datetime | None = None
    parent_message_uuid: str | None = None


class Conversation(Record):
    uuid: Text
    name: Text = ""
    chat_messages: list[Turn] | None = None
    current_leaf_message_uuid: str | None = None


def read(file: JsonFile, reading: ImportState) -> Iterator[Message]:
    return reading.each(file.records(), Conversation, lambda conversation: _messages(conversation, reading))


def _messages(conversation: Conversation, reading: ImportState) -> Iterator[Message]:
    turns = {turn.uuid or str(place): turn for place, turn in enumerate(conversation.chat_messages or (), 1)}
    if not turns:
        reading.skip("empty conversation")
        return
    # A message from before branching came in has no parent, and follows the one before it.
    parents = {id: turns[id].parent_message_uuid or before for id, before in zip(turns, [None, *turns], strict=False)}
    leaf = conversation.current_leaf_message_uuid
    branch = path_to(leaf if leaf in turns else next(reversed(turns)), parents)
    reading.skip("on another branch", len(turns) - len(branch))
    for id in branch:
        turn = turns[id]
        # The flat text mixes in the model's thinking, so it counts only where there are no blocks.
        texts = [block.text for block in turn.content if block.type == "text"] if turn.content else [turn.text]
        yield Message(
            "\n\n".join(filter(None, texts)),
            id=id,
            author="user" if turn.sender == "human" else turn.sender,
            time=turn.created_at and in_zone(turn.created_at, reading.zone),
            thread=f"claude:{conversation.uuid}",
            thread_name=conversation.name[:200],
            metadata={"url": f"https://claude.ai/chat/{conversation.uuid}"},
        )
