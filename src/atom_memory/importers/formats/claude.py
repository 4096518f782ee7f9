"""Claude: conversations with `chat_messages`."""

from collections.abc import Iterator
from datetime import datetime

from atom_memory import InvalidInput, Message

from ..conversations import find_conversations, path_to
from ..recognising import Candidate, Format
from ..state import ImportState, Record, Text
from ..times import in_zone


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


def _recognises(candidate: Candidate) -> bool:
    return not candidate.keys.isdisjoint(("chat_messages", "export_url", "data_files"))


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    if "chat_messages" not in candidate.keys:
        raise InvalidInput(
            f"{candidate.file.label} only lists the downloads of a Claude export. Download the conversations zip that "
            "it links to, and import that."
        )
    return state.each(candidate.json.records(), Conversation, lambda conversation: _messages(conversation, state))


def _messages(conversation: Conversation, state: ImportState) -> Iterator[Message]:
    turns = {turn.uuid or str(place): turn for place, turn in enumerate(conversation.chat_messages or (), 1)}
    if not turns:
        state.skip("empty conversation")
        return
    # Older exports name no parents. There, each message follows the one before it.
    parents = {id: turns[id].parent_message_uuid or before for id, before in zip(turns, [None, *turns], strict=False)}
    leaf = conversation.current_leaf_message_uuid
    branch = path_to(leaf if leaf in turns else next(reversed(turns)), parents)
    state.skip("on another branch", len(turns) - len(branch))
    for id in branch:
        turn = turns[id]
        # `text` includes the model's thinking, so it is used only when there are no `content` blocks.
        texts = [block.text for block in turn.content if block.type == "text"] if turn.content else [turn.text]
        yield Message(
            "\n\n".join(filter(None, texts)),
            id=id,
            author="user" if turn.sender == "human" else turn.sender,
            time=turn.created_at and in_zone(turn.created_at, state.zone),
            thread=f"claude:{conversation.uuid}",
            thread_name=conversation.name[:200],
            metadata={"url": f"https://claude.ai/chat/{conversation.uuid}"},
        )


FORMAT = Format("Claude", _recognises, _read, telling_keys=("chat_messages",), find_export=find_conversations)
