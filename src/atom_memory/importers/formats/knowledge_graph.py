"""The MCP reference memory server: entities with observations, and relations between entities."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from pydantic import Field

from atom_memory import Message

from ..mirror import mirrored
from ..recognising import Candidate, Format
from ..state import ImportState, Record, Text

_KEYS = ("entityType", "relationType")


class Item(Record):
    type: Literal["entity", "relation"]
    name: Text = ""
    entity_type: Text = Field("", alias="entityType")
    observations: list[Text] = Field(default_factory=list)
    start: Text = Field("", alias="from")
    end: Text = Field("", alias="to")
    relation_type: Text = Field("", alias="relationType")


def _recognises(candidate: Candidate) -> bool:
    return not candidate.keys.isdisjoint(_KEYS)


def _read(candidate: Candidate, state: ImportState) -> Iterator[Message]:
    """Relations come last, so that the entities that they link to are stored. A missing entity gives no link.

    `former_id` is the id that the first release gave an item, from its place in the file.
    """
    relations: list[Message] = []
    between: Counter[tuple[str, str]] = Counter()

    def convert(item: Item) -> Iterator[Message]:
        if item.type == "relation":
            between[item.start, item.end] += 1
            former_id = f"relation {item.start} > {item.end} #{between[item.start, item.end]}"
            links = {"from": f"entity {item.start}", "to": f"entity {item.end}"}
            relations.append(Message(f"{item.start} {item.relation_type} {item.end}", links=links, former_id=former_id))
            return
        entity = f"entity {item.name}"
        yield Message(f"{item.name} ({item.entity_type})" if item.entity_type else item.name, entity)
        for place, observation in enumerate(item.observations, 1):
            former_id = f"observation {item.name} #{place}"
            yield Message(f"{item.name}: {observation}", links={"about": entity}, former_id=former_id)

    messages = chain(state.each(candidate.json.records(), Item, convert), relations)
    return mirrored(candidate.file, state, messages, is_prose=False)


FORMAT = Format("MCP memory", _recognises, _read, telling_keys=_KEYS)
