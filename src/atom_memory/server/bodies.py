"""The bodies of REST requests. Each takes its fields from the library, and lists only where REST differs."""

from typing import Annotated, Any

from pydantic import Field, model_validator

import atom_memory as am
from atom_memory._values.atoms import REF
from atom_memory._values.checks import check_metadata

from .deriving import Body, Items, fields_of, query_parameters
from .sizes import READ_TOKENS

_MESSAGES = 25_000
_MESSAGE_LINKS = 25_000
_STORED_CHARACTERS = 64 << 20
# A long message is cut into passages of up to 800 characters, which are seldom less than half full.
_CHARACTERS_IN_A_PASSAGE = 400
# Vectors for more than this are left to the background, so that the request returns soon.
_MESSAGES_EMBEDDED_AT_ONCE, _CHARACTERS_EMBEDDED_AT_ONCE = 32, 16_000


@fields_of(am.Where)
class Filter(Body):
    pass


@fields_of(am.Memory.read)
class Read(Body):
    tokens: Annotated[int, Field(le=READ_TOKENS)]


@fields_of(am.Memory.search)
class Search(Body):
    pass


@fields_of(am.Memory.list)
class Listing(Body):
    pass


@fields_of(am.Memory.get)
class Get(Body):
    refs: Items[str]


# `range` returns bytes, which JSON cannot hold, and the rules of a `composition` do not fit in a URL.
inspect_options = query_parameters(am.Memory.inspect, without=("ref", "range", "composition"))


@fields_of(am.AtomLink)
class LinkTo(Body):
    ref: str


@fields_of(am.Cite)
class Citation(Body):
    pass


# An input token works only in the process that made it, so the server makes one from `sources`.
@fields_of(am.Memory.write, without=("input",))
class Content(Body):
    """`sources` are the refs that the text rests on. An agent is taken to have seen these atoms and no others."""

    links: Items[LinkTo] | None

    def named_refs(self) -> list[str]:
        """The refs in its links and in any other list, so that a new field counts towards the size limit too."""
        listed = (item for _, value in self if isinstance(value, list) for item in value)
        refs = [item for item in listed if isinstance(item, str) and REF.fullmatch(item)]
        return [*refs, *(link.ref for link in self.links or ())]


@fields_of(am.Memory.correct, without=("input",))
class Correction(Content):
    refs: Items[str]


@fields_of(am.Message)
class Said(Body):
    text: str
    author: str | None
    metadata: dict[str, Any] | None

    def stored_characters(self) -> int:
        """Each passage of a long message gets its own copy of the names and the metadata."""
        copies = len(self.text) // _CHARACTERS_IN_A_PASSAGE
        return len(self.text) + (copies and copies * self._shared_characters())

    def _shared_characters(self) -> int:
        copied = self.keywords("text", "reply_to", "former_id").values()
        names = (name for value in copied for name in (value if isinstance(value, list) else [value]))
        characters = sum(len(name) for name in names if isinstance(name, str))
        return characters + len(check_metadata(self.metadata or {}) or "")


# The server decides whether to embed at once.
@fields_of(am.Memory.ingest, without=("embed",))
class Ingest(Body):
    messages: Items[Said]

    @model_validator(mode="before")
    @classmethod
    def _not_too_many(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(said := given.get("messages"), list) and len(said) > _MESSAGES:
            raise am.LimitExceeded(f"A request may have {_MESSAGES:,} messages. Split them over several requests.")
        return given

    def arguments(self) -> dict[str, Any]:
        keywords = self.keywords()
        if sum(len(message.links or ()) for message in keywords["messages"]) > _MESSAGE_LINKS:
            raise am.LimitExceeded(
                f"The messages of a request may have {_MESSAGE_LINKS:,} links. Split them over several requests."
            )
        if sum(said.stored_characters() for said in self.messages) > _STORED_CHARACTERS:
            raise am.LimitExceeded(
                "Each passage of a long message repeats its names and metadata, and these would take more than "
                f"{_STORED_CHARACTERS >> 20} MiB. Give long messages less metadata, or send fewer at a time."
            )
        embed = (
            len(self.messages) <= _MESSAGES_EMBEDDED_AT_ONCE
            and sum(len(said.text) + len(said.author or "") for said in self.messages) <= _CHARACTERS_EMBEDDED_AT_ONCE
        )
        return keywords | {"embed": embed}


@fields_of(am.Memory.purge, without=("target",))
class Purge(Body):
    """Give `refs` or `where`."""

    refs: Items[str] | None = None
    where: Filter | None = None
    dry_run: bool


@fields_of(am.Memory.record_use)
class Use(Body):
    refs: Items[str]
